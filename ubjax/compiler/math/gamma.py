"""The logarithm of the gamma function and its derivative.

Both use Stirling's series for large arguments, a recurrence for small ones, and the reflection
formula for negative ones.
"""

import math

import numpy as np

from ubjax.compiler.math.floats import compute_in_float64
from ubjax.compiler.math.logarithm import log
from ubjax.compiler.math.polynomials import evaluate_polynomial
from ubjax.compiler.math.trigonometric import sinpi
from ubjax.compiler.values import Value, call_intrinsic, multiply_add, where

_STIRLING_THRESHOLD = 9
_BERNOULLI_NUMBERS = {
    **{2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30},
    **{10: 5 / 66, 12: -691 / 2730, 14: 7 / 6, 16: -3617 / 510},
}
# lgamma(2 + t) / t, interpolated at 20 Chebyshev nodes of |t| <= 1/2 with 50 digits.
_LGAMMA_NEAR_TWO = (
    *(0.42278433509846713, 0.3224670334241132, -0.06735230105319814, 0.02058080842778457),
    *(-0.0073855510286681535, 0.002890510330738737, -0.0011927539120010226, 5.096695248853096e-4),
    *(-2.2315475074520367e-4, 9.945750909889392e-5, -4.4926351103833334e-5, 2.050726741605779e-5),
    *(-9.438458716242811e-6, 4.374374916915131e-6, -2.0449201467015115e-6, 9.578663334114758e-7),
    *(-4.303558760359961e-7, 2.0304806751615227e-7, -1.3412819758517287e-7, 6.379047507619774e-8),
)


@compute_in_float64
def lgamma(x: Value) -> Value:
    magnitude = abs(x)
    is_small = magnitude < _STIRLING_THRESHOLD
    result = where(is_small, _compute_small_lgamma(magnitude), _compute_large_lgamma(magnitude))
    # gamma(x) gamma(-x) = -pi / (x sin(pi x)). The product x sin(pi x) could underflow.
    sine = abs(sinpi(x - call_intrinsic("roundeven", x)))
    reflected = where(sine == 0, np.inf, log(math.pi / sine) - log(magnitude) - result)
    is_tiny = magnitude < 2.0**-60  # pi / sine could overflow.
    return where(magnitude == np.inf, np.inf, where((x < 0) & ~is_tiny, reflected, result))


@compute_in_float64
def digamma(x: Value) -> Value:
    result = _compute_positive_digamma(where(x < 0, 1 - x, x))
    fraction = x - call_intrinsic("roundeven", x)
    cotangent = sinpi(0.5 - abs(fraction)) / sinpi(fraction)
    result = where(x < 0, multiply_add(cotangent, -math.pi, result), result)
    return where((x < 0) & (fraction == 0), np.nan, result)


def _compute_small_lgamma(x: Value) -> Value:
    """By the recurrence gamma(x + 1) = x gamma(x), from the argument that is nearest to 2."""
    integer = call_intrinsic("roundeven", x)
    fraction = x - integer
    product = where(integer == 0, multiply_add(x, x, x), where(integer == 1, x, 1))
    for index in range(2, _STIRLING_THRESHOLD):
        product = where(integer > index, product * (fraction + index), product)
    logarithm = where(integer < 2, -log(product), log(product))
    return multiply_add(fraction, evaluate_polynomial(fraction, _LGAMMA_NEAR_TWO), logarithm)


def _compute_large_lgamma(x: Value) -> Value:
    reciprocal = 1 / x
    coefficients = [number / (k * (k - 1)) for k, number in _BERNOULLI_NUMBERS.items()]
    series = evaluate_polynomial(reciprocal * reciprocal, coefficients)
    tail = multiply_add(reciprocal, series, (math.log(2 * math.pi) - 1) / 2)
    return multiply_add(x - 0.5, log(x) - 1, tail)


def _compute_positive_digamma(x: Value) -> Value:
    """digamma(x + n) - 1 / x - ... - 1 / (x + n - 1), with the smallest terms first."""
    shifted = x + _STIRLING_THRESHOLD
    reciprocal = 1 / shifted
    coefficients = [0.0, *(number / k for k, number in _BERNOULLI_NUMBERS.items())]
    total = multiply_add(
        reciprocal, 0.5, evaluate_polynomial(reciprocal * reciprocal, coefficients)
    )
    for index in reversed(range(_STIRLING_THRESHOLD)):
        total += 1 / (x + index if index else x)  # Adding 0 would lose the sign of zero.
    return log(shifted) - total
