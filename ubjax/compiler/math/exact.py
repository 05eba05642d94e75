"""Functions whose results need no rounding."""

import numpy as np

from ubjax.compiler.math.control_flow import Variable
from ubjax.compiler.math.floats import copysign, get_bits, get_limits, has_sign_bit
from ubjax.compiler.values import Value, call_intrinsic, multiply_add, where


def fmod(x: Value, y: Value) -> Value:
    """C's fmod, by long division. The loop runs only while a quotient is too large for one step."""
    builder, limits = x.builder, get_limits(x)
    x, y = builder.unify(x, y)
    divisor, step_bits = abs(y), limits.nmant - 1
    is_valid = (divisor >= limits.smallest_normal) & (abs(x) < np.inf)
    variable = Variable(abs(x))
    with builder.emit_loop() as break_unless:
        dividend = variable.load()
        is_large = is_valid & (dividend > divisor * 2.0**step_bits)
        break_unless(builder.emit_any(is_large))
        # The divisor times a power of two that leaves a quotient below 2**step_bits.
        fraction_mask = (1 << limits.nmant) - 1
        exponent = (get_bits(dividend) & ~fraction_mask) - ((step_bits - 1) << limits.nmant)
        multiple = (exponent | (get_bits(divisor) & fraction_mask)).view(x.dtype)
        variable.store(where(is_large, _subtract_multiple(dividend, multiple), dividend))
    dividend = variable.load()
    remainder = where(dividend < divisor, dividend, _subtract_multiple(dividend, divisor))
    return where(is_valid, copysign(remainder, x), np.nan)


def _subtract_multiple(dividend: Value, divisor: Value) -> Value:
    """The remainder of positive operands, if their quotient is below 2**nmant."""
    quotient = call_intrinsic("floor", dividend / divisor)
    remainder = multiply_add(-quotient, divisor, dividend)
    # The quotient may have been rounded up. The sign bit shows it even if `remainder` is flushed.
    return where(has_sign_bit(remainder), multiply_add(1 - quotient, divisor, dividend), remainder)


def nextafter(x: Value, y: Value) -> Value:
    """Compares bits, so that subnormals are ordered even where arithmetic flushes them."""
    x, y = x.builder.unify(x, y)
    bits, target = get_bits(x), get_bits(y)
    sign_mask = np.iinfo(bits.dtype).min
    is_toward_zero = ((bits ^ target) < 0) | (bits > target)
    result = where(is_toward_zero, bits - 1, bits + 1)
    result = where((bits & ~sign_mask) == 0, (target & sign_mask) | 1, result)
    is_equal = (bits == target) | (((bits | target) & ~sign_mask) == 0)
    return where((x != x) | (y != y), np.nan, where(is_equal, target, result).view(x.dtype))
