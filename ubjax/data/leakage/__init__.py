"""Target leakage: columns of a log that depend on the logged action or on its reward."""
