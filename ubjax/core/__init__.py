"""The interfaces of learners and environments, and the types that their authors use."""
