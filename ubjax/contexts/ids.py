"""Numbering the distinct rows of a table exactly, on the host."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.numerics.packing import widen_dtype

if TYPE_CHECKING:
    import pandas as pd

_MULTIPLIER = 0x9E3779B97F4A7C15  # odd, so that multiplication is a bijection
_UNIQUENESS_TEST_COUNTS = (2, 8, 32, 128)  # of columns
_SAMPLE_ROWS = 1024


def convert_to_frame(rows: Any) -> "pd.DataFrame":
    """Converts rows to a DataFrame with numbered columns, without rounding any value."""
    import pandas as pd

    if isinstance(rows, list | tuple) and rows:
        # As objects, since one float or None in a column would round its large integers.
        rows = [row.tolist() if isinstance(row, jax.Array) else row for row in rows]
        is_nested = pd.api.types.is_list_like(rows[0])
        table = pd.DataFrame(rows if is_nested else pd.Series(rows, dtype=object), dtype=object)
    else:
        table = pd.DataFrame(np.asarray(rows) if isinstance(rows, jax.Array) else rows)
    table.columns = range(table.shape[1])
    dtypes = table.dtypes.tolist()
    hashable_dtypes = list(map(_choose_hashable_dtype, dtypes))
    return table if hashable_dtypes == dtypes else table.astype(dict(enumerate(hashable_dtypes)))


def assign_dense_ids(rows: Any) -> np.ndarray:
    """Numbers the distinct rows from 0, comparing their values as given, before any cast."""
    table = convert_to_frame(rows)
    return assign_row_ids((column for _, column in table.items()), len(table))


def assign_row_ids(columns: Iterable[Any], row_count: int) -> np.ndarray:
    """Numbers the distinct rows of NumPy or pandas `columns`, in order of first appearance."""
    import pandas as pd

    hashes = np.zeros(row_count, np.uint64)
    arrays = []  # Storing their words instead would copy the table at 8 bytes per cell.
    for array in map(_convert_to_numbers, columns):
        arrays.append(array)
        hashes ^= _convert_to_words(array)
        hashes *= _MULTIPLIER
        hashes ^= hashes >> 32
        # Rows with different hashes differ, so the remaining columns may not matter.
        if len(arrays) in _UNIQUENESS_TEST_COUNTS and _are_unique(hashes):
            return np.arange(row_count, dtype=np.int32)
    ids, distinct = pd.factorize(hashes)
    if len(distinct) < row_count and _has_collision(ids, arrays):
        table = np.column_stack(list(map(_convert_to_words, arrays)))
        _, ranks = np.unique(table, axis=0, return_inverse=True)
        ids, _ = pd.factorize(ranks)
    return ids.astype(np.int32)


def _are_unique(hashes: np.ndarray) -> bool:
    return all(np.diff(np.sort(part)).all() for part in (hashes[:_SAMPLE_ROWS], hashes))


def _has_collision(ids: np.ndarray, arrays: Iterable[np.ndarray]) -> bool:
    """Whether two rows with equal `ids` differ in one of `arrays`."""
    representatives = np.empty_like(ids)
    representatives[ids] = np.arange(len(ids))
    rows = representatives[ids]
    return any((words[rows] != words).any() for words in map(_convert_to_words, arrays))


def _convert_to_numbers(column: Any) -> np.ndarray:
    """Returns a view of a column of NumPy's numbers, and the codes of any other column."""
    import pandas as pd

    dtype = column.dtype
    is_numeric = isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8
    return np.asarray(column) if is_numeric else pd.factorize(column)[0]


def _convert_to_words(numbers: np.ndarray) -> np.ndarray:
    """Returns uint64 values that are equal exactly where `numbers` are equal, or are both NaN."""
    if numbers.dtype.kind != "f":
        return numbers.astype(np.int64, copy=False).view(np.uint64)
    floats = np.add(numbers, 0.0, dtype=np.float64)  # -0.0 becomes 0.0.
    floats[np.isnan(floats)] = np.nan
    return floats.view(np.uint64)


def _choose_hashable_dtype(dtype: Any) -> Any:
    """A type for the same values that pandas can hash: not a 16-bit float, nor big-endian."""
    if not isinstance(dtype, np.dtype):
        return dtype
    return (widen_dtype(dtype) if jnp.issubdtype(dtype, jnp.floating) else dtype).newbyteorder("=")
