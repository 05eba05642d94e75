"""Exponentials, as exp(n log(2) + r) = 2**n exp(r) for an integer n and |r| <= log(2) / 2."""

import decimal
import itertools
import math
from fractions import Fraction

import numpy as np

from ubjax.compiler.math.floats import (
    Pair,
    add_ordered,
    clamp,
    get_bits,
    get_limits,
    get_rounding_offset,
    multiply_exactly,
    split_constant,
)
from ubjax.compiler.math.polynomials import evaluate_polynomial, evaluate_series
from ubjax.compiler.values import Value, multiply_add, where

LN2 = Fraction(decimal.Context(prec=40).ln(2))
_SERIES = tuple(1 / math.factorial(k) for k in range(2, 18))  # (exp(r) - 1 - r) / r**2
# The minimax fit of exp(r) with constant term 1, by Lawson's algorithm: relative error 9.2e-8.
_EXP_FLOAT32 = (1.0, 0.9999997, 0.4999915, 0.16667637, 0.041897964, 0.008290308)


def exp(x: Value) -> Value:
    return _exp_float32(x) if x.dtype == np.float32 else compute_scaled_exp(x)


def _exp_float32(x: Value) -> Value:
    """Thirteen instructions. Results below 2**-125.5, which is 1.42 least normals, are 0.

    The factors are 2**(n - 1) and 2 exp(r), as 2**n would overflow before the result does. log(2)
    is a single float, which costs up to |x| / 22 ulp.
    """
    x = clamp(x, -87.3, 89.0)
    offset = get_rounding_offset(x) + 126
    rounded = multiply_add(x, float(1 / LN2), offset)
    remainder = multiply_add(rounded - offset, -float(LN2), x)
    scale = (get_bits(rounded) << 23).view(x.dtype)
    # Estrin's scheme, as a loop of these waits on latency.
    pairs = itertools.batched((2 * term for term in _EXP_FLOAT32), 2)  # noqa: B911
    linear_terms = [multiply_add(remainder, slope, intercept) for intercept, slope in pairs]
    return evaluate_polynomial(remainder * remainder, linear_terms) * scale


def compute_scaled_exp(x: Value, low: Value | None = None, exponent: int = 0) -> Value:
    """2**exponent * exp(x + low) within 1 ulp, where `low` is a few ulp of `x` at most."""
    limit = 0.9 * get_limits(x).maxexp  # Beyond overflow, and beyond underflow to 0.
    count, (remainder, remainder_low) = _reduce_argument(clamp(x, -limit, limit))
    if low is not None:
        remainder_low += where(abs(x) < limit, low, 0)
    return _scale_exp(count + exponent, add_ordered(remainder, remainder_low))


def exp2(x: Value) -> Value:
    limit, offset = 1.3 * get_limits(x).maxexp, get_rounding_offset(x)
    x = clamp(x, -limit, limit)
    rounded = x + offset
    fraction = x - (rounded - offset)
    ln2_high, ln2_low = split_constant(LN2, x.dtype)
    high, low = multiply_exactly(fraction, ln2_high)
    return _scale_exp(_extract_integer(rounded), (high, multiply_add(fraction, ln2_low, low)))


def expm1(x: Value) -> Value:
    limits = get_limits(x)
    count, (high, low) = _reduce_argument(clamp(x, -40.0, float(LN2) * (limits.maxexp + 0.25)))
    remainder = high + low
    half_scale = _make_power_of_two(count - 1, x.dtype)  # 2**n may overflow.
    half = multiply_add(half_scale, high + (_compute_tail(remainder) + low), half_scale - 0.5)
    return where(abs(x) < limits.eps / 4, x, half + half)


def logistic(x: Value) -> Value:
    return 1 / (1 + exp(-x))


def _reduce_argument(x: Value) -> tuple[Value, Pair]:
    """The integer n, and r = x - n log(2)."""
    offset = get_rounding_offset(x)
    rounded = multiply_add(x, float(1 / LN2), offset)
    count = rounded - offset
    ln2_high, ln2_low = split_constant(LN2, x.dtype)
    return _extract_integer(rounded), (multiply_add(count, -ln2_high, x), count * -ln2_low)


def _extract_integer(rounded: Value) -> Value:
    """The integer that was added to the rounding offset. Unlike `astype`, it is defined for NaN."""
    offset = rounded.builder.make_constant(get_rounding_offset(rounded), rounded.dtype)
    return get_bits(rounded) - get_bits(offset)


def _make_power_of_two(exponent: Value, dtype: np.dtype) -> Value:
    limits = np.finfo(dtype)
    return ((exponent + (limits.maxexp - 1)) << limits.nmant).view(dtype)


def _compute_tail(remainder: Value) -> Value:
    """exp(r) - 1 - r."""
    return remainder * remainder * evaluate_series(remainder, _SERIES, (-0.35, 0.35), (6, 11))


def _scale_exp(exponent: Value, remainder: Pair) -> Value:
    """2**exponent * exp(remainder). Two scale factors reach both subnormals and infinity."""
    high, low = remainder
    head, error = add_ordered(1, high)
    significand = head + (multiply_add(low, head, error) + _compute_tail(high))
    half = exponent >> 1
    scaled = significand * _make_power_of_two(half, high.dtype)
    return scaled * _make_power_of_two(exponent - half, high.dtype)
