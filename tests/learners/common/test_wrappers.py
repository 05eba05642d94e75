import dataclasses

import jax
import numpy as np
import pytest

import ubjax as ub
from tests.harness import draw_noise, play
from tests.learners.helpers import get_class_name

CONTEXT_COUNT, VISIT_COUNT = 6, 40
PROBLEM = ub.Problem(ub.Finite(3), ub.Box.unit(2), max_contexts=CONTEXT_COUNT)
GENERATOR = np.random.default_rng(0)
IDS = GENERATOR.permutation(np.repeat(np.arange(CONTEXT_COUNT), VISIT_COUNT))
FEATURES = GENERATOR.random((CONTEXT_COUNT, 2))[IDS]
REWARDS = GENERATOR.random((len(IDS), 3)) * GENERATOR.random((CONTEXT_COUNT, 3))[IDS]


def play_separate_copies(learner, ids, delay=0):
    """The actions of one copy per context, each given the noise of its context's rounds."""
    bound = learner.bind(PROBLEM.one_context())
    noise = draw_noise(bound, len(ids))
    actions = np.zeros(len(ids), int)
    for rounds in np.argsort(ids, stable=True).reshape(CONTEXT_COUNT, VISIT_COUNT):
        context_noise = jax.tree.map(lambda array, rounds=rounds: array[rounds], noise)
        played = play(
            bound, REWARDS[rounds], features=FEATURES[rounds], noise=context_noise, delay=delay
        )
        actions[rounds] = played["action"]
    return actions


@pytest.mark.parametrize(
    "learner",
    [
        ub.Exp3(),
        ub.UCB1(),
        pytest.param(ub.ThompsonBeta(), marks=pytest.mark.slow),
        ub.LinUCB(),
        ub.Uniform(),
        pytest.param(ub.UniversalRule.preset(), marks=pytest.mark.slow),
    ],
    ids=get_class_name,
)
def test_per_context_equals_independent_copies(learner):
    played = play(ub.PerContext(learner).bind(PROBLEM), REWARDS, features=FEATURES)
    np.testing.assert_array_equal(played["action"], play_separate_copies(learner, IDS))


@pytest.mark.parametrize("num_ids", [None, CONTEXT_COUNT], ids=["hashed", "direct"])
def test_delayed_feedback_reaches_the_copy_that_acted(num_ids):
    """The contexts cycle, so a delay of two cycles and one round is two visits for each copy."""
    ids = np.tile(np.arange(CONTEXT_COUNT), VISIT_COUNT)
    learner = ub.PerContext(ub.Exp3()).bind(dataclasses.replace(PROBLEM, num_ids=num_ids))
    played = play(learner, REWARDS, features=FEATURES, context_id=ids, delay=2 * CONTEXT_COUNT + 1)
    np.testing.assert_array_equal(played["action"], play_separate_copies(ub.Exp3(), ids, delay=2))


def test_delayed_feedback_for_an_evicted_context_updates_no_other():
    """Forty contexts have one loss each. The one that evicts them has none, so it stays uniform."""
    ids = np.minimum(np.arange(80), 40)
    learner = ub.PerContext(ub.Exp3(), capacity=1).bind(PROBLEM)
    rewards = np.tile(ids[:, None] == 40, 3)
    played = play(learner, rewards, features=FEATURES[:80], context_id=ids, delay=30)
    np.testing.assert_allclose(played["probability"], 1 / 3, rtol=1e-6)


@pytest.mark.parametrize("capacity", [CONTEXT_COUNT + 3, 1000])
def test_a_larger_capacity_changes_nothing(capacity):
    played = play(ub.PerContext(ub.Exp3(), capacity).bind(PROBLEM), REWARDS, features=FEATURES)
    np.testing.assert_array_equal(played["action"], play_separate_copies(ub.Exp3(), IDS))
