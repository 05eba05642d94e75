"""Classic bandit algorithms that do not use contexts."""
