"""`LinFullPost` and `LinPHE` play with the probabilities that their authors' formulas give."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy import stats

import ubjax as ub
from tests.harness import assert_mean_is
from tests.kernels import vmap
from tests.learners.helpers import sample_next_actions
from tests.reference.contextual import enumerate_perturbed_scores, fit_normal_inverse_gamma
from tests.slow_cases import mark_slow_except

PROBLEM = ub.Problem(ub.Finite(2), ub.Box.unit(2))
FEATURES = np.array([0.3, 0.6])  # those of `sample_next_actions`


def test_linfullpost_draws_the_noise_and_then_the_weights_in_the_rewards_units():
    history = [(0, 9.0), (1, 2.0), (0, 5.0)]
    problem = dataclasses.replace(PROBLEM, reward_range=(-35, 10))
    learner = ub.LinFullPost(0.25, noise_shape=0.5, noise_scale=2, initial_pulls=0).bind(problem)
    inputs, generator = np.append(FEATURES, 1), np.random.default_rng(0)
    draws = []
    for rewards in ([9.0, 5.0], [2.0]):
        mean, covariance, shape, scale = fit_normal_inverse_gamma(
            np.tile(inputs, (len(rewards), 1)), np.array(rewards), 0.25, 0.5, 2
        )
        variances = scale * stats.invgamma.rvs(shape, size=200_000, random_state=generator)
        deviations = generator.multivariate_normal(0 * mean, covariance, 200_000) @ inputs
        draws.append(mean @ inputs + np.sqrt(variances) * deviations)
    assert_mean_is(sample_next_actions(learner, history), np.mean(draws[1] > draws[0]))


@pytest.mark.parametrize("is_shared", mark_slow_except({"shared": True, "own": False}, "shared"))
def test_linphe_adds_bernoulli_rewards_to_its_history(is_shared):
    actions, rewards = np.array([0, 1, 0, 1, 1]), np.array([0.9, 0.1, 0.7, 0.3, 0.45])
    problem = PROBLEM
    queries = np.kron(np.eye(2), np.append(1, FEATURES - 0.5))  # a block for each action
    if is_shared:
        problem = dataclasses.replace(PROBLEM, action_vectors=((0.0,), (1.0,)))
        queries = np.array([[1, -0.5], [1, 0.5]])
    scores = enumerate_perturbed_scores(queries[actions], rewards, queries, 2, 0.5)
    after_opening = ub.LinPHE(2, 0.5, memory=8).bind(problem).inner.learner
    played = sample_next_actions(after_opening, list(zip(actions, rewards, strict=True)))
    assert_mean_is(played, scores.argmax(1).mean())


def test_linphe_draws_independent_binomial_sums_from_the_bits_of_each_word():
    learner = ub.LinPHE(3, memory=40).bind(PROBLEM).inner.learner
    keys = jax.random.split(jax.random.key(0), 4000)
    sums = np.asarray(vmap(learner._draw_pseudo_rewards)(keys))
    values, counts = np.unique(sums, return_counts=True)
    assert values.tolist() == [-1.5, -0.5, 0.5, 1.5]
    assert stats.chisquare(counts, sums.size * stats.binom.pmf(range(4), 3, 0.5)).pvalue > 1e-3
    assert abs(np.corrcoef(sums.T) - np.eye(40)).max() < 4.5 / np.sqrt(len(keys))


@pytest.mark.slow
def test_beyond_its_memory_linphe_keeps_the_variance_of_the_pseudo_rewards():
    """200 rewards of each action, whose sums differ by 10. Each sum gets a variance of 200 / 8."""
    history = [(0, 0.55), (1, 0.5)] * 200
    after_opening = ub.LinPHE(0.5, memory=63).bind(PROBLEM).inner.learner
    assert_mean_is(sample_next_actions(after_opening, history), stats.norm.sf(10 / np.sqrt(50)))
