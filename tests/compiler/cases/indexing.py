"""Reads and writes at run-time indices, which are often out of range."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.compiler.cases.base import Case, any_indices, any_values, small_integers


def read_elements(x, indices):
    index, table = indices[0], jnp.arange(6.0) * np.float32([3, 1, 4, 1, 5, 9])
    return {
        "scalar": (x[index], x[..., index], table[index], (x > 0)[index]),
        "clip": (x.at[indices].get(mode="clip"), x.at[..., indices].get(mode="clip")),
        "fill": (jnp.take(x, indices, 0), jnp.take(x, index, -1, fill_value=1)),
        "promise": x.at[indices % len(x)].get(mode="promise_in_bounds"),
        "window": lax.dynamic_slice_in_dim(x, index, 2),
        "windows": jax.vmap(lambda i: lax.dynamic_slice_in_dim(x, i, 3, -1))(indices),
    }


def write_elements(x, indices):
    index, row, add = indices[0], x[1], "max" if x.dtype == bool else "add"
    rows = jnp.stack([x[2], x[3], x[4]])
    return {
        "set": (x.at[index].set(row), x.at[index].set(row, mode="clip"), x.at[1].set(x[0])),
        "column": x.at[..., index].set(x[..., 0]),
        "add": [getattr(x.at[indices], add)(rows, mode=mode) for mode in ("drop", "clip")],
        "extremes": (x.at[indices].max(rows), x.at[indices].min(rows)),
        "window": lax.dynamic_update_slice_in_dim(x, rows, index, 0),
    }


def combine_elements(x, indices):
    """An index that repeats is applied each time."""
    return {
        "subtract": x.at[indices].subtract(x[:3]),
        "multiply": x.at[indices].multiply(x[:3]),
        "apply": [x.at[indices].apply(lambda y: 2 * y + 1, mode=mode) for mode in ("drop", "clip")],
        "apply to one": x.at[indices[0], indices[1]].apply(jnp.negative),
        "promise": x.at[indices % len(x)].add(1, mode="promise_in_bounds"),
    }


def use_raw_indices(x, indices):
    """`lax` neither wraps a negative index nor converts its type."""
    numbers = (1,), (0,), (0, 1)
    results = [lax.dynamic_slice(x, list(indices[0]), (2, 3), allow_negative_indices=False)]
    for mode in ("clip", "fill"):
        # To fill, JAX truncates an index to 32 bits before it checks the bounds.
        is_truncated = mode == "fill" and indices.dtype.itemsize == 8
        starts = (
            jnp.clip(indices, -(2**31) * (indices.dtype.kind == "i"), 99)
            if is_truncated
            else indices
        )
        windows = lax.gather(x, starts, lax.GatherDimensionNumbers(*numbers), (1, 2), mode=mode)
        scatter = functools.partial(lax.scatter_add, mode=mode)
        results += [windows, scatter(x, indices, x[:3, :2], lax.ScatterDimensionNumbers(*numbers))]
    return results


def use_batching_dimensions(x, indices):
    return {
        "gather": jax.vmap(lambda row, i: row[i], (1, 0))(x, indices),
        "along axis": jnp.take_along_axis(x, indices[None], 2),
        "window": jax.vmap(lambda row, i: lax.dynamic_slice(row, i, (2, 2)), (1, 0))(x, indices),
        "scatter": jax.vmap(lambda row, i: row.at[i].add(row[:2]), (1, 0))(x, indices),
        "apply": jax.vmap(lambda row, i: row.at[i].apply(jnp.square), (1, 0))(x, indices),
    }


# Below and above the limits for selecting among elements, and for staging an argument.
ARRAYS = {
    "float32-6": any_values("float32", 6),
    "bool-6x4": any_values("bool", 6, 4),
    "int16-20x19": any_values("int16", 20, 19),
}
CASES = {
    **{
        f"read-{name}": Case(read_elements, array, any_indices(array.shape[0], 3))
        for name, array in ARRAYS.items()
    },
    **{
        f"write-{name}": Case(
            write_elements, array, any_indices(array.shape[0], 3), signed_zeros=False
        )
        for name, array in ARRAYS.items()
    },
    **{
        f"index-{dtype}": Case(
            use_raw_indices,
            small_integers("float64", size, 5),
            any_indices(5, 3, 2, dtype=dtype),
            x64=True,
        )
        for dtype, size in {"int8": 4, "uint8": 60, "uint32": 4, "int64": 60, "uint64": 4}.items()
    },
    "combine": Case(combine_elements, small_integers("float32", 6, 4), any_indices(6, 3)),
    "batching": Case(use_batching_dimensions, any_values("int32", 4, 3, 5), any_indices(4, 3, 2)),
}
