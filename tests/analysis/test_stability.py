import math

import jax.numpy as jnp
import numpy as np
import pytest

import ubjax as ub


class LateSwitch(ub.BaseLearner):
    """Has actions 0 and 1 as its policies, and plays 0 for its first 100 / sqrt(rho) rounds."""

    num_policies = 2

    def complexity(self, available):
        return 3.0

    def init(self, key):
        return ()

    def propose(self, state, observation, noise, terms):
        return state, ub.Decision(action=jnp.int32(observation.round > 100.5 / terms.rho**0.5))

    def action_of(self, policy, observation):
        return policy

    def learn(self, state, proposal, reward, shown, terms):
        return state


def test_the_stability_probe_measures_regret_to_the_learners_best_policy():
    env = ub.envs.Bernoulli([0.25, 0.75, 1.0])
    table = ub.stability(LateSwitch(), env, horizon=500, rhos=[1 / 9, 1, 1 / 2.25], seeds=2)
    np.testing.assert_allclose(table.index, [1, 1 / 2.25, 1 / 9])
    expected = np.array([100, 150, 301]) * 0.5
    regret_bound = 3 * np.sqrt(500 * math.log(500 / 0.05) / table.index)
    np.testing.assert_allclose(table["regret"], expected)
    np.testing.assert_allclose(table["factor"], 2 * expected / regret_bound)
    np.testing.assert_allclose(table["h"], [np.nan, 0.5, 0.5], atol=0.003)


def test_the_stability_probe_rejects_other_learners_and_invalid_probabilities():
    env = ub.envs.Bernoulli([0.25, 0.75])
    with pytest.raises(TypeError, match="learner must be an instance of BaseLearner"):
        ub.stability(ub.Exp3(), env, horizon=10)
    with pytest.raises(ValueError, match="rho must be finite and above 0 and at most 1"):
        ub.stability(LateSwitch(), env, horizon=10, rhos=[1, 0])
