"""Parsing of formatted numbers, with digit groups, signs, currencies and units."""

import dataclasses
import functools
import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ubjax.data.arrow_strings import has_character
from ubjax.data.column import Column

if TYPE_CHECKING:
    import pandas as pd

_SAMPLE_SIZE = 256
_MIN_SAMPLED_ROWS = 16 * _SAMPLE_SIZE
MISSING_MARKERS = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_GROUP_MARKS = f"{SPACES}'\N{RIGHT SINGLE QUOTATION MARK}"
_MINUS = "\\-\N{MINUS SIGN}\N{EN DASH}"
_CURRENCY = (
    r"(?:[A-Z]{0,2}\$|[€£¥￥₹₩₽₺₪฿¢]|kr\.?|zł|Kč|Rs\.?|Fr\.|EUR|USD|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD"
    r"|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|ZAR|KRW|HKD|SGD|AED)"
)
# A suffix that is not listed may be part of a code, as in 12B or 4G.
KNOWN_UNIT = (
    rf"{_CURRENCY}|[%‰\"']|[°º][CF]?|[℃℉]|[kmµμ]?g|K[gG]|lbs?|oz|[kcmµμn]?m[²³23]?|mi|ft|in|sqft"
    r"|[mcd]?l|m?L|[mµμn]?s|sec|min|h|hrs?|days?|yrs?|years?|[kMG]?(?:Wh?|Hz)|[kKMGT]i?B|px"
    r"|km/h|m/s|mph|rpm|bpm|[hkM]?Pa|psi|bar|mmHg|k?cal|dB|ppm|pcs|hp|cc|mAh|[km]?V"
)
_DIGITS = rf"(?:[0-9]+(?:[.,][0-9]+|[{_GROUP_MARKS}][0-9]{{3}})*[.,]?|[.,][0-9]+)"
_MAGNITUDE = rf"{_DIGITS}(?:[eE][-+]?[0-9]+)?"
NUMERAL = rf"[+{_MINUS}]?{_MAGNITUDE}"
_GAP = f"[{SPACES}]{{0,12}}"  # Unbounded, adjacent gaps would backtrack in quadratic time.
_SIGN = f"[+({_MINUS}]"
QUANTITY = (
    rf"'?(?P<sign>{_SIGN}?){_GAP}(?P<currency>{_CURRENCY}?){_GAP}(?P<inner_sign>{_SIGN}?)"
    rf"(?P<magnitude>{_MAGNITUDE})(?P<trailing_sign>[){_MINUS}]?)"
    rf"(?P<unit>{_GAP}(?:{KNOWN_UNIT})|[{SPACES}][a-zA-Z][a-zA-Z/]*|)\)?"
)
_QUANTITY_PATTERN = re.compile(QUANTITY)
_PLAIN_NUMBER = re.compile(r"-?[0-9]++(?:\.[0-9]++)?")
_CASTABLE = re.compile(r"(?i)[-+]?([\d.]+(e.*)?|inf.*|nan.*)")
_NEGATIVE = f"[({_MINUS}]"


class NumberFormat(NamedTuple):
    """How the cells of one numeric column are written."""

    kind: str = "number"  # or "boolean", "time of day" or "duration"
    decimal: str | None = None  # None if the column does not show it
    unit: str = ""  # as in `Quantities`
    suffix: str = ""  # that every cell has, and that is not a known unit


@dataclasses.dataclass(frozen=True)
class Quantities:
    """Cells split into their parts. Each attribute has one element per cell.

    Attributes:
        magnitude: the digits and their marks, or NA if the cell is not a quantity.
        divisor: the sign, times 100 for a percentage.
        unit: the currency and the unit, or "" if there is neither.
    """

    magnitude: "pd.Series"
    divisor: np.ndarray
    unit: "pd.Series"

    def to_floats(self, decimal: str, thousands: str | None = None) -> np.ndarray:
        """Returns the values, with NaN where a cell is not valid under the given marks."""
        magnitude, group_mark = _compile_magnitude(decimal, thousands)
        valid = self.magnitude.where(self.magnitude.str.fullmatch(magnitude.pattern).fillna(False))
        digits = valid.str.replace(group_mark.pattern, "", regex=True)
        return cast_floats(Column(digits.str.replace(",", ".")).values) / self.divisor

    def has_known_unit(self) -> "pd.Series":
        """Whether each cell is a quantity whose unit, if any, is a recognised one."""
        known = self.unit.str.fullmatch(f"{_CURRENCY}?({KNOWN_UNIT})?").fillna(False)
        return known & self.magnitude.notna()


@functools.cache
def _compile_magnitude(decimal: str, thousands: str | None) -> tuple[re.Pattern, re.Pattern]:
    """Returns the patterns of a valid magnitude and of a mark between its digit groups."""
    mark = f"[{_GROUP_MARKS}{re.escape(thousands or '')}{'.,'.replace(decimal, '')}]"
    grouped = rf"[1-9]\d{{0,2}}({mark}\d{{3}})+"
    if decimal == ".":  # Indian grouping has pairs of digits before the last three.
        grouped += r"|[1-9]\d?(,\d\d)+,\d{3}"
    return re.compile(rf"(\d*|{grouped})(\{decimal}\d*)?([eE].*)?"), re.compile(mark)


