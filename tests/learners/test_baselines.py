"""Properties and input validation that the most used learners share."""

import dataclasses
import math

import numpy as np
import pytest

import ubjax as ub
from tests.harness import assert_mean_is, play
from tests.learners.helpers import UNBOUNDED, get_class_name, sample_next_actions

PROBLEM = ub.Problem(ub.Finite(4), ub.Box.unit(2), max_contexts=32)
MASKABLE = [
    ub.Uniform(),
    ub.Exp3(),
    ub.Exp3IX(),
    ub.UCB1(),
    ub.ThompsonBeta(),
    ub.LinUCB(),
    ub.PerContext(ub.Exp3()),
]
LEARNERS = [*MASKABLE, ub.UniversalRule(warmup_exponent=2)]


@pytest.mark.parametrize("learner", MASKABLE, ids=get_class_name)
def test_four_equal_arms_get_equal_first_pulls(learner):
    assert_mean_is(np.eye(4)[sample_next_actions(learner.bind(PROBLEM), [])], 1 / 4)


def test_the_universal_rules_first_pull_is_half_uniform_and_half_its_first_policy():
    """Round 1 explores each strategy with probability 1/2, and policy 1 is the constant 0."""
    first_pulls = np.eye(4)[sample_next_actions(ub.UniversalRule().bind(PROBLEM), [])]
    assert_mean_is(first_pulls, [5 / 8, 1 / 8, 1 / 8, 1 / 8])


def play_fixed_rewards(learner):
    generator = np.random.default_rng(0)
    features = generator.random((32, 2))[generator.integers(32, size=600)]
    rewards = generator.random((600, 4)) * np.linspace(0.5, 1, 4)
    return play(learner.bind(PROBLEM), rewards, features=features)["action"]


OTHER_VALUES = {
    "rate_factor": 2.0,
    "exploration": 1.0,
    "alpha": 3.0,
    "beta": 3.0,
    "ridge": 3.0,
    "learner": ub.UCB1(),
    "capacity": 4,
    "policies": [lambda features: 3],
    "warmup_exponent": 32,
    "penalty": 0.0,
    "exploration_exponent": 0.4,
    "num_policies": 2,
}


@pytest.mark.parametrize(
    ("learner", "setting"),
    [
        pytest.param(
            learner,
            field.name,
            id=f"{get_class_name(learner)}.{field.name}",
            marks=[pytest.mark.slow] if isinstance(learner, ub.UniversalRule) else [],
        )
        for learner in LEARNERS
        for field in dataclasses.fields(learner)
        if field.init and field.name != "net_budget"  # It only acts in a box: see test_nets.py.
    ],
)
def test_every_hyper_parameter_changes_the_actions(learner, setting):
    changed = dataclasses.replace(learner, **{setting: OTHER_VALUES[setting]})
    assert (play_fixed_rewards(changed) != play_fixed_rewards(learner)).any()


@pytest.mark.parametrize("learner", MASKABLE, ids=get_class_name)
def test_only_available_actions_are_played(learner):
    """The masked actions are the ones that have the greatest rewards."""
    generator = np.random.default_rng(0)
    mask = generator.random((500, 4)) < [0.1, 0.5, 0.5, 0.5]
    mask[~mask.any(1), 3] = True
    bound = learner.bind(dataclasses.replace(PROBLEM, masked=True))
    rewards = np.tile([1, 0.5, 0, 0], (500, 1))
    actions = play(bound, rewards, features=np.ones((500, 2)), mask=mask)["action"]
    assert mask[np.arange(500), actions].all()
    assert set(actions) == {0, 1, 2, 3}


@pytest.mark.parametrize("actions", [ub.Countable(), ub.Box.unit(1)])
@pytest.mark.parametrize("learner", MASKABLE, ids=get_class_name)
def test_infinitely_many_actions_are_rejected(learner, actions):
    with pytest.raises(ub.UnsuitableProblemError, match="needs finitely many actions"):
        learner.bind(dataclasses.replace(PROBLEM, actions=actions))


@pytest.mark.parametrize(
    ("learner", "change", "cause"),
    [
        (ub.Exp3(), {"reward_range": UNBOUNDED}, "Exp3 needs bounded rewards"),
        (ub.Exp3IX(), {"reward_range": (0, math.inf)}, "Exp3IX needs bounded rewards"),
        (ub.ThompsonBeta(), {"reward_range": UNBOUNDED}, "ThompsonBeta needs bounded rewards"),
        (ub.UniversalRule(), {"reward_range": UNBOUNDED}, "UniversalRule needs bounded rewards"),
        (ub.PerContext(ub.Exp3()), {"reward_range": UNBOUNDED}, "Exp3 needs bounded rewards"),
        (ub.LinUCB(), {"features": ub.Box.unit(0)}, "LinUCB needs features"),
        (ub.UniversalRule(), {"actions": ub.Countable()}, "many actions or a bounded box"),
        (ub.UniversalRule(), {"actions": ub.Box([0], [math.inf])}, "actions or a bounded box"),
        (ub.UniversalRule(), {"masked": True}, "needs every action to be available"),
        (ub.UniversalRule(), {"max_contexts": None}, "table cannot be sized"),
        (ub.PerContext(ub.Exp3()), {"max_contexts": 10**9}, "table holds at most"),
    ],
)
def test_an_unsuitable_problem_is_rejected_with_its_cause(learner, change, cause):
    with pytest.raises(ub.UnsuitableProblemError, match=cause):
        learner.bind(dataclasses.replace(PROBLEM, **change))


@pytest.mark.parametrize(
    ("learner_class", "setting", "value", "rule"),
    [
        (ub.LinUCB, "ridge", 0, "above 0"),
        (ub.LinUCB, "ridge", 1e-60, "above 0"),
        (ub.LinUCB, "alpha", -1, "at least 0"),
        (ub.Exp3, "rate_factor", math.nan, "finite"),
        (ub.Exp3IX, "exploration", "high", "a number"),
        (ub.UCB1, "exploration", math.inf, "finite"),
        (ub.ThompsonBeta, "beta", 0, "above 0"),
        (ub.UniversalRule, "warmup_exponent", 0, "from 1"),
        (ub.UniversalRule, "warmup_exponent", 2.5, "an integer"),
        (ub.UniversalRule, "penalty", -1, "at least 0"),
        (ub.UniversalRule, "exploration_exponent", 0.6, "at most 0.5"),
        (ub.UniversalRule, "num_policies", 0, "from 1"),
        (ub.UniversalRule, "num_policies", lambda doublings: doublings, "from 1"),
        (ub.UniversalRule, "policies", [0, 1], "a list of functions"),
        (ub.UniversalRule, "capacity", 0, "from 1"),
        (ub.UniversalRule, "net_budget", -1, "at least 0"),
        (ub.UniversalRule, "net_budget", 10_001, "at most 10000"),
        (ub.PerContext, "learner", ub.Exp3, r"write Exp3\(\)"),
    ],
)
def test_a_bad_setting_is_rejected_by_name(learner_class, setting, value, rule):
    with pytest.raises(
        (TypeError, ValueError), match=f"{learner_class.__name__}: {setting} must .*{rule}"
    ):
        learner_class(**{setting: value}).bind(PROBLEM)
