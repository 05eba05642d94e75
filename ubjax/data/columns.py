"""A table's columns as numbers or text, with errors that name the row."""

import contextlib
import dataclasses
import difflib
import inspect
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ubjax.core import validation
from ubjax.data.arrays import EncodedLabels
from ubjax.data.cells import OVERFLOW_REASON, CellParser
from ubjax.data.cleaning import find_empty_rows, mask_missing, standardise_column
from ubjax.data.column import Column
from ubjax.data.decoding import Path
from ubjax.data.encoders import ColumnEncoder
from ubjax.data.feature_encoder import FeatureEncoder
from ubjax.data.files import ROW_INDEX_NAME, Table, read_cells
from ubjax.data.formats import move_index_to_columns
from ubjax.data.header import name_columns
from ubjax.data.labels import parse_labels
from ubjax.data.notation import CellError, ColumnParser, Notation
from ubjax.data.numerals import NumberFormat, detect_decimal, parse_floats
from ubjax.data.threads import map_columns
from ubjax.data.totals import find_summary_rows

if TYPE_CHECKING:
    import pandas as pd

Names = Hashable | Sequence[Hashable]
_MAX_UNIQUE_LABELS = 100
_MAX_NAMES_IN_MESSAGE = 200
validate_encoder = validation.optional(validation.instance(FeatureEncoder))


def convert_to_list(names: Names | None) -> list[Any]:
    """Returns one name or several as a list."""
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


