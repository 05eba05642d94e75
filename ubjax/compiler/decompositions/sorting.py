"""Sorting and selection. Floats are compared as integers that have the same order."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ubjax.compiler.decompositions.common import get_row, map_batch
from ubjax.compiler.decompositions.registry import register_decomposition

# Up to this length, comparing all pairs in vectors is faster than a scalar merge sort.
_MAX_RANKED_LENGTH = 128
# Up to this `k`, `top_k` is fastest as one pass over the array for each result.
_MAX_EXTRACTED_COUNT = 8


def _to_total_order(x: jax.Array) -> jax.Array:
    """Integers in the order -NaN < -inf < -0.0 < 0.0 < inf < NaN."""
    if x.dtype.kind != "f":
        return x.astype(jnp.int32) if x.dtype.itemsize < 4 else x
    bits = lax.bitcast_convert_type(x, np.dtype(f"i{x.dtype.itemsize}"))
    return jnp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _to_sort_key(x: jax.Array) -> jax.Array:
    """As in `lax.sort`, the zeros are equal, and every NaN is the greatest value."""
    if x.dtype.kind == "f":
        x = jnp.where(x != x, np.nan, jnp.where(x == 0, 0, x))
    return _to_total_order(x)


def decompose_total_comparison(compare: Callable[..., Any], x: jax.Array, y: jax.Array) -> Any:
    return compare(_to_total_order(x), _to_total_order(y))


for _name in ("lt", "le", "eq"):
    register_decomposition(f"{_name}_to")(
        functools.partial(decompose_total_comparison, getattr(operator, _name))
    )


def _precedes(left: Sequence[Any], right: Sequence[Any], if_equal: Any) -> jax.Array:
    """The lexicographic comparison of two tuples of keys."""
    for x, y in zip(reversed(left), reversed(right), strict=True):
        if_equal = (x < y) | ((x == y) & if_equal)
    return if_equal


def _sort_by_rank(keys: Sequence[jax.Array], operands: Sequence[jax.Array]) -> list[jax.Array]:
    """An element's index in the result is the number of elements that precede it."""
    shape = 2 * keys[0].shape
    rows, columns = (
        [lax.broadcast_in_dim(key, shape, [axis]) for key in keys] for axis in range(2)
    )
    row_index, column_index = (lax.broadcasted_iota(jnp.int32, shape, axis) for axis in range(2))
    ranks = jnp.sum(_precedes(rows, columns, row_index < column_index), 0, jnp.uint32)
    return [jnp.zeros_like(x).at[ranks].set(x, mode="clip") for x in operands]


def _sort_by_merging(keys: Sequence[jax.Array], operands: Sequence[jax.Array]) -> list[jax.Array]:
    """A bottom-up merge sort of the keys and their indices."""
    length = len(keys[0])
    indices = jnp.arange(length, dtype=jnp.int32)

    def merge_runs(arrays: list[jax.Array], run_length: jax.Array) -> Any:
        def take_next(cursors: Any, index: jax.Array) -> Any:
            start = index & -2 * run_length
            middle, stop = (jnp.minimum(start + n * run_length, length) for n in (1, 2))
            left = jnp.where(index == start, start, cursors[0])
            right = jnp.where(index == start, middle, cursors[1])
            heads = [[get_row(x, cursor) for x in arrays] for cursor in (left, right)]
            is_ordered = _precedes(heads[0][:-1], heads[1][:-1], True)
            takes_left = (left < middle) & ((right >= stop) | is_ordered)
            row = [jnp.where(takes_left, x, y) for x, y in zip(*heads, strict=True)]
            return (left + takes_left, right + ~takes_left), row

        return lax.scan(take_next, (jnp.int32(0), jnp.int32(0)), indices)[1], None

    run_lengths = 1 << jnp.arange((length - 1).bit_length(), dtype=jnp.int32)
    (*_, order), _ = lax.scan(merge_runs, [*keys, indices], run_lengths)
    return [jnp.take(x, order, mode="clip") for x in operands]


