"""Shape and search primitives in terms of those that have rules."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from ubjax.compiler.decompositions.registry import register_decomposition


@register_decomposition("empty")
@register_decomposition("empty2")
def decompose_empty(
    *, dtype: Any, shape: Sequence[int] = (), memory_space: Any = None
) -> jax.Array:
    return jnp.zeros(shape, dtype)


@register_decomposition("stack")
def decompose_stack(*parts: jax.Array, axis: int) -> jax.Array:
    return lax.concatenate([lax.expand_dims(part, [axis]) for part in parts], axis)


@register_decomposition("unstack")
def decompose_unstack(x: jax.Array, *, axis: int) -> list[jax.Array]:
    return [lax.index_in_dim(x, index, axis, keepdims=False) for index in range(x.shape[axis])]


@register_decomposition("split")
def decompose_split(x: jax.Array, *, sizes: Sequence[int], axis: int) -> list[jax.Array]:
    bounds = itertools.pairwise(itertools.accumulate(map(int, sizes), initial=0))
    return [lax.slice_in_dim(x, start, stop, axis=axis) for start, stop in bounds]


@register_decomposition("tile")
def decompose_tile(x: jax.Array, *, reps: Sequence[int]) -> jax.Array:
    pairs = list(zip(reps, x.shape, strict=True))
    repeated = lax.broadcast_in_dim(x, sum(pairs, ()), range(1, 2 * x.ndim, 2))
    return repeated.reshape([count * size for count, size in pairs])


@register_decomposition("reshape")
def decompose_reshape(x: jax.Array, *, new_sizes: Sequence[int], dimensions: Any) -> jax.Array:
    if dimensions is None:
        raise NotImplementedError
    return lax.transpose(x, dimensions).reshape(new_sizes)


@register_decomposition("pad")
def decompose_negative_pad(x: jax.Array, fill: jax.Array, *, padding_config: Any) -> jax.Array:
    if all(low >= 0 and high >= 0 for low, high, _ in padding_config):
        raise NotImplementedError
    padded = lax.pad(x, fill, [(max(lo, 0), max(hi, 0), inner) for lo, hi, inner in padding_config])
    pairs = zip(padding_config, padded.shape, strict=True)
    return padded[tuple(slice(max(-low, 0), size + min(high, 0)) for (low, high, _), size in pairs)]


def decompose_arg_extreme(
    reduce: Callable[..., jax.Array], x: jax.Array, *, axes: Sequence[int], index_dtype: Any
) -> jax.Array:
    """The index of the first NaN, or else of the first extreme."""
    (axis,) = axes
    is_extreme = (x == reduce(x, axis, keepdims=True)) | (x != x)
    indices = lax.broadcasted_iota(jnp.int32, x.shape, axis)
    return jnp.min(jnp.where(is_extreme, indices, x.shape[axis]), axis).astype(index_dtype)


register_decomposition("argmax")(functools.partial(decompose_arg_extreme, jnp.max))
register_decomposition("argmin")(functools.partial(decompose_arg_extreme, jnp.min))
