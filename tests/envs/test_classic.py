"""`Bernoulli`, `Gaussian` and `Linear`."""

import math

import numpy as np
from scipy import stats

from tests.envs.assertions import (
    SAMPLE_SIZE,
    assert_distribution,
    assert_frequencies,
    assert_uncorrelated,
)
from tests.envs.sampling import sample_rounds
from ubjax.envs import Bernoulli, Gaussian, Linear


def test_bernoulli_rewards_are_1_with_the_probability_of_their_means():
    _, _, (rewards,) = sample_rounds(Bernoulli([0, 0.1, 0.7, 1]), SAMPLE_SIZE)
    assert (rewards[:, [0, 3]] == [0, 1]).all()
    assert set(rewards.ravel()) == {0, 1}
    assert_frequencies(rewards[:, 1].astype(int), [0.9, 0.1])
    assert_frequencies(rewards[:, 2].astype(int), [0.3, 0.7])
    assert_uncorrelated(rewards[1:, 2], rewards[:-1, 2])


def test_gaussian_rewards_are_their_means_plus_normal_noise():
    env = Gaussian([-3, 5], noise=2)
    _, _, (rewards,) = sample_rounds(env, SAMPLE_SIZE)
    assert_distribution(rewards[:, 0], stats.norm(-3, 2))
    assert_distribution(rewards[:, 1], stats.norm(5, 2))
    assert not env.problem.bounded


def test_linear_has_normal_contexts_linear_means_and_normal_noise():
    weights = np.random.default_rng(0).normal(size=(3, 4))
    observation, (means,), (rewards,) = sample_rounds(Linear(weights, noise=0.3), SAMPLE_SIZE)
    (features,) = observation.features
    assert_distribution(features, stats.norm(0, 1 / math.sqrt(4)))
    assert_uncorrelated(features[:, 0], features[:, 1])
    np.testing.assert_allclose(means, features @ weights.T, atol=1e-5)
    assert_distribution((rewards - means)[:, 0], stats.norm(0, 0.3))
