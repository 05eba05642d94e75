import math

import jax
import numpy as np
import pytest

import ubjax as ub
from tests.harness import play
from tests.learners.selection.arbe_cases import POLICIES, PROBLEM, SWITCHING_CASE, parametrize_modes
from tests.reference import arbe, classic
from tests.reference.feedback_queue import FeedbackQueue


@parametrize_modes
def test_every_decision_matches_the_reference(margin, delay):
    """Links and a dropped policy are compared inside `Arbe` and `ArbeGap`."""
    contexts, rewards = SWITCHING_CASE.generate_data()
    for settings in ({"rho": 1.0}, {"rho": 0.25, "rate_factor": 2.0}):
        reference = arbe.Exp4(POLICIES, 3, **settings)
        policy_sampler = classic.Sampler(1, margin)
        observation_sampler = classic.Sampler(2, margin)
        queue = FeedbackQueue(delay)
        rows = []
        for context, row in zip(contexts, rewards, strict=True):
            policy, learn = reference.propose(context, policy_sampler)
            action = POLICIES[policy](context)
            is_observed = observation_sampler.sample([reference.rho, 1 - reference.rho]) == 0
            queue.submit(learn, row[action], is_observed)
            uniforms = policy_sampler.uniform, observation_sampler.uniform
            rows.append((policy, action, reference.probability, *uniforms))
        policies, actions, probabilities, *noise = np.transpose(rows)
        with jax.enable_x64(margin == 0):
            learner = ub.Exp4(POLICIES, **settings).bind(PROBLEM)
            actual = play(
                learner, 3 + 2 * rewards, features=contexts, noise=tuple(noise), delay=delay
            )
        np.testing.assert_array_equal(actual["policy"], policies)
        np.testing.assert_array_equal(actual["action"], actions)
        np.testing.assert_allclose(actual["probability"], probabilities, 0, margin / 100 or 1e-10)


def test_its_policies_precede_its_experts():
    learner = ub.Exp4([lambda x: 2], lambda index, observation: 1 - index, 2).bind(PROBLEM)
    actual = play(learner, np.ones((50, 3)), features=np.zeros((50, 1)))
    assert set(zip(actual["policy"], actual["action"], strict=True)) == {(0, 2), (1, 1), (2, 0)}


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: ub.Exp4(POLICIES[0]), TypeError, "policies must be a list of functions"),
        (lambda: ub.Exp4(experts=max), TypeError, "experts and num_experts together"),
        (lambda: ub.Exp4(num_experts=2), TypeError, "experts and num_experts together"),
        (lambda: ub.Exp4((), max, 2, depth=1), TypeError, "experts or a depth, not both"),
        (lambda: ub.Exp4(depth=5), ValueError, "depth must be from 0 to 4"),
        (lambda: ub.Exp4(rho=0), ValueError, "rho must be .* above 0"),
    ],
)
def test_invalid_arguments_are_rejected(build, error, message):
    with pytest.raises(error, match=message):
        build()


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (ub.Problem(ub.Box.unit(1)), "Exp4 needs finitely many actions"),
        (ub.Problem(ub.Finite(2), reward_range=(0, math.inf)), "Exp4 needs bounded rewards"),
        (ub.Problem(ub.Finite(2), masked=True), "Exp4 needs every action to be available"),
        (ub.Problem(ub.Finite(6)), r"depth 3 has 6\^8 dense policies"),
    ],
)
def test_unsuitable_problems_are_rejected(problem, message):
    with pytest.raises(ub.UnsuitableProblemError, match=message):
        ub.Exp4(depth=3).bind(problem)