def _sort_vectors(keys: Sequence[jax.Array], operands: Sequence[jax.Array]) -> list[jax.Array]:
    is_short = len(keys[0]) <= _MAX_RANKED_LENGTH
    return (_sort_by_rank if is_short else _sort_by_merging)(keys, operands)


def _map_along_axis(function: Callable[..., Any], axis: int, *arrays: jax.Array) -> list[jax.Array]:
    moved = [jnp.moveaxis(x, axis, -1) for x in arrays]
    return [jnp.moveaxis(y, -1, axis) for y in map_batch(function, moved[0].shape[:-1], *moved)]


@register_decomposition("sort")
def decompose_sort(
    *operands: jax.Array, dimension: int, is_stable: bool, num_keys: int
) -> Sequence[jax.Array]:
    """The sort is stable whatever `is_stable` is."""
    if operands[0].shape[dimension] < 2:
        return operands

    def sort(*vectors: jax.Array) -> list[jax.Array]:
        return _sort_vectors(list(map(_to_sort_key, vectors[:num_keys])), vectors)

    return _map_along_axis(sort, dimension, *operands)


def _extract_greatest(keys: jax.Array, count: int) -> jax.Array:
    """The indices of the greatest keys, by selection sort."""
    indices = jnp.arange(len(keys), dtype=jnp.int32)
    least = keys.dtype.type(np.iinfo(keys.dtype).min)

    def extract(carry: Any, _: None) -> Any:
        # An extracted element has the least key and an index out of range, so it loses every tie.
        keys, indices = carry
        index = jnp.min(jnp.where(keys == jnp.max(keys), indices, len(keys)))
        is_extracted = indices == index
        indices = jnp.where(is_extracted, len(keys), indices)
        return (jnp.where(is_extracted, least, keys), indices), index

    return lax.scan(extract, (keys, indices), length=count)[1]


def _select_greatest(keys: jax.Array, count: int) -> jax.Array:
    """The indices of the greatest keys in increasing order, by bisection for the least of them."""
    bit_count = 8 * keys.dtype.itemsize

    def refine(threshold: jax.Array, bit: jax.Array) -> Any:
        candidate = threshold + bit  # For a signed type, the first sum wraps around to 0.
        is_reached = jnp.sum(keys >= candidate, dtype=jnp.int32) >= count
        return jnp.where(is_reached, candidate, threshold), None

    bits: Any = 1 << np.arange(bit_count, dtype=keys.dtype)[::-1]
    threshold, _ = lax.scan(refine, keys.dtype.type(np.iinfo(keys.dtype).min), bits)
    is_greater, is_tied = keys > threshold, keys == threshold
    tie_count = count - jnp.sum(is_greater, dtype=jnp.int32)
    is_selected = is_greater | (is_tied & (jnp.cumsum(is_tied, dtype=jnp.int32) <= tie_count))
    # The others are written to a spare last element, as a branch on each would be mispredicted.
    targets = jnp.where(is_selected, jnp.cumsum(is_selected, dtype=jnp.uint32) - 1, count)
    indices = jnp.arange(len(keys), dtype=jnp.int32)
    return jnp.zeros(count + 1, jnp.int32).at[targets].set(indices, mode="clip")[:count]


@register_decomposition("top_k")
def decompose_top_k(x: jax.Array, *, k: int, axis: int, is_stable: bool = True) -> list[jax.Array]:
    """Of equal elements, the one with the lower index comes first."""

    def select(vector: jax.Array) -> tuple[jax.Array, jax.Array]:
        keys, indices = _to_total_order(vector), jnp.arange(len(vector), dtype=jnp.int32)
        if k == 0:
            return vector[:0], indices[:0]
        if k <= _MAX_EXTRACTED_COUNT:
            indices = _extract_greatest(keys, k)
        else:
            if len(vector) > max(2 * k, 32):
                indices = _select_greatest(keys, k)
                keys = jnp.take(keys, indices, mode="clip")
            indices = _sort_vectors([~keys], [indices])[0][:k]
        return jnp.take(vector, indices, mode="clip"), indices

    return _map_along_axis(select, axis, x)
