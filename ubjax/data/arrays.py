"""Checks of the arrays that make up a table or a log."""

import math
from typing import Any, NamedTuple

import numpy as np

from ubjax import memory
from ubjax.contexts.ids import assign_dense_ids
from ubjax.core import validation

BYTES_PER_ENTRY = 20  # of a feature matrix: two copies in float64, and one in float32


class EncodedFeatures(NamedTuple):
    """A reader's new feature matrix and dense ids, which need neither a copy nor a check."""

    features: np.ndarray
    ids: np.ndarray
    bounds: np.ndarray | None = None  # [2, d]: each feature's minimum and maximum, if known


class EncodedLabels(NamedTuple):
    """A reader's labels, whose rows need not be hashed again."""

    codes: np.ndarray  # [rows]: an index of `values`
    values: np.ndarray  # Each occurs, and some may be equal.

    def decode(self) -> np.ndarray:
        return self.values[self.codes]


def check_row_counts(owner: str, **arrays: Any) -> None:
    """Raises ValueError unless the arrays that are not None have equal row counts."""
    lengths = {name: len(array) for name, array in arrays.items() if array is not None}
    if len(set(lengths.values())) > 1:
        counts = " and ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise ValueError(f"{owner}: the arrays must have the same number of rows, but {counts}")


def validate_column(name: str, values: Any) -> np.ndarray:
    """Returns labels or ids of any type as a vector, or raises ValueError if one is missing."""
    import pandas as pd

    if isinstance(values, EncodedLabels):
        return values.decode()
    if np.ndim(values) != 1:
        raise ValueError(f"{name} must have shape [rows], got shape {list(np.shape(values))}")
    is_objects = isinstance(values, np.ndarray) and values.dtype == object
    if is_objects and pd.api.types.infer_dtype(values, skipna=False) == "string":
        return values  # A Series would convert them to Arrow's strings and back.
    column = pd.Series(values)
    if column.isna().any():
        raise ValueError(
            f"{name} has a missing value at index {column.isna().argmax()}: fill or remove that row"
        )
    return column.to_numpy()


def factorize_column(name: str, values: Any) -> tuple[np.ndarray, tuple[Any, ...]]:
    """Returns each value's index among the sorted distinct values, and those values."""
    import pandas as pd

    codes, values = values if isinstance(values, EncodedLabels) else (slice(None), values)
    indices, distinct = pd.factorize(validate_column(name, values), sort=True)
    return indices.astype(np.int32)[codes], tuple(distinct.tolist())


def validate_contexts(
    owner: str, name: str, features: Any, ids: Any, row_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the validated features, and dense context ids computed before any cast."""
    if isinstance(features, EncodedFeatures):
        return features.features, features.ids
    if hasattr(features, "toarray"):  # A SciPy sparse matrix, detected without importing SciPy.
        memory.require_free_bytes(
            f"{owner}: the dense form of {name}, of shape {list(features.shape)},",
            BYTES_PER_ENTRY * math.prod(features.shape),
            "select fewer columns, or reduce them with sklearn.decomposition.TruncatedSVD",
        )
        features = features.toarray()
    if features is None or getattr(features, "shape", None) == (row_count, 0):
        features = validated = np.zeros((row_count, 0))
    else:
        validated = validation.array("rows", "features")(f"{owner}: {name}", features)
    keys = features if ids is None else validate_column(f"{owner}: ids", ids)
    return validated, assign_dense_ids(keys)


def infer_reward_range(rewards: np.ndarray) -> tuple[float, float]:
    """Returns (min, max). A constant is extended to include 0, and a constant 0 gives (0, 1)."""
    low, high = float(rewards.min()), float(rewards.max())
    if low < high:
        return low, high
    return (min(low, 0), max(high, 0)) if high else (0, 1)
