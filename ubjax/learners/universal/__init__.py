"""The rules of the universal-learning paper of Blanchard, Hanneke and Jaillet."""
