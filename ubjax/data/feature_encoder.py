"""The fitted encoder of a table's columns, which also encodes other tables and live records."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ubjax import memory
from ubjax.data.arrays import BYTES_PER_ENTRY
from ubjax.data.cells import CellParser
from ubjax.data.context_ids import normalise_id
from ubjax.data.encoders import CategoryEncoder, ColumnEncoder, NumberEncoder
from ubjax.data.formats import move_index_to_columns
from ubjax.data.notation import CellError, Notation
from ubjax.data.numerals import NumberFormat
from ubjax.data.scaling import RobustScaler
from ubjax.data.threads import map_columns
from ubjax.data.vowpal.features import densify_record

if TYPE_CHECKING:
    import pandas as pd

_FORMAT_VERSION = 1
_MAX_NAMES_IN_MESSAGE = 20
_ABSENT = object()


@dataclasses.dataclass(frozen=True, repr=False)
class FeatureEncoder:
    """Converts raw records to features, exactly as a reader converted the rows of its table.

    The readers fit it: it is `log.encoder` or `env.encoder`, and their option `encoder` reuses it.
    A value is a Python value, or text as in the file. An absent field is a missing value, a new
    category has 0 in each of its column's features, and a scaled number is clipped to [0, 1].

    Attributes:
        columns: the encoder of each column that has features, in order.
        parser: how the table wrote numbers and missing values.
        ignored: the names of the table's other columns.
        is_sparse: whether records are Vowpal Wabbit's, in which an absent number is 0.
        id_columns: the columns that identify a context, as given in the reader's option `id`.
        lacks_raw_fields: whether it was fitted to another encoder's output, in a table from
            `Log.to_frame`. It then reads only such tables, and rejects raw records.

    Example:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"age": [20, 60], "plan": ["free", "pro"], "label": [0, 1]})
        >>> encoder = ub.envs.Classification.from_frame(table, "label").encoder
        >>> encoder.feature_names
        ('age', 'plan=free', 'plan=pro')
        >>> encoder.transform_record({"age": "30", "plan": "pro"}).tolist()
        [0.25, 0.0, 1.0]
    """

    columns: tuple[ColumnEncoder, ...]
    parser: CellParser
    ignored: tuple[Hashable, ...] = ()
    is_sparse: bool = False
    id_columns: tuple[Hashable, ...] = ()
    lacks_raw_fields: bool = False

    def __repr__(self) -> str:
        return f"FeatureEncoder({len(self.columns):,} fields, {len(self.feature_names):,} features)"

    @functools.cached_property
    def field_names(self) -> tuple[Hashable, ...]:
        """The names of the columns that it reads."""
        return tuple(column.name for column in self.columns)

    @functools.cached_property
    def feature_names(self) -> tuple[str, ...]:
        """The name of each feature, in order."""
        return tuple(name for column in self.columns for name in column.feature_names)

    @property
    def is_scaled(self) -> bool:
        """Whether it scales any number."""
        return any(isinstance(column, NumberEncoder) and column.scaler for column in self.columns)

    @property
    def changes_fields(self) -> bool:
        """Whether the features differ from the raw fields, in their names or their scales."""
        has_other_names = self.feature_names != tuple(map(str, self.field_names))
        return self.lacks_raw_fields or self.is_scaled or has_other_names

    @property
    def bounds(self) -> np.ndarray:
        """Each feature's minimum and maximum, [2, d]. Only an unscaled number can exceed them."""
        pairs = [pair for column in self.columns for pair in column.bounds]
        return np.array(pairs, float).reshape(-1, 2).T

    def transform_record(self, record: Mapping[Any, Any]) -> np.ndarray:
        """Encodes one record.

        Args:
            record: the values by column name. Other keys are ignored. If `is_sparse`, it is an
                object as in dsjson, or a line of features such as "|user age:20".

        Returns:
            The features, [d].
        """
        if not hasattr(record, "keys") and not (self.is_sparse and isinstance(record, str)):
            raise TypeError(f"a record must be a dict of values by name, got {record!r:.60}")
        if self.is_sparse:
            record = densify_record(record, self.field_names)
        features = np.zeros(len(self.feature_names))
        keys = None
        for column, offset in self._layout:
            value = record.get(column.name, _ABSENT)
            if value is _ABSENT:
                keys = self._match_keys(record.keys()) if keys is None else keys
                value = record[keys[column.name]] if column.name in keys else None
            try:
                column.write_value(value, self.parser, features, offset)
            except ValueError as error:
                raise ValueError(
                    f"field {column.name!r}: the value {value!r:.60} {error}"
                ) from None
        return features

    def transform(self, records: "pd.DataFrame | Iterable[Mapping[Any, Any]]") -> np.ndarray:
        """Encodes each row as `transform_record` would. No row is dropped.

        Args:
            records: a pandas table, or a list of records.

        Returns:
            The features, [rows, d].
        """
        import pandas as pd

        if isinstance(records, Mapping | str):
            raise TypeError(
                f"records must be a pandas table or a list of dicts, got {records!r:.60}: "
                "use transform_record for one record"
            )
        if isinstance(records, pd.DataFrame):
            if not self.is_sparse:
                return self._transform_frame(move_index_to_columns(records))
            records = records.to_dict("records")
        rows = []
        for index, record in enumerate(records):
            try:
                rows.append(self.transform_record(record))
            except ValueError as error:
                raise ValueError(f"the record at index {index}: {error}") from None
        return np.array(rows).reshape(len(rows), len(self.feature_names))

    def _transform_frame(self, frame: "pd.DataFrame") -> np.ndarray:
        import pandas as pd

        keys = self._match_keys(frame.columns)
        absent = pd.Series(np.nan, frame.index)
        parsed = []
        for column in self.columns:
            cells = frame[keys[column.name]] if column.name in keys else absent
            if cells.ndim > 1:
                raise ValueError(f"several columns are named {column.name!r}: rename all but one")
            try:
                parsed.append(column.parse_column(cells, self.parser))
            except CellError as error:
                row = int(np.argmax(error.mask))
                raise ValueError(
                    f"column {column.name!r}, the row with index {frame.index[row]}: "
                    f"the value ({str(cells.iloc[row])[:40]!r}) {error.reason}"
                ) from None
        return self.build_matrix(parsed, len(frame))

    def read_id(self, record: Mapping[Any, Any]) -> int | str:
        """Reads one record's context id from its `id_columns`.

        Args:
            record: as for `transform_record`.

        Returns:
            The id, as in `Log.context_ids`. "42", 42 and 42.0 are all the integer 42.
        """
        if self.is_sparse:
            record = densify_record(record, self.id_columns)
        values = [self.parser.clean(record.get(name)) for name in self.id_columns]
        for name, value in zip(self.id_columns, values, strict=True):
            if value is None:
                raise ValueError(f"field {name!r} identifies the context, so it cannot be missing")
        return normalise_id(values)

    def read_ids(self, records: "pd.DataFrame | Iterable[Mapping[Any, Any]]") -> np.ndarray:
        """Reads each row's context id, as `read_id` would.

        Args:
            records: a pandas table, or a list of records.

        Returns:
            The ids, [rows], as objects.
        """
        import pandas as pd

        if isinstance(records, pd.DataFrame):
            frame = move_index_to_columns(records)
            has_ids = not self.is_sparse and set(self.id_columns) <= set(frame.columns)
            records = (frame[list(self.id_columns)] if has_ids else frame).to_dict("records")
        return np.array(list(map(self.read_id, records)), object)

    def build_matrix(self, parsed: Sequence[np.ndarray], row_count: int) -> np.ndarray:
        """Encodes columns that are already parsed.

        Args:
            parsed: for each of `columns`, what its `parse_column` returns.
            row_count: the number of rows.

        Returns:
            The features, [rows, d].
        """
        feature_count = len(self.feature_names)
        memory.require_free_bytes(
            f"{feature_count:,} features of {row_count:,} rows",
            BYTES_PER_ENTRY * row_count * feature_count,
            "drop some columns",
        )
        features = np.empty((feature_count, row_count))

        def write_column(item: tuple[tuple[ColumnEncoder, int], np.ndarray]) -> None:
            (column, offset), values = item
            column.write_column(values, features[offset : offset + len(column.feature_names)])

        map_columns(write_column, zip(self._layout, parsed, strict=True), row_count)
        return features.T

    @functools.cached_property
    def _layout(self) -> list[tuple[ColumnEncoder, int]]:
        """Each column's encoder, with the index of its first feature. All encoding needs it."""
        if self.lacks_raw_fields:
            raise ValueError(
                "the encoder cannot encode raw records, as it was fitted to the encoded features "
                "in a table from Log.to_frame: read that table with encoder=, the original log's "
                "or agent's, or pass ubjax train --encoder"
            )
        widths = (len(column.feature_names) for column in self.columns)
        return list(zip(self.columns, itertools.accumulate(widths, initial=0), strict=False))

    @functools.cached_property
    def _known_names(self) -> frozenset[Hashable]:
        return frozenset(self.field_names + self.ignored)

    def _match_keys(self, keys: Iterable[Hashable]) -> dict[Hashable, Hashable]:
        """Returns the keys by stripped name. A misnamed field must not pass for a missing one."""
        matches = {key.strip() if isinstance(key, str) else key: key for key in keys}
        if not (unknown := [name for name in matches if name not in self._known_names]):
            return matches
        absent = {_simplify_name(name): name for name in self.field_names if name not in matches}
        for name in unknown:
            if (expected := absent.get(_simplify_name(name), _ABSENT)) is not _ABSENT:
                raise ValueError(f"the encoder has no field {name!r}: rename it to {expected!r}")
        if absent and len(unknown) == len(matches):
            raise ValueError(
                f"the encoder has none of the fields {unknown[:_MAX_NAMES_IN_MESSAGE]}; "
                f"its fields are {list(self.field_names[:_MAX_NAMES_IN_MESSAGE])}"
            )
        return matches

    def to_dict(self) -> dict[str, Any]:
        """Converts the encoder to data for `json.dumps`.

        Returns:
            Dicts, lists, strings, numbers, booleans and None, from which `from_dict` restores it.
        """
        return {"version": _FORMAT_VERSION} | _convert_to_json(dataclasses.asdict(self))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Restores an encoder.

        Args:
            data: what `to_dict` returned.

        Returns:
            An equal encoder.
        """
        if (version := data.get("version")) != _FORMAT_VERSION:
            raise ValueError(
                f"FeatureEncoder.from_dict reads version {_FORMAT_VERSION}, got {version!r}: pass "
                "the result of to_dict, and upgrade ubjax if a later release wrote it"
            )
        try:
            fields = _convert_lists(dict(data))
            parser = fields["parser"]
            return cls(
                tuple(map(_restore_column, fields["columns"])),
                CellParser(Notation(**parser["notation"]), parser["table_decimal"]),
                fields["ignored"],
                fields["is_sparse"],
                fields["id_columns"],
                fields["lacks_raw_fields"],
            )
        except (KeyError, TypeError) as error:
            raise ValueError(
                f"FeatureEncoder.from_dict: data is not the result of to_dict ({error!r})"
            ) from error


def _simplify_name(name: Hashable) -> str:
    return re.sub(r"[ _]", "", str(name)).casefold()


def _convert_to_json(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: _convert_to_json(item) for name, item in value.items()}
    if isinstance(value, tuple):
        return list(map(_convert_to_json, value))
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _convert_lists(value: Any) -> Any:
    """Replaces each list in JSON data by a tuple, which is hashable."""
    if isinstance(value, dict):
        return {name: _convert_lists(item) for name, item in value.items()}
    return tuple(map(_convert_lists, value)) if isinstance(value, list) else value


def _restore_column(fields: dict[str, Any]) -> ColumnEncoder:
    if "categories" in fields:
        return CategoryEncoder(**fields)
    fields["scaler"] = fields["scaler"] and RobustScaler(**fields["scaler"])
    fields["number_format"] = NumberFormat(**fields["number_format"])
    return NumberEncoder(**fields)
