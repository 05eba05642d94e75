"""Outliers do not flatten a column, and clean columns get min-max scaling."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import ubjax as ub
from ubjax.data.scaling import RobustScaler, compute_median, compute_median_deviation

RNG = np.random.default_rng(0)
ROW_COUNT = 2000
CLEAN_COLUMNS = {
    "uniform": RNG.random(ROW_COUNT),
    "normal": RNG.normal(50, 7, ROW_COUNT),
    "binary": 1.0 * (RNG.random(ROW_COUNT) < 0.5),
    "rare flag": 1.0 * (np.arange(ROW_COUNT) < 3),
    "counts": 1.0 * RNG.poisson(2, ROW_COUNT),
    "sparse": RNG.uniform(10, 90, ROW_COUNT) * (RNG.random(ROW_COUNT) < 0.03),
    "Unix time": 1.7e9 + 60 * RNG.random(ROW_COUNT),
}
OUTLIERS = {
    "one": [1e4],
    "negative": [-1e4],
    "both sides": [-1e9, -300, 1e3, 1e5, 1e20],
    "repeated": [9999] * 2,
}


def scale_column(values):
    frame = pd.DataFrame({"x": values, "label": np.arange(len(values)) % 2})
    return ub.envs.Classification.from_frame(frame, "label").features[:, 0]


@pytest.mark.parametrize("name", CLEAN_COLUMNS)
def test_clean_column_gets_min_max_scaling(name):
    values = CLEAN_COLUMNS[name]
    np.testing.assert_array_equal(scale_column(values), (values - values.min()) / np.ptp(values))


@pytest.mark.parametrize("name", CLEAN_COLUMNS)
@pytest.mark.parametrize("kind", OUTLIERS)
def test_inliers_stay_linear_and_span_most_of_the_unit_interval(name, kind):
    inliers = CLEAN_COLUMNS[name]
    if name == "rare flag":  # The outliers must be fewer than the nonzero inliers.
        inliers = np.tile(inliers, 3)
    values = np.append(inliers, inliers.min() + np.ptp(inliers) * np.array(OUTLIERS[kind]))
    scaled = scale_column(values)
    assert (scaled.min(), scaled.max()) == (0, 1)
    assert len(np.unique(scaled.astype(np.float32))) > 0.99 * len(np.unique(values))
    assert np.ptp(scaled[: len(inliers)]) > 0.65
    assert np.corrcoef(inliers, scaled[: len(inliers)])[0, 1] == pytest.approx(1)


def test_tail_matches_the_formula():
    """The median is 2, its deviation 1.5, and the tail's scale 3 x (1/16 + 2/5)."""
    top = 3 + 1.3875 * math.log1p(math.log1p(97 / 1.3875))
    expected = np.array([0, 1, 2, 3, top]) / top
    np.testing.assert_allclose(scale_column([0, 1, 2, 3, 100.0]), expected)


@pytest.mark.parametrize(
    "values",
    [RNG.standard_cauchy(ROW_COUNT), RNG.lognormal(0, 2, ROW_COUNT), RNG.pareto(1, ROW_COUNT)],
    ids=["Cauchy", "log-normal", "Pareto"],
)
def test_heavy_tails_do_not_collapse_the_interquartile_range(values):
    low, high = np.quantile(scale_column(values), [0.25, 0.75])
    assert high - low > 0.06 > 10 * np.ptp(np.quantile(values, [0.25, 0.75])) / np.ptp(values)


def test_second_mode_stays_separated():
    scaled = scale_column(np.append(RNG.random(700), 1000 + RNG.random(300)))
    assert scaled[700:].min() - scaled[:700].max() > 0.5


@given(st.lists(st.integers(-(10**6), 10**6), min_size=2, unique=True))
def test_scaling_is_strictly_increasing_and_independent_of_units(integers):
    values = np.sort(integers).astype(float)
    scaled = RobustScaler.fit(values).transform(values)
    assert (np.diff(scaled) > 0).all()
    converted = 1e9 - 4 * values
    mirrored = RobustScaler.fit(np.sort(converted)).transform(converted)
    np.testing.assert_allclose(mirrored, 1 - scaled, atol=1e-6)


@pytest.mark.parametrize("zero_count", [0, 1, 2, 99])
@pytest.mark.parametrize("mean", [-5, 0, 1])
@pytest.mark.parametrize("decimals", [0, 9])
def test_median_and_median_deviation_match_numpy(zero_count, mean, decimals):
    nonzero = np.random.default_rng(0).normal(mean, size=100 - zero_count).round(decimals) + 0.5
    assert compute_median(np.sort(nonzero)) == np.median(nonzero)
    deviations = np.sort(np.r_[nonzero, np.zeros(zero_count)])
    assert compute_median_deviation(deviations, 0) == np.median(abs(nonzero))
