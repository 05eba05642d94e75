"""Conversion of a text column to numbers or booleans, under one notation for the whole column."""

import dataclasses
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ubjax.core import validation
from ubjax.data.column import Column
from ubjax.data.numerals import (
    MISSING_MARKERS,
    NUMERAL,
    NumberFormat,
    Quantities,
    is_quantity,
    split_quantities,
    try_cast_floats,
)

if TYPE_CHECKING:
    import pandas as pd

_MAX_CATEGORIES = 8  # So few values are categories even if most are numbers: 1, 2, 3 and "more".
_MIN_CATEGORICAL_ROWS = 2 * _MAX_CATEGORIES  # Few values in mixed units need more rows than this.
_SAMPLE_SIZE = 256
_AMOUNT = rf"[$€£]?{NUMERAL}"
# Several letters, or one for thousands, millions, days, weeks or years. Another suggests a code.
_UNKNOWN_UNIT = r"\s?[^\W\d_]\D{1,11}[23]?|[kKMdwy]"
# The point may be a decimal mark or a thousands mark.
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})?|0")


@dataclasses.dataclass(frozen=True)
class Notation:
    """How the cells are written. None detects a mark. An empty cell is always missing."""

    decimal: str | None = None
    thousands: str | None = None
    missing: Sequence[str | float] = MISSING_MARKERS

    def __post_init__(self) -> None:
        validation.optional(validation.one_of(".", ","))("decimal", self.decimal)
        if self.decimal and self.thousands == self.decimal:
            raise ValueError(f"decimal and thousands must differ, but both are {self.decimal!r}")

    def get_decimal(self) -> str | None:
        """Returns the decimal mark that the options give or imply."""
        return self.decimal or {".": ",", ",": "."}.get(self.thousands or "")


class CellError(ValueError):
    """Cells that cannot be converted. `mask` selects them, and `reason` ends the message."""

    def __init__(self, mask: "np.ndarray | pd.Series", reason: str) -> None:
        super().__init__(reason)
        self.mask = mask
        self.reason = reason


