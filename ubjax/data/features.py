"""Encoding of a table's columns as features in [0, 1], and context ids."""

import dataclasses
import functools
import re
import textwrap
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ubjax.contexts.ids import assign_row_ids
from ubjax.data.column import Column
from ubjax.data.columns import Columns, Names, convert_to_list
from ubjax.data.context_ids import normalise_ids
from ubjax.data.encoders import ColumnEncoder, NumberEncoder
from ubjax.data.feature_encoder import FeatureEncoder
from ubjax.data.inference import FittedColumn, fit_categories, fit_column, fit_text
from ubjax.data.threads import map_columns

UNUSED_TREATMENT = "left out, as the given encoder does not use it"
_MAX_NAMES_PER_LINE = 12
_PLACEHOLDER_NAME = re.compile(r"(Unnamed: [\d.]+|\.\.\.\d+)?")


@dataclasses.dataclass(frozen=True, repr=False)
class Reading:
    """A report of how each column of a table was encoded. Its `repr` is a readable summary.

    Attributes:
        columns: pairs of a column's name and its treatment.
        features: each feature's name, in order.
        scaled: whether numbers were scaled to [0, 1].
        summary_rows: the rows that were left out as totals.
    """

    columns: tuple[tuple[Hashable, str], ...]
    features: tuple[str, ...]
    scaled: bool
    summary_rows: tuple[Hashable, ...] = ()

    def __repr__(self) -> str:
        names_by_treatment: dict[str, list[str]] = {}
        for name, treatment in self.columns:
            names_by_treatment.setdefault(treatment, []).append(str(name) or '""')
        if self.summary_rows:
            names_by_treatment["rows left out, as totals"] = list(map(str, self.summary_rows))
        lines = (
            f"{treatment}: {', '.join(names[:_MAX_NAMES_PER_LINE])}"
            + f" and {len(names) - _MAX_NAMES_PER_LINE:,} more" * (len(names) > _MAX_NAMES_PER_LINE)
            for treatment, names in names_by_treatment.items()
        )
        return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)


class Contexts(NamedTuple):
    features: np.ndarray  # [rows, d]
    ids: np.ndarray  # [rows] int32
    reading: Reading
    encoder: FeatureEncoder
    context_ids: np.ndarray | None  # [rows], from the option `id`


def encode_contexts(
    columns: Columns,
    roles: Sequence[tuple[Hashable, str]],
    *,
    drop: Names = (),
    id: Names = None,
    text: Names = (),
    keep: Names = (),
    scale: bool = True,
    encoder: FeatureEncoder | None = None,
) -> Contexts:
    """Encodes the columns of `encoder`, or else fits one to every column that is not excluded.

    `roles` pairs a column's name with its use, such as "label". The keyword parameters are the
    options that `Classification.from_frame` documents.
    """
    id_columns = tuple(convert_to_list(id))
    if encoder is not None:
        if id_columns and id_columns != encoder.id_columns:
            raise ValueError(
                f"id is {list(id_columns)}, but encoder was fitted with id="
                f"{list(encoder.id_columns)}: omit id, or fit the encoder with the same"
            )
        id_columns = encoder.id_columns
    excluded = _list_excluded(roles, drop, id_columns)
    columns.require([*excluded, *convert_to_list(text), *convert_to_list(keep)])

    def fit_by_name(name: Hashable) -> FittedColumn:
        if name in excluded:
            return FittedColumn(excluded[name])
        if name in convert_to_list(text):
            return fit_categories(name, columns.read_column(name).distinct)
        is_kept = name in convert_to_list(keep)
        if isinstance(name, str) and _PLACEHOLDER_NAME.fullmatch(name) and not is_kept:
            return FittedColumn("left out, having no name")
        if str(name).endswith("="):  # Vowpal Wabbit's categories
            column = Column(columns.read_raw(name).astype("string"))
            return fit_text(name, column.distinct, scale, is_kept)
        return fit_column(columns, name, scale, is_kept)

    if encoder is None:
        fitted = map_columns(fit_by_name, columns.names, len(columns))
        treatments = [column.treatment for column in fitted]
        encoder = _assemble_encoder(columns, fitted, id_columns)
    else:
        _check_fields(encoder, columns, excluded)
        read_fitted = functools.partial(_read_fitted, columns)
        fitted = map_columns(read_fitted, encoder.columns, len(columns))
        known = excluded | dict.fromkeys(encoder.field_names, "encoded by the given encoder")
        treatments = [known.get(name, UNUSED_TREATMENT) for name in columns.names]
        scale = encoder.is_scaled
    parsed = [column.parsed for column in fitted if column.parsed is not None]
    features = encoder.build_matrix(parsed, len(columns))

    keys = columns.read_ids(id_columns)
    context_ids = normalise_ids(keys) if keys else None
    keys = keys or [column.key for column in fitted if column.key is not None]
    reading = Reading(
        tuple(zip(columns.names, treatments, strict=True)),
        encoder.feature_names,
        scale,
        tuple(columns.summary_rows),
    )
    return Contexts(features, assign_row_ids(keys, len(columns)), reading, encoder, context_ids)


def _list_excluded(
    roles: Sequence[tuple[Hashable, str]], drop: Names, id: Names
) -> dict[Hashable, str]:
    """Returns the treatment of each column that must not become a feature."""
    excluded = dict.fromkeys(convert_to_list(drop), "dropped") | dict.fromkeys(
        convert_to_list(id), "context id"
    )
    role_names = [name for name, _ in roles]
    for name, role in roles:
        if excluded.setdefault(name, role) != role or role_names.count(name) > 1:
            raise ValueError(
                f"the column {name!r} is given twice: as {role} and as {excluded[name]}. "
                "Remove one of them"
            )
    return excluded


def _assemble_encoder(
    columns: Columns, fitted: list[FittedColumn], id_columns: tuple[Hashable, ...]
) -> FeatureEncoder:
    ignored = (
        name for name, column in zip(columns.names, fitted, strict=True) if not column.encoder
    )
    encoders = tuple(column.encoder for column in fitted if column.encoder)
    return FeatureEncoder(encoders, columns.cell_parser, tuple(ignored), id_columns=id_columns)


def _check_fields(encoder: FeatureEncoder, columns: Columns, excluded: dict[Hashable, str]) -> None:
    available = {*columns.names}
    for name in encoder.field_names:
        if name in excluded:
            raise ValueError(
                f"the column {name!r} is given twice: as {excluded[name]} and as a field of "
                "encoder. Remove that option, or fit an encoder without the column"
            )
        if name not in available:
            raise ValueError(
                f"encoder has the field {name!r}, but the table has no such column: rename one, "
                "or add an empty column if its values are missing"
            )


def _read_fitted(columns: Columns, encoder: ColumnEncoder) -> FittedColumn:
    parsed = columns.read_fitted(encoder)
    # New categories have equal features, but are different contexts.
    is_numeric = isinstance(encoder, NumberEncoder)
    key = parsed if is_numeric else columns.read_raw(encoder.name)
    return FittedColumn("", encoder, parsed, key)
