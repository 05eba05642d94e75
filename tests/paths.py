"""Directories that the tests read."""

import pathlib

ROOT = pathlib.Path(__file__).parents[1]
STORED = ROOT / "tests/stored"
