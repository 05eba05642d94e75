"""A sampled column in discrete form, and the exact relations between two columns."""

import dataclasses
import functools
from typing import Any

import numpy as np

_QUANTILE_COUNT = 8
_MAX_BINS = 64


@dataclasses.dataclass(frozen=True)
class Column:
    codes: np.ndarray  # [rows]: a dense index per distinct value, in ascending order for numbers
    bins: np.ndarray  # [rows]: codes merged into at most _MAX_BINS groups
    numbers: np.ndarray | None  # [rows]: the values, if they are numbers and none is missing

    @functools.cached_property
    def value_count(self) -> int:
        return int(self.codes.max()) + 1

    @functools.cached_property
    def bin_count(self) -> int:
        return int(self.bins.max()) + 1

    def truncate(self, row_count: int) -> Column:
        numbers = None if self.numbers is None else self.numbers[:row_count]
        return Column(self.codes[:row_count], self.bins[:row_count], numbers)


def encode_column(values: Any) -> Column:
    """Discretises numbers by quantile and text by frequency. A missing value has its own code."""
    import pandas as pd

    is_numeric = values.dtype.kind in "biuf"
    is_missing = np.asarray(pd.isna(values))
    if is_numeric and not is_missing.any():  # NumPy's sort is faster than hashing.
        distinct, codes = np.unique(np.asarray(values), return_inverse=True)
    else:
        codes, distinct = pd.factorize(pd.Series(values), sort=is_numeric)
        codes = np.where(is_missing, len(distinct), codes)
    counts = np.bincount(codes)
    if is_numeric and len(counts) > 2 * _QUANTILE_COUNT:
        # The mode is often a sentinel such as 0, so it gets its own bin.
        others = np.where(np.arange(len(counts)) == counts.argmax(), 0, counts)
        groups = (others.cumsum() - others) * _QUANTILE_COUNT // (others.sum() + 1)
        groups[counts.argmax()] = _QUANTILE_COUNT
        groups[len(distinct) :] = _QUANTILE_COUNT + 1
    else:
        groups = np.minimum(np.argsort(np.argsort(-counts, stable=True)), _MAX_BINS - 1)
    numbers = np.asarray(values, float) if is_numeric and not is_missing.any() else None
    return Column(codes, groups[codes], numbers)


def combine_codes(first: np.ndarray, second: np.ndarray, second_count: int) -> np.ndarray:
    """Returns a code for each pair, given that `second` is below `second_count`."""
    codes = first * second_count
    codes += second
    return codes


def is_function_of(codes: np.ndarray, keys: np.ndarray, tolerance: float = 0.0) -> bool:
    """Whether rows with equal `keys` have equal `codes`. The rows must be in random order.

    `tolerance` is the allowed rate of mismatches, relative to that between arbitrary rows.
    """
    representative = np.empty(int(keys.max()) + 1, codes.dtype)
    representative[keys] = codes
    if (mismatch_count := np.count_nonzero(representative[keys] != codes)) and not tolerance:
        return False
    repeat_count = len(keys) - np.count_nonzero(np.bincount(keys))
    baseline = np.mean(codes[1:] != codes[:-1]) * repeat_count
    return bool(baseline > 0 and mismatch_count <= tolerance * baseline)


def is_monotone(first: Column, second: Column) -> bool:
    """Whether two numeric columns have the same or the opposite order, apart from ties."""
    if first.numbers is None or second.numbers is None:
        return False
    lows = np.full(first.value_count, second.value_count)
    highs = np.full(first.value_count, -1)
    np.minimum.at(lows, first.codes, second.codes)
    np.maximum.at(highs, first.codes, second.codes)
    return bool(np.all(highs[:-1] <= lows[1:]) or np.all(lows[:-1] >= highs[1:]))


def is_copy(first: Column, second: Column) -> bool:
    """Whether one column relabels the other, or rescales it with or without rounding."""
    is_continuous = min(first.value_count, second.value_count) > 2 * _QUANTILE_COUNT
    if is_continuous and is_monotone(first, second):
        return True
    return is_function_of(first.codes, second.codes) and is_function_of(second.codes, first.codes)
