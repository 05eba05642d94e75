"""Intervals over seeds: Student's, and resampled ones that allow for few seeds and skewed values.

Student's interval is mean +- t se. If the values have skewness g, the Cornish-Fisher expansion of
the t statistic moves both ends by g (2 t^2 + 1) / (6 sqrt(n)) se (Hall, "The Bootstrap and
Edgeworth Expansion", 1992). A sample that lacks the rare bad seed underestimates g just when the
correction is needed. So each end of a resampled interval uses a pessimistic g.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ubjax.core import validation

if TYPE_CHECKING:
    import xarray as xr

RESAMPLE_COUNT = 2000
# The pessimistic skewness is _PRIOR_SKEWNESS + _SKEWNESS_FACTOR * the sample's. The first is an
# exponential distribution's. With both, coverage is about 95% up to a log-normal's with sigma 1.
_PRIOR_SKEWNESS = 2.0
_SKEWNESS_FACTOR = 2.0
_MAX_JACKKNIFE_GROUPS = 256
_MIN_RELATIVE_VARIANCE = 1e-12  # A resample with less variance counts as constant.


class Margins(NamedTuple):
    """The distances from an estimate to the ends of its interval."""

    below: np.ndarray
    above: np.ndarray


def compute_mean_interval(
    values: "xr.DataArray", confidence: float, method: str = "t"
) -> "xr.Dataset":
    """The mean over seeds and its interval, which is NaN for a single seed.

    A replay's rewards carry the error of the log, which all its seeds share.
    """
    import xarray as xr

    validation.one_of("t", "bootstrap")("method", method)
    samples = values.transpose("seed", ...).values
    mean = values.mean("seed", skipna=False, dtype=np.float64)
    quantile = _compute_t_quantile(confidence, len(samples))
    if method == "bootstrap" and len(samples) > 1:
        # A regret's long tail is the upper one. Other variables may have it on either side.
        margins = _compute_margins(samples, confidence, is_regret="regret" in str(values.name))
        widest = np.fmax(margins, _compute_bootstrap_margins(samples, confidence))
        below, above = (mean.copy(data=margin) for margin in widest)
    else:
        squared_deviations = ((values - mean) ** 2).sum("seed", skipna=False)
        below = above = quantile * (squared_deviations / len(samples) / (len(samples) - 1)) ** 0.5
    if values.name in ("reward", "behind") and "log_error" in values.coords:
        log_margin = quantile * values["log_error"]
        below, above = ((margin**2 + log_margin**2) ** 0.5 for margin in (below, above))
    return xr.Dataset({"mean": mean, "low": mean - below, "high": mean + above})


def compute_jackknife_interval(
    samples: np.ndarray, statistic: Callable[[np.ndarray], np.ndarray], confidence: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A smooth `statistic` of the mean over the first axis, and its interval's low and high ends.

    An end is infinite if the statistic exists, but not without one of the seeds.
    """
    groups = np.array_split(samples, min(len(samples), _MAX_JACKKNIFE_GROUPS))
    total = samples.sum(0, np.float64)
    estimate = statistic(total / len(samples))
    if len(samples) == 1:
        return estimate, *_compute_margins(estimate[None], confidence)
    leave_one_out = np.array(
        [
            statistic((total - group.sum(0, np.float64)) / (len(samples) - len(group)))
            for group in groups
        ]
    )
    below, above = _compute_margins((1 - len(groups)) * leave_one_out, confidence)
    below, above = np.nan_to_num([below, above], nan=np.inf)
    return estimate, estimate - below, estimate + above


def compute_selection_factor(confidence: float, candidate_count: np.ndarray) -> np.ndarray:
    """How much wider the interval of a gap to the best of `candidate_count` must be.

    Selecting the minimum biases the gap upwards. This is Bonferroni's correction of that tail.
    """
    from scipy import special

    tail = (1 - confidence) / np.maximum(candidate_count - 1, 2)
    return special.ndtri(tail) / special.ndtri((1 - confidence) / 2)


def _compute_t_quantile(confidence: float, seed_count: int) -> float:
    from scipy import special

    if not 0 < validation.real()("confidence", confidence) < 1:
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95, got {confidence}")
    return special.stdtrit(seed_count - 1, (1 + confidence) / 2) if seed_count > 1 else np.nan


@np.errstate(divide="ignore", invalid="ignore")
def _compute_margins(samples: np.ndarray, confidence: float, is_regret: bool = False) -> Margins:
    """Student's margins, widened by the Cornish-Fisher term of a pessimistic skewness."""
    count = len(samples)
    quantile = _compute_t_quantile(confidence, count)
    deviations = samples - samples.mean(0, np.float64)
    variance = np.einsum("i...,i...->...", deviations, deviations) / (count - 1)
    cubes = np.einsum("i...,i...,i...->...", deviations, deviations, deviations)
    skewness = np.nan_to_num(cubes * count**0.5 / (variance * (count - 1)) ** 1.5)
    # With very few seeds the expansion diverges, so its term is capped.
    shift = min((2 * quantile**2 + 1) / (6 * count**0.5), quantile / 2)
    skewness_below = (0 if is_regret else _PRIOR_SKEWNESS) - _SKEWNESS_FACTOR * skewness
    skewness_above = _PRIOR_SKEWNESS + _SKEWNESS_FACTOR * skewness
    standard_error = np.sqrt(variance / count)
    below, above = (
        (quantile + shift * np.maximum(g, 0)) * standard_error
        for g in (skewness_below, skewness_above)
    )
    return Margins(below, above)


def _compute_bootstrap_margins(samples: np.ndarray, confidence: float) -> Margins:
    """The studentised bootstrap, seeded. A resample of equal values counts as a t of 0."""
    rng = np.random.default_rng(0)
    count = len(samples)
    deviations = (samples - samples.mean(0, np.float64)).reshape(count, -1)
    squares = deviations**2
    variance = squares.mean(0)
    pivots = np.zeros((RESAMPLE_COUNT, len(variance)))
    for pivot in pivots:
        weights = np.bincount(rng.integers(count, size=count), minlength=count) / count
        mean = weights @ deviations
        resample_variance = weights @ squares - mean**2
        is_varying = resample_variance > _MIN_RELATIVE_VARIANCE * variance
        np.divide(mean, np.sqrt(abs(resample_variance)), out=pivot, where=is_varying)
    low, high = np.quantile(pivots, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
    below, above = ((side * np.sqrt(variance)).reshape(samples.shape[1:]) for side in (high, -low))
    return Margins(below, above)
