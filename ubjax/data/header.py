"""Detection of the header row in a grid of cells from a text file or a worksheet."""

import collections
import itertools
import re
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from ubjax.data.column import Column
from ubjax.data.numerals import KNOWN_UNIT, MISSING_MARKERS, is_quantity

_SAMPLE_ROWS = 200
_SAMPLE_COLUMNS = 200
_TYPICAL_FRACTION = 0.75  # A pattern is typical of a column if more of its cells match.
_YEAR = r"(19|20)\d\d"
_FOUR_DIGITS = re.compile(r"\d{4}")
_UNIT = re.compile(rf"{KNOWN_UNIT}|-|\[.+\]|\(.+\)")
# Dates and codes contain digits, and sentences contain spaces.
_TEXT_PATTERNS = re.compile(r"(?s)\D*\d.*"), re.compile(r"(?s)[^ ]* [^ ]* .*")
_EMPTY_CELLS = frozenset({"", *MISSING_MARKERS})


def name_columns(count: int, first_number: int = 1) -> list[str]:
    """Returns the column names of a table that has no header."""
    return [f"column{number}" for number in range(first_number, first_number + count)]


def apply_header(
    columns: Sequence[Column], header: bool | None, label: Hashable, *, detect_title: bool
) -> tuple[list[str], list[Column]]:
    """Returns the names of `columns`, and their data rows.

    Args:
        columns: the grid, with NA in empty cells.
        header: whether there is a header row, or None to detect it.
        label: the name of a column that the caller expects, or None.
        detect_title: whether to drop the partly filled rows above the header.
    """
    heads = [column.list_cells(0, _SAMPLE_ROWS) for column in columns[:_SAMPLE_COLUMNS]]
    sample = np.array([list(map(str.strip, head)) for head in heads], object).T
    is_filled = sample.astype(bool)
    indices = np.flatnonzero(is_filled.any(axis=1))
    if not len(indices):
        raise ValueError("the file is empty")
    sample, is_filled = (grid[indices][:, is_filled.any(axis=0)] for grid in (sample, is_filled))
    first = _find_first_row(sample, is_filled) if detect_title and header is not False else 0
    start = int(indices[first])
    names = [column.list_cells(start, start + 1)[0] for column in columns]
    if header is None:
        has_label = _has_name(names, columns, start + 1, label)
        header = has_label or not _is_data_row(sample[first], sample[first + 1 :])
    if not header:
        names = name_columns(len(columns))
    elif len(sample) > first + 2 and _is_unit_row(sample[first + 1], sample[first + 2 :]):
        start = int(indices[first + 1]) + 1
    else:
        start += 1
    return names, [column.select_rows(slice(start, None)) for column in columns]


def _find_first_row(sample: np.ndarray, is_filled: np.ndarray) -> int:
    """Returns the index of the first row below the title, which leaves some columns empty."""
    # The first column's name may be empty, as pandas and R write it.
    counts = is_filled[:, 1:].sum(axis=1)
    widest = int(np.argmax(counts))
    for index in np.argsort(-counts[: widest + 1], kind="stable"):
        is_wide = 2 * counts[index] >= counts[widest]
        if is_wide and not _has_data_cell(sample[index], sample[index + 1 :]):
            return int(index)
    # No wide row holds names. A narrow one with several cells is a header with unnamed columns.
    first_wide = int(np.argmax(2 * counts >= counts[widest]))
    has_names = first_wide and is_filled[first_wide - 1].sum() > 1
    if has_names and _is_data_row(sample[first_wide], sample[first_wide + 1 :]):
        return first_wide - 1
    return first_wide


def _has_name(row: list[str], columns: Sequence[Column], start: int, name: Hashable) -> bool:
    """Whether `row` has `name`, in a column where it is not also a value from the row `start`."""
    import pyarrow.compute as pc

    names = list(map(str.strip, row))
    if not isinstance(name, str) or is_quantity(name) or name not in names:
        return False
    body = columns[names.index(name)].select_rows(slice(start, None))
    return not (
        pc.any(pc.equal(body.values, name)).as_py() if body.is_text else name in body.list_cells()
    )


def _is_data_row(row: np.ndarray, body: np.ndarray) -> bool:
    scores = list(itertools.takewhile(np.isfinite, _compare_row(row, body)))
    if len(scores) < len(row) or not sum(scores) > 0:
        return False
    # Names may be numbers too: positions, years or wavelengths, which increase.
    numbers = np.array([float(cell) for cell in row if re.fullmatch(r"\d+(\.\d+)?", cell)])
    steps = np.diff(numbers)
    if len(numbers) < 2 or np.any(steps <= 0):
        return True
    if min(scores) < 0:
        return len(numbers) == 2 and bool(np.any(numbers % 1))
    if np.any(steps != 1) or np.any(numbers % 1) or sum(scores) > len(numbers):
        return True
    if all(cell in column for cell, column in zip(row, body.T, strict=True)):
        raise ValueError(
            f"the first row ({', '.join(row[:8])}) may be names or data: set header=True or False"
        )
    return False


def _is_unit_row(row: np.ndarray, body: np.ndarray) -> bool:
    """Whether `row` has no cell like the data, and has units such as kg or [m/s] above numbers."""
    units = [index for index, cell in enumerate(row) if _UNIT.fullmatch(cell)]
    return -np.inf in _compare_row(row[units], body[:, units]) and not _has_data_cell(row, body)


def _has_data_cell(row: np.ndarray, body: np.ndarray) -> bool:
    """Whether a cell of `row` resembles the values below it, as a number or as a repetition."""
    return any(
        (is_quantity(cell) or cell in column.tolist()) and _compare_cell(cell, column) > 0
        for cell, column in zip(row, body.T, strict=True)
    )


def _compare_row(row: np.ndarray, body: np.ndarray) -> Iterator[float]:
    return map(_compare_cell, row, body.T, strict=True)


def _compare_cell(cell: str, column: Sequence[str]) -> float:
    """Returns 1 if `cell` resembles the values below it, -1 if not, and 0 without evidence.

    The result is -inf for what cannot be a value, such as a word above numbers.
    """
    counts = collections.Counter(value for value in column if value not in _EMPTY_CELLS)
    if not counts or cell in _EMPTY_CELLS:
        return 0
    value_count = counts.total()

    def is_typical(matches: Callable[[str], object]) -> bool:
        match_count = sum(count for value, count in counts.items() if matches(value))
        return match_count > _TYPICAL_FRACTION * value_count

    if re.fullmatch(_YEAR, cell) and not is_typical(_FOUR_DIGITS.fullmatch):
        return -1
    if is_typical(is_quantity):
        return 1 if is_quantity(cell) else -np.inf
    if cell in counts:
        return 1
    if any(not text.fullmatch(cell) and is_typical(text.fullmatch) for text in _TEXT_PATTERNS):
        return -np.inf
    return -1 if 2 * len(counts) <= value_count + 1 else 0
