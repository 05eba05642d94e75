import dataclasses
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ubjax as ub
from tests import kernels
from tests.harness import play
from tests.reference import classic, hedge
from tests.reference.feedback_queue import FeedbackQueue
from tests.slow_cases import mark_slow_except
from ubjax.learners.common.wrappers import Wrapper

HORIZON = 1200
EMPTY_OBSERVATION = ub.Observation(round=np.int32(1))


def sample_unit_vectors(count, dimension, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(count, dimension))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def make_problem(count):
    return ub.Problem(ub.Finite(count), reward_range=(-1, 1))


class WithTerms(Wrapper):
    """Plays a base learner's options, links included, under a selector's `Terms`."""

    available: np.ndarray

    def act(self, state, observation, noise):
        proposal_noise, uniform = noise
        terms = ub.Terms(self.learner.rho, self.available)
        state, proposal = self.learner.propose(state, observation, proposal_noise, terms)
        return state, dataclasses.replace(proposal, memo=(proposal, uniform < terms.rho))

    def update(self, state, observation, decision, reward):
        proposal, is_observed = decision.memo
        terms = ub.Terms(self.learner.rho, self.available)
        return self.learner.learn(state, proposal, reward, is_observed, terms)


def run_reference(start_round, rewards, *, rho=1.0, delay=0, margin=0.0):
    """Returns each round's action and its probability, and the uniforms that were used."""
    sampler = classic.Sampler(1, margin)
    observation_uniforms = np.random.default_rng(2).random(len(rewards))
    queue = FeedbackQueue(delay)
    rows = []
    for row, observation_uniform in zip(rewards, observation_uniforms, strict=True):
        probabilities, learn = start_round()
        action = sampler.sample(probabilities)
        queue.submit(learn, action, row[action], observation_uniform < rho)
        rows.append((action, probabilities[action], sampler.uniform))
    actions, propensities, uniforms = map(np.array, zip(*rows, strict=True))
    return actions, propensities, (uniforms, observation_uniforms)


def sample_rewards(count):
    generator = np.random.default_rng(3)
    return generator.uniform(-0.5, 0.5, count) + generator.uniform(-0.5, 0.5, (HORIZON, count))


SPHERE = sample_unit_vectors(8, 3)
STANDALONE_CASES = {
    "default": (SPHERE, {}, 0),
    "rarely observed": (SPHERE, {"rho": 0.4, "delta": 0.3, "rate_factor": 2.5}, 0),
    "rank-deficient": (SPHERE @ sample_unit_vectors(3, 6), {}, 0),
    "leading coordinates": (sample_unit_vectors(8, 5), {"dimension": 3}, 0),
    "over 16 dimensions": (sample_unit_vectors(24, 18), {}, 0),
    "delayed feedback": (SPHERE, {"rho": 0.7}, 9),
}


STANDALONE_RUNS = {name: (name, 0.0) for name in STANDALONE_CASES}
STANDALONE_RUNS["float32"] = "rarely observed", 1e-3


@pytest.mark.parametrize(
    ("case", "margin"),
    mark_slow_except(
        STANDALONE_RUNS, "default", "rarely observed", "rank-deficient", "leading coordinates"
    ),
)
def test_every_decision_matches_the_reference(case, margin):
    """A margin other than 0 selects float32. The rewards are scaled to the range [-3, 3]."""
    vectors, settings, delay = STANDALONE_CASES[case]
    problem = ub.Problem(ub.Finite(len(vectors)), reward_range=(-3, 3))
    learner = ub.GeometricHedge(vectors, **settings).bind(problem)
    parameters = learner.rho, learner.delta, learner.rate_factor
    reference = hedge.GeometricHedge(
        vectors[:, : learner.dimension], *learner.geometry.design, *parameters
    )
    rewards = sample_rewards(len(vectors))
    actions, propensities, noise = run_reference(
        reference.start_round, rewards, rho=learner.rho, delay=delay, margin=margin
    )
    with jax.enable_x64(margin == 0):
        # The static vectors are unused after `bind`. Without them, cases share a program.
        stripped = learner.replace_unchecked(vectors=None, dimension=None)
        actual = play(stripped, 3 * rewards, noise=noise, delay=delay)
    np.testing.assert_array_equal(actual["action"], actions)
    np.testing.assert_allclose(actual["probability"], propensities, rtol=1e-4 if margin else 1e-9)
    assert reference.gamma < 0.5 or reference.rank > 16


# Only action 0 leaves the plane, and action 7 is too short to be in the design.
NEARLY_PLANAR = np.vstack(
    [[0.3, 0.3, 0.5], np.pad(sample_unit_vectors(6, 2), [(0, 0), (0, 1)]), [0.1, 0, 0]]
)
UNAVAILABLE = {
    "nothing": [],
    "a link": [8],
    "both links": [8, 9],
    "the action that adds a dimension": [0],
    "an action outside the design": [7],
    "an action in the design and a link": [2, 9],
}


