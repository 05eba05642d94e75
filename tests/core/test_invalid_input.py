"""Invalid modules, spaces and problems raise errors that name the cause."""

import dataclasses

import numpy as np
import pytest

import ubjax as ub
from tests.core.stubs import (
    ARMS,
    ConstantRewards,
    FirstAction,
    assert_rejected,
    make_variant,
)
from ubjax.envs import (
    Bernoulli,
    Gaussian,
)

INVALID_VALUES = {
    r"ridge must be finite and above 0": lambda: ub.LinUCB(ridge=0),
    r"alpha must be finite and at least 0": lambda: ub.LinUCB().replace(alpha=-1),
    r"Exp4 is already bound: replace its depth before": lambda: (
        ub.Exp4().bind(ARMS.problem).replace(depth=1)
    ),
    r"Arbe is already bound: replace its learners": lambda: (
        ub.Arbe([ub.Exp4()]).bind(ARMS.problem).replace(learners=[ub.Exp4()])
    ),
    r"size must be from 1": lambda: ub.Finite(0),
    r"Box needs two vectors with low <= high": lambda: ub.Box([1], [0]),
    r"reward_range needs low < high": lambda: ub.Problem(ub.Finite(2), reward_range=(1, 1)),
    r"not bound yet": lambda: ub.UCB1().init(None),
}
INVALID_TYPES = {
    r"alpha must be a number, got '1'": lambda: ub.LinUCB(alpha="1"),
    r"LinUCB has no field 'alpah'": lambda: ub.LinUCB().replace(alpah=1),
    r"actions must be Finite, Countable or Box": lambda: ub.Problem(3),
}


@pytest.mark.parametrize("message", [*INVALID_VALUES, *INVALID_TYPES])
def test_an_invalid_argument_is_rejected_on_construction(message):
    with pytest.raises(ValueError if message in INVALID_VALUES else TypeError, match=message):
        (INVALID_VALUES | INVALID_TYPES)[message]()


def test_a_checked_module_is_immutable():
    means = np.array([0.5, 0.5])
    env = Bernoulli(means)
    means[0] = 7
    assert env.means[0] == 0.5
    with pytest.raises(dataclasses.FrozenInstanceError):
        env.means = means


@pytest.mark.parametrize(
    ("learner", "env", "message"),
    [
        (ub.Exp3(), Gaussian([0, 1]), "Exp3 needs bounded rewards"),
        (ub.PerContext(ub.Exp3()), Gaussian([0, 1]), "Exp3 needs bounded rewards"),
        (ub.LinUCB(), ARMS, "LinUCB needs features"),
        (
            ub.UCB1(),
            make_variant(ConstantRewards, problem=ub.Problem(ub.Countable())),
            "finitely many actions",
        ),
    ],
)
def test_an_unsuitable_learner_is_rejected(learner, env, message):
    assert_rejected(ub.UnsuitableProblemError, message, learner, env)


@pytest.mark.parametrize(
    ("interface", "stub", "missing"),
    [
        *((ub.Learner, FirstAction, name) for name in ("init", "act", "update")),
        *((ub.Environment, ConstantRewards, name) for name in ("problem", "reward")),
    ],
)
def test_a_missing_abstract_method_is_named(interface, stub, missing):
    members = {name: getattr(stub, name) for name in interface.__abstractmethods__ - {missing}}
    with pytest.raises(TypeError, match=f"Broken .* abstract method '{missing}'"):
        make_variant(interface, **members)


def test_missing_mean_rewards_are_named():
    env = make_variant(ConstantRewards, mean_rewards=ub.Environment.mean_rewards)
    assert_rejected(NotImplementedError, "Broken must define mean_rewards", env=env)


def test_reading_a_setting_of_a_swept_module_names_the_class():
    with pytest.raises(
        AttributeError, match="`exploration`: this UCB1 was constructed with a Sweep"
    ):
        _ = ub.UCB1(ub.Sweep([1, 2])).exploration
