"""Tables of statistics over seeds."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import ubjax as ub
from tests.analysis.results import FINAL_REGRETS, NAMES


def test_summary_gives_the_final_regret_with_students_interval(result):
    table = ub.summarize(result, confidence=0.9)
    assert list(table.index) == NAMES
    low, high = stats.ttest_1samp(FINAL_REGRETS[0], 0).confidence_interval(0.9)
    expected = {"regret": 3, "low": low, "high": high, "median": 2, "per_round": 0.75}
    assert table.iloc[0].to_dict() == pytest.approx(expected)


def test_a_selection_can_be_summarized_and_one_seed_has_no_interval(result):
    row = ub.summarize(result.sel(learner=NAMES[1], seed=7, round=2)).loc[NAMES[1]]
    assert (row["regret"], row["per_round"]) == (7.5, 3.75)
    assert row[["low", "high"]].isna().all()


def test_a_ranking_is_paired():
    values = np.array([[5.0, 50, 500, 9], [4, 48, 499, 6]])
    coordinates = {"learner": ["a", "b"], "seed": range(4), "round": [1]}
    array = xr.DataArray(values[..., None], coordinates)
    result = xr.Dataset({"regret": array, "reward": array})
    expected = [1.75, *stats.ttest_rel(*values).confidence_interval()]
    for variable, order in (("regret", ["b", "a"]), ("reward", ["a", "b"])):
        table = ub.rank(result, variable)
        assert list(table.index) == order
        np.testing.assert_allclose(table.iloc[:, -3:], [[0, 0, 0], expected])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: ub.summarize(result, "regrets"), "holds regret, not 'regrets'"),
        (lambda result: ub.summarize(result.expand_dims(regret_0=2)), "one number per round"),
        (lambda result: ub.summarize(result, confidence=95), "between 0 and 1"),
        (lambda result: ub.summarize(result.mean("seed")), "no seed coordinate"),
        (
            lambda result: ub.rank(result, baseline="c"),
            "baseline must be one of _first, .* got 'c'",
        ),
        (lambda result: ub.exponents(result, start=3), "rounds from start=3, got 1"),
    ],
)
def test_an_error_names_the_bad_argument(result, call, message):
    with pytest.raises(ValueError, match=message):
        call(result)
