"""`Masked`."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import ubjax as ub
from tests import harness
from tests.cases import ENVIRONMENT_OVERRIDES, LEARNERS, POLICY_BASED_LEARNERS, RECURRING_USERS
from ubjax.envs import Bernoulli, Masked


def test_masks_are_independent_draws_given_that_some_action_is_available():
    probabilities = np.array([0.1, 0.5, 0.3])
    env = Bernoulli([0.9, 0.2, 0.5])
    options = {"record": ["action", "action_mask"], "rounds": "all"}
    result = ub.simulate(ub.Exp3(), Masked(env, probabilities), horizon=200, seeds=100, **options)
    masks = result.action_mask.values.reshape(-1, 3)
    actions = result.action.values.ravel()
    subsets = np.array(list(itertools.product([False, True], repeat=3))[1:])
    expected = np.where(subsets, probabilities, 1 - probabilities).prod(1)
    distinct_masks, counts = np.unique(masks, axis=0, return_counts=True)
    assert np.array_equal(distinct_masks, subsets)
    assert stats.chisquare(counts, expected / expected.sum() * len(masks)).pvalue > 1e-3
    gaps = np.where(masks, env.means, 0).max(1) - env.means[actions]
    np.testing.assert_allclose(result.regret[0, :, -1], gaps.reshape(100, -1).sum(1), rtol=1e-5)


def test_masks_come_from_an_array_or_a_rule():
    env = Bernoulli([0.2, 0.7])
    parities = np.arange(1, 11) % 2
    for available in (
        np.eye(2, dtype=bool)[parities],
        lambda observation: jnp.arange(2) == observation.round % 2,
    ):
        regret = harness.compute_average_regret(ub.Uniform(), Masked(env, available), 10, 2)
        assert not regret.any()
    with pytest.raises(ValueError, match="available has 10 rounds, but the horizon is 11"):
        Masked(env, np.ones((10, 2))).problem_for(11)
    with pytest.raises(ub.SimulationError, match="round 3: the mask leaves no action"):
        ub.simulate(
            ub.Uniform(),
            Masked(env, lambda observation: jnp.full(2, observation.round < 3)),
            horizon=5,
        )


@pytest.mark.parametrize("name", sorted(POLICY_BASED_LEARNERS))
def test_a_learner_that_follows_policies_rejects_masks(name):
    with pytest.raises(ub.UnsuitableProblemError, match="every action to be available"):
        LEARNERS[name].bind(
            Masked(ENVIRONMENT_OVERRIDES.get(name, RECURRING_USERS), 0.5).problem_for(10)
        )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Masked(RECURRING_USERS, 0), "leave some action available"),
        (lambda: Masked(RECURRING_USERS, [0.5] * 2), "an entry per action, 3"),
        (lambda: Masked(RECURRING_USERS, [[0.5] * 3]), "True or False"),
    ],
)
def test_an_invalid_argument_is_rejected_by_name(build, message):
    with pytest.raises(ValueError, match=message):
        build()
