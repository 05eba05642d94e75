"""`UniversalMixture` and its parts."""
