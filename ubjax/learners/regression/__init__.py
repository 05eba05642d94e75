"""Learners that estimate mean rewards with a model, and explore around the estimates."""
