"""Each counter-example is the construction of the universal-learning paper."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import ubjax as ub
from tests.envs.assertions import assert_distribution, assert_frequencies, assert_uncorrelated
from tests.envs.sampling import evaluate, get_best_action, sample_rewards
from ubjax.engine.settings import MAX_HORIZON
from ubjax.envs import impossible, processes

INF = math.inf
SEED_COUNT = 3000
C3, C1, C2, ALL = ub.ProcessClass
# A box, and the line in it that contains the six candidate needles: its origin and their spacing.
LINES = {
    "bounded": (ub.Box((-1, 0), (2, 1)), (-1, 0.5), (0.5, 0)),
    "flat": (ub.Box((4, 0), (4, 3)), (4, 0), (0, 0.5)),
    "upwards": (ub.Box((2,), (INF,)), (2,), (1,)),
    "downwards": (ub.Box((-INF,), (-2,)), (-2,), (-1,)),
    "strip": (ub.Box((0, 0), (1, INF)), (0.5, 0), (0, 1)),
    "plane": (ub.Box.unbounded(2), (0, 0), (-1, 0)),
}


@pytest.mark.parametrize(
    ("construction", "expected_class"),
    [
        (impossible.random_labels, ALL),
        (impossible.needles, C2),
        (impossible.needle_in_continuum, C3),
        (impossible.growing_stakes, C1),
        (impossible.fair_gambles, C1),
    ],
)
def test_a_construction_runs_on_a_process_just_outside_the_learnable_class(
    construction, expected_class
):
    assert construction().process.process_class is expected_class


@pytest.mark.parametrize("actions", [ub.Finite(4), ub.Countable()])
def test_random_labels_reward_a_uniform_one_of_two_actions_in_each_context(actions):
    env = impossible.random_labels(actions)
    rewards, supremum = sample_rewards(
        env, np.arange(4), [1, 2, MAX_HORIZON - 1, MAX_HORIZON], SEED_COUNT
    )
    labels = rewards.argmax(-1)
    np.testing.assert_array_equal(rewards, np.eye(4)[labels])
    assert_frequencies(labels @ [8, 4, 2, 1], [1] * 16)
    assert (supremum == 1).all()


def test_a_context_with_n_visits_keeps_one_needle_uniform_among_2n_actions():
    rewards, _ = sample_rewards(impossible.needles(), np.arange(12), range(1, 10), SEED_COUNT)
    needles = rewards.argmax(-1)
    np.testing.assert_array_equal(rewards, np.eye(12)[needles])
    first, second, third = np.split(needles, [1, 4], axis=1)
    for visits in (first, second, third):
        assert (visits == visits[:, :1]).all()
        assert_frequencies(visits[:, 0], [1] * 2 * visits.shape[1])
    assert_frequencies(10 * second[:, 0] + third[:, 0], [1] * 60)


def test_the_last_context_of_the_longest_run_has_its_needle_among_2n_actions():
    root = math.isqrt(MAX_HORIZON)
    env = impossible.needles()
    visit_count = root**2 - (root - 1) ** 2
    assert_distribution(
        evaluate(env, get_best_action, [root**2], SEED_COUNT), stats.uniform(0, 2 * visit_count)
    )


@pytest.mark.parametrize("line", LINES)
def test_needles_in_a_box_are_the_tops_of_equally_likely_disjoint_tents(line):
    box, origin, spacing = LINES[line]
    positions = np.arange(49) / 8
    actions = np.float32(origin + np.outer(positions, spacing))
    assert ((box.low <= actions) & (actions <= box.high)).all()
    rewards, supremum = sample_rewards(
        impossible.needles(box), actions, [2], SEED_COUNT
    )  # 3 visits
    needles = positions[rewards.argmax(-1)].astype(int)
    tents = [np.interp(positions, [n, n + 0.5, n + 1], [0, 1, 0]) for n in range(6)]
    np.testing.assert_allclose(rewards, np.array(tents)[needles], atol=1e-6)
    assert_frequencies(needles, [1] * 6)
    assert (supremum == 1).all()


@pytest.mark.parametrize(("line", "slope"), [("bounded", 2 * 398 / 3), ("strip", 2), ("plane", 2)])
@pytest.mark.slow
def test_tents_grow_steeper_in_every_direction_only_in_a_bounded_box(line, slope):
    """Round 10,000 has a context with 199 visits."""
    box, _, _ = LINES[line]
    env = impossible.needles(box)
    offsets = np.float32([[1, 0], [0, -1]]) / slope / 4

    def compute_nearby_means(env, *arguments):
        return jax.vmap(lambda offset: env.mean(*arguments, env.best_action(*arguments) + offset))(
            offsets
        )

    np.testing.assert_allclose(evaluate(env, compute_nearby_means, [10_000], 20), 0.75, atol=1e-4)


def test_the_needle_in_the_continuum_is_one_random_point_for_all_contexts():
    box = ub.Box((2, 3, -INF), (6, INF, INF))
    env = impossible.needle_in_continuum(box, processes.IID())

    def compute_rewards(env, *arguments):
        needle = env.best_action(*arguments)
        adjacent = needle.at[2].set(jnp.nextafter(needle[2], INF))
        return needle, env.reward(*arguments, needle, None), env.reward(*arguments, adjacent, None)

    needles, needle_rewards, adjacent_rewards = evaluate(env, compute_rewards, [1, 2], SEED_COUNT)
    assert (set(needle_rewards.flat), set(adjacent_rewards.flat)) == ({1}, {0})
    np.testing.assert_array_equal(needles[:, 0], needles[:, 1])
    interval, half_line, line = needles[:, 0].T
    assert_distribution(interval, stats.uniform(2, 4))
    assert_distribution(half_line, stats.lomax(1, loc=3))
    assert_distribution(line / (1 + abs(line)), stats.uniform(-1, 2))
    assert_uncorrelated(interval, np.sign(line))


@pytest.mark.parametrize(
    ("space", "actions"),
    [(ub.Finite(3), np.arange(3)), (ub.Box.unit(1), np.float32([[0.25], [0.75], [0.5]]))],
)
def test_growing_stakes_give_t_to_a_uniform_one_of_two_actions_when_t_is_a_power_of_two(
    space, actions
):
    best_means = np.array([2, 4, 2**30, 0, 0, 0])
    env = impossible.growing_stakes(space)
    rewards, supremum = sample_rewards(env, actions, [2, 4, 2**30, 1, 3, 2**30 + 1], SEED_COUNT)
    best_actions = rewards.argmax(-1)
    np.testing.assert_array_equal(rewards, best_means[:, None] * np.eye(3)[best_actions])
    assert_frequencies(best_actions[:, :3] @ [4, 2, 1], [1] * 8)
    assert (supremum == best_means).all()
    assert not env.problem.bounded


@pytest.mark.parametrize(
    ("space", "actions", "risks"),
    [
        (ub.Countable(), np.arange(3), [0, 1, 1]),
        (ub.Box.unit(1), np.float32([[0.25], [0.75], [0.5], [0], [1]]), [0, 1, 0.5, 0.5, 1]),
        (ub.Box.unbounded(1), np.float32([[-0.5], [-1.5], [-0.25], [9]]), [0, 1, 0.25, 1]),
    ],
)
def test_the_risk_of_a_fair_gamble_grows_with_the_distance_from_the_safe_action(
    space, actions, risks
):
    env = impossible.fair_gambles(space)
    means = np.array([2, 2**30, 0])
    rewards, supremum = sample_rewards(env, actions, [2, 2**30, 3], SEED_COUNT)
    is_gain = rewards[..., 1] > 0
    expected = means[:, None] * (1 + np.where(is_gain, 1, -1)[..., None] * risks)
    np.testing.assert_array_equal(rewards, expected)
    assert_frequencies(is_gain[:, :2] @ [2, 1], [1] * 4)
    assert (supremum == means).all()
    np.testing.assert_array_equal(evaluate(env, type(env).comparators, [2])[0, 0], actions[:2])


@pytest.mark.parametrize(
    "construction",
    [
        impossible.random_labels,
        impossible.needles,
        impossible.needle_in_continuum,
        impossible.growing_stakes,
    ],
)
def test_an_instance_gives_all_seeds_the_same_best_actions(construction):
    env = construction(instance=0)
    assert len(np.unique(evaluate(env, get_best_action, 2 ** np.arange(8), 10), axis=0)) == 1
