"""The representation of floats, and arithmetic on (high, low) pairs of twice the precision."""

import functools
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from ubjax.compiler.values import Operand, Value, call_intrinsic, multiply_add, where

type Pair = tuple[Value, Value]


def get_limits(x: Value) -> np.finfo:
    return np.finfo(x.dtype)


def get_bits(x: Value) -> Value:
    return x.view(f"i{x.dtype.itemsize}")


def has_sign_bit(x: Value) -> Value:
    return get_bits(x) < 0


def copysign(magnitude: Operand, sign: Value) -> Value:
    return call_intrinsic("copysign", magnitude, sign)


def sqrt(x: Value) -> Value:
    return call_intrinsic("sqrt", x)


def clamp(x: Value, lower: float, upper: float) -> Value:
    """Two instructions on x86. NaN is preserved."""
    x = where(x > upper, upper, x)
    return where(x < lower, lower, x)


def get_rounding_offset(x: Value) -> float:
    """Adding it rounds a small float to an integer, which is then in the sum's low bits."""
    return 1.5 * 2.0 ** get_limits(x).nmant


def compute_in_float64(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """For functions that are too rarely used to have float32 coefficients of their own."""
    return functools.wraps(function)(lambda x: function(x.astype(np.float64)).astype(x.dtype))


def split_constant(constant: Fraction, dtype: np.dtype, count: int = 2) -> list[float]:
    """`count` floats of decreasing magnitude whose sum approximates `constant`."""
    parts = []
    for _ in range(count):
        parts.append(float(dtype.type(float(constant))))
        constant -= Fraction(parts[-1])
    return parts


def add_ordered(larger: Operand, smaller: Value) -> Pair:
    """The sum and its rounding error, if `larger` is 0 or its exponent is at least `smaller`'s."""
    total = smaller + larger
    return total, smaller - (total - larger)


def add_exactly(left: Value, right: Value) -> Pair:
    """The sum and its rounding error."""
    total = left + right
    right_part = total - left
    return total, (left - (total - right_part)) + (right - right_part)


def multiply_exactly(left: Value, right: Operand) -> Pair:
    """The product and its rounding error."""
    product = left * right
    return product, multiply_add(left, right, -product)


def multiply_pairs(left: Pair, right: tuple[Operand, Operand]) -> Pair:
    high, low = multiply_exactly(left[0], right[0])
    return high, multiply_add(left[0], right[1], multiply_add(left[1], right[0], low))
