"""Confidence intervals for importance-weighted means, which allow for rows that the log lacks."""

import math
from typing import NamedTuple

import numpy as np

# The propensities are wrong if the mean weight exceeds 1 by these standard errors plus this margin.
_EXCESS_STANDARD_ERRORS = 5
_EXCESS_MARGIN = 0.1
_MIN_ROWS_TO_TEST_WEIGHTS = 30


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def extend_to(self, other: Estimate) -> Estimate:
        """Extends the interval to contain that of `other`."""
        return Estimate(self.value, min(self.low, other.low), max(self.high, other.high))

    def replace_value(self, value: float) -> Estimate:
        """Replaces the value, and extends the interval to contain it."""
        return Estimate(value, min(self.low, value), max(self.high, value))


class MissingMass(NamedTuple):
    """A policy's probability of the actions that the log has no sample of."""

    evident: float  # what the weights show to be missing
    possible: float  # how much more could be; infinite if the propensities are wrong


def compute_standard_error(terms: np.ndarray) -> float:
    return terms.std(ddof=1) / math.sqrt(len(terms))


def bound_missing_mass(
    probabilities: np.ndarray,
    propensities: np.ndarray,
    z_score: float,
    totals: np.ndarray | float = 1.0,
) -> MissingMass:
    """Bounds a target policy's missing mass.

    `probabilities` are of the logged actions, and `totals` their sums over all actions: below 1
    for the part of a policy that differs from another.

    The bound is z^2 rows of the maximum weight, as in Wilson's interval. The expected weight is the
    total, so the deficit of the mean weight limits what rows of a greater weight could add, and a
    significant deficit is itself missing mass.
    """
    row_count = len(probabilities)
    weights = probabilities / propensities
    deficit = np.mean(totals - weights)
    standard_error = compute_standard_error(totals - weights)
    max_excess = _EXCESS_STANDARD_ERRORS * standard_error + _EXCESS_MARGIN
    if -deficit > max_excess and row_count >= _MIN_ROWS_TO_TEST_WEIGHTS:
        return MissingMass(0, math.inf)
    # In some row, an action that was not logged has at least this weight.
    unlogged_propensities = np.maximum(1 - propensities, 1e-12)
    implied_weights = (totals - probabilities) / unlogged_propensities
    implied_weight = implied_weights.max()
    evident = deficit * (deficit > z_score * standard_error)
    maximum = max(
        z_score**2 * weights.max() / row_count,
        min(z_score**2 * implied_weight / row_count, deficit + z_score * standard_error),
    )
    return MissingMass(evident, max(maximum - evident, 0))


def compute_margins(terms: np.ndarray, z_score: float) -> tuple[float, float]:
    """Returns the distances from the mean of `terms` to the ends of its interval: below, above.

    They are the normal interval's, but on the side of the longer tail they are a score interval's:
    a mean that is greater by d has a variance that is greater by d E[x^3] / E[x^2].
    """
    margin = z_score * compute_standard_error(terms)
    if not margin > 0:
        return 0.0, 0.0
    deviations = terms - terms.mean()
    shift = z_score**2 * np.average(deviations, weights=(deviations / margin) ** 2) / len(terms) / 2
    tail_margin = abs(shift) + math.hypot(shift, margin)
    return (margin, tail_margin) if shift > 0 else (tail_margin, margin)
