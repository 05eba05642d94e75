"""The fitted encoders of one column, each of which takes a whole column or a single value."""

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from ubjax.core.validation import FLOAT32_MAX
from ubjax.data.cells import CellParser, interpret_text, is_temporal
from ubjax.data.column import Column
from ubjax.data.labels import normalise_string
from ubjax.data.notation import CellError
from ubjax.data.numerals import NumberFormat, try_cast_floats
from ubjax.data.scaling import RobustScaler

if TYPE_CHECKING:
    import pandas as pd

UNKNOWN_CATEGORY = -1


@dataclasses.dataclass(frozen=True)
class NumberEncoder:
    """Encodes a numeric column as its value, a flag for a missing value, or both.

    Attributes:
        name: the column's name.
        minimum: of the fitted values.
        maximum: of the fitted values.
        median: of the fitted values. It replaces a missing value.
        has_value: whether the value is a feature.
        has_flag: whether a feature flags a missing value.
        scaler: maps the value to [0, 1], or is None to leave it unscaled.
        number_format: how the column's text is written.
    """

    name: Hashable
    minimum: float
    maximum: float
    median: float
    has_value: bool = True
    has_flag: bool = False
    scaler: RobustScaler | None = None
    number_format: NumberFormat = NumberFormat()  # noqa: RUF009 - it is immutable

    @property
    def feature_names(self) -> list[str]:
        return [str(self.name)] * self.has_value + [f"{self.name} is missing"] * self.has_flag

    @property
    def bounds(self) -> list[tuple[float, float]]:
        value_bounds = (0.0, 1.0) if self.scaler else (self.minimum, self.maximum)
        return [value_bounds] * self.has_value + [(0.0, 1.0)] * self.has_flag

    def parse_column(self, cells: "pd.Series", parser: CellParser) -> np.ndarray:
        """Returns the numbers, [rows], with NaN for a missing one."""
        numbers = None
        if cells.dtype.kind in "iuf":
            numbers = Column(cells).numbers
        elif cells.dtype == "string" and self._has_plain_text(parser):
            numbers = try_cast_floats(Column(cells.mask(cells.isin(parser.markers))))
        if numbers is None or np.any(abs(numbers) > FLOAT32_MAX):
            return map_cells(cells, lambda cell: parser.parse_number(cell, self.number_format))
        return np.where(np.isin(numbers, list(parser.sentinels)), np.nan, numbers)

    def _has_plain_text(self, parser: CellParser) -> bool:
        is_plain = self.number_format._replace(decimal=None) == NumberFormat()
        return is_plain and parser.get_decimal(self.number_format) == "."

    def write_column(self, numbers: np.ndarray, output: np.ndarray) -> None:
        """Writes the features of parsed `numbers` to `output`, [features, rows]."""
        is_missing = np.isnan(numbers)
        if self.has_value:
            filled = np.where(is_missing, self.median, numbers) if is_missing.any() else numbers
            if self.scaler:
                self.scaler.transform(filled, output[0])
            else:
                output[0] = filled
        if self.has_flag:
            output[-1] = is_missing

    def write_value(self, value: Any, parser: CellParser, output: np.ndarray, offset: int) -> None:
        """Writes the features of one raw value to `output`, which holds zeros, from `offset`."""
        low, high, origin, span = self._affine_part
        # The usual value of a live request needs neither the parser nor NumPy.
        if type(value) not in (float, int) or not low <= value <= high or parser.sentinels:
            value = parser.parse_number(value, self.number_format)
            if math.isnan(value):
                value = self.median
                if self.has_flag:
                    output[offset + self.has_value] = 1
        if self.scaler and not low <= value <= high:
            output[offset] = min(max((self.scaler.compress_outlier(value) - origin) / span, 0), 1)
        elif self.has_value:
            output[offset] = (value - origin) / span

    @functools.cached_property
    def _affine_part(self) -> tuple[float, float, float, float]:
        """The interval in which the feature is (value - origin) / span, then origin and span."""
        if self.scaler is None:
            return -FLOAT32_MAX, FLOAT32_MAX, 0.0, 1.0
        return self.scaler.inlier_low, self.scaler.inlier_high, *self.scaler.compute_affine_part()


