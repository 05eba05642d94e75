"""The categories p and periods q of the universal-learning paper.

They use integer arithmetic, as floating-point logarithms are inexact at the boundaries.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.numerics.integers import floor_log2

# The categories of all visit counts below 2^31.
CATEGORIES: Any = np.arange(16, dtype=np.int32)


def get_category(visits: jax.Array) -> jax.Array:
    """p = floor(log4 visits), where `visits` includes the current visit."""
    return floor_log2(visits) >> 1


def get_period_length(round: jax.Array, category: jax.Array) -> jax.Array:
    """2^(k - p), with k = floor(log2 round)."""
    return 1 << jnp.maximum(floor_log2(round) - category, 0)


def get_period_start(round: jax.Array, category: jax.Array) -> jax.Array:
    """The first round of the category's period that contains `round`."""
    return round & -get_period_length(round, category)


def get_period(round: jax.Array, category: jax.Array) -> jax.Array:
    """q = k 2^p + floor((round - 2^k) / 2^(k - p)), for k = floor(log2 round) >= p."""
    log2_round = floor_log2(round)
    return ((log2_round - 1) << category) + (round >> jnp.maximum(log2_round - category, 0))
