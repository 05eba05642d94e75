"""Hyperbolic functions and their inverses, in forms that neither cancel nor overflow early."""

import numpy as np

from ubjax.compiler.math.exponential import LN2, compute_scaled_exp, expm1
from ubjax.compiler.math.floats import copysign, sqrt
from ubjax.compiler.math.logarithm import log1p
from ubjax.compiler.values import Value, multiply_add, where

_LARGE_EXPONENT = 20.0  # Above it, exp(-x) is below the rounding error of exp(x).
_LARGE_ARGUMENT = 2.0**28  # Above it, 1 is below the rounding error of x**2.


def sinh(x: Value) -> Value:
    magnitude = abs(x)
    excess = expm1(magnitude)
    small = 0.5 * (excess + excess / (excess + 1))
    large = compute_scaled_exp(magnitude, exponent=-1)
    return copysign(where(magnitude < _LARGE_EXPONENT, small, large), x)


def cosh(x: Value) -> Value:
    half = compute_scaled_exp(abs(x), exponent=-1)
    return half + 0.25 / half


def tanh(x: Value) -> Value:
    magnitude = abs(x)
    excess = expm1(2 * where(magnitude > _LARGE_EXPONENT, _LARGE_EXPONENT, magnitude))
    return copysign(excess / (excess + 2), x)


def asinh(x: Value) -> Value:
    magnitude = abs(x)
    excess = multiply_add(magnitude, magnitude / (1 + sqrt(multiply_add(x, x, 1))), magnitude)
    return copysign(_compute_log1p_or_asymptote(magnitude, excess), x)


def acosh(x: Value) -> Value:
    excess = (x - 1) + sqrt(multiply_add(x, x, -1))
    return where(x < 1, np.nan, _compute_log1p_or_asymptote(x, excess))


def atanh(x: Value) -> Value:
    magnitude = abs(x)
    doubled = log1p(2 * (magnitude / (1 - magnitude)))
    return where(magnitude < 2.0**-28, x, copysign(0.5 * doubled, x))


def _compute_log1p_or_asymptote(x: Value, excess: Value) -> Value:
    """log1p(excess), or log(2 x) for a large `x`, where `excess` may have overflowed."""
    is_large = x > _LARGE_ARGUMENT
    logarithm = log1p(where(is_large, x - 1, excess))
    return where(is_large, logarithm + float(LN2), logarithm)
