"""The behaviour that Corral, D3RB and ED2RB share."""

import collections
import functools

import jax
import numpy as np
import pytest

import ubjax as ub
from tests.harness import compute_standard_error, play
from tests.learners.selection.fixed_actions import HORIZON, LEARNERS
from tests.reference import classic
from tests.reference.feedback_queue import FeedbackQueue
from tests.slow_cases import mark_slow_except


@pytest.mark.parametrize("delay", [pytest.param(0, marks=pytest.mark.slow), 6])
def test_a_learner_is_affected_only_by_the_rounds_in_which_it_is_followed(delay):
    """Learner 0 has a table of contexts, and learner 1 ignores them."""
    generator = np.random.default_rng(0)
    contexts = generator.integers(12, size=HORIZON)
    rewards = 0.5 * generator.random((HORIZON, 3)) + 0.5 * np.eye(3)[contexts % 3]
    problem = ub.Problem(ub.Finite(3), ub.Box((0,), (11,)), max_contexts=12)
    learners = [ub.PerContext(ub.Exp3()), ub.Exp3()]
    corral = ub.Corral(learners, rate_factor=0.1, horizon=HORIZON).bind(problem)
    # The uniforms 0 and 1 select learners 0 and 1, whatever their probabilities.
    choices = generator.random(HORIZON).round()

    references = collections.defaultdict(functools.partial(classic.Exp3, 3))
    sampler = classic.Sampler(1)
    queue = FeedbackQueue(delay)
    actions = []
    uniforms = np.zeros(HORIZON)
    for t, (choice, context) in enumerate(zip(choices, contexts, strict=True)):
        probabilities, learn = references["all" if choice else context].start_round()
        actions.append(sampler.sample(probabilities))
        uniforms[t] = sampler.uniform
        queue.submit(learn, actions[t], rewards[t, actions[t]])

    noise = choices, (uniforms, uniforms)
    with jax.enable_x64():
        actual = play(corral, rewards, features=contexts[:, None] * 1.0, noise=noise, delay=delay)

    np.testing.assert_array_equal(actual["followed"], choices)
    np.testing.assert_array_equal(actual["action"], actions)


SELECTOR_TYPES = {"Corral": ub.Corral, "D3RB": ub.D3RB, "ED2RB": ub.ED2RB}


@pytest.mark.parametrize("selector_type", mark_slow_except(SELECTOR_TYPES, "D3RB"))
def test_most_rounds_follow_the_better_linucb(selector_type):
    """Unbounded rewards are not normalised. With alpha = 300, LinUCB explores throughout."""
    horizon = 6000
    problem = ub.Problem(ub.Finite(3), ub.Box((-1, -1), (1, 1)), (-np.inf, np.inf))
    learners = [ub.LinUCB(alpha=300), ub.LinUCB(alpha=0.5)]
    selector = selector_type(learners).bind(problem.for_horizon(horizon))
    fractions = []
    for seed in range(8):
        generator = np.random.default_rng(seed)
        features = generator.uniform(-1, 1, (horizon, 2))
        rewards = features @ [[1, 0, -1], [0, 1, -1]] + generator.normal(0, 0.5, (horizon, 3))
        choice_uniforms, *tie_uniforms = generator.random((3, horizon))
        noise = choice_uniforms, tuple(tie_uniforms)
        followed = play(selector, rewards, features=features, noise=noise)["followed"]
        fractions.append(followed[horizon // 2 :].mean())
    assert np.mean(fractions) - 4 * compute_standard_error(fractions) > 0.8


@pytest.mark.parametrize(
    ("selector_type", "names"),
    [
        (ub.Corral, ["followed", "rho"]),
        (ub.D3RB, ["followed", "plays", "coefficients"]),
        (ub.ED2RB, ["followed", "plays", "coefficients"]),
    ],
)
def test_the_labels_name_each_learner(selector_type, names):
    expected = dict.fromkeys(names, ("learner 0", "learner 1", "learner 2"))
    assert selector_type(LEARNERS).diagnostic_labels == expected
