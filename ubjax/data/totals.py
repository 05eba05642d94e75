"""Detection of summary rows: totals, subtotals, means and counts of the other rows."""

import collections
import itertools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ubjax.data.column import HEAD_ROWS, Column
from ubjax.data.numerals import parse_floats, parse_magnitude

if TYPE_CHECKING:
    import pandas as pd

SUMMARY_WORDS = (
    r"(?:grand|sub)?tota(?:l|ls|le|al|ux)|sum(?:s|me|ma)?|somme|(?:zwischen|gesamt)summe|合[计計]"
    r"|(?:ins)?gesamt|(?:gesamt)?ergebnis|итого|overall|all|median|means?|averages?|avg"
    r"|mittelwert|durchschnitt|moyenne|promedio"
)
_KEYWORD = re.compile(rf"(?i)(?:^|[^a-zà-ž])({SUMMARY_WORDS})(?:[^a-zà-ž]|$)")
_KEYWORD_ONLY = re.compile(rf"(?i)\W*(grand )?({SUMMARY_WORDS})\W*(\(.*\))?")
# These name a summary row only beside a verified one: "Max" is also a person's name.
_SECONDARY_KEYWORD = re.compile(
    r"(?i)((min|max)(imum)?|median|count|st(d|andard)?\.? ?(dev(iation)?)?|sd|var(iance)?)[.:]?"
)
_COUNT_KEYWORD = re.compile(r"(?i)count[.:]?")
_MAX_CELL_LENGTH = 60
_MIN_FILTERED_CELLS = 1000  # Arrow's search is faster per cell, but compiles in each call.
_MAX_MAGNITUDE = 1e100  # The squares must be finite.
_MAX_TRAILING_ROWS = 8
_MIN_SURPRISAL = 5  # nats
_STALE_TOTAL_RATIO = 3  # of a total that no longer matches to the largest value in its column
_MAX_TESTED_ROWS = 20  # of the rows that share a keyword
_MIN_BLOCK_ROWS = 5
_MIN_MEAN_ROWS = 10


def find_summary_rows(columns: Sequence[Column], decimal: str | None) -> list[int]:
    """Returns the positions of the rows that summarise other rows.

    A keyword such as "Total" makes a row a candidate, and its numbers decide. The last row is a
    candidate without a keyword too. `decimal` is the table's decimal mark, if it is known.
    """
    if (last := columns[0].row_count - 1) < 2:
        return []
    columns = columns if decimal == "," else [column.numeric or column for column in columns]
    if footer := _find_counted_footer(columns, decimal):
        return footer
    sample_rows = np.r_[: min(last, HEAD_ROWS), last]
    values = abs(np.transpose([_parse_sample(column, sample_rows, decimal) for column in columns]))
    values[values > _MAX_MAGNITUDE] = np.nan
    is_present = ~np.transpose([column.find_missing()[sample_rows] for column in columns])
    is_numeric = 2 * np.isfinite(values).sum(axis=0) > is_present.sum(axis=0)
    is_complete = is_present[1:-1].all(axis=0)
    has_gap = {0: np.any(is_complete & ~is_present[0]), last: np.any(is_complete & ~is_present[-1])}
    is_largest = (values[-1] > np.fmax.reduce(values[:-1]))[is_numeric]
    texts = (column for column in columns if column.is_text and not column.is_plain)
    groups = sorted(rows for column in texts for rows in _find_keyword_rows(column))
    if not groups and not has_gap[last] and not _is_majority(is_largest):
        return []

    numbers = _parse_numbers(list(itertools.compress(columns, is_numeric)), last + 1, decimal)
    if not groups:
        return [last] if _is_unnamed_total(numbers[last], numbers[:last]) else []
    frame = _build_frame(columns)
    secondary = _find_secondary_rows(frame)
    candidates = {row for rows in groups for row in rows}
    singletons = {rows[0] for rows in groups if len(rows) == 1}
    # A real company named Total must not hide the totals row, so the ends are also tested alone.
    groups += [[row] for row in (0, last) if row in candidates - singletons]
    summaries: set[int] = set()
    for rows in groups:
        # Other candidates may be summaries or data, such as rows with the rating "average".
        exclusions = (summaries, singletons | secondary, candidates | secondary)
        is_footer = rows[0] in singletons and rows[0] > last - _MAX_TRAILING_ROWS
        if any(_are_summaries(rows, numbers, summaries | other, is_footer) for other in exclusions):
            summaries.update(rows)
    # Rows may have been filtered since the total was computed.
    for row in singletons & {0, last}:
        largest = np.fmax.reduce(abs(np.delete(numbers, row, axis=0)))
        is_large = _is_majority(abs(numbers[row]) > _STALE_TOTAL_RATIO * largest)
        is_unusual = is_large or (has_gap[row] and last > 2)
        if is_unusual and _has_summary_caption(frame, row):
            summaries.add(row)
    if summaries and max(summaries) >= last - len(secondary):
        summaries |= secondary
    if _is_unnamed_total(numbers[last], np.delete(numbers, [*summaries, last], axis=0)):
        summaries.add(last)
    return sorted(summaries)


