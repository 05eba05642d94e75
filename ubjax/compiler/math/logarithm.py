"""Logarithms, as log(2**n (1 + f)) = n log(2) + log(1 + f) for sqrt(1/2) <= 1 + f < sqrt(2)."""

import math
from fractions import Fraction

import numpy as np

from ubjax.compiler.math.exponential import LN2
from ubjax.compiler.math.floats import (
    Pair,
    add_ordered,
    get_bits,
    get_limits,
    multiply_exactly,
    multiply_pairs,
    split_constant,
)
from ubjax.compiler.math.polynomials import evaluate_polynomial, evaluate_series
from ubjax.compiler.values import Value, multiply_add, where

# log(1 + f) = 2 atanh(s) = 2 s + 2 s**3 / 3 + s**5 * series(s**2), where s = f / (2 + f).
_SERIES = tuple(2 / k for k in range(5, 31, 2))
_SERIES_INTERVAL = 0.0, 0.0295
# The minimax fit of log(1 + f) / f with constant term 1, by Lawson's algorithm.
# Relative error 1.8e-7.
_RATIO_FLOAT32 = (
    *(1.0, -0.5000032, 0.33334714, -0.24971229),
    *(0.19906883, -0.17243226, 0.161805, -0.10082372),
)


def log(x: Value) -> Value:
    return _apply_special_cases(x, compute_normal_log(x))


def log2(x: Value) -> Value:
    exponent, fraction = _reduce_argument(x)
    exponent *= 2.0 ** -get_limits(x).nmant
    logarithm = fraction * _compute_ratio(fraction)
    return _apply_special_cases(x, multiply_add(logarithm, float(1 / LN2), exponent))


def log1p(x: Value) -> Value:
    total = 1 + x
    correction = (x - (total - 1)) / total  # For the rounding error of `total`.
    return where(x == 0, x, _apply_special_cases(total, compute_normal_log(total) + correction))


def compute_normal_log(x: Value) -> Value:
    """log(x) for a positive normal `x`."""
    exponent, fraction = _reduce_argument(x)
    offset = exponent * float(LN2 / 2 ** get_limits(x).nmant)
    return multiply_add(fraction, _compute_ratio(fraction), offset)


def compute_extended_log(x: Value) -> Pair:
    """log(x) with at least ten more bits. The low part is meaningless if the high is not finite."""
    exponent, fraction = _reduce_argument(x)
    high, low = _compute_extended_log1p(fraction)
    ln2_high, ln2_low = split_constant(LN2 / 2 ** get_limits(x).nmant, x.dtype)
    offset, offset_error = multiply_exactly(exponent, ln2_high)
    high, error = add_ordered(offset, high)
    return _apply_special_cases(x, high), multiply_add(
        exponent, ln2_low, offset_error
    ) + error + low


def _reduce_argument(x: Value) -> tuple[Value, Value]:
    """n * 2**nmant as a float, which saves a shift, and f."""
    lower = get_bits(x.builder.make_constant(math.sqrt(0.5), x.dtype))
    exponent = (get_bits(x) - lower) & -(1 << get_limits(x).nmant)
    fraction = (get_bits(x) - exponent).view(x.dtype) - 1
    if x.dtype == np.float32:
        return exponent.astype(x.dtype), fraction
    # AVX2 cannot convert a vector of 64-bit integers.
    return (exponent >> 32).astype(np.int32).astype(x.dtype) * 2.0**32, fraction


def _compute_ratio(fraction: Value) -> Value:
    """log(1 + f) / f."""
    if fraction.dtype == np.float32:
        return evaluate_polynomial(fraction, _RATIO_FLOAT32)
    reciprocal = 1 / (2 + fraction)
    s = fraction * reciprocal
    tail = evaluate_series(s * s, (2 / 3, *_SERIES), _SERIES_INTERVAL, (3, 7))
    return multiply_add(multiply_add(s * tail, reciprocal, -1), s, 1)  # 2 / (2 + f) = 1 - s


def _compute_extended_log1p(fraction: Value) -> Pair:
    reciprocal = 1 / (2 + fraction)
    s = fraction * reciprocal
    s_low = multiply_add(-s, fraction, multiply_add(s, -2, fraction)) * reciprocal
    square, square_low = multiply_exactly(s, s)
    cube = multiply_pairs((square, square_low), (s, 0))
    leading, leading_low = split_constant(Fraction(2, 3), s.dtype)
    series = evaluate_series(square, _SERIES, _SERIES_INTERVAL, (3, 8))
    factor = add_ordered(leading, multiply_add(square, series, leading_low))
    tail, tail_low = multiply_pairs(cube, factor)
    high, error = add_ordered(s + s, tail)
    derivative = evaluate_polynomial(square, (2, 2, 2))  # Of 2 atanh(s).
    return high, multiply_add(s_low, derivative, error + tail_low)


def _apply_special_cases(x: Value, logarithm: Value) -> Value:
    """The result for any `x`, from that for a positive normal one, in six instructions on x86."""
    limits = get_limits(x)
    lower_bound = x - limits.max  # Not positive, unless `x` is infinite.
    logarithm = where(logarithm > lower_bound, logarithm, lower_bound)
    logarithm = where(x < limits.smallest_normal, -np.inf, logarithm)
    bits = get_bits(logarithm)
    return (bits | -(x < 0).astype(bits.dtype)).view(x.dtype)  # All ones is a NaN.
