import math

import numpy as np
import pytest
from scipy.special import expit

import ubjax as ub
from tests.models.helpers import fit, make_history
from tests.reference import models as reference
from ubjax import models


def test_one_logistic_step_matches_a_worked_example():
    """With x = (1, 0) and P = 4: the precision becomes 1/4 + 1/4, so w = 2 x 1/2 and v = 2."""
    bound = models.Logistic().bind(ub.Problem(ub.Finite(2), ub.Box.unit(1), (10, 20)))
    _, (means, _) = fit(bound, np.full((2, 1), 0.5), np.zeros(2, int), np.full(2, 20.0), np.ones(2))
    expected = 10 + 10 * expit(1 / math.sqrt(1 + math.pi / 4))
    np.testing.assert_allclose(means, [[15, 15], [expected, 15]], rtol=1e-6)


def test_shared_ridge_is_one_least_squares_fit_over_every_action():
    rng = np.random.default_rng(0)
    rows, actions, rewards = rng.random((60, 3, 4)), rng.integers(3, size=60), rng.random(60)
    bound = models.SharedRidge(2).bind(ub.Problem(ub.Finite(3), action_features=ub.Box.unit(4)))
    _, predictions = fit(bound, np.zeros((60, 0)), actions, rewards, np.ones(60), rows)
    reference_model = reference.Ridge(1, 4, 2)
    for played, action, reward in zip(rows[:-1], actions, rewards, strict=False):
        reference_model.learn(played[action], 0, reward, 1)
    expected = np.hstack([reference_model.predict(row) for row in rows[-1]])
    np.testing.assert_allclose(np.array(predictions)[:, -1], expected, rtol=1e-4)


@pytest.mark.parametrize("model", [models.Logistic(), models.Ridge(compensated=False)], ids=repr)
@pytest.mark.usefixtures("on_cpu")
@pytest.mark.slow
def test_plain_sums_stay_accurate_over_millions_of_rewards(model):
    x, *feedback = make_history(4_000_000, lambda x, action: expit(x[:, 0] / 4), action_count=1)
    bound = model.bind(ub.Problem(ub.Finite(1), ub.Box.unit(2)))
    _, (means, uncertainties) = fit(bound, x, *feedback)
    assert abs(means[-100:, 0] - expit(x[-100:, 0] / 4)).max() < 0.003  # Five standard errors.
    assert 2 < 4_000_000 * uncertainties[-1000:].mean() < 4.5  # It has three weights.
