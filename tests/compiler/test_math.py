"""The transcendental functions, against higher-precision references and against XLA."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import hypothesis
import jax
import numpy as np
import pytest
from hypothesis import strategies
from hypothesis.extra import numpy as numpy_strategies
from scipy import special

from tests.compiler.harness import SCHEDULES, assert_matches_xla, compile_llvm
from ubjax.compiler.math import FUNCTIONS
from ubjax.compiler.targets import cpu

DTYPES = np.float32, np.float64
ROW_SIZE = 16  # The "vectorized" schedule needs an array in each seed.


class Case(NamedTuple):
    """Attributes:
    bounds: the maximum errors in ulp, for float32 and float64.
    interval: is sampled densely, in addition to the whole range of the type.
    """

    reference: Callable
    bounds: tuple[float, float]
    interval: tuple[float, float] = (-10, 10)


def use_float64(function):
    """For references that have no long double version. Their own error adds to the bound."""
    return lambda x: function(x.astype(np.float64))


LONG_PI = 4 * np.arctan(np.longdouble(1))
BERNOULLI_NUMBERS = {2: (1, 6), 4: (-1, 30), 6: (1, 42), 8: (-1, 30), 10: (5, 66), 12: (-691, 2730)}
SHIFT = 24  # Of the argument of Stirling's series.


def compute_lgamma(x):
    """In long double, as SciPy's float64 version has large errors near the roots."""
    z = np.where(x < 0, 1 - x, x)
    w = z + SHIFT
    result = (w - 0.5) * np.log(w / SHIFT) - w + np.log(2 * LONG_PI) / 2
    result += (z - 0.5) * np.log(np.longdouble(SHIFT))
    result += sum(a / (b * k * (k - 1) * w ** (k - 1)) for k, (a, b) in BERNOULLI_NUMBERS.items())
    result -= sum(np.log((z + k) / SHIFT) for k in range(SHIFT))
    for root in 1, 2:  # The Taylor series keeps the relative error small.
        series = [(-1) ** k * special.zeta(k, root) / k for k in range(24, 1, -1)]
        taylor = np.polyval([*series, root - 1 - np.euler_gamma, 0], z - root)
        result = np.where(abs(z - root) < 0.1, taylor, result)
    sine = abs(np.sin(LONG_PI * (x - np.round(x))))
    result = np.where(x < 0, np.log(LONG_PI / sine) - result, result)
    return np.where(np.isinf(x), np.inf, result)


def compute_digamma(x):
    """In long double, as SciPy's float64 version has large errors near the poles."""
    z = np.where(x < 0, 1 - x, x)
    w = z + SHIFT
    result = np.log(w) - 0.5 / w - sum(1 / (z + k) for k in range(1, SHIFT)) - 1 / z
    result -= sum(a / (b * k * w**k) for k, (a, b) in BERNOULLI_NUMBERS.items())
    reflected = result - LONG_PI / np.tan(LONG_PI * (x - np.round(x)))
    return np.where(x < 0, np.where(x == np.round(x), np.nan, reflected), result)


def compute_erf_inv(x):
    return np.copysign(special.erfinv(x), x)  # SciPy loses the sign of zero.


