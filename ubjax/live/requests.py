"""Conversion of records, tables and logs to arrays, with the actions in the learner's order."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ubjax.data.log import Log
from ubjax.live.inputs import convert_to_numbers, validate_mask
from ubjax.live.schema import Schema


class Request(NamedTuple):
    """The arguments of `act`. In a batch each has a first axis of rows, or is None."""

    features: Any
    context_id: Any
    mask: Any
    action_features: Any


def is_single_context(features: Any) -> bool:
    """Whether `features` is one record or one vector, as opposed to several."""
    if isinstance(features, Log) or hasattr(features, "columns"):
        return False
    if features is None or _is_record(features):
        return True
    if isinstance(features, list | tuple) and features:
        return not _is_record(features[0]) and np.ndim(features[0]) == 0
    return np.ndim(features) < 2


def read_record(schema: Schema, features: Any, context_id: Any) -> tuple[Any, Any]:
    """Returns a record's features and context id. Other `features` are returned unchanged."""
    if not isinstance(features, Mapping) and not (schema.encoder and _is_record(features)):
        return features, context_id
    encoder = _require_encoder(schema)
    if context_id is None and encoder.id_columns:
        context_id = encoder.read_id(features)
    return encoder.transform_record(features), context_id


def read_batch(schema: Schema, request: Request) -> Request:
    """Converts several contexts. A mask or action features without an axis of rows are shared."""
    features, context_ids, mask, action_features = request
    if is_single_context(features) and not _is_empty_list(features):
        raise ValueError(
            "features must be a table, a list of records or an array of shape [rows, "
            f"{schema.problem.features.dimension}], got {features!r:.60}"
        )
    has_records = isinstance(features, list | tuple) and any(map(_is_record, features[:1]))
    if has_records or (schema.encoder and hasattr(features, "columns")):
        encoder = _require_encoder(schema)
        records, features = features, encoder.transform(features)
        if context_ids is None and encoder.id_columns:
            context_ids = encoder.read_ids(records)
    elif _is_empty_list(features):
        features = np.empty((0, schema.problem.features.dimension))
    features = np.asarray(features)
    if context_ids is not None:
        context_ids = context_ids.tolist() if hasattr(context_ids, "tolist") else context_ids
        if not isinstance(context_ids, list | tuple | range) or len(context_ids) != len(features):
            raise ValueError(
                f"context_id must be a list with one id for each of the {len(features):,} rows, "
                f"got {context_ids!r:.60}"
            )
    if mask is not None or schema.problem.masked or schema.removed:
        mask = expand_mask(schema, mask, (len(features),) if np.ndim(mask) > 1 else ())
    return Request(features, context_ids, mask, expand_action_features(schema, action_features))


def read_query(schema: Schema, request: Request) -> Request:
    """Converts one context, several, or a log to a batch. By default all actions are available."""
    if isinstance(request.features, Log):
        if any(argument is not None for argument in request[1:]):
            raise TypeError("a Log has its own context_id, mask and action_features: omit them")
        return read_log(schema, request.features, is_training=False)[0]
    if request.mask is None and schema.problem.masked:
        request = request._replace(mask=np.ones(len(schema.active_names), bool))
    if is_single_context(request.features):
        features, context_id = read_record(schema, request.features, request.context_id)
        request = request._replace(
            features=np.asarray(() if features is None else features)[None],
            context_id=None if context_id is None else [context_id],
        )
    return read_batch(schema, request)


def read_log(schema: Schema, log: Log, is_training: bool) -> tuple[Request, np.ndarray]:
    """Converts a log's contexts. Also returns the index of each of its names, or -1 for none.

    For training, the mask has the actions that the logging policy could choose. Otherwise it has
    those that the agent could. It is None if that is all of them, in every row.
    """
    _check_encoders(schema, log)
    matches = list(map(schema.find_index, log.names))
    if is_training and None in matches:
        raise ValueError(
            f"the log has the action {log.names[matches.index(None)]!r}, but the agent's are "
            f"{schema.describe_names()}: call agent.add_action, or create the agent with "
            "Agent.from_log, which takes the log's names"
        )
    indices = np.array([-1 if index is None else index for index in matches], np.int32)
    is_known = indices >= 0
    is_logged = np.bincount(indices[is_known], minlength=len(schema.names)) > 0
    mask = is_logged if is_training else schema.is_active
    if log.mask is not None:
        row_masks = np.zeros((len(log), len(schema.names)), bool)
        row_masks[:, indices[is_known]] = log.mask[:, is_known]
        mask = validate_mask(row_masks & mask[None], row_masks.shape)
    action_features = _read_action_features(schema, log, indices, mask)
    ids = None if log.context_ids is None else log.context_ids.tolist()
    if ids is None and schema.problem.num_ids == 1:
        ids = [0] * len(log)
    return Request(log.features, ids, None if mask.all() else mask, action_features), indices


