"""Evaluates polynomials and derives them from power series. The constant term is first."""

import functools
import math
from collections.abc import Sequence

from ubjax.compiler.values import Operand, Value, multiply_add


def evaluate_polynomial(x: Value, coefficients: Sequence[Operand]) -> Value:
    total = x.builder.to_value(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(total, x, coefficient)
    return total


def evaluate_series(
    x: Value, series: tuple[float, ...], interval: tuple[float, float], term_counts: tuple[int, int]
) -> Value:
    """A power series for `x` in `interval`, with `term_counts` terms in float32 and in float64."""
    term_count = term_counts[x.dtype.itemsize == 8]
    return evaluate_polynomial(x, _economize_series(series, *interval, term_count))


@functools.cache
def _economize_series(
    series: tuple[float, ...], lower: float, upper: float, term_count: int
) -> list[float]:
    """Cancels each leading term with a Chebyshev polynomial, which gives nearly the minimax fit."""
    center, radius = (lower + upper) / 2, (upper - lower) / 2
    coefficients = list(series)
    while len(coefficients) > term_count:
        degree = len(coefficients) - 1
        chebyshev = [1.0]
        for index in range(degree):
            root = center + radius * math.cos(math.pi * (index + 0.5) / degree)
            chebyshev = [
                a - root * b for a, b in zip([0, *chebyshev], [*chebyshev, 0], strict=True)
            ]
        leading = coefficients.pop()
        coefficients = [a - leading * b for a, b in zip(coefficients, chebyshev[:-1], strict=True)]
    return coefficients
