"""Sine, cosine and tangent, from their Taylor series on [-pi / 4, pi / 4]."""

import math

from ubjax.compiler.math.argument_reduction import reduce_angle
from ubjax.compiler.math.floats import copysign, get_bits
from ubjax.compiler.math.polynomials import evaluate_series
from ubjax.compiler.values import Value, multiply_add, where

# In r**2: (sin(r) - r) / r**3 and (cos(r) - 1) / r**2.
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(1, 11))
_COSINE_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(1, 11))
_SERIES_INTERVAL = 0.0, 0.63  # A little over (pi / 4)**2, as the quadrant is rounded.


def sin(x: Value) -> Value:
    return where(x == 0, x, _compute_shifted_sine(*reduce_angle(x)))


def cos(x: Value) -> Value:
    quadrant, remainder = reduce_angle(x)
    return _compute_shifted_sine(quadrant + 1, remainder)


def tan(x: Value) -> Value:
    quadrant, remainder = reduce_angle(x)
    sine, cosine = _evaluate_sine_and_cosine(remainder)
    is_odd = (quadrant & 1) != 0
    return where(x == 0, x, where(is_odd, -cosine, sine) / where(is_odd, sine, cosine))


def sinpi(x: Value) -> Value:
    """sin(pi x), for |x| <= 1 / 2."""
    is_large = abs(x) > 0.25
    sine, cosine = _evaluate_sine_and_cosine(where(is_large, 0.5 - abs(x), x) * math.pi)
    return where(is_large, copysign(cosine, x), sine)


def _evaluate_sine_and_cosine(r: Value) -> tuple[Value, Value]:
    square = r * r
    sine = evaluate_series(square, _SINE_SERIES, _SERIES_INTERVAL, (3, 6))
    cosine = evaluate_series(square, _COSINE_SERIES, _SERIES_INTERVAL, (4, 7))
    return multiply_add(r, square * sine, r), multiply_add(square, cosine, 1)


def _compute_shifted_sine(quadrant: Value, remainder: Value) -> Value:
    """sin(quadrant * pi / 2 + remainder)."""
    sine, cosine = _evaluate_sine_and_cosine(remainder)
    bit_count = 8 * quadrant.dtype.itemsize
    unsigned = where(quadrant << (bit_count - 1) < 0, cosine, sine)
    return (get_bits(unsigned) ^ ((quadrant & 2) << (bit_count - 2))).view(remainder.dtype)
