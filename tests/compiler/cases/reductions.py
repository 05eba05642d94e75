"""Reductions, cumulative operations and products."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.compiler.cases.base import Case, any_values, small_integers, uniform_floats


def reduce_along(names, x, axis_groups=((0,), (1,), (0, 1))):
    return {name: [getattr(lax, name)(x, axes) for axes in axis_groups] for name in names}


def find_extremes(x):
    return reduce_along(["reduce_max", "reduce_min"], x) | {
        "indices": (x.argmax(), x.argmin(0), x.argmax(1), lax.argmin(x, 1, jnp.uint8)),
        "cumulative": (lax.cummax(x, 1), lax.cummin(x, 0, reverse=True)),
    }


def reduce_bits(x):
    return reduce_along(["reduce_and", "reduce_or", "reduce_xor"], x)


def accumulate(x):
    return reduce_along(["reduce_sum", "reduce_prod"], x) | {
        "cumsum": (lax.cumsum(x, 0), lax.cumsum(x, 1, reverse=True)),
        "cumprod": (lax.cumprod(x, 0, reverse=True), lax.cumprod(x, 1)),
    }


def multiply_matrices(x, y):
    return {
        "vectors": (x[0, 0] @ y[0, 0], x[0] @ y[0, 0], x[0, :, 0] @ y[0]),
        "matrices": (x[0] @ y[0].T, x[0].T @ y[0]),
        "batched": (jnp.einsum("bik,bjk->bij", x, y), jnp.einsum("ibk,ibj->bkj", x, y)),
        "two axes": jnp.tensordot(x, y, ((2, 0), (2, 0))),
        "outer": lax.dot_general(x[0, 0], y[0, :, 0], (((), ()), ((), ()))),
        "widened": jnp.dot(x[0], y[0, 0], preferred_element_type=jnp.float32),
    }


def reduce_generically(x):
    def select_greater(left, right):
        is_left = (left[0] > right[0]) | ((left[0] == right[0]) & (left[1] < right[1]))
        return tuple(jnp.where(is_left, *pair) for pair in zip(left, right, strict=True))

    indices = jnp.arange(x.size).reshape(x.shape)
    window = (2, 1, 3), (1, 2, 2), ((1, 0), (0, 0), (2, 1))
    return (
        lax.reduce((x, indices), (-np.inf, 0), select_greater, (0, 2)),
        lax.reduce_window(x, 0.0, lax.add, *window, (1, 2, 1), (1, 1, 2)),
        lax.reduce_window(x, -np.inf, lax.max, *window),
        lax.reduce_window(x, np.inf, lax.min, *window),
    )


EPSILON = np.finfo(np.float32).eps
CASES = {
    "extremes-float32": Case(find_extremes, any_values("float32", 3, 5), signed_zeros=False),
    "extremes-float64": Case(find_extremes, small_integers("float64", 2, 77), x64=True),
    "extremes-int8": Case(find_extremes, any_values("int8", 3, 13)),
    "extremes-uint64": Case(find_extremes, any_values("uint64", 19, 2), x64=True),
    "bits-bool": Case(lambda x: (reduce_bits(x), x.argmax(1)), any_values("bool", 3, 4)),
    "bits-uint16": Case(reduce_bits, any_values("uint16", 2, 13)),
    "sums-int32": Case(accumulate, any_values("int32", 3, 77)),
    # With positive terms, each operation adds a relative error of at most EPSILON / 2.
    "sums-float32": Case(accumulate, uniform_floats(0.5, 1.5, 2, 77), rtol=77 * EPSILON),
    "sums-3d": Case(
        lambda x: reduce_along(["reduce_sum"], x, [(), (1,), (0, 2), (0, 1), (2, 1)]),
        small_integers("float32", 3, 5, 9),
    ),
    "dot-float32": Case(
        multiply_matrices, *[uniform_floats(0.5, 1.5, 2, 3, 21)] * 2, rtol=21 * EPSILON
    ),
    "dot-int8": Case(multiply_matrices, *[any_values("int8", 2, 3, 5)] * 2),
    "dot-bool": Case(lambda x, y: (x @ y, x[0] @ y), *[any_values("bool", 3, 3)] * 2),
    "generic": Case(reduce_generically, small_integers("float32", 3, 4, 7)),
    "cumlogsumexp": Case(
        lambda x: (lax.cumlogsumexp(x, 1), lax.cumlogsumexp(x, 0, reverse=True)),
        uniform_floats(1, 200, 3, 9),
        rtol=9 * EPSILON,
    ),
}
