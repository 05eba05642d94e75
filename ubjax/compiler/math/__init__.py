"""Transcendental functions of `Value`s, without library calls, so they vectorise on every target.

The error bounds are in tests/compiler/test_math.py. They assume that `multiply_add` rounds once. A
subnormal argument may be treated as zero, even on a target that does not flush it.
"""

from collections.abc import Callable

from ubjax.compiler.math import (
    error_function,
    exact,
    exponential,
    gamma,
    hyperbolic,
    inverse_trigonometric,
    logarithm,
    power,
    trigonometric,
)
from ubjax.compiler.values import Value

# By the name of JAX's primitive, except for "fmod", which is `rem` of floats.
FUNCTIONS: dict[str, Callable[..., Value]] = {
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "logistic": exponential.logistic,
    "log": logarithm.log,
    "log2": logarithm.log2,
    "log1p": logarithm.log1p,
    "pow": power.power,
    "cbrt": power.cbrt,
    "sinh": hyperbolic.sinh,
    "cosh": hyperbolic.cosh,
    "tanh": hyperbolic.tanh,
    "asinh": hyperbolic.asinh,
    "acosh": hyperbolic.acosh,
    "atanh": hyperbolic.atanh,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
    "asin": inverse_trigonometric.asin,
    "acos": inverse_trigonometric.acos,
    "atan": inverse_trigonometric.atan,
    "atan2": inverse_trigonometric.atan2,
    "erf": error_function.erf,
    "erfc": error_function.erfc,
    "erf_inv": error_function.erf_inv,
    "lgamma": gamma.lgamma,
    "digamma": gamma.digamma,
    "nextafter": exact.nextafter,
    "fmod": exact.fmod,
}
