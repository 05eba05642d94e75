"""Primitives that rearrange elements. Most are views, which only change an index."""

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ubjax.compiler.arrays import Array, Indices, get_total_cost
from ubjax.compiler.emitter import Emitter
from ubjax.compiler.graph import Variable
from ubjax.compiler.materialization import (
    copy_array,
    materialize_costly,
)
from ubjax.compiler.rules.registry import register_rule
from ubjax.compiler.values import Index, Value, add_indices, scale_index

type IndexMap = Callable[[Indices], Iterable[Index]]


def make_view(emitter: Emitter, output: Variable, x: Array, map_indices: IndexMap) -> Array:
    """Return a lazy array whose element i is `x[map_indices(i)]`."""
    return emitter.make_lazy(output, lambda i: emitter.read(x, tuple(map_indices(i))), [x])


def copy_into(emitter: Emitter, target: Array, source: Array, map_indices: IndexMap) -> None:
    def copy_element(indices: Indices) -> None:
        emitter.write(target, tuple(map_indices(indices)), emitter.read(source, indices))

    emitter.emit_loop_nest(source.shape, copy_element, 1 + get_total_cost([source]))


def _make_affine_map(starts: Iterable[int], steps: Iterable[int]) -> IndexMap:
    pairs = [(int(start), int(step)) for start, step in zip(starts, steps, strict=False)]
    return lambda indices: (
        add_indices(scale_index(index, step), start)
        for index, (start, step) in zip(indices, pairs, strict=True)
    )


@register_rule("iota")
def lower_iota(
    emitter: Emitter, output: Variable, *, dimension: int, dtype: Any, shape: Any
) -> Array:
    return emitter.make_lazy(
        output, lambda i: emitter.builder.to_value(i[dimension]).astype(dtype), ()
    )


@register_rule("broadcast_in_dim")
def lower_broadcast(
    emitter: Emitter, output: Variable, x: Array, *, broadcast_dimensions: Sequence[int], shape: Any
) -> Array:
    if output.size > x.size:
        materialize_costly(emitter, [x])
    axes = list(zip(broadcast_dimensions, x.shape, strict=True))
    return make_view(emitter, output, x, lambda i: (i[axis] if n > 1 else 0 for axis, n in axes))


@register_rule("transpose")
def lower_transpose(
    emitter: Emitter, output: Variable, x: Array, *, permutation: Sequence[int]
) -> Array:
    return make_view(emitter, output, x, lambda i: (i[axis] for axis in np.argsort(permutation)))


@register_rule("slice")
def lower_slice(
    emitter: Emitter,
    output: Variable,
    x: Array,
    *,
    start_indices: Any,
    limit_indices: Any,
    strides: Any,
) -> Array:
    index_map = _make_affine_map(start_indices, strides or itertools.repeat(1))
    return make_view(emitter, output, x, index_map)


@register_rule("rev")
def lower_reverse(emitter: Emitter, output: Variable, x: Array, *, dimensions: Any) -> Array:
    starts = (size - 1 if axis in dimensions else 0 for axis, size in enumerate(x.shape))
    steps = (-1 if axis in dimensions else 1 for axis in range(len(x.shape)))
    return make_view(emitter, output, x, _make_affine_map(starts, steps))


def _list_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


@register_rule("reshape")
def lower_reshape(emitter: Emitter, output: Variable, x: Array, *, new_sizes: Any) -> Array:
    if x.compute or x.size == 1:
        input_strides, output_strides = _list_strides(x.shape), _list_strides(output.shape)
        old_strides, new_strides = (
            {1, x.size, *strides} for strides in (input_strides, output_strides)
        )
        # Splitting an axis shortens the vectors, so a costly array is computed before that.
        if old_strides == new_strides or (old_strides < new_strides and not get_total_cost([x])):

            def map_indices(indices: Indices) -> Iterable[Index]:
                mapped: list[Index] = [0] * len(x.shape)
                for index, size, stride in zip(indices, output.shape, output_strides, strict=True):
                    if size > 1:
                        axis = next(a for a, n in enumerate(input_strides) if n <= stride)
                        term = scale_index(index, stride // input_strides[axis])
                        mapped[axis] = add_indices(mapped[axis], term)
                return mapped

            return make_view(emitter, output, x, map_indices)
        x = copy_array(emitter, x, x)
    return dataclasses.replace(x, shape=output.shape)


@register_rule("squeeze")
def lower_squeeze(emitter: Emitter, output: Variable, x: Array, *, dimensions: Any) -> Array:
    return lower_reshape(emitter, output, x, new_sizes=output.shape)


@register_rule("concatenate")
def lower_concatenate(emitter: Emitter, output: Variable, *parts: Array, dimension: int) -> Array:
    target = emitter.allocate(output)
    starts = [0] * len(output.shape)
    for part in parts:
        copy_into(emitter, target, part, _make_affine_map(starts, itertools.repeat(1)))
        starts[dimension] += part.shape[dimension]
    return emitter.snapshot(target)


@register_rule("pad")
def lower_pad(
    emitter: Emitter, output: Variable, x: Array, fill: Array, *, padding_config: Any
) -> Array:
    """Its decomposition has removed any negative padding."""
    target = copy_array(emitter, fill, output)
    starts = (low for low, _, _ in padding_config)
    steps = (interior + 1 for _, _, interior in padding_config)
    copy_into(emitter, target, x, _make_affine_map(starts, steps))
    return emitter.snapshot(target)


@register_rule("bitcast_convert_type", "random_wrap", "random_unwrap")
def lower_bitcast(
    emitter: Emitter, output: Variable, x: Array, *, new_dtype: Any = None, impl: Any = None
) -> Array:
    """Between types of different sizes. The last axis of the narrower one is little-endian."""
    source, target = (np.dtype(f"u{array.dtype.itemsize}") for array in (x, output))
    materialize_costly(emitter, [x])

    def split(indices: Indices) -> Value:
        shift = emitter.builder.to_value(scale_index(indices[-1], 8 * target.itemsize))
        word = emitter.read(x, indices[:-1]).view(source)
        return (word >> shift.astype(source)).astype(target).view(output.dtype)

    def join(indices: Indices) -> Value:
        parts = (emitter.read(x, (*indices, index)).view(source) for index in range(x.shape[-1]))
        shifted = (part.astype(target) << 8 * source.itemsize * n for n, part in enumerate(parts))
        return functools.reduce(operator.or_, shifted).view(output.dtype)

    return emitter.make_lazy(output, split if target.itemsize < source.itemsize else join, [x])