@dataclasses.dataclass(frozen=True)
class CategoryEncoder:
    """One-hot encodes a column. Every feature is 0 for a value that is not in `categories`.

    Attributes:
        name: the column's name.
        categories: the normalised text of each feature's value. None stands for a missing value.
        is_code: whether a final ".0" is ignored, as pandas stores integers beside NaN as floats.
        is_text: whether the fitted cells were text, in which 007 and 7 are different values.
    """

    name: Hashable
    categories: tuple[str | None, ...]
    is_code: bool = False
    is_text: bool = True

    @property
    def feature_names(self) -> list[str]:
        return [name_category(self.name, category) for category in self.categories]

    @property
    def bounds(self) -> list[tuple[float, float]]:
        return [(0.0, 1.0)] * len(self.categories)

    def parse_column(self, cells: "pd.Series", parser: CellParser) -> np.ndarray:
        """Returns each cell's index in `categories`, [rows]."""
        return map_cells(cells, lambda cell: self._find_index(cell, parser))

    def write_column(self, indices: np.ndarray, output: np.ndarray) -> None:
        """Writes the features of parsed `indices` to `output`, [features, rows]."""
        output[:] = indices == np.arange(len(output), dtype=indices.dtype)[:, None]

    def write_value(self, value: Any, parser: CellParser, output: np.ndarray, offset: int) -> None:
        """Writes the features of one raw value to `output`, which holds zeros, from `offset`."""
        is_verbatim = type(value) is str and not self.is_code and value in self._index_by_text
        index = self._index_by_text[value] if is_verbatim else self._find_index(value, parser)
        if index != UNKNOWN_CATEGORY:
            output[offset + index] = 1

    def _find_index(self, value: Any, parser: CellParser) -> int:
        value = parser.clean(value)
        if value is None:
            return self._index_by_text.get(None, UNKNOWN_CATEGORY)
        text = normalise_string(str(value).removesuffix(".0" * self.is_code))
        index = self._index_by_text.get(text, UNKNOWN_CATEGORY)
        if index != UNKNOWN_CATEGORY or (self.is_text and isinstance(value, str)):
            return index
        # One side is not text, so values are compared: 1234 matches "01234", and "2.50" 2.5.
        index_by_value = _interpret_categories(
            self.categories, self.is_text and parser.table_decimal
        )
        if is_temporal(value) and not index_by_value:
            raise ValueError(
                f"is not text, and the encoder's categories, such as {self.categories[-1]!r}, are "
                "not in ISO 8601 format: pass it as text, written as in the table"
            )
        decimal = parser.table_decimal if isinstance(value, str) else None
        return index_by_value.get(interpret_text(text, decimal), UNKNOWN_CATEGORY)

    @functools.cached_property
    def _index_by_text(self) -> dict[str | None, int]:
        return {category: index for index, category in enumerate(self.categories)}


type ColumnEncoder = NumberEncoder | CategoryEncoder


def name_category(name: Hashable, category: str | None) -> str:
    """Returns the feature name of a column's category."""
    return f"{name} is missing" if category is None else f"{str(name).removesuffix('=')}={category}"


@functools.lru_cache(maxsize=1024)
def _interpret_categories(categories: tuple[str | None, ...], decimal: Any) -> dict[Any, int]:
    values = [category and interpret_text(category, decimal) for category in categories]
    return {value: index for index, value in enumerate(values) if value is not None}


def map_cells(cells: "pd.Series", parse: Callable[[Any], Any], dtype: Any = None) -> np.ndarray:
    """Calls `parse` once per distinct cell, and converts its ValueError to a `CellError`."""
    import pandas as pd

    if cells.dtype == object:  # Hashing would fail on lists, and merge 1, 1.0 and True.
        codes, distinct = np.arange(len(cells)), cells.to_numpy()
    else:
        codes, distinct = pd.factorize(cells.array, use_na_sentinel=False)
    parsed: list[Any] = []
    try:
        for cell in distinct:
            parsed.append(parse(cell))
    except ValueError as error:
        raise CellError(codes == len(parsed), str(error)) from None
    return np.array(parsed, dtype)[codes]