def _check_encoders(schema: Schema, log: Log) -> None:
    """Arrays are used as given. Encoded columns must have the agent's meaning and scale."""
    for name in ("encoder", "action_encoder"):
        expected, actual = getattr(schema, name), getattr(log, name)
        if expected and actual and actual != expected:
            raise ValueError(
                f"the log's {name} is not the agent's, so its features have other meanings or "
                f"scales: read it with {name}=agent.{name}"
            )
    if log.encoder and log.encoder.is_scaled and not schema.encoder:
        raise ValueError(
            "the log's features were scaled by its encoder, but the agent takes arrays as given: "
            "create the agent with Agent.from_log, or read the log with scale=False"
        )


def _read_action_features(
    schema: Schema, log: Log, indices: np.ndarray, mask: np.ndarray
) -> np.ndarray | None:
    box = schema.problem.action_features
    if box is None or log.action_features is None:
        return schema.action_features
    shape = *log.action_features.shape[:-2], len(schema.names), box.dimension
    if log.action_features.shape[-1] != box.dimension:
        raise ValueError(
            f"the log has {log.action_features.shape[-1]} features per action, but the agent has "
            f"{box.dimension}: read it with action_encoder=agent.action_encoder"
        )
    is_missing = np.atleast_2d(mask).any(0) & ~np.isin(np.arange(len(schema.names)), indices)
    if schema.action_features is None and is_missing.any():
        raise ValueError(
            f"the log has no features for the agent's action "
            f"{schema.names[is_missing.argmax()]!r}: remove that action from a copy of the agent"
        )
    table = np.zeros(shape)
    if schema.action_features is not None:
        table[...] = schema.action_features
    table[..., indices[indices >= 0], :] = log.action_features[..., indices >= 0, :]
    return table


def expand_mask(schema: Schema, mask: Any, rows: tuple[int, ...] = ()) -> Any:
    """Converts a mask over the active actions to one over all indices."""
    if not schema.problem.masked:
        if mask is not None:
            raise ValueError("mask was given, so the agent's Problem needs masked=True")
        return schema.is_active
    if mask is None:
        raise ValueError(
            "mask must be given, as the agent's Problem or log has masks: pass True or False for "
            f"each of the actions {schema.describe_names()}"
        )
    flags = validate_mask(mask, (*rows, len(schema.active_names)))
    if not schema.removed:
        return flags
    expanded = np.zeros((*rows, len(schema.names)), bool)
    expanded[..., schema.is_active] = flags
    return expanded


def expand_action_features(schema: Schema, action_features: Any) -> Any:
    """Converts a row per active action to one per index. The default is the stored table."""
    if action_features is None:
        return schema.action_features
    if schema.action_encoder and (
        hasattr(action_features, "columns") or any(map(_is_record, action_features[:1]))
    ):
        action_features = schema.action_encoder.transform(action_features)
    if not schema.removed:
        return action_features
    values = convert_to_numbers("action_features", action_features)
    if values.ndim < 2 or values.shape[-2] != len(schema.active_names):
        raise ValueError(
            f"action_features must have a row for each of {len(schema.active_names):,} actions, "
            f"got shape {list(values.shape)}"
        )
    # A removed action repeats another's row, as a learner may estimate a scale from all rows.
    indices = np.maximum(np.cumsum(schema.is_active) - 1, 0)
    return values[..., indices, :]


def _is_record(value: Any) -> bool:
    """A dict, a row of a pandas table, or a line of Vowpal Wabbit's features."""
    return isinstance(value, str) or (hasattr(value, "keys") and not hasattr(value, "columns"))


def _is_empty_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and not value


def _require_encoder(schema: Schema) -> Any:
    if schema.encoder is None:
        raise TypeError(
            "features must be an array, as the agent has no encoder for records: create it with "
            "Agent.from_log, from a log that was read from a table"
        )
    return schema.encoder
