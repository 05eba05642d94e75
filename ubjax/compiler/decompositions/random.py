"""`jax.random` for Threefry keys, with the same streams as on XLA."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ubjax.compiler.decompositions.common import import_private, map_batch
from ubjax.compiler.decompositions.registry import register_decomposition
from ubjax.numerics.noise import threefry


def _unwrap_keys(keys: jax.Array, new_axis_count: int = 0) -> tuple[jax.Array, ...]:
    """The two words of each key. Those of a key array get `new_axis_count` trailing axes."""
    if jax.random.key_impl(keys) != "threefry2x32":
        raise NotImplementedError
    shape = (*keys.shape, *[1] * new_axis_count) if keys.ndim else ()
    data = jax.random.key_data(keys)
    return tuple(lax.index_in_dim(data, index, keys.ndim).reshape(shape) for index in range(2))


def _wrap_keys(words: Sequence[jax.Array]) -> jax.Array:
    return jax.random.wrap_key_data(jnp.stack(words, -1), impl="threefry2x32")


def _hash_indices(keys: jax.Array, shape: Sequence[int]) -> tuple[jax.Array, jax.Array]:
    """The partitionable layout: the counter of an element is its row-major index."""
    full_shape = (*keys.shape, *shape)
    indices = jnp.zeros(full_shape, jnp.uint32)
    for axis, size in enumerate(shape, keys.ndim):
        indices = indices * np.uint32(size) + lax.broadcasted_iota(jnp.uint32, full_shape, axis)
    return threefry(_unwrap_keys(keys, len(shape)), np.uint32(0), indices)


def _generate_words(keys: jax.Array, word_count: int) -> jax.Array:
    """The original layout: the halves of `arange(word_count)`, padded with 0, form the counters."""
    half = -(-word_count // 2)
    first = lax.broadcasted_iota(jnp.uint32, (*keys.shape, half), keys.ndim)
    second = jnp.where(first + half < word_count, first + half, 0)
    return jnp.concatenate(threefry(_unwrap_keys(keys, 1), first, second), -1)[..., :word_count]


def _join_words(high: jax.Array, low: jax.Array) -> jax.Array:
    return high.astype(jnp.uint64) << 32 | low.astype(jnp.uint64)


@register_decomposition("threefry2x32")
def decompose_threefry(*operands: jax.Array) -> tuple[jax.Array, jax.Array]:
    return threefry(operands[:2], *operands[2:])


@register_decomposition("random_seed")
def decompose_random_seed(seeds: jax.Array, *, impl: Any) -> jax.Array:
    if impl.name != "threefry2x32":
        raise NotImplementedError
    high = seeds >> 32 if seeds.dtype.itemsize == 8 else jnp.zeros_like(seeds)
    return _wrap_keys([high.astype(jnp.uint32), seeds.astype(jnp.uint32)])


@register_decomposition("random_fold_in")
def decompose_random_fold_in(keys: jax.Array, data: jax.Array) -> jax.Array:
    return _wrap_keys(threefry(_unwrap_keys(keys), np.uint32(0), data))


@register_decomposition("random_split")
def decompose_random_split(keys: jax.Array, *, shape: Sequence[int]) -> jax.Array:
    if jax.threefry_partitionable.value:
        return _wrap_keys(_hash_indices(keys, shape))
    words = _generate_words(keys, 2 * math.prod(shape)).reshape(*keys.shape, *shape, 2)
    return jax.random.wrap_key_data(words, impl="threefry2x32")


@register_decomposition("random_bits")
def decompose_random_bits(
    keys: jax.Array, *, bit_width: int, shape: Sequence[int], num_streams: int = 1
) -> jax.Array:
    if num_streams != 1:
        raise NotImplementedError
    dtype, size = np.dtype(f"uint{bit_width}"), math.prod(shape)
    if jax.threefry_partitionable.value:
        first, second = _hash_indices(keys, shape)
        return _join_words(first, second) if bit_width == 64 else (first ^ second).astype(dtype)
    words = _generate_words(keys, -(-size * bit_width // 32))
    bits = _join_words(*jnp.split(words, 2, -1)) if bit_width == 64 else words.view(dtype)
    return bits[..., :size].reshape((*keys.shape, *shape))


@register_decomposition("gather")
def decompose_key_gather(
    x: jax.Array,
    starts: jax.Array,
    *,
    dimension_numbers: Any,
    slice_sizes: Sequence[int],
    mode: Any,
    fill_value: Any,
) -> jax.Array:
    """For keys, `fill_value` is the value of each word, and not of the whole uint64."""
    if fill_value is None or not jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key):
        raise NotImplementedError
    arguments = starts, dimension_numbers, slice_sizes
    return _wrap_keys(
        [lax.gather(word, *arguments, mode=mode, fill_value=fill_value) for word in _unwrap_keys(x)]
    )


@register_decomposition("random_gamma")
def decompose_random_gamma(keys: jax.Array, alpha: jax.Array, *, log_space: bool) -> jax.Array:
    sample = import_private("random.core", "_gamma_impl_local", "_gamma_impl")
    return sample(keys, alpha, log_space=log_space)


@register_decomposition("random_poisson")
def decompose_random_poisson(keys: jax.Array, rate: jax.Array, *, dtype: Any) -> jax.Array:
    sample = import_private("random.core", "_poisson_impl_local")
    return map_batch(lambda *operands: sample(*operands, dtype=dtype), keys.shape, keys, rate)
