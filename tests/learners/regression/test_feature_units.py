"""Rules do not depend on the unit or the origin of unbounded features."""

import dataclasses

import numpy as np
import pytest

import ubjax as ub
from tests.learners.helpers import get_class_name
from tests.paths import STORED

ROW_COUNT = 300
FEATURES = np.random.default_rng(0).normal(size=(ROW_COUNT, 2))
LABELS = FEATURES.argmax(1)
PROBLEM = ub.Problem(ub.Finite(2), ub.Box.unbounded(2))


def record_actions(learner, features):
    agent = ub.Agent(learner, PROBLEM)
    for row, label in zip(features, LABELS, strict=True):
        action = agent.act(row)
        agent.update(action == label)
        yield action


@pytest.mark.parametrize(
    "learner",
    [
        ub.UCB(),
        pytest.param(ub.KernelUCB(size=16), marks=pytest.mark.slow),
        pytest.param(ub.BinnedUCB(0.5, depth=4), marks=pytest.mark.slow),
    ],
    ids=get_class_name,
)
def test_decisions_do_not_depend_on_units_or_origins(learner):
    expected = list(record_actions(learner, FEATURES))
    assert list(record_actions(learner, FEATURES * [1e-3, 100] + [0.005, -1000])) == expected
    assert np.mean(expected == LABELS) > 0.7


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        (ub.UCB(standardize=False), PROBLEM),
        (ub.UCB(ub.models.Ridge(raw=True)), PROBLEM),
        (ub.UCB(), dataclasses.replace(PROBLEM, standardized_features=True)),
    ],
)
def test_features_can_stay_unscaled(rule, problem):
    assert rule.bind(problem).model.problem.features == PROBLEM.features


def test_agent_of_format_1_continues_without_feature_scaling():
    """The expected values are those of the version that saved it."""
    agent = ub.Agent.load(STORED / "agent-1-unbounded-features.npz")
    for feature in (-3, 0.2, -0.2, -0.6, 0.6, 5):
        agent.update(agent.act([feature]) == (feature > 0))
    expected = [[0.13911125, -0.05969965], [0.18227093, 0.05087586]]
    np.testing.assert_allclose(agent.state.weights.value, expected, rtol=1e-5)