def _build_frame(columns: Sequence[Column]) -> "pd.DataFrame":
    import pandas as pd

    arrays = {index: column.cells.array for index, column in enumerate(columns)}
    return pd.DataFrame(arrays, copy=False)


def _find_counted_footer(columns: Sequence[Column], decimal: str | None) -> list[int]:
    """Returns the trailing captioned rows, if one such as `Count,60,60` counts the rows above."""
    end = columns[0].row_count
    first_row = max(end - _MAX_TRAILING_ROWS, 0)
    tails = [column.list_cells(first_row) for column in columns if column.is_text]

    def has_caption(row: int, pattern: re.Pattern[str]) -> bool:
        cells = (tail[row - first_row] for tail in tails)
        return any(pattern.fullmatch(cell) for cell in cells if len(cell) <= _MAX_CELL_LENGTH)

    for row in range(first_row, end):
        if not has_caption(row, _COUNT_KEYWORD):
            continue
        frame = _build_frame(columns)
        (counts,) = _parse_numbers(
            [c.select_rows(slice(row, row + 1)) for c in columns], 1, decimal
        )
        is_number = np.isfinite(counts)
        # Every cell but the caption is a number, and the greatest is the index of the footer.
        if is_number.sum() != frame.iloc[row].count() - 1:
            continue
        row_count = int(counts[is_number].max(initial=0))
        if not max(first_row, 2) <= row_count <= row:
            continue
        filled_counts = frame.iloc[:row_count].count().to_numpy()
        footer = range(row_count, end)
        if np.all(((counts == row_count) | (counts == filled_counts))[is_number]) and all(
            has_caption(index, _SECONDARY_KEYWORD) or has_caption(index, _KEYWORD_ONLY)
            for index in footer
        ):
            return list(footer)
    return []


def _has_summary_caption(frame: "pd.DataFrame", row: int) -> bool:
    """Whether the keyword in `row` is a caption, and not part of a name such as "All Saints"."""
    if 2 * frame.iloc[row].count() <= frame.shape[1]:
        return True
    for _, column in frame.select_dtypes("string").items():
        cell = str(column.iloc[row])
        if _KEYWORD_ONLY.fullmatch(cell):
            return True
        # In a column of categories, a caption is the only value that does not repeat.
        if "total" in cell.lower() and len(column.drop_duplicates(keep=False)) == 1:
            return True
    return False


def _is_majority(flags: np.ndarray) -> bool:
    return 2 * flags.sum() >= max(len(flags), 1)


def _parse_sample(column: Column, rows: np.ndarray, decimal: str | None) -> np.ndarray:
    """As `_parse_numbers`, for `rows`, which are the first ones and then the last."""
    if column.kind in "iuf" or (column.is_plain and decimal != ","):
        return parse_floats(column, decimal)[rows]
    if not column.is_text:
        return np.full(len(rows), np.nan)
    cells = column.list_cells(0, len(rows) - 1) + column.list_cells(rows[-1])
    number_by_cell = {cell: parse_magnitude(cell, decimal) for cell in set(cells)}
    return np.fromiter(map(number_by_cell.__getitem__, cells), float, len(cells))


def _parse_numbers(columns: Sequence[Column], row_count: int, decimal: str | None) -> np.ndarray:
    numbers = np.empty((row_count, len(columns)), order="F")
    for output, column in zip(numbers.T, columns, strict=True):
        output[:] = (
            parse_floats(column, decimal) if column.is_text or column.kind in "iuf" else np.nan
        )
        output[abs(output) > _MAX_MAGNITUDE] = np.nan
    return numbers


def _find_keyword_rows(column: Column) -> list[list[int]]:
    """Returns the positions of the rows of a text column that contain each keyword."""
    import pyarrow.compute as pc

    codes, distinct = column.distinct
    candidates = np.arange(distinct.row_count)
    if len(candidates) > _MIN_FILTERED_CELLS:
        candidates = np.flatnonzero(pc.match_substring_regex(distinct.values, _KEYWORD.pattern))
        distinct = distinct.select_rows(candidates)
    codes_by_word = collections.defaultdict(list)
    for code, cell in zip(candidates.tolist(), distinct.list_cells(), strict=True):
        if len(cell) <= _MAX_CELL_LENGTH and (match := _KEYWORD.search(cell)):
            codes_by_word[match[1].lower()].append(code)
    return [np.flatnonzero(np.isin(codes, group)).tolist() for group in codes_by_word.values()]


def _find_secondary_rows(frame: "pd.DataFrame") -> set[int]:
    tail = frame.iloc[-_MAX_TRAILING_ROWS:]
    matches = np.zeros(len(tail), bool)
    for _, column in tail.select_dtypes("string").items():
        matches |= column.str.fullmatch(_SECONDARY_KEYWORD.pattern).to_numpy(bool, na_value=False)
    return set((np.flatnonzero(matches) + len(frame) - len(tail)).tolist())


