"""A wrapper that makes some actions unavailable in each round."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core import conformance, validation
from ubjax.core.interfaces import Environment, Observation, restore_features
from ubjax.core.module import derived, static
from ubjax.core.problem import Problem
from ubjax.core.spaces import Box
from ubjax.envs.rounds import check_horizon
from ubjax.envs.wrappers import Wrapper
from ubjax.numerics.noise import Uniforms

# Some action's probability must be at least this, so that conditioning on it cannot underflow.
_MIN_PROBABILITY = 1e-30


class Masked(Wrapper):
    """`env`, with only some actions available in each round. Regret is to the best of those.

    Attributes:
        env: an environment with finitely many actions and no mask.
        available: the probability that each action is available, a number or [K]. The draws are
            independent, conditioned on at least one success. Or [T, K] booleans, a row per round.
        rule: instead of `available`, a function f(observation) -> [K] booleans.

    Example:
        >>> ub.envs.Masked(ub.envs.Bernoulli([0.3, 0.6]), available=0.8).problem.masked
        True
    """

    available: Any = None
    rule: Any = static(None, check=validation.optional(validation.function), kw_only=True)
    # [K], the CDF of the index of the first available action. None unless the masks are random.
    firsts: np.ndarray | None = derived()
    features: Box = derived(static=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        problem = self.env.problem
        problem.require(self, finite_actions=True, all_actions_available=True)
        self.set_fields(features=problem.features)
        if callable(self.available) and self.rule is None:
            self.set_fields(rule=self.available, available=None)
        if (self.available is None) == (self.rule is None):
            given = "neither" if self.rule is None else "both"
            raise TypeError(f"Masked needs either available or rule, got {given}")
        if self.rule is None:
            self._set_available(np.asarray(self.available), problem.num_actions)

    def _set_available(self, available: np.ndarray, action_count: int) -> None:
        name = "Masked: available"
        rows = validation.array("rounds", "actions")(name, np.atleast_2d(available))
        if available.ndim and available.shape[-1] != action_count:
            raise ValueError(
                f"{name} must have an entry per action, {action_count:,}, "
                f"got {available.shape[-1]:,}"
            )
        validation.require_within(name, rows, 0, 1)
        validation.require_within(
            name, rows.max(1), _MIN_PROBABILITY, 1, "leave some action available"
        )
        if available.ndim == 2:
            validation.require_within(
                name, rows % 1, 0, 0, "be True or False, when given for each round"
            )
            self.set_fields(available=rows.astype(bool))
        else:
            probabilities = np.broadcast_to(rows[0], action_count)
            none_before = np.cumprod(np.append(1, 1 - probabilities[:-1]))
            cumulative = np.cumsum(probabilities * none_before)
            self.set_fields(available=probabilities, firsts=cumulative / cumulative[-1])

    def _adapt_problem(self, problem: Problem) -> Problem:
        return dataclasses.replace(problem, masked=True)

    def problem_for(self, horizon: int) -> Problem:
        if np.ndim(self.available) == 2:
            check_horizon("Masked: available", len(self.available), horizon)
        return super().problem_for(horizon)

    @property
    def context_noise(self) -> Any:
        # The noise of `env` comes first, so that masking does not change its contexts.
        mask_noise = None if self.firsts is None else (Uniforms(), Uniforms(len(self.firsts)))
        return self.env.context_noise, mask_noise

    def observe(self, state: Any, round: jax.Array, noise: Any) -> tuple[Any, Observation]:
        env_noise, mask_noise = noise
        state, observation = self.env.observe(state, round, env_noise)
        if self.rule:
            mask = jnp.asarray(self.rule(restore_features(observation, self.features)))
            shape = jnp.shape(self.env.mean_rewards(state, observation))
            conformance.check_array("Masked: the result of rule", mask, shape, jnp.bool)
        elif self.firsts is None:
            mask = jnp.asarray(self.available)[round - 1]
        else:
            mask = self._draw_mask(*mask_noise)
        return state, dataclasses.replace(observation, mask=mask)

    def _draw_mask(self, first_uniform: jax.Array, action_uniforms: jax.Array) -> jax.Array:
        """Draws the first available action, then each later one independently: no rejection."""
        first = jnp.sum(jnp.asarray(self.firsts) <= first_uniform)
        actions = jnp.arange(len(action_uniforms))
        return (actions == first) | ((actions > first) & (action_uniforms < self.available))

    # `Wrapper` would forward these to `env`, which may ignore the mask.
    best_action = Environment.best_action
    supremum = Environment.supremum
    comparators = Environment.comparators