CASES = {
    "exp": Case(np.exp, (7, 1), (-750, 750)),
    "exp2": Case(np.exp2, (1, 1), (-1100, 1100)),
    "expm1": Case(np.expm1, (2, 2), (-50, 750)),
    "logistic": Case(special.expit, (7, 3), (-750, 50)),
    "log": Case(np.log, (5, 2), (0, 3)),
    "log2": Case(np.log2, (6, 3), (0, 3)),
    "log1p": Case(np.log1p, (5, 3), (-1, 2)),
    "pow": Case(np.power, (1, 1)),
    "cbrt": Case(np.cbrt, (1, 1)),
    "sinh": Case(np.sinh, (3, 3), (-750, 750)),
    "cosh": Case(np.cosh, (2, 2), (-750, 750)),
    "tanh": Case(np.tanh, (3, 3), (-25, 25)),
    "asinh": Case(np.arcsinh, (5, 3)),
    "acosh": Case(np.arccosh, (5, 3), (1, 3)),
    "atanh": Case(np.arctanh, (5, 3), (-1, 1)),
    "sin": Case(np.sin, (2, 2), (-1e5, 1e5)),
    "cos": Case(np.cos, (2, 2), (-1e5, 1e5)),
    "tan": Case(np.tan, (4, 4), (-1e5, 1e5)),
    "asin": Case(np.arcsin, (3, 3), (-1, 1)),
    "acos": Case(np.arccos, (3, 3), (-1, 1)),
    "atan": Case(np.arctan, (3, 3)),
    "atan2": Case(np.arctan2, (3, 3)),
    "erf": Case(use_float64(np.vectorize(math.erf)), (1, 3)),
    "erfc": Case(use_float64(np.vectorize(math.erfc)), (1, 6), (-6, 28)),
    "erf_inv": Case(use_float64(compute_erf_inv), (6, 6), (-1, 1)),
    "lgamma": Case(compute_lgamma, (1, 8), (-20, 20)),
    "digamma": Case(compute_digamma, (1, 8), (-20, 20)),
    "nextafter": Case(np.nextafter, (0, 0)),
    "fmod": Case(np.fmod, (0, 0)),
}
BINARY = {"pow", "atan2", "nextafter", "fmod"}
for_each_dtype = pytest.mark.parametrize("dtype", DTYPES)
for_each_function = pytest.mark.parametrize("name", FUNCTIONS)


@pytest.fixture(autouse=True)
def _enable_float64():
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]), np.errstate(all="ignore"):
        yield


def get_primitive(name):
    return getattr(jax.lax, "rem" if name == "fmod" else name)


