"""Elementwise primitives. Each is applied to the inputs alone, so XLA cannot fuse two."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import primitives

from tests.compiler.cases.base import Case, Input, any_values, small_integers, uniform_floats

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]
LENGTH = 19  # one vector and a remainder

UNARY = {
    "biu": ["bitwise_not"],
    "iu": ["clz", "population_count"],
    "if": ["abs"],
    "iuf": ["neg", "sign", "square"],
    "f": ["sqrt", "floor", "ceil", "round", "is_finite"],
}
BINARY = {
    "biuf": ["eq", "ne", "lt", "le", "gt", "ge"],
    "biu": ["bitwise_and", "bitwise_or", "bitwise_xor", "max", "min"],
    "iu": ["shift_left", "shift_right_logical", "shift_right_arithmetic", "mulhi", "rem"],
    "iuf": ["add", "sub", "mul", "div"],
}


def apply_exact_operations(x, y):
    results = {
        name: getattr(lax, name)(*operands)
        for table, operands in ((UNARY, [x]), (BINARY, [x, y]))
        for kinds, names in table.items()
        for name in names
        if x.dtype.kind in kinds
    }
    results |= {f"to {dtype}": lax.convert_element_type(x, dtype) for dtype in DTYPES}
    if x.dtype.kind in "iu":
        results["powers"] = [lax.integer_pow(x, exponent) for exponent in (0, 1, 5)]
    if x.dtype.kind == "f":
        results["round to even"] = lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)
        results["remainder"] = lax.rem(x, y)
        results["precision"] = [lax.reduce_precision(x, *bits) for bits in ((5, 10), (8, 7))]
        results["total order"] = [
            getattr(primitives, f"{name}_to_p").bind(x, y) for name in ("lt", "le", "eq")
        ]
    return results


def select_extremes(x, y, z):
    """Of two zeros the compiler takes the second, whereas XLA has -0.0 < 0.0."""
    return lax.max(x, y), lax.min(x, y), lax.clamp(x, y, z), lax.clamp(x[0], y, z[0])


def apply_rounded_operations(x, y):
    results = [lax.rsqrt(x), *(lax.integer_pow(x, exponent) for exponent in (-3, 0, 2, 7))]
    if hasattr(lax, "fma"):
        results += [lax.fma(x, y, x), lax.fmuladd(x, y, y), lax.one_minus_square(x / 16)]
        results += [lax.polynomial(x, [y, x, y])]
    return results


def select_and_broadcast(x, y, selector, flag):
    return (
        lax.select_n(selector, x, y, -x),
        lax.select_n(selector[0, 0], x, y, -x),
        lax.select(flag, x, y),
        jnp.where(True, x, y),
        x[:1] - y[:, :1],
        (x[:, :1] + y[:, 1:2]) * y,
        lax.clamp(x, y, x + 2),
    )


def apply_special_functions(a, b, x):
    results = [lax.igamma(a, b), lax.igammac(a, b), lax.betainc(a, b, x), lax.bessel_i0e(a)]
    # Before JAX 0.12, only XLA implements it.
    return results + ([lax.bessel_i1e(a)] if jax.__version_info__ >= (0, 12) else [])


CASES = {
    **{
        dtype: Case(apply_exact_operations, *[any_values(dtype, LENGTH)] * 2, x64=True)
        for dtype in DTYPES
    },
    **{
        f"extremes-{dtype}": Case(
            select_extremes, *[any_values(dtype, LENGTH)] * 3, x64=True, signed_zeros=False
        )
        for dtype in FLOATS
    },
    **{
        f"rounded-{dtype}": Case(
            apply_rounded_operations,
            *[uniform_floats(0.1, 9, LENGTH, dtype=dtype)] * 2,
            x64=True,
            rtol=4 * np.finfo(dtype).eps,
        )
        for dtype in FLOATS
    },
    "select": Case(
        select_and_broadcast,
        *[small_integers("int32", 3, LENGTH)] * 2,
        Input("int32", (3, LENGTH), range(3)),
        any_values("bool"),
    ),
    # The tolerance is the error of float32 in exp(a * log(x) - x - lgamma(a)).
    "special": Case(
        apply_special_functions,
        *[uniform_floats(0.1, 12, 3)] * 2,
        uniform_floats(0, 1, 3),
        rtol=1e-4,
    ),
}
