"""The error function, its complement and its inverse."""

import math

import numpy as np

from ubjax.compiler.math.control_flow import replace_where
from ubjax.compiler.math.exponential import compute_scaled_exp, exp
from ubjax.compiler.math.floats import compute_in_float64, copysign, multiply_exactly, sqrt
from ubjax.compiler.math.logarithm import compute_normal_log
from ubjax.compiler.math.polynomials import evaluate_polynomial, evaluate_series
from ubjax.compiler.values import Value, multiply_add, where

_SLOPE = 2 / math.sqrt(math.pi)  # Of erf at 0.
_SERIES = tuple(_SLOPE * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(16))
# erfc(x) exp(x**2) (x + 1/2) in t = (x - 4) / (x + 4), interpolated at 20 Chebyshev nodes of
# 1/2 <= x <= 28 with 50 digits: error 7e-17.
_SCALED_ERFC = (
    *(0.6164975593127763, -0.06981055842028161, 0.007689826051295715, 0.03404852712737621),
    *(-0.05051953301732429, 0.046866417498551596, -0.03316518292493214, 0.01858375777187068),
    *(-0.008098866810994658, 0.0025159850243619834, -3.7888809793414156e-4, -9.962888913395738e-5),
    *(7.531676956253828e-5, -1.2196530201317198e-5, -5.626112637405073e-6, 2.845428792837398e-6),
    *(1.7046811067700568e-7, -3.961239985977878e-7, 1.6266118824349752e-8, 3.9025913212897844e-8),
)
# Minimax fits of erf_inv(x) / x by Lawson's algorithm, with w = -log(1 - x**2).
_INVERSE_CENTER = (  # In w, for w <= 5: relative error 9.4e-8.
    *(0.88622683, 0.23201665, 0.01153214, -0.0022978703, -1.6721927e-4),
    *(6.868222e-5, -4.5504603e-6, -2.2697333e-7, 2.8535036e-8),
)
_INVERSE_TAIL_FLOAT32 = (  # In sqrt(w) - 3, for 5 <= w <= 16: relative error 2.7e-7.
    *(2.8329775, 1.0016761, 0.009414339, -0.0076549533),
    *(0.0058900984, -0.0035623934, 0.0010440418),
)
_INVERSE_TAIL_FLOAT64 = (  # In sqrt(w) - 3, for 5 <= w <= 36.1: relative error 9.1e-7.
    *(2.8329766, 1.0016935, 0.00944945, -0.0077946335, 0.005747374),
    *(-0.0032446515, 0.0011663063, -2.3076663e-4, 1.8995894e-5),
)


@compute_in_float64
def erf(x: Value) -> Value:
    return where(abs(x) < 0.5, _compute_small_erf(x), copysign(1 - _compute_large_erfc(abs(x)), x))


@compute_in_float64
def erfc(x: Value) -> Value:
    tail = _compute_large_erfc(abs(x))
    return where(abs(x) < 0.5, 1 - _compute_small_erf(x), where(x < 0, 2 - tail, tail))


def erf_inv(x: Value) -> Value:
    complement = multiply_add(-x, x, 1)
    w = -compute_normal_log(complement)
    is_float32 = x.dtype == np.float32

    def compute_tail() -> list[Value]:
        coefficients = _INVERSE_TAIL_FLOAT32 if is_float32 else _INVERSE_TAIL_FLOAT64
        ratio = evaluate_polynomial(sqrt(w) - 3, coefficients)
        return [where(complement > 0, ratio, where(complement == 0, np.inf, complement * np.nan))]

    center = evaluate_polynomial(w, _INVERSE_CENTER)
    (ratio,) = replace_where(complement < math.exp(-5), [center], compute_tail)
    if is_float32:
        return x * ratio
    refined = copysign(_refine_inverse(abs(x), abs(x) * ratio), x)
    refined = where(abs(x) < 2.0**-30, x * (1 / _SLOPE), refined)  # The residual could underflow.
    return where(abs(x) < 1, refined, x * ratio)


def _compute_small_erf(x: Value) -> Value:
    """For |x| <= 1 / 2."""
    return x * evaluate_series(x * x, _SERIES, (0.0, 0.25), (5, 10))


def _compute_large_erfc(x: Value) -> Value:
    """For x >= 1 / 2."""
    x = where(x > 28, 28, x)
    square, square_low = multiply_exactly(x, x)
    scaled = evaluate_polynomial((x - 4) / (x + 4), _SCALED_ERFC)
    return scaled / (x + 0.5) * compute_scaled_exp(-square, -square_low)


def _refine_inverse(x: Value, y: Value) -> Value:
    """Inverts the Taylor series of erf at an estimate `y` of erf_inv(x) to third order."""
    residual = where(y < 0.5, x - _compute_small_erf(y), _compute_large_erfc(y) - (1 - x))
    step = residual * exp(y * y) * (1 / _SLOPE)
    cubic = multiply_add(y * y, 4 / 3, 1 / 3)
    return multiply_add(step, multiply_add(step, multiply_add(step, cubic, y), 1), y)