class Columns:
    """A table whose columns are parsed on request, so that a dropped one cannot raise an error.

    Attributes:
        names: the column names.
        cell_parser: parses other values as this table's cells.
        summary_rows: the index labels of the totals rows, which are not part of the table.
    """

    def __init__(self, table: "pd.DataFrame | Table", **notation: Any) -> None:
        table = table if isinstance(table, Table) else Table.from_frame(table)
        self.notation = Notation(**notation)
        self.names: list[Any] = [
            name.strip() if isinstance(name, str) else name for name in table.names
        ]
        self._indices: dict[Hashable, list[int]] = {}
        for index, name in enumerate(self.names):
            self._indices.setdefault(name, []).append(index)
        self._nominal = table.nominal
        self._row_index = table.index
        self._columns = map_columns(standardise_column, table.columns, len(self))
        self._masked: dict[Hashable, Column] = {}
        self._typed: dict[Hashable, tuple[Column, NumberFormat]] = {}
        self._drop_rows(np.flatnonzero(find_empty_rows(self._columns, len(self))).tolist())
        if not len(self):
            raise ValueError("the table has no rows below its header")
        decimal = self.notation.get_decimal() or detect_decimal(self._columns)
        self._parser = ColumnParser(self.notation, decimal, table.separator == ";")
        self._markers = markers = tuple(map(str, convert_to_list(self.notation.missing)))
        self.cell_parser = CellParser(dataclasses.replace(self.notation, missing=markers), decimal)
        rows = find_summary_rows(self._columns, decimal) if table.may_have_totals else []
        self.summary_rows = self._row_index[rows].tolist()
        self._drop_rows(rows)

    def _drop_rows(self, positions: list[int]) -> None:
        if positions:
            kept = np.delete(np.arange(len(self)), positions)
            self._row_index = self._row_index[kept]
            self._columns = [column.select_rows(kept) for column in self._columns]

    @classmethod
    def from_file(
        cls, path: Path, options: dict[str, Any], label: Hashable = None
    ) -> tuple["Columns", dict[str, Any]]:
        """Consumes the options of `read_cells` and of `Notation`, and returns the others."""
        layout, options = _split_options(read_cells, options)
        notation, options = _split_notation(options)
        return cls(read_cells(path, label, **layout), **notation), options

    @classmethod
    def from_frame(
        cls, frame: "pd.DataFrame", options: dict[str, Any]
    ) -> tuple["Columns", dict[str, Any]]:
        """Consumes the options of `Notation`, and returns the others."""
        import pandas as pd

        validation.instance(pd.DataFrame)("the table", frame)
        notation, options = _split_notation(options)
        return cls(move_index_to_columns(frame), **notation), options

    def __len__(self) -> int:
        return len(self._row_index)

    def require(self, names: Iterable[Hashable], remedy: str = "") -> None:
        """Raises ValueError unless each of `names` is a column. `remedy` ends the message."""
        for name in names:
            if name not in self._indices:
                message = self._describe_unknown_column(name)
                raise ValueError(message if message.endswith("?") else message + remedy)

    def _describe_unknown_column(self, name: Hashable) -> str:
        names = ", ".join(map(repr, self.names[:_MAX_NAMES_IN_MESSAGE]))
        names += ", ..." * (len(self.names) > _MAX_NAMES_IN_MESSAGE)
        message = f"there is no column {name!r}; the columns are {names}"
        if self.names == name_columns(len(self.names)):
            return f"{message}, as the file has no header. If it has one, set header=True"
        by_lowercase = {str(known).lower(): known for known in self.names}
        if matches := difflib.get_close_matches(str(name).lower(), by_lowercase, 1, 0.75):
            return f"{message}. Did you mean {by_lowercase[matches[0]]!r}?"
        if self._row_index.name == ROW_INDEX_NAME:
            message += ". If that is not the header, set skip (the number of lines above it), sheet"
            message += " or header=False; if the columns were split wrongly, set separator"
        return message

    def raise_cell_error(self, name: Hashable, mask: Any, reason: str) -> NoReturn:
        """Raises a ValueError that names the first row in `mask`, its cell, and `reason`."""
        import pandas as pd

        position = int(np.argmax(mask))
        count = int(np.sum(mask))
        index = self._row_index
        cell = self._get_column(name).cells.iloc[position]
        row = index.name if index.name in (ROW_INDEX_NAME, "line") else "the row with index"
        quoted = "" if pd.isna(cell) is True else f" ({str(cell)[:40]!r})"
        others = f" (and {count - 1:,} more)" * (count > 1)
        raise ValueError(
            f"column {name!r}, {row} {index[position]}{others}: the value{quoted} {reason}"
        )

    @contextlib.contextmanager
    def _locate_errors(self, name: Hashable) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            self.raise_cell_error(name, error.mask, error.reason)

    def _get_column(self, name: Hashable) -> Column:
        self.require([name])
        if len(indices := self._indices[name]) > 1:
            raise ValueError(f"there are {len(indices)} columns named {name!r}: rename all but one")
        return self._columns[indices[0]]

    def read_column(self, name: Hashable) -> Column:
        """Returns the column in its own type, with text stripped and missing values as NA."""
        if name not in self._masked:
            self._masked[name] = self._mask_missing(self._get_column(name))
        return self._masked[name]

    def read_raw(self, name: Hashable) -> "pd.Series":
        """Returns the cells of `read_column`."""
        return self.read_column(name).cells

    def _mask_missing(self, column: Column) -> Column:
        return mask_missing(column, self._markers, self._parser.table_decimal)

    def read_typed(self, name: Hashable) -> "pd.Series":
        """Returns numbers or booleans if the column is written as such, else as `read_raw`."""
        return self.read_with_format(name)[0].cells

    def read_with_format(self, name: Hashable) -> tuple[Column, NumberFormat]:
        """Returns the column of `read_typed`, and how the numbers are written."""
        if name not in self._typed:
            self._typed[name] = self._parse_column(name)
        return self._typed[name]

    def _parse_column(self, name: Hashable) -> tuple[Column, NumberFormat]:
        column = self._get_column(name)
        if column.kind != "O" or name in self._nominal:
            values = self.read_column(name)
            number_format = _infer_typed_format(values)
        elif column.numeric and (cast_format := self._parser.infer_cast_format(column)):
            values, number_format = self._mask_missing(column.numeric), cast_format
        else:
            with self._locate_errors(name):
                values, number_format = self._parser.parse(self.read_column(name))
        if values.kind == "f" and values.max_magnitude > validation.FLOAT32_MAX:
            overflows = abs(values.numbers) > validation.FLOAT32_MAX
            self.raise_cell_error(name, overflows, OVERFLOW_REASON)
        return values, number_format

    def read_fitted(self, encoder: ColumnEncoder) -> np.ndarray:
        """Parses the column that `encoder` names, in the format that it was fitted to."""
        with self._locate_errors(encoder.name):
            return encoder.parse_column(self._get_column(encoder.name).cells, self.cell_parser)

    def require_complete(self, name: Hashable, values: Column) -> Column:
        """Returns `values`, which come from the column `name`, unless one is missing."""
        if (is_missing := values.find_missing()).any():
            cell = self._get_column(name).cells.iloc[int(np.argmax(is_missing))]
            remedy = ""
            if isinstance(cell, str) and cell in convert_to_list(self.notation.missing):
                remedy = (
                    f". If {cell!r} is a real value, set missing to a list without it, such as "
                    "missing=[] or --missing ''"
                )
            self.raise_cell_error(name, is_missing, "is missing" + remedy)
        return values

    def read_numbers(self, name: Hashable) -> np.ndarray:
        """Returns a column that must hold a number in every row."""
        values = self.require_complete(name, self.read_with_format(name)[0])
        if values.kind in "biuf":
            return values.numbers
        with self._locate_errors(name):
            parsed, _ = self._parser.parse(Column(values.cells.astype("string[pyarrow]")))
        if parsed.kind not in "bf":
            is_invalid = np.isnan(parse_floats(values, self._parser.table_decimal))
            self.raise_cell_error(
                name, is_invalid if is_invalid.any() else ~is_invalid, "is not a number"
            )
        return parsed.numbers

    def read_ids(self, names: Iterable[Hashable]) -> list["pd.Series"]:
        """Returns the cells of columns that must hold a value in every row."""
        return [self.require_complete(name, self.read_column(name)).cells for name in names]

    def read_labels(self, name: Hashable, text: Names = ()) -> np.ndarray:
        """Returns a column that must hold one label in every row. Whole numbers become integers.

        If the column is among `text`, its cells are used verbatim.
        """
        return self.encode_labels(name, text).decode()

    def encode_labels(self, name: Hashable, text: Names = ()) -> EncodedLabels:
        """As `read_labels`, without expanding the labels to the rows."""
        codes, distinct = self.require_complete(name, self.read_column(name)).distinct
        order = np.argsort(-np.bincount(codes), kind="stable")
        codes = np.argsort(order)[codes]
        distinct = distinct.select_rows(order)  # the most frequent first
        if distinct.is_text and name not in convert_to_list(text):
            self._check_repeated_header(name)
            try:
                labels = parse_labels(distinct, self._parser)
            except CellError as error:
                self.raise_cell_error(name, np.asarray(error.mask)[codes], error.reason)
        else:
            labels = distinct.convert_to_numpy()
        if labels.dtype.kind == "f" and abs(labels).max() < 2**53 and not np.any(labels % 1):
            labels = labels.astype(np.int64)
        return EncodedLabels(codes, labels)

    def _check_repeated_header(self, name: Hashable) -> None:
        column = self.read_column(name)
        if isinstance(name, str) and name in column.distinct.values.list_cells():
            is_name = column.find_cells([name])
            row = [str(other.cells.iloc[np.argmax(is_name)]) for other in self._columns]
            if len(set(row) & set(self.names)) > 1:
                self.raise_cell_error(name, is_name, "repeats the header: remove that row")