def _are_summaries(
    rows: list[int], numbers: np.ndarray, excluded: set[int], is_footer: bool
) -> bool:
    """Whether `rows` hold sums or means of the adjacent block of data rows, or of all of them.

    The matches must be too improbable for a coincidence, unless `is_footer` and no data follows.
    """
    is_data = np.ones(len(numbers), bool)
    is_data[[*excluded, *rows]] = False
    data = numbers[is_data]
    offsets = np.cumsum(is_data)[rows]  # the number of data rows above each row
    bounds = np.unique([0, *np.cumsum(is_data)[~is_data], len(data)])
    match_sizes = []
    surprisal = 0.0
    for index in np.unique(np.linspace(0, len(rows) - 1, _MAX_TESTED_ROWS, dtype=int)):
        row = numbers[rows[index]]
        offset = offsets[index]
        position = np.searchsorted(bounds, offset)
        start = bounds[max(position - 1, 0)]
        end = bounds[min(position + 1, len(bounds) - 1)]
        above, below = data[start:offset], data[offset:end]
        # A short block matches a single row too often by coincidence.
        blocks = [
            block for block in (above, below) if len(rows) > 1 or len(block) >= _MIN_BLOCK_ROWS
        ]
        blocks.append(data)
        matches = [
            (len(block), _match_columns(row, block, offset == len(data))) for block in blocks
        ]
        size, matched = max(matches, key=lambda match: match[0] * bool(len(match[1])))
        match_sizes.append(size if len(matched) else 0)
        if match_sizes.count(0) > len(rows) // 5 or match_sizes.count(0) > 4:
            return False
        surprisal += sum(_compute_surprisal(row[column], data[:, column]) for column in matched)
    is_significant = surprisal >= _MIN_SURPRISAL or (is_footer and offsets[0] == len(data))
    return is_significant and _is_majority(np.array(match_sizes) > 1)


def _compute_surprisal(value: float, column: np.ndarray) -> float:
    """Estimates, in nats, how unlikely a data cell of `column` is to be displayed as `value`."""
    if abs(value) > 2 * np.nanmax(abs(column)):
        return _MIN_SURPRISAL
    return np.log(max(np.nanstd(column) / _compute_rounding_error(np.array(value)), 1))


def _match_columns(row: np.ndarray, block: np.ndarray, is_trailing: bool) -> np.ndarray:
    """Returns the indices where `row` is the sum or mean of `block`, or none unless most are."""
    filled = np.flatnonzero(np.isfinite(row) & (row != 0) & np.isfinite(block).any(axis=0))
    if not len(filled):
        return filled
    row, block = row[filled], block[:, filled]
    spread = np.nanstd(block, axis=0)
    # An integer in the middle of the table is near the mean too often by coincidence.
    rounding = np.minimum(_compute_rounding_error(row), 0.1 * spread) * (
        is_trailing | (row % 1 != 0)
    )
    is_mean = abs(row - np.nanmean(block, axis=0)) <= rounding + 1e-9 * abs(row)
    is_sum = _equals_sum(row, block)
    is_count = row == len(block)
    is_evidence = (is_mean & (spread > 0)) | (is_sum & ((np.nan_to_num(block) != 0).sum(0) > 1))
    is_evidence |= is_sum & (len(block) == 1)
    return filled[is_evidence & _is_majority(is_sum | is_mean | is_count)]


def _is_unnamed_total(row: np.ndarray, data: np.ndarray) -> bool:
    """Whether most numbers of `row` are sums of several values each, or all are means."""
    terms = data[:, row % 1 > 0]
    if not np.any(np.floor(terms) < terms, axis=0).all() and len(data) >= _MIN_MEAN_ROWS:
        # A fraction below integers suggests a mean.
        is_mean = (
            abs(row - np.nansum(data, axis=0) / len(data)) <= _compute_rounding_error(row) + 1e-9
        )
        if is_mean.sum() >= max(np.isfinite(row).sum(), 2):
            return True
    is_large = abs(row) > np.fmax.reduce(abs(data), initial=0)
    if not is_large.any():
        return False
    is_sum = _equals_sum(row, data) & np.isfinite(row)
    has_terms = (np.nan_to_num(data) != 0).sum(axis=0) >= _MIN_BLOCK_ROWS
    return _is_majority(is_sum[np.isfinite(row)]) and any(is_sum & is_large & has_terms)


def _equals_sum(row: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Compares within the rounding errors of the displayed total and of its terms."""
    is_rounded = np.any(np.floor(block) < block, axis=0)
    rounding = _compute_rounding_error(row) * (1 + np.sqrt(len(block))) * is_rounded
    tolerance = np.minimum(rounding, 0.01 * abs(row)) + 1e-6 * abs(row) * is_rounded
    return abs(row - np.nansum(block, axis=0)) <= tolerance


def _compute_rounding_error(row: np.ndarray) -> np.ndarray:
    """Returns half a unit of each number's last decimal digit."""
    decimals = np.sum([abs(row - np.round(row, digits)) > 1e-12 for digits in range(9)], axis=0)
    return 0.5 * 10.0**-decimals
