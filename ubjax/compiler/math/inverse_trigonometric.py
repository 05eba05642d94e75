"""Inverse trigonometric functions, all from the Taylor series of atan."""

import math

from ubjax.compiler.math.argument_reduction import PI
from ubjax.compiler.math.floats import copysign, has_sign_bit, split_constant, sqrt
from ubjax.compiler.math.polynomials import evaluate_series
from ubjax.compiler.values import Value, multiply_add, where

_SERIES = tuple((-1) ** k / (2 * k + 1) for k in range(1, 25))  # (atan(t) - t) / t**3 in t**2


def atan2(y: Value, x: Value) -> Value:
    is_steep = abs(y) > abs(x)
    smaller, larger = where(is_steep, abs(x), abs(y)), where(is_steep, abs(y), abs(x))
    ratio = where(smaller == larger, where(larger == 0, larger, 1), smaller / larger)
    # The angle is octant * pi / 4 + atan(tangent), for |tangent| <= tan(pi / 8).
    is_shifted = ratio > math.sqrt(2) - 1
    octant, tangent = (
        is_shifted.astype(x.dtype),
        where(is_shifted, (ratio - 1) / (ratio + 1), ratio),
    )
    for is_reflected, axis in (is_steep, 2), (has_sign_bit(x), 4):
        octant = where(is_reflected, axis - octant, octant)
        tangent = where(is_reflected, -tangent, tangent)
    square = tangent * tangent
    tail = square * evaluate_series(square, _SERIES, (0.0, 0.172), (5, 11))
    high, low = split_constant(PI / 4, x.dtype)
    angle = tangent + multiply_add(tangent, tail, octant * low)
    return copysign(multiply_add(octant, high, angle), y)


def atan(x: Value) -> Value:
    return atan2(*x.builder.unify(x, 1))


def asin(x: Value) -> Value:
    return atan2(x, sqrt(multiply_add(-x, x, 1)))


def acos(x: Value) -> Value:
    return atan2(sqrt(multiply_add(-x, x, 1)), x)