@functools.cache
def compile_function(name, schedule, *dtypes):
    """A function of flat arrays of any length."""
    row_size = ROW_SIZE if schedule == "vectorized" else 1
    examples = [np.zeros((1, row_size), dtype) for dtype in dtypes]
    kernel = compile_llvm(get_primitive(name), schedule, *examples)

    def run(*arrays):
        size = len(arrays[0])
        (result,) = kernel(*(np.resize(x, (-(-size // row_size), row_size)) for x in arrays))
        return result.ravel()[:size]

    return run


def evaluate(name, *arrays, schedule="lanes"):
    return compile_function(name, schedule, *(array.dtype for array in arrays))(*arrays)


def flush_subnormals(x):
    return np.where(abs(x) < np.finfo(x.dtype).smallest_normal, np.copysign(0, x), x)


def make_special_values(dtype):
    limits = np.finfo(dtype)
    values = [0, 0.5, 1, 1.5, 2, 3, 1 - limits.epsneg, 1 + limits.eps, 2**limits.nmant + 1]
    values += [1e4, 1e30, 4 * limits.smallest_normal, limits.max, np.inf, np.nan]
    return np.concatenate([np.array(values, dtype), -np.array(values, dtype)])


def make_special_arguments(name, dtype):
    values = make_special_values(dtype)
    return list(np.array(list(itertools.product(values, repeat=1 + (name in BINARY)))).T)


def sample_values(generator, interval, dtype, count=20_000):
    """Dense in `interval`, near 0 and near 1, and uniform over all bit patterns."""
    offsets = generator.choice([-1, 1], count) * 2 ** generator.uniform(-55, 8, count)
    parts = [np.linspace(*interval, count), generator.uniform(-3, 3, count), offsets, 1 + offsets]
    parts.append(np.frombuffer(generator.bytes(count * np.dtype(dtype).itemsize), dtype))
    return flush_subnormals(np.concatenate([part.astype(dtype) for part in parts]))


@functools.cache
def make_arguments(name, dtype):
    generator = np.random.default_rng(0)
    samples = [sample_values(generator, CASES[name].interval, dtype)]
    if name in BINARY:
        samples.append(generator.permutation(samples[0]))
    pairs = zip(samples, make_special_arguments(name, dtype), strict=True)
    return [np.concatenate(pair) for pair in pairs]


def compute_error_scale(name, expected, x):
    """The magnitude whose ulp is the unit of error. For a sum with roots, that of its terms."""
    if name not in ("lgamma", "digamma"):
        return abs(expected)
    term = 2 + np.log1p(abs(x))
    if name == "lgamma":
        term = np.where(x < 0, term + abs(special.gammaln(abs(x).astype(np.float64))), 0)
    return np.fmax(abs(expected), np.where(np.isfinite(term), term, 0))


def measure_errors(name, *arguments):
    """In ulp. A wrong NaN, infinity or sign of zero is an infinite error."""
    actual = evaluate(name, *arguments)
    limits = np.finfo(actual.dtype)
    precise = arguments if name == "nextafter" else [x.astype(np.longdouble) for x in arguments]
    expected = CASES[name].reference(*precise).astype(np.longdouble)
    rounded = expected.astype(actual.dtype)
    scale = np.clip(compute_error_scale(name, expected, precise[0]), limits.tiny, limits.max)
    errors = abs(actual - expected) / np.ldexp(np.longdouble(limits.epsneg), np.frexp(scale)[1])
    # A subnormal result may be flushed. The threshold of exp is sqrt(2) times higher in float32.
    threshold = limits.tiny * (1.42 if name == "exp" and actual.dtype == np.float32 else 1)
    is_flushed = (actual == 0) & (abs(expected) < threshold) & (name != "nextafter")
    errors[is_flushed | (np.isinf(actual) & (actual == rounded))] = 0
    errors[np.isnan(errors) | ((actual == 0) & (np.signbit(actual) != np.signbit(rounded)))] = (
        np.inf
    )
    errors[np.isnan(actual) & np.isnan(expected)] = 0
    return errors


def assert_accurate(name, *arguments, bound=None):
    if bound is None:
        bound = CASES[name].bounds[arguments[0].dtype == np.float64]
    errors = measure_errors(name, *arguments)
    assert np.all(errors <= bound), (
        f"{name}{tuple(x[errors.argmax()] for x in arguments)} has an error of {errors.max()} ulp."
    )


@for_each_dtype
@for_each_function
def test_error_is_within_bound(name, dtype):
    assert_accurate(name, *make_arguments(name, dtype))


@for_each_dtype
@for_each_function
def test_schedules_agree_exactly(name, dtype):
    arguments = make_arguments(name, dtype)
    results = [evaluate(name, *arguments, schedule=schedule) for schedule in SCHEDULES]
    first, *others = (np.where(np.isnan(result), np.nan, result) for result in results)
    for other in others:
        np.testing.assert_array_equal(other.view(np.uint32), first.view(np.uint32))


@for_each_dtype
@for_each_function
def test_matches_xla(name, dtype):
    """The tolerance allows for XLA's own error. NaN, infinities and zeros must be identical."""
    # C's pow(1, NaN) is NaN for a signalling NaN only, so multiplication makes them all quiet.
    arguments = [x * 1 for x in make_arguments(name, dtype)]
    actual, expected = evaluate(name, *arguments), np.array(get_primitive(name)(*arguments))
    limits = np.finfo(dtype)
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite], strict=True)
    tolerance = 32 * limits.eps * compute_error_scale(name, expected, arguments[0])
    np.testing.assert_array_less(
        abs(actual - expected)[is_finite], tolerance[is_finite] + 1.42 * limits.tiny
    )
    is_zero = (actual == 0) & (expected == 0)
    np.testing.assert_array_equal(np.signbit(actual[is_zero]), np.signbit(expected[is_zero]))


@for_each_dtype
@hypothesis.given(data=strategies.data())
def test_error_is_within_bound_for_generated_floats(dtype, data):
    elements = {"allow_subnormal": False}
    x, y = data.draw(numpy_strategies.arrays(dtype, (2, 32), elements=elements))
    for name in FUNCTIONS:
        assert_accurate(name, *((x, y) if name in BINARY else (x,)))


@for_each_dtype
def test_exact_results(dtype):
    limits = np.finfo(dtype)
    exponents = np.arange(limits.minexp, limits.maxexp)
    powers = np.ldexp(dtype(1), exponents)
    np.testing.assert_array_equal(evaluate("exp2", exponents.astype(dtype)), powers)
    np.testing.assert_array_equal(evaluate("log2", powers), exponents)
    for name in "exp", "cos", "cosh", "erfc":
        np.testing.assert_array_equal(evaluate(name, np.array([0.0, -0.0], dtype)), 1)
    np.testing.assert_array_equal(evaluate("log", np.ones(1, dtype)), 0)
    bases = np.arange(-255, 256, dtype=dtype)
    for exponent in 1, 2, 3:
        actual = evaluate("pow", bases, np.full_like(bases, exponent))
        np.testing.assert_array_equal(actual, bases.astype(int) ** exponent)
    np.testing.assert_array_equal(evaluate("cbrt", bases * bases * bases), bases)


def test_float32_exp_is_more_accurate_for_moderate_arguments():
    assert_accurate("exp", np.linspace(-10, 10, 200_000, dtype=np.float32), bound=3)


@for_each_dtype
@pytest.mark.parametrize("name", ["exp", "expm1", "sinh", "cosh"])
def test_overflow_threshold(name, dtype):
    threshold = dtype(np.log(np.finfo(dtype).max) + (np.log(2) if name.endswith("h") else 0))
    assert_accurate(name, threshold + np.arange(-8, 8, dtype=dtype) * np.spacing(threshold))


@for_each_dtype
def test_pow_with_large_results(dtype):
    """The error of log(x) is multiplied by `y`, and is largest near sqrt(2) and sqrt(1 / 2)."""
    generator = np.random.default_rng(0)
    x = generator.uniform(0.6, 1.5, 100_000).astype(dtype)
    y = generator.uniform(-1.1, 1.1, x.size) * np.log(np.finfo(dtype).max) / np.log(x)
    assert_accurate("pow", x, y.astype(dtype))


@for_each_dtype
def test_pow_with_integer_exponent(dtype):
    exponents = np.array([*range(-5, 6), 2**24 + 1, 2**31 - 1, -(2**31)], np.int32)
    x, y = (grid.ravel() for grid in np.meshgrid(make_special_values(dtype), exponents))
    np.testing.assert_array_equal(evaluate("pow", x, y), evaluate("pow", x, y.astype(dtype)))


@for_each_dtype
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angles_near_multiples_of_half_pi(name, dtype):
    """The last angle is the closest of its type to such a multiple."""
    closest = 16367173 * 2.0**72 if dtype == np.float32 else 6381956970095103 * 2.0**797
    counts = np.concatenate([np.arange(100_000), np.round(2 ** np.linspace(16, 60, 20_000))])
    assert_accurate(name, np.append(counts * LONG_PI / 2, closest).astype(dtype))


@for_each_dtype
def test_fmod_near_multiples_of_the_divisor(dtype):
    """The quotient rounds up, and for a tiny divisor the negative remainder is flushed to zero."""
    generator = np.random.default_rng(0)
    scales = generator.choice([1, np.finfo(dtype).smallest_normal], 50_000)
    y = (generator.uniform(1, 8, scales.size) * scales).astype(dtype)
    assert_accurate("fmod", y * np.round(2 ** generator.uniform(0, 60, y.size)).astype(dtype), y)


@pytest.mark.parametrize("name", sorted(BINARY))
def test_constant_operand(name):
    function, x = get_primitive(name), np.linspace(0.5, 4, 16 * 8, dtype=np.float32).reshape(8, 16)
    constant = np.float32(1.5)
    assert_matches_xla(lambda x: (function(x, constant), function(constant, x)), x, rtol=5e-7)


@for_each_dtype
@for_each_function
def test_subnormal_arguments_without_flushing(name, dtype, monkeypatch):
    """As on a GPU. The result is that for the argument itself, or for zero."""
    monkeypatch.setattr(cpu, "_FLUSH_SUBNORMALS", {})
    monkeypatch.setattr(cpu, "_ENTRY", cpu._ENTRY.replace("preserve-sign", "ieee"))
    limits = np.finfo(dtype)
    x = np.array([1, -1, 1000, -1000, 2**limits.nmant - 1], dtype) * limits.smallest_subnormal
    others = [np.full_like(x, 3)] * (name in BINARY)
    actual = compile_function.__wrapped__(name, "lanes", *[dtype] * (1 + len(others)))(x, *others)
    is_close = functools.partial(np.isclose, actual, rtol=1e-6, atol=limits.tiny, equal_nan=True)
    exact, flushed = (
        CASES[name].reference(argument.astype(np.longdouble), *others).astype(dtype)
        for argument in (x, flush_subnormals(x))
    )
    assert np.all(is_close(exact) | is_close(flushed)), f"{actual} is neither {exact} nor {flushed}"
