"""The coverage of every interval over seeds. Each learner of a synthetic result is one trial."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import ubjax as ub

TRIAL_COUNT = 600
SEED_COUNTS = 2, 4, 16, 64
DISTRIBUTIONS = {
    "normal": stats.norm(100, 20),
    "exponential": stats.expon(),
    "lognormal": stats.lognorm(0.8),
}


def make_result(values, rounds=(1,), variable="regret"):
    learners = list(map(str, range(len(values))))
    coordinates = {"learner": learners, "seed": range(values.shape[1]), "round": list(rounds)}
    return xr.DataArray(values, coordinates).to_dataset(name=variable)


def assert_coverage(low, high, true_value, trial_count=TRIAL_COUNT):
    assert np.isfinite([low, high]).all()
    coverage = np.mean((low <= true_value) & (true_value <= high))
    assert coverage >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / trial_count)


@pytest.fixture(scope="module")
def thompson_regret():
    """Real regrets with a skewness of about 5, as [seed, round]."""
    env = ub.envs.Bernoulli([0.3, 0.5, 0.6])
    result = ub.simulate(ub.ThompsonBeta(), env, horizon=1000, seeds=1024, rounds=12)
    return result["regret"].isel(learner=0).astype(float)


@pytest.mark.parametrize("seed_count", SEED_COUNTS)
def test_the_bootstrap_interval_of_a_mean_covers(seed_count):
    for distribution in DISTRIBUTIONS.values():
        values = distribution.rvs((TRIAL_COUNT, seed_count, 1), random_state=0)
        for variable, sign in (("regret", 1), ("reward", -1)):
            result = make_result(sign * values, variable=variable)
            table = ub.summarize(result, variable, method="bootstrap")
            assert_coverage(table["low"], table["high"], sign * distribution.mean())


@pytest.mark.parametrize("seed_count", SEED_COUNTS)
def test_means_and_exponents_of_real_regrets_are_covered(thompson_regret, seed_count):
    population, rounds = thompson_regret.values, thompson_regret["round"].values
    result = make_result(
        np.random.default_rng(0).choice(population, (TRIAL_COUNT, seed_count)), rounds
    )
    table = ub.summarize(result, method="bootstrap")
    assert_coverage(table["low"], table["high"], population[:, -1].mean())
    exponent = ub.exponents(make_result(population[None], rounds))["exponent"].item()
    table = ub.exponents(result)
    assert_coverage(table["low"], table["high"], exponent)


@pytest.mark.parametrize("seed_count", SEED_COUNTS)
def test_the_gap_to_the_best_of_many_equal_learners_covers_zero(seed_count):
    samples = np.random.default_rng(0).normal(100, 20, (25, 30, seed_count, 1))
    gaps = np.concatenate([ub.rank(make_result(values)).iloc[1:, -2:] for values in samples])
    assert_coverage(*gaps.T, 0, trial_count=200)  # The 29 gaps of one ranking are correlated.


def test_intervals_tend_to_students_with_many_seeds():
    values = np.random.default_rng(0).normal(100, 20, 20_000)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    result = make_result(values[None, :, None] ** [0.5, 1], rounds=(1, 4))
    assert ub.summarize(result, method="bootstrap")[["low", "high"]].values[0] == pytest.approx(
        [low, high],
        abs=0.06 * (high - low),  # 4 standard errors of a quantile of 2,000 resamples
    )
    # The delta method's standard error of log(mean(x) / mean(sqrt(x))) / log(4).
    influence = (values / values.mean() - values**0.5 / np.mean(values**0.5)) / np.log(4)
    row = ub.exponents(result).iloc[0]
    assert row["high"] - row["low"] == pytest.approx(2 * 1.96 * stats.sem(influence), rel=0.25)


def test_the_bootstrap_is_the_studentised_one_where_that_is_wider():
    values = np.r_[np.linspace(1, 2, 15), 60]
    resamples = np.random.default_rng(1).choice(values, (20_000, 16))
    pivots = (resamples.mean(1) - values.mean()) / stats.sem(resamples, 1)
    expected = values.mean() - np.quantile(pivots, [0.01, 0.045]) * stats.sem(values)
    result = make_result(values[None, :, None])
    high = ub.summarize(result, method="bootstrap")["high"].item()
    # A 2.5% quantile of 2,000 resamples lies between these, to 4 standard errors.
    assert expected[0] > high > expected[1] > ub.summarize(result)["high"].item()


def test_degenerate_samples():
    constant = make_result(np.full((1, 4, 2), 3.0), (1, 2))
    for method in ("t", "bootstrap"):
        assert ub.summarize(constant, method=method)[["low", "high"]].values.tolist() == [[3, 3]]
    assert ub.exponents(constant.isel(seed=[0]))[["low", "high"]].isna().all(axis=None)
    one_positive_seed = make_result(np.array([[[0, 0], [1, 2.0]]]), (1, 2))
    assert ub.exponents(one_positive_seed).values[0] == pytest.approx([1, -np.inf, np.inf])