def _infer_typed_format(values: Column) -> NumberFormat:
    """Returns the format in which text is later parsed, for a column that is not text."""
    if values.kind == "f" and np.any(np.floor(values.numbers) < values.numbers):
        return NumberFormat(decimal=".")
    return NumberFormat({"b": "boolean", "m": "duration"}.get(values.kind, "number"))


def _split_options(consumer: Any, options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the options that are parameters of `consumer`, and the others."""
    parameters = inspect.signature(consumer).parameters if options else ()
    consumed = {name: value for name, value in options.items() if name in parameters}
    return consumed, {name: value for name, value in options.items() if name not in parameters}


def _split_notation(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """As `_split_options` for `Notation`, whose defaults are those of the option `encoder`."""
    notation, options = _split_options(Notation, options)
    if (encoder := validate_encoder("encoder", options.get("encoder"))) is None:
        return notation, options
    defaults = dataclasses.asdict(encoder.parser.notation)
    if notation.keys() & {"decimal", "thousands"}:
        defaults |= {"decimal": None, "thousands": None}
    return defaults | notation, options


def check_label_count(name: Hashable, labels: EncodedLabels) -> None:
    """Raises ValueError if most of the many `labels` of the column `name` are unique."""
    import pandas as pd

    row_count = len(labels.codes)
    if (count := len(pd.unique(labels.values))) > max(row_count / 2, _MAX_UNIQUE_LABELS):
        raise ValueError(
            f"column {name!r} has {count:,} different values in {row_count:,} rows, "
            "so it holds ids or measurements, not labels or actions: name another column"
        )
