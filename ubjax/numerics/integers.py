"""Exact integer arithmetic, where a float logarithm could round across a boundary."""

from typing import Any

import jax
import jax.numpy as jnp


def floor_log2(count: Any) -> jax.Array:
    """floor(log2(count)) for a non-negative int32, and -1 for 0."""
    return 31 - jax.lax.clz(jnp.asarray(count, jnp.int32))
