"""Dyadic partitions of the contexts."""

import jax
import jax.numpy as jnp

from ubjax.core.interfaces import Observation
from ubjax.core.unit_cube import UnitCubeTransform


def find_cell(transform: UnitCubeTransform, observation: Observation, depth: int) -> jax.Array:
    """Which of 2^depth cells holds the context. The first split gives the highest bit.

    Features are halved along each coordinate cyclically. Without features, ids are split by bit.
    """
    cell = jnp.int32(0)
    for level in range(depth):
        cell = 2 * cell + (_find_interval(transform, observation, level) & 1).astype(jnp.int32)
    return cell


def _find_interval(transform: UnitCubeTransform, observation: Observation, level: int) -> jax.Array:
    """The context's interval on the axis of this split. Its lowest bit is the split's side."""
    if len(transform.origin):
        earlier_splits, axis = divmod(level, len(transform.origin))
        interval_count = 2 << earlier_splits
        axis_transform = jax.tree.map(lambda values: values[axis], transform)
        position = axis_transform.to_unit(observation.features[axis])
        return jnp.clip(position * interval_count, 0, interval_count - 1).astype(jnp.int32)
    words = jnp.ravel(0 if observation.context_id is None else observation.context_id)
    earlier_splits, axis = divmod(level, len(words))
    return words[axis] >> earlier_splits