def create_extended(unavailable):
    """Returns a learner with two links, its available options, and the reference on those."""
    learner = (
        ub.GeometricHedge(NEARLY_PLANAR)
        .extended(2, droppable=True)
        .bind(make_problem(8))
        .replace(rho=0.6)
    )
    available = ~np.isin(np.arange(10), unavailable)
    subset = max((learner.subset_without[n] for n in unavailable if n < 8), default=0)
    vectors = hedge.append_links(NEARLY_PLANAR, 2)[available]
    action_rank = np.linalg.matrix_rank(NEARLY_PLANAR[available[:8]])
    design = np.append(learner.geometry.design[subset] * action_rank, [1, 1])
    reference = hedge.GeometricHedge(vectors, design[available] / design[available].sum(), 0.6)
    assert hedge.compute_max_leverage(vectors, reference.design) == pytest.approx(
        reference.rank, 1e-4
    )
    return learner, available, reference


@pytest.mark.parametrize("unavailable", UNAVAILABLE.values(), ids=UNAVAILABLE)
def test_links_and_a_dropped_action_match_the_reference(unavailable):
    learner, available, reference = create_extended(unavailable)
    assert (learner.subset_without[[0, 2, 7]] > 0).tolist() == [True, True, False]
    rewards = sample_rewards(10)
    options, propensities, noise = run_reference(
        reference.start_round, rewards[:, available], rho=0.6
    )
    with jax.enable_x64():
        actual = play(WithTerms(learner, available), rewards, noise=noise)
        complexity = float(kernels.jit(ub.GeometricHedge.complexity)(learner, available))
    np.testing.assert_array_equal(actual["action"], np.flatnonzero(available)[options])
    np.testing.assert_allclose(actual["probability"], propensities, rtol=1e-9)
    assert complexity == pytest.approx(math.sqrt(reference.rank * math.log(available.sum())))


def compute_linear_reward(weights, action):
    return weights @ action


def reindex_learn(learn, indices):
    return lambda action, *feedback: learn(indices[action], *feedback)


@pytest.mark.parametrize("delay", [pytest.param(0, marks=pytest.mark.slow), 3])
def test_a_box_gets_a_finer_cover_in_rounds_1_2_4_and_8(delay):
    """Grids of 2, 3, 5 and 9 points per side. Delayed feedback updates only its own grid."""
    problem = ub.Problem(ub.Box((-1, 0), (1, 4)), reward_range=(-1, 1))
    learner = ub.GeometricHedge(max_cover=100).bind(problem)
    points = np.array(list(itertools.product(np.linspace(-1, 1, 9), np.linspace(0, 4, 9))))
    weights = np.random.default_rng(0).uniform([0, -0.1], [0.5, 0.05], (400, 2))

    def generate_rounds():
        for level, length in enumerate([1, 2, 4, 400]):
            grid = np.linspace(-1, 1, 2**level + 1), np.linspace(0, 4, 2**level + 1)
            is_in_grid = np.isin(points[:, 0], grid[0]) & np.isin(points[:, 1], grid[1])
            reference = hedge.GeometricHedge(
                points[is_in_grid], learner.geometry.design[level, is_in_grid]
            )
            assert hedge.compute_max_leverage(
                points[is_in_grid], reference.design
            ) == pytest.approx(2, 1e-4)
            grid_indices = is_in_grid.cumsum() - 1
            for _ in range(length):
                probabilities, learn = reference.start_round()
                yield is_in_grid * probabilities[grid_indices], reindex_learn(learn, grid_indices)

    indices, propensities, noise = run_reference(
        generate_rounds().__next__, weights @ points.T, delay=delay
    )
    with jax.enable_x64():
        actual = play(learner, weights, noise=noise, delay=delay, pay=compute_linear_reward)
    np.testing.assert_allclose(actual["action"], points[indices])
    np.testing.assert_allclose(actual["probability"], propensities, rtol=1e-9)


def test_the_reward_estimates_are_unbiased():
    """The expectation is exact, over the sampled option and whether the reward is observed."""
    learner, available, _ = create_extended([0, 9])
    means = hedge.append_links(NEARLY_PLANAR, 2) @ [0.5, -0.4, 0.3, 0.7, -0.2]
    terms = ub.Terms(0.6, available)

    def compute_estimates(uniform):
        initial = learner.init(None)
        losses = ub.Sum.of(40.0 * jnp.arange(10))
        state = dataclasses.replace(initial, rounds=jnp.int32(5000), losses=losses)
        _, proposal = learner.propose(state, EMPTY_OBSERVATION, uniform, terms)
        reward = jnp.asarray(means)[proposal.action]
        observed = learner.learn(initial, proposal, reward, True, terms)
        unobserved = learner.learn(initial, proposal, reward, False, terms)
        return (
            proposal.action,
            proposal.probability,
            unobserved.losses.value - observed.losses.value,
        )

    with jax.enable_x64():
        options, propensities, estimates = kernels.vmap(compute_estimates)(np.linspace(0, 1, 2000))
    sampled, first = np.unique(options, return_index=True)
    np.testing.assert_array_equal(sampled, np.flatnonzero(available))
    expectation = 0.6 * propensities[first] @ estimates[first]
    np.testing.assert_allclose(expectation[available], means[available], atol=1e-12)


