"""Inference of a column's type, and fitting of its encoder."""

import itertools
import math
import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ubjax.data.arrow_strings import has_leading_zero
from ubjax.data.cells import TIME_OF_DAY, parse_time_of_day
from ubjax.data.column import Column, Distinct
from ubjax.data.columns import Columns
from ubjax.data.encoders import (
    UNKNOWN_CATEGORY,
    CategoryEncoder,
    ColumnEncoder,
    NumberEncoder,
    name_category,
)
from ubjax.data.identifiers import has_code_name, has_identifier_name, is_row_index
from ubjax.data.labels import normalise_string
from ubjax.data.numerals import NumberFormat
from ubjax.data.scaling import RobustScaler, compute_median

MAX_CATEGORIES = 64
_MAX_UNREPEATED_CATEGORIES = 16
_SAMPLE_SIZE = 1000
_CELLS_PER_INVALID_TIME = 10  # In a column of times, under 1 in 10 distinct cells is invalid.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_OR_TIME = re.compile(
    r"(?ai)\d{4}[-/.]\d\d?[-/.]\d|\d[-/]\d\d?[-/]\d\d|\d\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d|\d:\d\d"
    rf"|\d[- .]+{_MONTH}[- .,]+\d\d|{_MONTH}[ .]+\d\d?,? \d\d"
)


class FittedColumn(NamedTuple):
    treatment: str  # as `Reading.columns` reports it
    encoder: ColumnEncoder | None = None
    parsed: np.ndarray | None = None  # as from `encoder.parse_column`, which it saves calling
    key: Any = None  # the exact values, to distinguish contexts


def fit_column(columns: Columns, name: Hashable, scale: bool, keep: bool) -> FittedColumn:
    """Infers the column's type. With `keep` it is not taken for an identifier or a timestamp."""
    column = columns.read_column(name)
    if not keep and _contains_codes(name, column):
        return _fit_codes(name, column)
    values, number_format = columns.read_with_format(name)
    if values.kind == "m":
        values = Column(values.cells.dt.total_seconds())
    if values.kind in "biuf":
        if not keep and is_row_index(name, values.numbers):
            return FittedColumn("left out, as row numbers or ids")
        return _fit_numbers(name, values, number_format, scale)
    return fit_text(name, column.distinct, scale, keep)


def fit_text(name: Hashable, distinct: Distinct, scale: bool, keep: bool) -> FittedColumn:
    """Fits strings or datetimes as categories, unless they are timestamps or mostly distinct."""
    if distinct.values.kind == "M" or _contains_times(distinct.values):
        return _fit_times(name, distinct, scale, keep)
    if not keep and _is_mostly_distinct(distinct):
        return FittedColumn("left out, as most rows have their own text")
    return fit_categories(name, distinct)


def fit_categories(name: Hashable, distinct: Distinct, kind: str = "text") -> FittedColumn:
    """Fits a feature to each of the `MAX_CATEGORIES` most frequent values, counting missing."""
    is_code = kind == "codes"
    indices, values = distinct
    strings = (values if values.is_text else Column(values.cells.astype("string"))).list_cells()
    spellings: list[str | None] = [
        normalise_string(text.removesuffix(".0" * is_code)) for text in strings
    ]
    if indices.min() < 0:
        spellings.append(None)
    code_by_category = {category: code for code, category in enumerate(dict.fromkeys(spellings))}
    if len(code_by_category) == 1:
        return FittedColumn("left out, as constant")
    codes = np.array([code_by_category[spelling] for spelling in spellings])[indices]
    categories = list(code_by_category)
    counts = np.bincount(codes)
    min_count = np.sort(counts)[-MAX_CATEGORIES:][0]
    candidates = np.flatnonzero(counts >= min_count).tolist()
    names = {code: name_category(name, categories[code]) for code in candidates}
    most_frequent = sorted(names, key=lambda code: (-counts[code], names[code]))[:MAX_CATEGORIES]
    selected = sorted(most_frequent, key=names.__getitem__)
    feature_indices = np.full(len(categories), UNKNOWN_CATEGORY, np.int8)
    feature_indices[selected] = range(len(selected))
    is_truncated = len(categories) > MAX_CATEGORIES
    extent = f"of its {MAX_CATEGORIES} commonest values" if is_truncated else "value"
    return FittedColumn(
        f"{kind}, with a feature for each {extent}",
        CategoryEncoder(
            name, tuple(categories[code] for code in selected), is_code, values.kind == "O"
        ),
        feature_indices[codes],
        codes,
    )


