"""Sorting, with lengths on both sides of each change of algorithm."""

import functools

import jax.numpy as jnp
from jax import lax

from tests.compiler.cases.base import Case, any_values, small_integers


def sort_with_keys(x, y):
    indices = lax.iota(jnp.int32, len(x))
    return lax.sort((x, indices)), lax.sort((y, x, indices), num_keys=2)


def sort_along_axes(x):
    return (
        [jnp.argsort(x, axis, descending=axis == 1) for axis in range(3)],
        lax.top_k(x, 2, axis=1),
        jnp.sort(x[:1], 0),
    )


def select_top(counts, x):
    return [lax.top_k(x, count) for count in counts]


def search(x, queries):
    ordered = jnp.sort(x)
    return [
        jnp.searchsorted(ordered, queries, side, method=method)
        for side, method in (("left", "scan"), ("right", "compare_all"), ("right", "sort"))
    ]


def compute_statistics(x):
    return (
        jnp.median(x),
        jnp.unique(x, size=5, return_counts=True),
        jnp.nonzero(x, size=4),
        jnp.bincount(abs(x).astype(jnp.int32), length=4),
        jnp.interp(x / 2, jnp.arange(-4.0, 6, 2), x[:5]),
    )


CASES = {
    **{
        f"sort-{dtype}-{length}": Case(
            sort_with_keys, any_values(dtype, length), any_values(key_dtype, length), x64=True
        )
        for dtype, key_dtype, length in [
            ("float32", "bool", 10),
            ("float64", "uint32", 100),
            ("float32", "int8", 257),
        ]
    },
    **{
        f"top-{dtype}-{length}": Case(
            functools.partial(select_top, counts), any_values(dtype, length), x64=True
        )
        for dtype, length, counts in [
            ("float32", 16, (1, 4, 16)),
            ("float32", 384, (96, 300)),
            ("int32", 8, (8,)),
            ("int64", 40, (9,)),
            ("uint32", 40, (3, 19)),
        ]
    },
    "axes": Case(sort_along_axes, any_values("int16", 2, 5, 3)),
    "search": Case(search, any_values("float32", 11), any_values("float32", 5)),
    "statistics": Case(compute_statistics, small_integers("float32", 12), atol=1e-6),
}