@kernels.jit
def compute_round_regrets(learner, means, uniforms):
    """Returns the pseudo-regret on rewards of -1 and 1, from three uniforms per round."""

    def step(state, noise):
        proposal_uniform, observation_uniform, reward_uniform = noise
        state, decision = learner.act(
            state, EMPTY_OBSERVATION, (proposal_uniform, observation_uniform)
        )
        reward = jnp.where(reward_uniform < (1 + means[decision.action]) / 2, 1.0, -1.0)
        return learner.update(state, EMPTY_OBSERVATION, decision, reward), decision.action

    return means.max() - means[jax.lax.scan(step, learner.init(None), uniforms)[1]]


def compute_regret(vectors, means, horizon, seed, rho=1.0):
    problem = dataclasses.replace(make_problem(len(vectors)), action_vectors=vectors)
    learner = (
        ub.GeometricHedge(rho=rho)
        .bind(problem)
        .replace_unchecked(bound_problem=make_problem(len(vectors)))
    )
    uniforms = np.random.default_rng(seed).random((horizon, 3), np.float32)
    return np.sum(np.asarray(compute_round_regrets(learner, means, uniforms), float))


@pytest.mark.slow
@pytest.mark.usefixtures("on_cpu")
def test_a_million_float32_rounds_on_ill_conditioned_actions_match_a_well_conditioned_float64_run():
    vectors = sample_unit_vectors(16, 4)
    rotation = np.linalg.qr(sample_unit_vectors(4, 4))[0]
    ill_conditioned = vectors * np.logspace(0, -5, 4) @ rotation
    means = 0.8 * vectors @ vectors[0]
    assert np.linalg.cond(ill_conditioned.T @ ill_conditioned) > 1e9
    with jax.enable_x64():
        expected = compute_regret(vectors, means, 10**6, seed=0)
    # The runs diverge by rounding. Over 8 seeds their ratio has a standard deviation of 1%.
    assert compute_regret(ill_conditioned, means, 10**6, seed=0) == pytest.approx(
        expected, rel=0.04
    )
    assert expected < 0.1 * 10**6 * (means.max() - means.mean())


@pytest.mark.slow
@pytest.mark.usefixtures("on_cpu")
def test_the_reference_regrets_lie_within_those_of_similar_instances():
    """16 unit vectors in 4 dimensions, on which uniform play has the regret 74,600."""
    regrets = []
    for seed in range(100):
        vectors = sample_unit_vectors(17, 4, seed)
        means = vectors[1:] @ vectors[0]
        means *= 0.746 / (means.max() - means.mean())
        if abs(means).max() <= 1 and len(regrets) < 10:
            regrets.append(
                [compute_regret(vectors[1:], means, 10**5, seed, rho) for rho in (1, 1 / 4, 1 / 16)]
            )
    np.testing.assert_array_less(np.min(regrets, 0), [11_200, 19_300, 30_600])
    np.testing.assert_array_less([11_200, 19_300, 30_600], np.max(regrets, 0))


@pytest.mark.parametrize(
    ("settings", "problem", "message"),
    [
        ({"vectors": np.eye(3)}, make_problem(4), "needs 4 vectors"),
        ({"vectors": np.eye(4), "dimension": 5}, make_problem(4), "at least 5 coordinates"),
        ({"vectors": lambda a: np.ones(a + 1)}, make_problem(4), "vectors must be a rectangular"),
        ({"vectors": lambda a: np.nan}, make_problem(4), "vectors must be finite"),
        ({}, make_problem(300), "300 actions in 300 dimensions"),
        ({}, ub.Problem(ub.Box.unit(9)), r"max_cover to be at least 2\^9"),
        ({}, ub.Problem(ub.Countable()), "finitely many actions or a bounded box"),
        ({}, ub.Problem(ub.Finite(2), reward_range=(0, math.inf)), "bounded rewards"),
    ],
)
def test_unsuitable_vectors_and_problems_are_rejected_with_the_cause(settings, problem, message):
    with pytest.raises(ValueError, match=message):
        ub.GeometricHedge(**settings).bind(problem)


def test_the_reward_range_changes_nothing_where_a_constant_is_linear_in_the_vectors():
    rewards = np.random.default_rng(0).integers(5, size=(300, 3)) / 4

    def bind_learner(low, vectors=None):
        return ub.GeometricHedge(vectors).bind(
            ub.Problem(ub.Finite(3), reward_range=(low, low + 1))
        )

    centred, shifted = (
        play(bind_learner(low), low + rewards)["probability"] for low in (-0.5, 100)
    )
    np.testing.assert_allclose(shifted, centred, rtol=1e-6)
    complexity_without_shift = bind_learner(100, [[1], [2], [3]]).complexity(np.ones(3, bool))
    np.testing.assert_allclose(complexity_without_shift, 202 * math.sqrt(math.log(3)), rtol=1e-6)
