"""A block upper triangular matrix, stored as panels of adjacent columns.

The panel of the columns from i to j has the shape [..., j, j - i], as it omits the zeros below its
diagonal block. That saves up to half of the memory, and of the work in a product.
"""

import functools
import itertools
import math
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp

from ubjax.numerics.sums import dot

_WIDTH_MULTIPLE = 16  # two vector registers


def split_panels(matrices: Any) -> list[Any]:
    """The panels of upper triangular matrices, [..., d, d]. With d < 24 there is one."""
    dimension = matrices.shape[-1]
    # This balances the zeros in the diagonal blocks against each panel's fixed cost.
    width = _WIDTH_MULTIPLE * max(1, math.ceil(2 * math.isqrt(dimension) / _WIDTH_MULTIPLE))
    first_width = width // 2 + (dimension - width // 2) % width
    bounds = [0, *range(first_width, dimension, width), dimension]
    return [matrices[..., :end, start:end] for start, end in itertools.pairwise(bounds)]


def multiply_panel(vector: jax.Array, panel: jax.Array) -> jax.Array:
    """The entries of `vector` @ matrix that are in this panel's columns."""
    return dot(vector[: panel.shape[-2]], panel)


def pad_columns(array: jax.Array, size: int) -> jax.Array:
    """Extends the last axis to `size`, with zeros."""
    return jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, size - array.shape[-1])])


def sum_panel_terms(terms: Iterable[jax.Array]) -> jax.Array:
    """Adds one term per panel, in order. A shorter last axis counts as ending in zeros."""

    def add_term(total: jax.Array, term: jax.Array) -> jax.Array:
        return (pad_columns(total, term.shape[-1]) if term.ndim else total) + term

    return functools.reduce(add_term, terms)
