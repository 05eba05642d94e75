"""The table that `Log.to_frame` writes, with the metadata that a lossless round trip needs."""

import json
import re
import urllib.parse
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from ubjax.contexts.ids import assign_dense_ids
from ubjax.data.action_features import require_dense_memory
from ubjax.data.columns import Columns, convert_to_list
from ubjax.data.context_ids import normalise_ids
from ubjax.data.encoders import NumberEncoder
from ubjax.data.feature_encoder import FeatureEncoder
from ubjax.data.features import UNUSED_TREATMENT, Reading
from ubjax.data.numerals import NumberFormat

if TYPE_CHECKING:
    import pandas as pd

    from ubjax.data.log import Log

# Constant columns, which survive CSV, and selecting or reordering rows.
_METADATA_COLUMNS = ("reward_min", "reward_max", "feature_count")
ENCODED_FLAG = "features_encoded"  # present if the features are not the raw fields
_NAMES_PREFIX = "index_in_"  # followed by the actions' names
AVAILABLE_PREFIX = "available_"
_INDEX_NAME = re.compile(r"(Unnamed: [\d.]+)?")
_POSITION = "log_position"
_ACTION_FEATURE = re.compile(r"action(\d+)_feature(\d+)")
_RESERVED = re.compile(
    rf"{_INDEX_NAME.pattern}|action|reward|propensity|id|policy|{'|'.join(_METADATA_COLUMNS)}"
    rf"|{_POSITION}|{ENCODED_FLAG}|{_ACTION_FEATURE.pattern}|({AVAILABLE_PREFIX}|{_NAMES_PREFIX}).*"
)


def write_frame(log: Log) -> pd.DataFrame:
    """Returns the table of `Log.to_frame`."""
    import pandas as pd

    names = pd.Index(log.names)
    columns = {"action": names[log.actions], "reward": log.rewards}
    if log.propensities is not None:
        columns["propensity"] = log.propensities
    if log.positions is not None:
        columns[_POSITION] = log.positions
    if log.encoder and log.encoder.id_columns and log.context_ids is not None:
        columns["id"] = pd.Series(log.context_ids).infer_objects()  # which live records match
    elif not np.array_equal(log.ids, assign_dense_ids(log.features)):
        columns["id"] = log.ids.astype(np.int64)
    if log.mask is not None:
        columns |= {
            f"{AVAILABLE_PREFIX}{name}": flags
            for name, flags in zip(log.names, log.mask.T, strict=True)
        }
    if log.policy is not None:
        columns["policy"] = log.policy
    if not _are_names_recoverable(log):
        columns[_NAMES_PREFIX + "+".join(map(_format_name, log.names))] = log.actions
    feature_count = log.features.shape[1]
    columns |= dict(zip(_METADATA_COLUMNS, (*log.reward_range, feature_count), strict=True))
    if log.encoder and log.encoder.changes_fields:
        columns[ENCODED_FLAG] = 1
    source = log.encoder.feature_names if log.encoder else log.reading and log.reading.features
    header = _name_features(source or (), feature_count)
    frames = [pd.DataFrame(log.features, columns=header), pd.DataFrame(columns)]
    if log.action_features is not None:
        frames.append(_write_action_features(log.action_features, len(log)))
    return pd.concat(frames, axis=1)


def _name_features(feature_names: tuple[str, ...], feature_count: int) -> list[str]:
    if len(set(feature_names)) != feature_count:
        return [f"x{index}" for index in range(feature_count)]
    return [f"x_{name}" if _RESERVED.fullmatch(name) else name for name in feature_names]


def _write_action_features(features: np.ndarray, row_count: int) -> pd.DataFrame:
    import pandas as pd

    shape = (row_count, *features.shape[-2:])
    require_dense_memory(shape)
    header = [f"action{action}_feature{index}" for action, index in np.ndindex(shape[1:])]
    return pd.DataFrame(np.broadcast_to(features, shape).reshape(row_count, -1), columns=header)


def _read_action_features(columns: Columns, matches: list[re.Match[str]]) -> np.ndarray:
    indices = np.array([match.groups() for match in matches], int)
    features = np.zeros((len(columns), *indices.max(0) + 1))
    for match, (action, index) in zip(matches, indices, strict=True):
        features[:, action, index] = columns.read_numbers(match[0])
    return features[0] if np.all(features == features[0]) else features


def _format_name(name: Any) -> str:
    """Percent-encodes a number as JSON, and text in parentheses, so that it needs no quoting."""
    if isinstance(name, int | float):
        return urllib.parse.quote(json.dumps(name))
    return f"({urllib.parse.quote(str(name))})"


