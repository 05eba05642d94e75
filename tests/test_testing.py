"""The contract suite accepts all built-in types, and detects each kind of violation."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback

import ubjax as ub
from tests.cases import (
    ENVIRONMENT_OVERRIDES,
    ENVIRONMENTS,
    LEARNERS,
    POLICY_BASED_LEARNERS,
    RECURRING_USERS,
)
from tests.slow_cases import mark_slow_names_except
from ubjax.envs import Contextual, mechanisms, processes


@pytest.mark.parametrize("name", mark_slow_names_except(LEARNERS, "PerContext"))
def test_learner_conforms_with_late_rewards_and_masks(name):
    env = ub.envs.Delayed(ENVIRONMENT_OVERRIDES.get(name, RECURRING_USERS), [0, 3])
    if name not in POLICY_BASED_LEARNERS | {"Discretised"}:
        env = ub.envs.Masked(env, 0.9)
    ub.testing.check_learner(LEARNERS[name], env)


@pytest.mark.parametrize(
    "name", mark_slow_names_except(ENVIRONMENTS, "Bernoulli", "FullFeedback", "Batched")
)
def test_environment_conforms(name):
    ub.testing.check_environment(ENVIRONMENTS[name])


@pytest.mark.parametrize(
    ("package", "base", "covered"),
    [(ub, ub.Learner, LEARNERS), (ub.envs, ub.Environment, ENVIRONMENTS)],
)
def test_everything_exported_is_covered(package, base, covered):
    classes = {
        name: value for name in package.__all__ if isinstance(value := getattr(package, name), type)
    }
    exported = {name for name, cls in classes.items() if issubclass(cls, base) and cls != base}
    fields = [value for case in covered.values() for value in vars(case).values()]
    fields += [case.rule for case in covered.values() if hasattr(case, "rule")]
    parts = jax.tree.leaves(fields, is_leaf=lambda part: isinstance(part, base))
    wrapped = {type(part).__name__ for part in parts}
    assert exported <= covered.keys() | wrapped | {"BaseLearner", "Composed", "Wrapper"}


class WrongProbability(ub.Uniform):
    def act(self, state, observation, noise):
        return state, dataclasses.replace(
            super().act(state, observation, noise)[1], probability=0.5
        )


class Impure(ub.Uniform):
    def act(self, state, observation, noise):
        return state, ub.Decision(action=jnp.int32(next(COUNTER) % 3))


class RequiresPromptFeedback(ub.Uniform):
    def init(self, key):
        return jnp.zeros(2)  # decisions awaiting feedback, and a quotient

    def act(self, state, observation, noise):
        return state.at[0].add(1), super().act(state, observation, noise)[1]

    def update(self, state, observation, decision, reward):
        return jnp.stack([state[0] - 1, state[1] / (2 - state[0])])


class ImpureCallback(ub.Uniform):
    """Its trace is the same each time, and only XLA can compile it."""

    def act(self, state, observation, noise):
        action = io_callback(lambda: np.int32(next(COUNTER) % 3), jax.ShapeDtypeStruct((), "int32"))
        return state, ub.Decision(action=action)


COUNTER = itertools.count()


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (WrongProbability(), "reports probability 0.5 .* frequency 0.3"),
        (Impure(), "not pure"),
        pytest.param(ImpureCallback(), "not pure", marks=pytest.mark.slow),
        (RequiresPromptFeedback(), "feedback comes late"),
    ],
)
def test_a_learner_that_violates_the_interface_is_detected(learner, message):
    with pytest.raises(AssertionError, match=message):
        ub.testing.check_learner(learner)


def test_nan_scores_under_argmax_are_detected():
    class NaNScores(ub.Uniform):
        def init(self, key):
            return jnp.zeros(self.problem.num_actions)

        def act(self, pulls, observation, noise):
            return pulls, ub.Decision(action=jnp.argmax(pulls / pulls))

    with pytest.raises(ub.SimulationError, match="NaN"):
        ub.testing.check_learner(NaNScores())


class WrongMean(ub.envs.Bernoulli):
    def reward(self, *arguments):
        return 0.9 * super().reward(*arguments)


class UndeclaredRepeats(processes.InverseSqrt):
    repeats = False


class OutsideItsSpace(processes.IID):
    space = ub.Box([0.0], [0.5])


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (
            WrongMean([0.7, 0.7]),
            "declares the mean 0.7 for action ., but its average reward is 0.6",
        ),
        (Contextual(UndeclaredRepeats(), mechanisms.Threshold()), "repeats a context"),
        (Contextual(OutsideItsSpace(), mechanisms.Threshold()), "features outside"),
    ],
)
def test_an_environment_that_violates_the_interface_is_detected(env, message):
    with pytest.raises(AssertionError, match=message):
        ub.testing.check_environment(env)


class WrongBestAction(ub.envs.Bernoulli):
    action: int

    def best_action(self, state, observation):
        return self.action


@pytest.mark.parametrize(
    ("action", "message"),
    [(0, "mean is above that of the environment's best_action"), (2, "is not one of its actions")],
)
def test_a_wrong_best_action_stops_the_run(action, message):
    with pytest.raises(ub.SimulationError, match=message):
        ub.testing.check_environment(WrongBestAction([0.2, 0.7], action))
