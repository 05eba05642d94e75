"""Powers with a real exponent."""

import numpy as np

from ubjax.compiler.math.control_flow import replace_where
from ubjax.compiler.math.exponential import compute_scaled_exp, exp
from ubjax.compiler.math.floats import copysign, get_limits, has_sign_bit, multiply_exactly
from ubjax.compiler.math.logarithm import compute_extended_log, compute_normal_log
from ubjax.compiler.values import Value, call_intrinsic, multiply_add, where


def power(x: Value, y: Value) -> Value:
    """C's pow. As in JAX, an integer `y` is first converted to the type of `x`."""
    y = y.astype(x.dtype)
    logarithm, logarithm_low = compute_extended_log(abs(x))
    high, low = multiply_exactly(logarithm, y)
    magnitude = compute_scaled_exp(high, multiply_add(logarithm_low, y, low))
    is_special = has_sign_bit(x) | (high != high)
    (result,) = replace_where(
        is_special, [magnitude], lambda: [_apply_special_cases(x, y, magnitude)]
    )
    return result


def _apply_special_cases(x: Value, y: Value, magnitude: Value) -> Value:
    """pow(x, y), from exp(y log|x|)."""
    magnitude = where((abs(x) == 1) & (abs(y) == np.inf), 1, magnitude)
    result = where(_is_integer(y) & ~_is_integer(y * 0.5), copysign(magnitude, x), magnitude)
    result = where((x < 0) & (x > -np.inf) & ~_is_integer(y), np.nan, result)
    return where((x == 1) | (y == 0), 1, result)


def cbrt(x: Value) -> Value:
    magnitude = abs(x)
    estimate = exp(compute_normal_log(magnitude) * (1 / 3))
    root = multiply_add(magnitude / (estimate * estimate) - estimate, 1 / 3, estimate)  # Newton
    root = where(magnitude < get_limits(x).smallest_normal, 0, root)
    return where(magnitude < np.inf, copysign(root, x), x)


def _is_integer(x: Value) -> Value:
    return call_intrinsic("floor", x) == x
