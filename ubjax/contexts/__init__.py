"""Identifying contexts, and keeping state per context."""