def _normalise_unit(unit: str) -> str:
    if len(unit) > 2 and unit.isascii() and unit.isalpha():
        unit = unit.removesuffix("s")  # "1 year", "2 years"
    return "kg" if unit.lower() == "kg" else "pcs" if unit == "pc" else unit


def is_quantity(text: str) -> bool:
    """Whether `text` matches `QUANTITY`. The test of a plain number is five times as fast."""
    return bool(_PLAIN_NUMBER.fullmatch(text) or _QUANTITY_PATTERN.fullmatch(text))


def parse_quantity(text: str, decimals: str, thousands: str | None) -> tuple[list[float], str]:
    """Returns one cell's value under each mark in `decimals` that fits it, and its unit."""
    if not (match := _QUANTITY_PATTERN.fullmatch(text)):
        return [], ""
    sign, currency, inner_sign, digits, trailing_sign, unit = match.groups()
    unit = _normalise_unit(currency + unit.strip(SPACES))
    signs = sign + inner_sign + trailing_sign
    divisor = (-1 if signs and re.search(_NEGATIVE, signs) else 1) * (100 if unit == "%" else 1)
    values = []
    for decimal in decimals:
        magnitude, group_mark = _compile_magnitude(decimal, thousands)
        if magnitude.fullmatch(digits):
            values.append(float(group_mark.sub("", digits).replace(",", ".")) / divisor)
    return values, unit


def parse_float(text: str, decimal: str | None) -> float:
    """As `parse_magnitude`, and also reads infinities."""
    if text.lstrip("+-").lower() in ("inf", "infinity"):
        return -math.inf if text.startswith("-") else math.inf
    return parse_magnitude(text, decimal)


def parse_magnitude(text: str, decimal: str | None) -> float:
    """As `parse_floats`, for one cell."""
    values, _ = parse_quantity(text, ",." if decimal == "," else ".,", None)
    return values[0] if values else math.nan


def split_quantities(text: "pd.Series") -> Quantities:
    """Splits each cell of a string column into a `Quantities` element."""
    import pandas as pd
    import pyarrow.compute as pc

    matches = pc.extract_regex(Column(text).values, f"^{QUANTITY}$")
    parts = {
        name: pd.Series(pc.struct_field(matches, name), dtype="string[pyarrow]")
        for name in _QUANTITY_PATTERN.groupindex
    }
    signs = parts["sign"] + parts["inner_sign"] + parts["trailing_sign"]
    unit = (parts["currency"] + parts["unit"].str.strip(SPACES)).fillna("")
    codes, units = pd.factorize(unit)
    unit = pd.Series(pd.array(list(map(_normalise_unit, units)), "string[pyarrow]").take(codes))
    is_negative = signs.str.contains(_NEGATIVE).to_numpy(bool, na_value=False)
    divisor = np.where(is_negative, -1.0, 1.0) * np.where(unit == "%", 100.0, 1.0)
    return Quantities(parts["magnitude"], divisor, unit)


def cast_floats(cells: Any) -> np.ndarray:
    """Returns Arrow strings as float64, or raises ValueError if a cell is not a plain number."""
    import pyarrow as pa

    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)


def is_castable(text: str) -> bool:
    """False only if `cast_floats` would reject the cell."""
    return bool(_CASTABLE.fullmatch(text))


def try_cast_floats(column: Column) -> np.ndarray | None:
    """As `cast_floats` for a text column, but returns None instead of raising."""
    if column.floats is not None:
        return column.floats
    # A failing cast is slow for each invalid cell, so it fails on one cell, or else on a sample.
    if not is_castable(column.first_cell or "0"):
        return None
    try:
        if column.row_count > _MIN_SAMPLED_ROWS:
            cast_floats(column.values[:_SAMPLE_SIZE])
        return cast_floats(column.values)
    except ValueError:
        return None


def parse_floats(column: Column, decimal: str | None) -> np.ndarray:
    """Returns a column of any type as float64, ignoring units, with NaN for other cells.

    `decimal` is the mark to use for a cell that is valid under both.
    """
    if column.kind in "iuf":
        return column.numbers
    column = column if column.is_text else Column(column.cells.astype("string[pyarrow]"))
    floats = None if decimal == "," else try_cast_floats(column.without_markers or column)
    if floats is not None:
        return floats
    codes, distinct = column.distinct
    numbers = [parse_magnitude(cell, decimal) for cell in distinct.list_cells()]
    return np.array([*numbers, np.nan])[codes]


def detect_decimal(columns: Sequence[Column]) -> str | None:
    """Returns the decimal mark that the first rows prove, or None if both or neither occur."""
    texts = [column for column in columns if column.is_text][:_SAMPLE_SIZE]

    def is_proven(mark: str, other_mark: str) -> bool:
        return any(
            parse_quantity(cell, mark, None)[0] and not parse_quantity(cell, other_mark, None)[0]
            for column in texts
            if _may_prove_decimal(column, mark)
            for cell in dict.fromkeys(column.iterate_head())
            if "." in cell or "," in cell
        )

    has_point, has_comma = is_proven(".", ","), is_proven(",", ".")
    return None if has_point == has_comma else "." if has_point else ","


def _may_prove_decimal(column: Column, mark: str) -> bool:
    """False if a scan of the text column shows that no cell can have `mark` as its decimal mark."""
    if column.is_plain:
        return mark == "." and column.has_point
    return column.has_point or has_character(column.strings, ",")
