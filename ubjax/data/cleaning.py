"""Normalisation of a table's storage types, empty rows and missing values."""

import functools
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ubjax.data.arrow_strings import replace_with_null
from ubjax.data.column import Column
from ubjax.data.numerals import MISSING_MARKERS, SPACES, is_castable, parse_floats, try_cast_floats

if TYPE_CHECKING:
    import pandas as pd

_SAMPLE_ROWS = 256
PADDING = f"{SPACES}\t\r\n\0\N{IDEOGRAPHIC SPACE}\N{ZERO WIDTH SPACE}\ufeff"


def standardise_column(column: Column) -> Column:
    """Returns dense numbers, times or stripped strings, with NA for an empty string."""
    import pyarrow.compute as pc

    column = column if column.is_text else _convert_storage(column.cells)
    if not column.is_text:
        return column
    if (floats := try_cast_floats(column)) is not None:
        return Column(column.values, floats)
    if without_markers := _cast_without_markers(column):
        return Column(column.values, without_markers=without_markers)
    stripped = pc.utf8_trim(column.strings, PADDING)
    if stripped.equals(column.strings) and np.asarray(pc.binary_length(stripped)).all():
        return column
    return column.replace_distinct(replace_with_null(stripped, [""]))


def _convert_storage(cells: "pd.Series") -> Column:
    import pandas as pd

    if isinstance(cells.dtype, pd.SparseDtype):
        cells = cells.sparse.to_dense()
    if isinstance(cells.dtype, np.dtype) and not cells.dtype.isnative:  # pandas cannot hash these.
        cells = cells.astype(cells.dtype.newbyteorder("="))
    if cells.dtype.kind == "O":
        cells = cells.astype(object).infer_objects()
    is_typed = cells.dtype.kind in "biufmM" or _contains_collections(cells)
    return Column(cells if is_typed else cells.astype("string[pyarrow]"))


def _cast_without_markers(column: Column) -> Column | None:
    """Returns the numbers of a text column that has only those and `MISSING_MARKERS`."""
    if column.first_cell not in MISSING_MARKERS and not is_castable(column.first_cell):
        return None
    text = replace_with_null(column.values, MISSING_MARKERS)
    return None if (floats := try_cast_floats(Column(text))) is None else Column(text, floats)


def _contains_collections(cells: "pd.Series") -> bool:
    """Whether the cells are lists, arrays or bytes. Formatting these is slow, so it is deferred."""
    return cells.dtype == object and any(
        isinstance(cell, Collection) and not isinstance(cell, str)
        for cell in cells.dropna().iloc[:_SAMPLE_ROWS]
    )


def find_empty_rows(columns: Sequence[Column], row_count: int) -> np.ndarray:
    """Returns a mask of the rows in which every cell is NA."""
    is_empty = np.ones(row_count, bool)
    for column in columns:
        is_empty &= column.find_missing()
        if not is_empty.any():
            break
    return is_empty


def mask_missing(column: Column, markers: tuple[str, ...], decimal: str | None) -> Column:
    """Returns `column` with NA for each of `markers`. A numeric marker matches in any notation."""
    if column.kind in "bmM":
        return column
    if column.kind == "O" and not column.is_text:
        column = Column(column.cells.map(str, na_action="ignore").astype("string[pyarrow]"))
    if column.without_markers:
        has_all_markers = set(MISSING_MARKERS) <= set(markers)
        column = column.without_markers if has_all_markers else Column(column.values)
    sentinels = _parse_sentinels(markers)
    if not len(sentinels):
        if not column.is_text or _has_finite_cells(column):
            return column
        if not column.is_plain:
            return _mask_distinct(column, markers)
    is_missing = column.find_cells(markers) if column.is_text else np.zeros(column.row_count, bool)
    if len(sentinels):
        if column.kind == "f":  # In float32, -999.9 is a different number.
            dtype = column.values.dtype
            sentinels = sentinels.astype(getattr(dtype, "numpy_dtype", dtype))
        is_missing = is_missing | np.isin(parse_floats(column, decimal), sentinels)
    if not is_missing.any():
        return column
    # A nullable type keeps large integers exact.
    cells = column.cells.convert_dtypes() if column.kind in "iu" else column.cells
    return Column(cells.mask(is_missing))


def _mask_distinct(column: Column, markers: tuple[str, ...]) -> Column:
    if set(markers).isdisjoint(column.distinct.values.list_cells()):
        return column
    return column.replace_distinct(replace_with_null(column.strings, markers))


def _has_finite_cells(column: Column) -> bool:
    """Whether each cell of a text column is NA or a plain number, and not "nan" or "inf"."""
    present_count = column.row_count - column.values.null_count
    return (
        column.floats is not None and np.count_nonzero(np.isfinite(column.floats)) == present_count
    )


@functools.cache
def _parse_sentinels(markers: tuple[str, ...]) -> np.ndarray:
    import pyarrow as pa

    numbers = parse_floats(Column(pa.array(markers, pa.large_string())), None)
    return numbers[~np.isnan(numbers)]