def _fit_numbers(
    name: Hashable, values: Column, number_format: NumberFormat, scale: bool
) -> FittedColumn:
    numbers = values.numbers
    sorted_numbers = np.sort(numbers)
    present = sorted_numbers[: sorted_numbers.searchsorted(np.nan)]
    if not len(present):
        return FittedColumn("left out, as empty")
    has_missing = len(present) < len(numbers)
    minimum, maximum, median = float(present[0]), float(present[-1]), compute_median(present)
    is_varying = minimum < maximum
    if not is_varying and not has_missing and values.cells.nunique() == 1:
        return FittedColumn("left out, as constant")
    scaler = RobustScaler.fit(present) if scale and is_varying else None
    treatment = "numbers, scaled to [0, 1]" if scale else "numbers"
    if scaler and (minimum, maximum) != (scaler.inlier_low, scaler.inlier_high):
        treatment += " with outliers compressed"
    if has_missing:
        treatment += ", with the median and a flag where missing"
    encoder = NumberEncoder(
        name, minimum, maximum, median, is_varying, has_missing, scaler, number_format
    )
    return FittedColumn(treatment, encoder, numbers, values.values)


def _contains_codes(name: Hashable, column: Column) -> bool:
    """Whether the name indicates ids or codes, or the cells are digits with leading zeros."""
    import pandas as pd

    if column.kind in "bmM":
        return False
    if has_identifier_name(name) or has_code_name(name):
        sample = pd.to_numeric(column.cells.dropna()[:_SAMPLE_SIZE], errors="coerce")
        numbers = Column(sample).numbers
        return not np.any(np.floor(numbers) < numbers)
    if not column.is_text or not (column.first_cell or "0").isdecimal():
        return False
    if not has_leading_zero(column.strings) or not (cells := column.cells).str.isdecimal().all():
        return False
    # Ages or percentages, padded to two digits, have too many values to one-hot encode.
    return cells.str.len().max() > 2 or column.distinct.values.row_count <= MAX_CATEGORIES


def _fit_codes(name: Hashable, column: Column) -> FittedColumn:
    distinct = column.distinct
    if _is_mostly_distinct(distinct) or (has_identifier_name(name) and column.cells.is_unique):
        return FittedColumn("left out, as row numbers or ids")
    return fit_categories(name, distinct, "codes")


def _is_mostly_distinct(distinct: Distinct) -> bool:
    count = distinct.values.row_count
    return count > _MAX_UNREPEATED_CATEGORIES and count > distinct.count_present() / 2


def _contains_times(values: Column) -> bool:
    sample = values.list_cells(0, _SAMPLE_SIZE)
    mismatches = itertools.filterfalse(_DATE_OR_TIME.search, sample)
    limit = math.ceil(len(sample) / _CELLS_PER_INVALID_TIME)
    return len(list(itertools.islice(mismatches, limit))) < limit


def _fit_times(name: Hashable, distinct: Distinct, scale: bool, keep: bool) -> FittedColumn:
    codes, values = distinct
    if keep or values.row_count <= min(distinct.count_present() / 2, MAX_CATEGORIES):
        return fit_categories(name, distinct, "dates or times")
    if values.kind == "M" or not values.matches_all(TIME_OF_DAY):
        return FittedColumn("left out, as dates or times")
    seconds = np.array([*map(parse_time_of_day, values.list_cells()), np.nan])[codes]
    return _fit_numbers(name, Column(seconds), NumberFormat("time of day"), scale)
