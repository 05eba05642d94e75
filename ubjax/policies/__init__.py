"""IndexedPolicies families of policies."""
