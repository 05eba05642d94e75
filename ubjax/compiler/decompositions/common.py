"""Helpers that several decompositions share."""

import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import lax


def import_private(module_name: str, *names: str) -> Any:
    """The first of `names` in `jax._src.<module_name>`. Without one, the primitive is kept."""
    try:
        module = importlib.import_module(f"jax._src.{module_name}")
        return next(getattr(module, name) for name in names if hasattr(module, name))
    except (ImportError, StopIteration) as error:
        raise NotImplementedError from error


def map_batch(function: Callable[..., Any], batch_shape: Sequence[int], *arrays: jax.Array) -> Any:
    """Loops over the leading axes `batch_shape`. Under `vmap`, slices would become gathers."""
    if not batch_shape:
        return function(*arrays)
    rows = [x.reshape(math.prod(batch_shape), *x.shape[len(batch_shape) :]) for x in arrays]
    results = lax.map(lambda row: function(*row), rows)
    return jax.tree.map(lambda y: y.reshape(*batch_shape, *y.shape[1:]), results)


def get_row(x: jax.Array, index: Any, axis: int = 0) -> jax.Array:
    """`x[index]` along `axis`, for an index that is not negative."""
    return lax.dynamic_index_in_dim(x, index, axis, keepdims=False, allow_negative_indices=False)


def set_row(x: jax.Array, index: Any, row: jax.Array) -> jax.Array:
    """`x.at[index].set(row)`, for an index that is not negative."""
    return lax.dynamic_update_index_in_dim(x, row, index, 0, allow_negative_indices=False)
