"""Reductions, windows and scatters that combine elements with an arbitrary function."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ubjax.compiler.decompositions.registry import register_decomposition


def _call_elementwise(jaxpr: Any, constants: Sequence[Any], *arrays: jax.Array) -> list[jax.Array]:
    """A jaxpr of scalars, applied to arrays of one shape."""
    function = functools.partial(jax.core.eval_jaxpr, getattr(jaxpr, "jaxpr", jaxpr), constants)
    results = jax.vmap(function)(*map(jnp.ravel, arrays))
    return [result.reshape(arrays[0].shape) for result in results]


@register_decomposition("reduce")
def decompose_reduce(
    *operands: jax.Array, jaxpr: Any, dimensions: Sequence[int], computation: Any
) -> list[jax.Array]:
    arrays, initial = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    shape = [size for axis, size in enumerate(arrays[0].shape) if axis not in dimensions]
    length = math.prod(arrays[0].shape[axis] for axis in dimensions)
    moved = [jnp.moveaxis(x, sorted(dimensions), range(len(dimensions))) for x in arrays]

    def accumulate(totals: list[jax.Array], rows: list[jax.Array]) -> Any:
        return _call_elementwise(jaxpr, jaxpr.consts, *totals, *rows), None

    totals = [jnp.full(shape, value) for value in initial]
    return lax.scan(accumulate, totals, [x.reshape(length, *shape) for x in moved])[0]


@register_decomposition("cumlogsumexp")
def decompose_cumlogsumexp(x: jax.Array, *, axis: int, reverse: bool) -> jax.Array:
    rows = jnp.moveaxis(x, axis, 0)
    initial = jnp.full(rows.shape[1:], -np.inf, x.dtype)
    _, totals = lax.scan(
        lambda total, row: (jnp.logaddexp(total, row),) * 2, initial, rows, reverse=reverse
    )
    return jnp.moveaxis(totals, 0, axis)


def decompose_reduce_window(
    combine: Callable[[jax.Array, jax.Array], jax.Array],
    reduce: Callable[..., jax.Array],
    x: jax.Array,
    *,
    window_dimensions: Sequence[int],
    window_strides: Sequence[int],
    padding: Any,
    base_dilation: Sequence[int],
    window_dilation: Sequence[int],
) -> jax.Array:
    """One axis after another, which is valid as `combine` is commutative."""
    identity = reduce(jnp.zeros(0, x.dtype), (0,))
    pairs = zip(padding, base_dilation, strict=True)
    x = lax.pad(x, identity, [(low, high, dilation - 1) for (low, high), dilation in pairs])

    def reduce_axis(x: jax.Array, axis: int) -> jax.Array:
        size, stride, step = window_dimensions[axis], window_strides[axis], window_dilation[axis]
        start_count = max(x.shape[axis] - (size - 1) * step, 0)

        def get_elements(offset: Any) -> jax.Array:
            shifted = lax.dynamic_slice_in_dim(x, offset * step, start_count, axis)
            return lax.slice_in_dim(shifted, 0, None, stride, axis)

        return lax.fori_loop(1, size, lambda i, y: combine(y, get_elements(i)), get_elements(0))

    return functools.reduce(reduce_axis, range(x.ndim), x)


for _name, _functions in {
    "reduce_window_sum": (lax.add, lax.reduce_sum),
    "reduce_window_max": (lax.max, lax.reduce_max),
    "reduce_window_min": (lax.min, lax.reduce_min),
}.items():
    register_decomposition(_name)(functools.partial(decompose_reduce_window, *_functions))


@register_decomposition("scatter")
def decompose_scatter_apply(
    x: jax.Array,
    starts: jax.Array,
    updates: jax.Array,
    *,
    dimension_numbers: Any,
    mode: Any,
    update_jaxpr: Any,
    update_consts: Sequence[Any],
) -> jax.Array:
    """`x.at[].apply`, one element at a time, as a repeated index applies the function again."""
    if update_jaxpr is None or not x.size:
        raise NotImplementedError
    numbers = lax.GatherDimensionNumbers(*dimension_numbers)
    window_sizes = (updates.shape[axis] for axis in numbers.offset_dims)
    dropped_axes = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    sizes = [1 if axis in dropped_axes else next(window_sizes) for axis in range(x.ndim)]
    mode = "clip" if mode == lax.GatherScatterMode.CLIP else "fill"
    iotas = (lax.broadcasted_iota(jnp.int32, x.shape, axis) for axis in range(x.ndim))
    targets = [lax.gather(i, starts, numbers, sizes, mode=mode, fill_value=-1) for i in iotas]

    def apply(x: jax.Array, element: Any) -> tuple[jax.Array, None]:
        update, *indices = element
        old = lax.dynamic_slice(x, indices, [1] * x.ndim)
        (new,) = _call_elementwise(update_jaxpr, update_consts, old, update)
        new = jnp.where(indices[0] < 0, old, new) if indices else new
        return lax.dynamic_update_slice(x, new, indices), None

    return lax.scan(apply, x, [array.ravel() for array in (updates, *targets)])[0]