def _parse_name(token: str) -> Any:
    text = urllib.parse.unquote(token)
    return text[1:-1] if token.startswith("(") else json.loads(text)


def _are_names_recoverable(log: Log) -> bool:
    """Whether the action column alone gives the names, in order, through any CSV reader."""
    names = log.names
    if len(np.unique(log.actions)) < len(names):
        return False
    if all(type(name) is int and abs(name) < 2**53 for name in names):
        return list(names) == sorted(names)
    pattern = r"(?!(?i:na|nan|null|none|true|false|inf|infinity|total)$)[A-Za-z]\w*"
    are_identifiers = all(
        type(name) is str and re.fullmatch(pattern, name, re.ASCII) for name in names
    )
    return (
        are_identifiers
        and list(names) == sorted(names)
        and len({*map(str.lower, names)}) == len(names)
    )


def read_metadata(columns: Columns) -> tuple[dict[str, Any], dict[Hashable, str]]:
    """Returns the arguments of `Log` in a table from `write_frame`, and their columns' roles."""
    if not set(_METADATA_COLUMNS) <= set(columns.names):
        return {}, {}
    reward_range = (
        columns.read_numbers("reward_min").min(),
        columns.read_numbers("reward_max").max(),
    )
    arguments: dict[str, Any] = {"reward_range": reward_range}
    roles: dict[Hashable, str] = dict.fromkeys(_METADATA_COLUMNS, "description of the log")
    for name in columns.names:
        if str(name).startswith(_NAMES_PREFIX):
            names = list(map(_parse_name, str(name).removeprefix(_NAMES_PREFIX).split("+")))
            actions = np.array(names, object)[columns.read_numbers(name).astype(int)]
            arguments |= {"names": names, "actions": actions}
            roles[name] = "description of the log"
        elif name == ENCODED_FLAG:
            roles[name] = "description of the log"
        elif name == "policy":
            arguments["policy"] = columns.read_labels(name)
            roles[name] = "policy"
        elif name == _POSITION:
            arguments["positions"] = columns.read_numbers(name)
            roles[name] = "position"
    if matches := list(filter(None, map(_ACTION_FEATURE.fullmatch, map(str, columns.names)))):
        arguments["action_features"] = _read_action_features(columns, matches)
        roles |= {match[0]: "per-action features" for match in matches}
    return arguments, roles


def read_unchanged_features(
    columns: Columns, roles: dict[Hashable, str], options: dict[str, Any]
) -> dict[str, Any] | None:
    """Returns the features verbatim, or None if the columns or the options would change them."""
    encoder = options.get("encoder")
    if encoder is None and (
        options["scale"]
        or convert_to_list(options.get("drop"))
        or convert_to_list(options.get("text"))
    ):
        return None
    id_columns = tuple(convert_to_list(options.get("id")))
    roles = roles | dict.fromkeys(id_columns, "context id")
    roles |= {
        name: "left out, having no name"
        for name in columns.names
        if _INDEX_NAME.fullmatch(str(name))
    }
    names = [name for name in columns.names if name not in roles]
    if encoder is not None:  # These features are its output, and must not be encoded again.
        names = _name_features(encoder.feature_names, len(encoder.feature_names))
        columns.require(names, ". The table is from to_frame, so it must have encoder's features")
    elif len(names) != columns.read_numbers("feature_count")[0]:
        return None
    features = [columns.read_numbers(name) for name in names]
    keys = columns.read_ids(id_columns)
    context_ids = normalise_ids(keys) if keys else None
    if encoder is None:
        encoders = tuple(map(_fit_identity, names, features, strict=True))
        encoder = FeatureEncoder(encoders, columns.cell_parser, tuple(roles), id_columns=id_columns)
    roles = dict.fromkeys(names, "numbers") | roles
    treatments = tuple((name, roles.get(name, UNUSED_TREATMENT)) for name in columns.names)
    return {
        "features": np.column_stack(features) if features else None,
        "ids": context_ids,
        "context_ids": context_ids if encoder.id_columns else None,
        "reading": Reading(treatments, encoder.feature_names, encoder.is_scaled),
        "encoder": encoder,
    }


def _fit_identity(name: Hashable, values: np.ndarray) -> NumberEncoder:
    minimum, maximum, median = map(float, (values.min(), values.max(), np.median(values)))
    return NumberEncoder(name, minimum, maximum, median, number_format=NumberFormat(decimal="."))
