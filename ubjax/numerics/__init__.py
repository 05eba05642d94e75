"""Array code with no bandit concept."""
