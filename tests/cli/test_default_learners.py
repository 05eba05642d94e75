"""The learners of `ubjax compare` do not depend on units, origins or outliers."""

import numpy as np
import pandas as pd
import pytest

import ubjax as ub
from ubjax.cli.default_learners import select_learners
from ubjax.envs import Classification

ROW_COUNT = 300
RNG = np.random.default_rng(0)
FEATURES = RNG.random((ROW_COUNT // 2, 2)).repeat(2, 0)
REWARDS = np.c_[FEATURES[:, 0], np.full(ROW_COUNT, 0.4)] + 0.2 * RNG.random((ROW_COUNT, 2))
ENV = Classification(FEATURES, rewards=REWARDS)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name == "LinUCB" else pytest.mark.slow)
        for name in select_learners(ENV.problem)
    ],
)
def test_decisions_do_not_depend_on_units_or_origins(name):
    converted = Classification(FEATURES * [60, 1e-4] + [1.7e9, -0.003], rewards=100 * REWARDS - 700)
    options = {"horizon": ROW_COUNT, "seeds": 2, "record": ["action"], "rounds": "all"}
    expected, actual = (
        ub.simulate(select_learners(env.problem, [name]), env, **options).action
        for env in (ENV, converted)
    )
    np.testing.assert_array_equal(actual, expected)


def test_linucb_learns_a_threshold_despite_an_outlier():
    """Guessing makes 500 mistakes, as LinUCB does with no intercept or after min-max scaling."""
    ages = RNG.uniform(18, 78, 1000)
    frame = pd.DataFrame({"age": [9999, *ages[1:]], "label": ages > 48})
    env = Classification.from_frame(frame, "label")
    result = ub.simulate(select_learners(env.problem, ["LinUCB"]), env, horizon=1000, seeds=2)
    assert result.regret[0, :, -1].max() < 60
