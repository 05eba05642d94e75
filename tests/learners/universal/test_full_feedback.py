"""The rule of the remark after Proposition 3.2."""

import functools
from typing import NamedTuple

import jax
import numpy as np
import pytest

import ubjax as ub
from tests.harness import assert_same_decisions, play
from tests.reference import dense, restarts
from tests.slow_cases import mark_slow_except

HORIZON = 3000
FEATURES = ub.Box.unit(1)


def ignore_action(row, action):
    """Any reward will do, as the rule uses only labels."""
    return row


def compute_zero_one_loss(prediction, label):
    return prediction != label


def compute_max_error(prediction, label):
    return min(np.abs(np.subtract(prediction, label)).max(), 1)


def select_right_third(features):
    return (features[0] > 2 / 3) * 2


def label_four_steps(x):
    return np.int32(4 * x[:, 0] ** 2)


def label_curve(x):
    return np.column_stack([4 * x**2, x])


class Case(NamedTuple):
    actions: object
    compute_labels: object
    compute_loss: object
    policies: tuple = ()
    delay: int = 0
    margin: float = 0.0  # if not 0, the run is in float32


CASES = {
    "finite, user policies": Case(
        ub.Finite(4), label_four_steps, compute_zero_one_loss, (select_right_third,)
    ),
    "countable, float32": Case(
        ub.Countable(), label_four_steps, compute_zero_one_loss, margin=0.002
    ),
    "box": Case(ub.Box([0, 0], [4, 1]), label_curve, compute_max_error),
    "delayed labels": Case(ub.Finite(4), label_four_steps, compute_zero_one_loss, delay=25),
}


@pytest.mark.parametrize("case", mark_slow_except(CASES, "box", "delayed labels"))
def test_every_decision_matches_the_reference(case):
    """Half the rounds use 40 contexts, so repeated and new contexts interleave throughout."""
    actions, compute_labels, compute_loss, policies, delay, margin = case
    generator = np.random.default_rng(0)
    ids = generator.integers(generator.choice([40, 10**4], HORIZON))
    contexts = generator.random((10**4, 1), np.float32)[ids]
    labels = compute_labels(contexts.astype(float))

    @functools.cache
    def evaluate_expert(index, x):
        if index < len(policies):
            return policies[index](x)
        return dense.evaluate_policy(index - len(policies), x, actions, FEATURES)

    expected, uniforms = restarts.run_rule(
        restarts.FullFeedbackRule(evaluate_expert, compute_loss),
        map(tuple, contexts.tolist()),
        lambda t, action: labels[t],
        delay=delay,
        margin=margin,
    )
    assert 0.4 < expected["remembered"].mean() < 0.6
    problem = ub.Problem(actions, FEATURES, full_feedback=True).for_horizon(HORIZON)
    with jax.enable_x64(margin == 0):
        rule = ub.FullFeedbackRule(policies).bind(problem)
        observed = {"features": contexts, "label": labels}
        actual = play(
            rule, np.zeros(HORIZON), pay=ignore_action, noise=uniforms, delay=delay, **observed
        )
    assert_same_decisions(actual, expected)


def test_an_evicted_context_is_predicted_and_never_gets_the_label_of_another():
    ids = np.random.default_rng(0).integers(40, size=500)
    problem = ub.Problem(ub.Countable(), full_feedback=True).for_horizon(500)
    rule = ub.FullFeedbackRule(capacity=8).bind(problem)
    actual = play(rule, np.zeros(500), pay=ignore_action, context_id=ids, label=1000 + ids)
    remembered = actual["remembered"] == 1
    assert 0 < remembered.sum() < 500 - 40
    np.testing.assert_array_equal(actual["action"][remembered], 1000 + ids[remembered])
    assert (actual["action"][~remembered] < 1000).all()


@pytest.mark.parametrize(
    ("settings", "problem", "cause"),
    [
        ({}, {}, "needs to be shown labels: wrap the environment in envs.FullFeedback"),
        ({}, {"full_feedback": True, "masked": True}, "needs every action to be available"),
        ({"policies": select_right_third}, {}, "policies must be a list of functions"),
        ({"capacity": 0}, {}, "capacity must be from 1"),
    ],
)
def test_invalid_input_is_rejected_with_its_cause(settings, problem, cause):
    with pytest.raises((TypeError, ValueError), match=f"FullFeedbackRule:? {cause}"):
        ub.FullFeedbackRule(**settings).bind(ub.Problem(ub.Finite(2), max_contexts=9, **problem))


def test_an_update_without_a_label_is_rejected():
    rule = ub.FullFeedbackRule().bind(ub.Problem(ub.Finite(2), max_contexts=1, full_feedback=True))
    with pytest.raises(ValueError, match="needs an Observation with its label"):
        play(rule, np.ones((3, 2)))
