"""Under default settings, neither the origin nor the unit of unbounded rewards matters."""

import math

import numpy as np
import pytest

import ubjax as ub
from tests.harness import play
from tests.slow_cases import mark_slow_names_except
from ubjax.models import AdaptiveNeighbours, Constant, Tree
from ubjax.models.sample_mean import SampleMean

PROBLEM = ub.Problem(ub.Finite(3), ub.Box.unit(1), reward_range=(-math.inf, math.inf))
RNG = np.random.default_rng(0)
FEATURES = RNG.random((200, 1))
# Multiples of 1/64, so that float32 represents the shifted rewards exactly.
REWARDS = np.round(64 * (FEATURES * [-1, 0, 2] + RNG.normal(size=(200, 3)))) / 64
LEARNERS = {
    "GaussianThompson": ub.GaussianThompson(),
    "UCB": ub.UCB(),
    "Thompson": ub.Thompson(Tree(3)),
    "SquareCB": ub.SquareCB(Constant()),
    "EpsilonGreedy": ub.EpsilonGreedy(AdaptiveNeighbours(capacity=1024)),
    "KernelUCB": ub.KernelUCB(size=8),
    "NeighboursUCB": ub.NeighboursUCB(),
    "BinnedUCB": ub.BinnedUCB(depth=1),
    "NeuralLinear": ub.NeuralLinear(),
}


@pytest.mark.parametrize(
    "name", mark_slow_names_except(LEARNERS, "GaussianThompson", "UCB", "Thompson", "SquareCB")
)
def test_actions_do_not_depend_on_the_origin_or_the_unit(name):
    learner = LEARNERS[name].bind(PROBLEM)
    expected = play(learner, REWARDS, features=FEATURES)["action"]
    assert np.bincount(expected).argmax() == 2
    for rewards in (REWARDS + 10, 128 * (REWARDS - 20), REWARDS / 1024):
        np.testing.assert_array_equal(play(learner, rewards, features=FEATURES)["action"], expected)


@pytest.mark.parametrize("scale", [None, 1])
def test_gaussian_thompson_finds_the_best_of_large_means(scale):
    """Lai and Robbins's rate for the gaps 1 and 2 is 3 ln T, or 26."""
    env = ub.envs.Gaussian([10, 11, 12])
    regret = ub.simulate(ub.GaussianThompson(scale), env, horizon=5000, seeds=64, rounds=1).regret
    assert regret.mean() < 26
    assert regret.max() < 100


def test_an_action_with_a_constant_reward_does_not_end_exploration():
    rewards = np.column_stack([np.zeros(2000), np.tile([-15, 5, 5, 5, 5, 5, 5, 5], 250)])
    learner = ub.GaussianThompson().bind(ub.Problem(ub.Finite(2), reward_range=(-20, math.inf)))
    rewards[:3, 1] = -15
    assert play(learner, rewards)["action"][1000:].mean() > 0.9


def test_the_estimated_variances_match_a_worked_example():
    """The prior variance is the mean of 2/2 + 4 and 0 + 4; the third action has no reward."""
    model = SampleMean().bind(PROBLEM)
    state = model.init(None)
    for action, reward in [(0, 1.0), (0, 3.0), (1, 6.0)]:
        feedback = {"observation": None, "prediction": None, "action": action, "reward": reward}
        state = model.update(state, ub.models.Feedback(**feedback))
    prediction = model.predict(state, None)
    np.testing.assert_array_equal(prediction.mean, [2, 6, np.inf])
    np.testing.assert_allclose(prediction.uncertainty[:2], [(2 + 9) / 3 / 2, 9 / 2], rtol=1e-6)


def test_a_rule_explores_uniformly_until_rewards_differ():
    rewards = np.zeros((100, 3))
    rewards[50:] = [0, 1, 2]
    played = play(ub.UCB(Constant()).bind(PROBLEM), rewards, features=FEATURES[:100])
    np.testing.assert_allclose(played["probability"][:51], 1 / 3)
    assert np.bincount(played["action"][60:]).argmax() == 2


@pytest.mark.parametrize(
    "learner", [ub.UCB(Constant(), standardize=False), ub.UCB(ub.models.Ridge(raw=True))]
)
def test_rewards_can_keep_their_units(learner):
    """With a prior mean of 0, it keeps playing the first action whose reward is near 10."""
    played = play(learner.bind(PROBLEM), REWARDS + 10, features=np.ones((200, 1)))
    assert len(set(played["action"])) == 1