@dataclasses.dataclass(frozen=True)
class ColumnParser:
    """Converts the text columns of one table.

    Attributes:
        notation: the user's options.
        table_decimal: the decimal mark that the table's cells prove, if any.
        has_semicolons: whether the separator is the one of locales with a decimal comma.
    """

    notation: Notation
    table_decimal: str | None
    has_semicolons: bool

    def parse(self, column: Column, *, units: bool = True) -> tuple[Column, NumberFormat]:
        """Returns text as floats or booleans if it is written as such, and otherwise unchanged.

        With `units=False`, a column that has units stays text.

        Raises:
            CellError: if the column looks numeric, but is invalid or ambiguous.
        """
        cast = Column(column.values, try_cast_floats(column))
        if cast.numeric and (number_format := self.infer_cast_format(cast)):
            return cast.numeric, number_format
        codes, distinct = column.distinct
        sample = distinct.list_cells(0, _SAMPLE_SIZE)
        if all(cell.lower() in ("true", "false") for cell in sample):
            return Column(column.cells.str.lower() == "true"), NumberFormat("boolean")
        suffix = _find_common_suffix(distinct) if units else ""
        if not any(is_quantity(cell.removesuffix(suffix)) for cell in sample):
            return column, NumberFormat()
        try:
            row_count = column.distinct.count_present()
            parsed = self._parse_distinct(distinct.cells, suffix, row_count, units)
        except CellError as error:
            raise CellError(np.append(error.mask, False)[codes], error.reason) from None
        if parsed is None or _are_long_codes(distinct, Column(parsed[0])):
            return column, NumberFormat()
        floats, number_format = parsed
        return Column(np.append(floats, np.nan)[codes]), number_format

    def infer_cast_format(self, column: Column) -> NumberFormat | None:
        """Returns the format of `column.floats` if they are certainly what its text means."""
        if column.numeric is None:
            return None
        if not column.has_point:
            return None if _are_long_codes(column, column.numeric) else NumberFormat()
        decimal = self.notation.get_decimal()
        may_have_thousands = decimal == "," or (decimal is None and column.matches_all(_AMBIGUOUS))
        return None if may_have_thousands else NumberFormat(decimal=".")

    def _parse_distinct(
        self, distinct: "pd.Series", suffix: str, row_count: int, units: bool
    ) -> tuple[np.ndarray, NumberFormat] | None:
        """Returns the values of a column's distinct cells, or None if they are categories."""
        distinct = distinct.str.removesuffix(suffix) if suffix else distinct
        quantities = split_quantities(distinct)
        is_number = quantities.magnitude.notna().to_numpy()
        is_measure = quantities.has_known_unit().to_numpy(bool)
        has_few_values = len(distinct) <= _MAX_CATEGORIES
        if not is_number.any() or (not units and quantities.unit.ne("").any()):
            return None
        # Zero is the same in every unit, and is often written without one.
        is_zero = distinct.str.fullmatch(r"0([.,]0+)?").to_numpy(bool)
        unit_counts = quantities.unit[is_number & ~is_zero].value_counts()
        unit = unit_counts.index[0] if len(unit_counts) else ""
        has_unit = is_number & ((quantities.unit == unit).to_numpy(bool) | is_zero)
        if has_unit.all():
            chosen = self._choose_decimal(distinct, quantities)
            return chosen and (chosen[0], NumberFormat("number", chosen[1], unit, suffix))
        if (
            is_number.all()
            and is_measure.all()
            and not (has_few_values and row_count > _MIN_CATEGORICAL_ROWS)
        ):
            reason = (
                f"has a different unit from {distinct[has_unit].iloc[0]!r}: convert the column "
            )
            raise CellError(~has_unit, reason + "to one unit, or name it in text or drop")
        if has_few_values or (is_measure | has_unit).mean() <= 0.5:
            return None
        raise CellError(
            ~has_unit,
            f"is not a number like {distinct[has_unit].iloc[0]!r}, though the column looks "
            "numeric: correct it, list it in missing, or name the column in text or drop",
        )

    def _choose_decimal(
        self, distinct: "pd.Series", quantities: Quantities
    ) -> tuple[np.ndarray, str | None] | None:
        """Returns the values under the only decimal mark that fits them, and it if it is known."""
        marks = self.notation.get_decimal() or ".,"
        values_by_mark = {
            mark: quantities.to_floats(mark, self.notation.thousands) for mark in marks
        }
        is_invalid = min(map(np.isnan, values_by_mark.values()), key=np.sum)
        may_be_text = is_invalid.mean() > 0.5 or (
            is_invalid.any() and len(distinct) <= _MAX_CATEGORIES
        )
        if may_be_text and distinct[is_invalid].str.count(r"[.,]").max() > 1:
            return None  # dates, versions, IP addresses or lists
        if is_invalid.any():
            raise CellError(
                is_invalid,
                "does not have the decimal and thousands marks of the other numbers or the "
                "options: correct it, list it in missing, or name the column in text or drop",
            )
        valid_marks = [mark for mark in marks if not np.isnan(values_by_mark[mark]).any()]
        candidates = [values_by_mark[mark] for mark in valid_marks]
        if len(candidates) == 1:
            return candidates[0], valid_marks[0]

        differs = candidates[0] != candidates[1]
        decimal = self.table_decimal
        if not quantities.magnitude.str.contains(".", regex=False).any():
            decimal = decimal or ("." if quantities.unit.isin(["$", "£"]).any() else None)
        elif decimal != "," and differs.any():
            # Beside 618, 5.150 may be 5150. Without such integers, three decimals are usual.
            integers, fractions = abs(candidates[0][~differs]), abs(candidates[0][differs])
            if np.any(integers > fractions.max()):
                decimal = None
            elif np.all(integers < 10) and not self.has_semicolons:
                decimal = "."
        if decimal is None and differs.any():
            low, high = sorted((floats[differs][0] for floats in candidates), key=abs)
            raise CellError(
                differs,
                f"is ambiguous, either {low:g} or {high:g}: set decimal to '.' or ',' "
                "(the other mark is then the thousands mark)",
            )
        return values_by_mark[decimal or "."], decimal


def _find_common_suffix(distinct: Column) -> str:
    """Returns a suffix that many distinct numbers share, even if it is not a known unit."""
    if distinct.row_count <= _MAX_CATEGORIES or is_quantity(first := distinct.first_cell):
        return ""
    match = re.fullmatch(rf"{_AMOUNT}({_UNKNOWN_UNIT})", first)
    if not match or not distinct.cells.str.endswith(match[1]).all():
        return ""
    stripped = distinct.cells.str.removesuffix(match[1])
    is_code = len(match[1]) == 1 and stripped.str.match(r"0\d").any()
    return match[1] if stripped.str.fullmatch(_AMOUNT).all() and not is_code else ""


def _are_long_codes(text: Column, numeric: Column) -> bool:
    """Whether `text` holds integers that float64 would round."""
    return bool(numeric.max_magnitude >= 2**53 and text.cells.str.fullmatch(r"[-+]?\d+").all())
