"""One column of a table, with the derived arrays that the stages of reading share."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ubjax.data.arrow_strings import has_character, match_strings

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

HEAD_ROWS = 256
_FIRST_ROWS = 4  # `iterate_head` converts these first, as most of its callers stop there.


class Distinct(NamedTuple):
    """A column as its distinct values, on which a test of each cell is faster."""

    codes: np.ndarray  # [rows]: an index of `values`, or -1 for NA
    values: Column  # in order of first appearance

    def count_present(self) -> int:
        return int(np.count_nonzero(self.codes >= 0))


class Column:
    """A column's cells. Each derived array is computed once, when it is first read.

    A call of pandas costs as much as parsing a thousand cells, so the usual stages avoid `cells`.

    Attributes:
        values: Arrow's large strings, a NumPy array of floats, or a Series of another type.
        is_text: whether the values are strings.
        kind: the values' `dtype.kind`, which is "O" for strings.
        floats: the cells as float64, if they are known to be strings of plain numbers.
        without_markers: if the cells are plain numbers and markers such as "NA", those with NA for
            each marker.
    """

    def __init__(
        self, values: Any, floats: np.ndarray | None = None, without_markers: Column | None = None
    ) -> None:
        import pandas as pd
        import pyarrow as pa

        dtype = getattr(values, "dtype", None)
        self.is_text = dtype is None or isinstance(dtype, pd.StringDtype)
        self.kind = "O" if dtype is None else dtype.kind
        if self.is_text and dtype is not None:
            values = pa.array(values.array).cast(pa.large_string())
        self.values = values
        self.floats = floats
        self.without_markers = without_markers

    @property
    def row_count(self) -> int:
        return len(self.values)

    @property
    def is_plain(self) -> bool:
        """Whether the text is known to hold only plain numbers and markers of missing values."""
        return self.floats is not None or self.without_markers is not None

    @functools.cached_property
    def cells(self) -> "pd.Series":
        """The values as a Series."""
        import pandas as pd

        values = pd.arrays.ArrowStringArray(self.values) if self.is_text else self.values
        return pd.Series(values, copy=False)

    @functools.cached_property
    def distinct(self) -> Distinct:
        import pandas as pd
        import pyarrow as pa

        if not self.is_text:
            codes, values = self.cells.factorize()
            return Distinct(codes, Column(pd.Series(values)))
        is_chunked = isinstance(self.values, pa.ChunkedArray)
        encoded = (self.values.combine_chunks() if is_chunked else self.values).dictionary_encode()
        codes = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
        return Distinct(codes.to_numpy().astype(np.intp), Column(encoded.dictionary))

    @functools.cached_property
    def strings(self) -> "pa.Array":
        """Every string of a text column at least once. Plain numbers are too varied to hash."""
        return self.values if self.is_plain else self.distinct.values.values

    @functools.cached_property
    def numeric(self) -> Column | None:
        """The column of `floats`, if there are any."""
        return None if self.floats is None else Column(self.floats)

    @functools.cached_property
    def numbers(self) -> np.ndarray:
        """A column of numbers or booleans as float64, with NaN for NA."""
        if isinstance(self.values, np.ndarray):
            return self.values
        return self.values.to_numpy(np.float64, na_value=np.nan)

    @functools.cached_property
    def max_magnitude(self) -> float:
        """The greatest absolute value of `numbers`, without NaN."""
        low, high = np.fmin.reduce(self.numbers, initial=0), np.fmax.reduce(self.numbers, initial=0)
        return float(max(-low, high))

    @functools.cached_property
    def has_point(self) -> bool:
        """Whether a text column has the character "."."""
        return has_character(self.strings, ".")

    def list_cells(self, start: int = 0, stop: int | None = None) -> list[str]:
        """Returns a slice of the cells as strings, with "" for NA."""
        if not self.is_text:
            return list(map(str, self.cells.iloc[start:stop].to_numpy(object, na_value="")))
        cells = self.values.slice(start, None if stop is None else stop - start)
        return [cell or "" for cell in cells.to_pylist()] if cells.null_count else cells.to_pylist()

    def convert_to_numpy(self) -> np.ndarray:
        """Returns the values, of which none may be NA, in their own type."""
        if self.is_text:
            return np.array(self.list_cells(), object)
        if isinstance(self.values, np.ndarray):
            return self.values
        return self.values.to_numpy(getattr(self.values.dtype, "numpy_dtype", None))

    def iterate_head(self) -> Iterator[str]:
        """Yields the first `HEAD_ROWS` cells, without the empty ones."""
        yield from filter(None, self.list_cells(0, _FIRST_ROWS))
        yield from filter(None, self.list_cells(_FIRST_ROWS, HEAD_ROWS))

    @functools.cached_property
    def first_cell(self) -> str:
        """The first cell of `iterate_head`, or "" if there is none."""
        return next(self.iterate_head(), "")

    def matches_all(self, pattern: re.Pattern[str]) -> bool:
        """Whether each cell of a text column is NA or matches the whole of `pattern`."""
        has_matching_head = all(map(pattern.fullmatch, self.iterate_head()))
        return has_matching_head and bool(self.cells.str.fullmatch(pattern.pattern).all())

    def find_missing(self) -> np.ndarray:
        """Returns a mask of the rows that are NA."""
        if isinstance(self.values, np.ndarray):
            return np.isnan(self.values)
        if not self.is_text:
            return self.values.isna().to_numpy()
        has_nulls = self.values.null_count
        return np.asarray(self.values.is_null()) if has_nulls else np.zeros(self.row_count, bool)

    def find_cells(self, strings: Sequence[str]) -> np.ndarray:
        """Returns a mask of the rows of a text column that hold one of `strings`."""
        is_match = np.asarray(match_strings(self.strings, strings))
        return is_match if self.is_plain else np.append(is_match, False)[self.distinct.codes]

    def replace_distinct(self, strings: "pa.Array") -> Column:
        """Returns the text column in which `strings` replace the values of `distinct`."""
        import pyarrow as pa

        codes, values = Column(strings).distinct
        codes = np.append(codes, -1)[self.distinct.codes]
        column = Column(values.values.take(pa.array(codes, mask=codes < 0)))
        column.distinct = Distinct(codes, values)
        return column

    def select_rows(self, rows: np.ndarray | slice) -> Column:
        if not self.is_text:
            return Column(getattr(self.values, "iloc", self.values)[rows])
        return Column(
            self.values[rows] if isinstance(rows, slice) else self.values.take(rows),
            None if self.floats is None else self.floats[rows],
            self.without_markers and self.without_markers.select_rows(rows),
        )
