"""Conversion of a table's columns to the arguments of `Log`."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import numpy as np

from ubjax.data import arrays, log_frame
from ubjax.data.action_features import (
    describe_action_columns,
    encode_action_table,
    open_action_table,
)
from ubjax.data.action_names import find_action_indices, validate_names
from ubjax.data.column import Column
from ubjax.data.columns import Columns, Names, check_label_count, convert_to_list
from ubjax.data.feature_encoder import FeatureEncoder
from ubjax.data.features import encode_contexts
from ubjax.data.identifiers import has_identifier_name
from ubjax.data.leakage.detection import find_leaks, raise_for_leaks
from ubjax.data.log_arrays import MAX_PROPENSITY, find_invalid_positions


def read_arguments(
    columns: Columns,
    *,
    action: Hashable = "action",
    reward: Hashable = "reward",
    propensity: Hashable = "propensity",
    position: Hashable = None,
    available: Names = None,
    action_features: Any = None,
    action_encoder: FeatureEncoder | None = None,
    names: Any = None,
    reward_range: Any = None,
    **options: Any,
) -> dict[str, Any]:
    """Returns the keyword arguments of `Log`, given the options of `Log.from_frame`."""
    action, reward = (_find_column(columns, name) for name in (action, reward))
    arguments, metadata_roles = log_frame.read_metadata(columns)
    roles = [(action, "action"), (reward, "reward")]
    arguments["propensities"] = None
    if metadata_roles and propensity == "propensity" and propensity not in columns.names:
        propensity = None  # `to_frame` omits the column if the log has none.
    if propensity is not None:
        remedy = ". If the log has no propensities, set propensity=None"
        propensity = _find_column(columns, propensity, remedy)
        arguments["propensities"] = _read_propensities(columns, propensity)
        roles.append((propensity, "propensity"))
    if "actions" not in arguments or action != "action":
        arguments["actions"] = columns.encode_labels(action, options.get("text"))
    arguments["rewards"] = columns.read_numbers(reward)
    overrides = {"names": names, "reward_range": reward_range, "action_encoder": action_encoder}
    arguments |= {name: value for name, value in overrides.items() if value is not None}
    action_treatments = ()
    if action_features is not None:
        table = open_action_table(action_features, action_encoder)
        action_treatments, options = _read_action_table(table, columns, action, arguments, options)
    elif action_encoder is not None and "action_features" not in arguments:
        raise ValueError("action_encoder needs action_features, a table with one row per action")
    if "names" not in arguments:
        check_label_count(action, arguments["actions"])
    if position is not None:
        position = _find_column(columns, position)
        arguments["positions"] = _read_positions(columns, position)
        # The slot is known before its action is chosen, so it is part of the context.
        options |= {key: [*convert_to_list(options.get(key)), position] for key in ("text", "keep")}
    if available is None:
        available = _find_mask_columns(columns, arguments, options)
    if flags := [columns.read_numbers(name) for name in convert_to_list(available)]:
        arguments["mask"] = np.column_stack(flags)
    roles += [(name, "available") for name in convert_to_list(available)]
    contexts = None
    if metadata_roles:
        dropped = convert_to_list(options.get("drop"))
        roles += [pair for pair in metadata_roles.items() if pair[0] not in dropped]
        has_ids = "id" in columns.names and "id" not in dropped
        options = {"scale": False, "id": "id" if has_ids else None} | options
        contexts = log_frame.read_unchanged_features(columns, dict(roles), options)
    contexts = contexts or read_contexts(columns, roles, arguments, options)
    if log_frame.ENCODED_FLAG in metadata_roles and options.get("encoder") is None:
        contexts["encoder"] = dataclasses.replace(contexts["encoder"], lacks_raw_fields=True)
    reading = contexts["reading"]
    contexts["reading"] = dataclasses.replace(reading, columns=reading.columns + action_treatments)
    return arguments | contexts


def _read_propensities(columns: Columns, name: Hashable) -> np.ndarray:
    propensities = columns.read_numbers(name)
    if (is_invalid := (propensities <= 0) | (propensities > MAX_PROPENSITY)).any():
        columns.raise_cell_error(name, is_invalid, "must be above 0 and at most 1")
    return propensities


def _read_positions(columns: Columns, name: Hashable) -> np.ndarray:
    positions = columns.read_numbers(name)
    if (is_invalid := find_invalid_positions(positions)).any():
        columns.raise_cell_error(name, is_invalid, "must be a non-negative integer, as a position")
    return positions


def _read_action_table(
    table: Columns,
    columns: Columns,
    action: Hashable,
    arguments: dict[str, Any],
    options: dict[str, Any],
) -> tuple[Any, dict[str, Any]]:
    """Adds the actions' features to `arguments`. Returns their treatments and the other options."""
    key = action if action in table.names else table.names[0]
    labels = table.read_labels(key, [key] * (action in convert_to_list(options.get("text"))))
    codes, listed = arrays.factorize_column("action_features", labels)
    if len(listed) < len(labels):
        is_repeated = np.bincount(codes)[codes] > 1
        reason = "is in several rows of action_features, which must have one row per action"
        table.raise_cell_error(key, is_repeated, reason)
    names = validate_names(arguments.get("names", listed))
    remedy = f", as listed in the column {key!r} of action_features: add a row for it"
    if "names" not in arguments:
        find_action_indices(f"the column {action!r}", arguments["actions"], names, remedy)
    rows = find_action_indices("names", list(names), tuple(labels.tolist()), remedy)
    encoded, options = encode_action_table(
        table, key, arguments.get("action_encoder"), options, columns.names
    )
    arguments.update(
        names=names, action_features=encoded.features[rows], action_encoder=encoded.encoder
    )
    return describe_action_columns(encoded), options


