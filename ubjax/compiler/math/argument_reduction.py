"""Writes an angle as n pi / 2 + r, for an integer n and |r| <= pi / 4."""

import math
from fractions import Fraction

import numpy as np

from ubjax.compiler.math.control_flow import Variable, replace_where
from ubjax.compiler.math.floats import (
    Pair,
    add_exactly,
    get_bits,
    get_limits,
    get_rounding_offset,
    multiply_exactly,
    split_constant,
)
from ubjax.compiler.values import Value, call_intrinsic, multiply_add

_DIGIT_BITS = 48
# No float is within 2**-62 of a multiple of pi / 2, and r needs a significand below that.
_FRACTION_BITS = 120


def _compute_pi(bit_count: int) -> Fraction:
    """By Euler's series, pi = 2 + 2 / 3 + 2 * 2 / (3 * 5) + ..., in fixed point."""
    total, term, index = 0, 2 << bit_count, 0
    while term:
        total, index = total + term, index + 1
        term = term * index // (2 * index + 1)
    return Fraction(total, 1 << bit_count)


PI = _compute_pi(1280)


def reduce_angle(x: Value) -> list[Value]:
    """An integer that is n modulo 4, and r."""
    offset = get_rounding_offset(x)
    rounded = multiply_add(x, 2 / math.pi, offset)
    remainder = x
    for part in split_constant(PI / 2, x.dtype, 3):
        remainder = multiply_add(rounded - offset, -part, remainder)
    is_large = abs(x) > 2.0 ** (get_limits(x).nmant - 7)
    return replace_where(is_large, [get_bits(rounded), remainder], lambda: _reduce_large_angle(x))


def _reduce_large_angle(x: Value) -> list[Value]:
    """Payne-Hanek reduction: sums the exact products of `x` and each digit of 2 / pi, modulo 4."""
    builder, wide = x.builder, x.astype(np.float64)
    zero = builder.broadcast(builder.make_constant(0, wide.dtype), x.width)
    quadrant, high, low = Variable(zero), Variable(zero), Variable(zero)

    def add_digit(index: Value, scaled: Value) -> Value:
        scaled *= 2.0**-_DIGIT_BITS
        for term in multiply_exactly(scaled, _load_digit(index)):
            integer, fraction = _add_modulo_four((high.load(), low.load()), term)
            quadrant.store(quadrant.load() + integer)
            high.store(fraction[0])
            low.store(fraction[1])
        return scaled

    builder.emit_counted_loop(_count_digits(x.dtype), add_digit, wide)
    count = get_bits(quadrant.load() + get_rounding_offset(wide)).astype(get_bits(x).dtype)
    pi_high, pi_low = split_constant(PI / 2, wide.dtype)
    correction = multiply_add(high.load(), pi_low, low.load() * pi_high)
    return [count, multiply_add(high.load(), pi_high, correction).astype(x.dtype)]


def _load_digit(index: Value) -> Value:
    """The digit of 2 / pi at `index` after the point, in base 2**_DIGIT_BITS."""
    builder, name = index.builder, "@two_over_pi_digits"
    if name not in builder.declarations:
        base, count = 1 << _DIGIT_BITS, _count_digits(np.dtype(np.float64))
        digits = ", ".join(f"double {2 * base ** (k + 1) // PI % base}.0" for k in range(count))
        builder.declarations[name] = f"{name} = private constant [{count} x double] [{digits}]"
    pointer = f"%{builder.make_name()}"
    builder.lines.append(f"{pointer} = getelementptr double, ptr {name}, {index}")
    return builder.emit_effect(np.dtype(np.float64), 1, f"load double, ptr {pointer}")


def _count_digits(dtype: np.dtype) -> int:
    return math.ceil((np.finfo(dtype).maxexp + _FRACTION_BITS) / _DIGIT_BITS)


def _add_modulo_four(fraction: Pair, term: Value) -> tuple[Value, Pair]:
    """fraction + term, modulo 4, as an integer and a fraction of at most 1 / 2."""
    term = multiply_add(call_intrinsic("roundeven", term * 0.25), -4, term)
    total, error = add_exactly(fraction[0], term)
    integer = call_intrinsic("roundeven", total)
    return integer, add_exactly(total - integer, fraction[1] + error)
