"""Each reward mechanism, against its formula or its distribution."""

import math

import jax
import numpy as np
import pytest
from scipy import stats

import ubjax as ub
from tests import kernels
from tests.envs.assertions import (
    SAMPLE_SIZE,
    assert_distribution,
    assert_frequencies,
    assert_uncorrelated,
)
from tests.envs.sampling import evaluate, get_best_action, sample_rounds
from ubjax.envs import Contextual, laws
from ubjax.envs.mechanisms import (
    HeavyTailed,
    Mechanism,
    Peak,
    Piecewise,
    Pointwise,
    RandomBest,
    Smooth,
    Threshold,
)
from ubjax.envs.processes import IID, Counter, InverseSqrt, Zipf


def test_threshold_favours_action_1_from_the_threshold_on():
    env = Contextual(InverseSqrt(), Threshold(at=0.5, high=0.75, low=0.25))
    _, (means,), _ = sample_rounds(env, [1, 4, 5])
    np.testing.assert_array_equal(means, [[0.25, 0.75], [0.25, 0.75], [0.75, 0.25]])


def test_random_best_keeps_an_independent_best_action_per_context_and_seed():
    env = Contextual(InverseSqrt(), RandomBest(3, high=0.75, low=0.25))
    _, means, _ = sample_rounds(
        env, [1, 2, 4], seed_count=5000
    )  # The last two rounds share a context.
    best = means.argmax(-1)
    assert (np.sort(means) == [0.25, 0.25, 0.75]).all()
    np.testing.assert_array_equal(best[:, 1], best[:, 2])
    assert_frequencies(3 * best[:, 0] + best[:, 1], [1] * 9)


def test_piecewise_draws_an_independent_best_action_in_each_cell():
    env = Contextual(IID(2), Piecewise(3, depth=2))
    observation, means, _ = sample_rounds(env, 59, seed_count=2000)
    assert (np.sort(means) == np.float32([0.2, 0.2, 0.8])).all()
    cells = (observation.features >= 0.5) @ [2, 1]
    best = means.argmax(-1)
    table = np.transpose([best[range(2000), (cells == cell).argmax(1)] for cell in range(4)])
    np.testing.assert_array_equal(best, np.take_along_axis(table, cells, 1))
    assert_frequencies(table @ [27, 9, 3, 1], [1] * 81)


def test_piecewise_splits_contexts_without_features_by_their_ids():
    observation, means, _ = sample_rounds(
        Contextual(Zipf(dimension=0), Piecewise(1000, depth=2)), 300
    )
    pairs = set(zip(observation.context_id[0] % 4, means[0].argmax(-1), strict=True))
    assert len(pairs) == len({best for _, best in pairs}) == 4


def test_smooth_is_a_sine_wave_of_uniform_direction_and_phase():
    mechanism = Smooth(2, frequency=0.1, low=-1, high=1)
    env = Contextual(IID(2), mechanism, laws.Gaussian())

    def get_instance_and_means(env, state, observation):
        _, instance = state
        return instance, observation.features, env.mean_rewards(state, observation)

    (directions, phases), features, means = evaluate(env, get_instance_and_means, [1], 5000)
    cycles = 0.1 * np.einsum("srad,srd->sra", directions, features) + phases
    np.testing.assert_allclose(means, np.sin(2 * np.pi * cycles), atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(directions, axis=-1), 1, rtol=1e-5)
    assert_distribution(np.arctan2(*directions.T), stats.uniform(-np.pi, 2 * np.pi))
    assert_distribution(phases, stats.uniform())


def test_heavy_tailed_has_pareto_means_and_pareto_rewards_around_them():
    env = Contextual(Counter(), HeavyTailed(2, shape=2))
    _, (means,), (rewards,) = sample_rounds(env, SAMPLE_SIZE)
    unit_pareto = stats.pareto(2, scale=1 / 2)
    assert_distribution(means, unit_pareto)
    assert_distribution((rewards / means)[:, 0], unit_pareto)
    assert_frequencies(np.digitize(rewards / means, [5, 10])[:, 0], [396, 3, 1])
    assert_uncorrelated(*np.log(means).T)
    assert env.problem.reward_range == (0, math.inf)


def test_a_peak_is_a_bell_around_the_best_action():
    env = Contextual(IID(2), Peak(ub.Box.unit(2), lambda x: 1 - x, width=0.5, low=0.1, high=0.6))
    action = np.float32([0.25, 0.5])

    def compute_means(env, state, observation):
        mean = env.mean(state, observation, action)
        return observation.features, mean, env.supremum(state, observation)

    (features,), (means,), supremum = evaluate(env, compute_means, 49)
    squared_distances = ((1 - features - action) ** 2).sum(1)
    np.testing.assert_allclose(means, 0.1 + 0.5 * np.exp(-2 * squared_distances), rtol=1e-5)
    np.testing.assert_allclose(supremum, 0.6)


def test_rounding_never_takes_a_mean_past_low_or_high():
    """Otherwise `Exact(low, high)` would give a reward outside its range."""
    low, high = np.sort(np.random.default_rng(0).uniform(-1, 1, (2, 1000)).astype(np.float32), 0)

    def compute_means(low, high):
        peak = Peak(ub.Finite(2), lambda _: 0, 0.01, low=low, high=high)
        return peak.mean_rewards(None, ub.Observation(round=1))

    greatest, least = kernels.vmap(compute_means)(low, high).T
    assert ((low <= least) & (greatest <= high)).all()


def test_a_random_peak_has_the_documented_distribution_in_each_space():
    def sample_best_actions(actions):
        env = Contextual(Counter(), Peak(actions, depth=None))
        return evaluate(env, get_best_action, range(1, SAMPLE_SIZE))[0]

    assert_frequencies(sample_best_actions(ub.Finite(5)), [1] * 5)
    assert_frequencies(np.minimum(sample_best_actions(ub.Countable()), 5), [16, 8, 4, 2, 1, 1])
    interval, half_line, line = sample_best_actions(
        ub.Box((2, 3, -math.inf), (6, math.inf, math.inf))
    ).T
    assert_distribution(interval, stats.uniform(2, 4))
    assert_distribution(half_line, stats.lomax(1, loc=3))
    assert_distribution(line / (1 + abs(line)), stats.uniform(-1, 2))
    assert_uncorrelated(interval, np.sign(line))


@pytest.mark.parametrize("mechanism", [Piecewise(), Peak(ub.Box.unit(1))])
def test_cells_require_a_declared_context_space(mechanism):
    with pytest.raises(ValueError, match=r"use processes.Function\(contexts, space="):
        Contextual(lambda round, key: jax.random.uniform(key), mechanism)


def test_a_mechanism_must_define_its_means():
    with pytest.raises(TypeError, match="abstract method 'mean_rewards'"):
        Mechanism()
    with pytest.raises(TypeError, match="abstract method 'mean'"):
        Pointwise(ub.Finite(2))