def _find_column(columns: Columns, name: Hashable, remedy: str = "") -> Hashable:
    """Returns `name`, or else the only column name that equals it case-insensitively."""
    matches = [other for other in columns.names if str(other).lower() == str(name).lower()]
    name = matches[0] if len(matches) == 1 else name
    columns.require([name], remedy)
    return name


def _find_mask_columns(
    columns: Columns, arguments: dict[str, Any], options: dict[str, Any]
) -> list[str]:
    """Returns the `available_<action>` columns, if each action has one that no option names."""
    if not any(str(name).startswith(log_frame.AVAILABLE_PREFIX) for name in columns.names):
        return []
    names: Any = arguments.get("names")
    if names is None:
        _, names = arrays.factorize_column("Log: actions", arguments["actions"])
    names = range(names) if np.ndim(names) == 0 else names
    expected = [f"{log_frame.AVAILABLE_PREFIX}{name}".strip() for name in names]
    unused = set(columns.names).difference(
        *(convert_to_list(options.get(key)) for key in ("drop", "keep"))
    )
    is_mask = unused.issuperset(expected) and all(
        columns.read_typed(name).isin([0, 1]).all() for name in expected
    )
    return expected if is_mask else []


def read_contexts(
    columns: Columns,
    roles: list[tuple[Hashable, str]],
    outcomes: dict[str, Any],
    options: dict[str, Any],
) -> dict[str, Any]:
    """Returns the fields of `Contexts`, without the columns that depend on `outcomes`."""
    contexts = encode_contexts(columns, roles, **options)
    exempt = {*dict(roles), *contexts.encoder.id_columns}.union(
        *(convert_to_list(options.get(key)) for key in ("drop", "keep"))
    )
    text = convert_to_list(options.get("text"))
    candidates = {
        name: _convert_to_array(
            columns.read_column(name) if name in text else _read_values(columns, name)
        )
        for name, treatment in contexts.reading.columns
        if name not in exempt and not treatment.startswith("left out")
    }
    actions, _ = arrays.factorize_column("Log: actions", outcomes["actions"])
    identifiers = [contexts.ids] + [
        _convert_to_array(columns.read_column(name))
        for name in columns.names
        if name in exempt and has_identifier_name(name) and columns.names.count(name) == 1
    ]
    rewards, propensities = outcomes["rewards"], outcomes["propensities"]
    leaks = find_leaks(candidates, actions, rewards, propensities, identifiers)
    if options.get("encoder") is not None:  # Dropping a column would change its features.
        raise_for_leaks(leaks.describe(), "Fit the encoder without each")
    raise_for_leaks(leaks.ambiguous, "List each in drop if it was recorded after the action")
    if leaks.causes:
        del contexts  # It holds a whole feature matrix.
        omitted = [
            (name, f"left out, as it follows from the {cause}")
            for name, cause in leaks.causes.items()
        ]
        contexts = encode_contexts(columns, roles + omitted, **options)
    features = arrays.EncodedFeatures(contexts.features, contexts.ids)
    return contexts._asdict() | {"features": features}


def _read_values(columns: Columns, name: Hashable) -> Column:
    """Returns numbers if the whole column parses as numbers, and otherwise its text."""
    try:
        return columns.read_with_format(name)[0]
    except ValueError:
        return columns.read_column(name)


def _convert_to_array(column: Column) -> Any:
    """Text becomes categorical, so that it is not hashed again."""
    import pandas as pd

    if not column.is_text:
        return getattr(column.values, "array", column.values)
    codes, distinct = column.distinct
    return pd.Categorical.from_codes(codes, pd.RangeIndex(distinct.row_count), validate=False)
