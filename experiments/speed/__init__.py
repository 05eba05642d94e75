"""The parts of `benchmark.py`. Each has `COLUMNS`, and `measure_rows(options)` for its table."""
