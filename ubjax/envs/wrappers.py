"""The base of environments that wrap another, and two wrappers that leave its rewards unchanged."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax

from ubjax.core import validation
from ubjax.core.interfaces import Environment, Observation
from ubjax.core.module import derived, parameter, static
from ubjax.core.problem import Problem
from ubjax.policies.family import Family, Policy, check_policies


class Wrapper(Environment):
    """Forwards every method to `env`. A subclass overrides those that it changes."""

    env: Environment = parameter(check=validation.instance(Environment))

    def _adapt_problem(self, problem: Problem) -> Problem:
        """The wrapper's problem, given that of `env`."""
        return problem

    @property
    def problem(self) -> Problem:
        return self._adapt_problem(self.env.problem)

    def problem_for(self, horizon: int) -> Problem:
        return self._adapt_problem(self.env.problem_for(horizon))

    @property
    def context_noise(self) -> Any:
        return self.env.context_noise

    @property
    def reward_noise(self) -> Any:
        return self.env.reward_noise

    def init(self, key: jax.Array) -> Any:
        return self.env.init(key)

    def observe(self, state: Any, round: jax.Array, noise: Any) -> tuple[Any, Observation]:
        return self.env.observe(state, round, noise)

    def reward(
        self, state: Any, observation: Observation, action: jax.Array, noise: Any
    ) -> jax.Array:
        return self.env.reward(state, observation, action, noise)

    def update(
        self, state: Any, observation: Observation, action: jax.Array, reward: jax.Array
    ) -> Any:
        return self.env.update(state, observation, action, reward)

    def mean_rewards(self, state: Any, observation: Observation) -> jax.Array:
        return self.env.mean_rewards(state, observation)

    def mean(self, state: Any, observation: Observation, action: jax.Array) -> jax.Array:
        return self.env.mean(state, observation, action)

    def best_action(self, state: Any, observation: Observation) -> jax.Array | None:
        return self.env.best_action(state, observation)

    def supremum(self, state: Any, observation: Observation) -> jax.Array:
        return self.env.supremum(state, observation)

    def comparators(self, state: Any, observation: Observation) -> jax.Array:
        return self.env.comparators(state, observation)


class FullFeedback(Wrapper):
    """`env`, with its best action passed to the learner's `update` as the observation's `label`.

    Bandit learners ignore the label.

    Attributes:
        env: an environment that has a best action in every round.
    """

    def _adapt_problem(self, problem: Problem) -> Problem:
        return dataclasses.replace(problem, full_feedback=True)


class AgainstPolicies(Wrapper):
    """`env`, with the given policies as the comparators of `hindsight_regret`.

    Attributes:
        env: any environment.
        policies: a non-empty list of functions f(features) -> action.
    """

    policies: Sequence[Policy] = static(check=check_policies)
    family: Family = derived()

    def __post_init__(self) -> None:
        super().__post_init__()
        policies = validation.sequence("AgainstPolicies: policies", self.policies)
        self.set_fields(family=Family(policies, self.env.problem))

    def comparators(self, state: Any, observation: Observation) -> jax.Array:
        return self.family.all(observation)
