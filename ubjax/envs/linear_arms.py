"""Linear bandits on a fixed, finite set of action vectors."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core import validation
from ubjax.core.conformance import check_array
from ubjax.core.interfaces import Observation
from ubjax.core.module import Module, derived, parameter, static
from ubjax.core.problem import Problem
from ubjax.core.spaces import Box, Finite
from ubjax.envs import laws
from ubjax.envs.rounds import check_horizon
from ubjax.numerics.sums import dot


class Schedule(Module):
    """A user-defined function `weights(round)`, held in a static field."""

    weights: Callable[[jax.Array], Any] = static()


class LinearArms(laws.EnvironmentWithLaw):
    """No contexts; action a has the mean vectors[a] . w, for this round's weights w.

    Attributes:
        vectors: [K, d].
        weights: [d], for a stochastic bandit. For an oblivious adversary, [T, d] or a function of
            the round.
        law: the distribution of a reward given its mean; by default it is -1 or 1.

    Example:
        >>> env = ub.envs.LinearArms([[1, 0], [0, 1], [-1, 0]], weights=[0.5, -0.25])
        >>> env.problem.num_actions, env.problem.action_features.dimension
        (3, 2)
    """

    vectors: np.ndarray = parameter(check=validation.array("actions", "dimension"))
    weights: Any
    law: laws.Law = parameter(laws.Signs(), check=validation.instance(laws.Law))
    known_problem: Problem = derived(static=True)  # built once, while `vectors` is not traced
    context_noise = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if callable(self.weights):
            self.set_fields(weights=Schedule(self.weights))
        elif not isinstance(self.weights, Schedule):
            self.set_fields(weights=self._check_weight_array())
        problem = Problem(
            Finite(len(self.vectors)),
            reward_range=self.law.reward_range,
            max_contexts=1,
            action_features=Box.around(self.vectors),
            action_vectors=self.vectors,  # type: ignore[arg-type]
        )
        self.set_fields(known_problem=problem)

    def _check_weight_array(self) -> np.ndarray:
        name = type(self).__name__
        # An object array gives the rank even of a ragged list, which `validation.array` rejects.
        rank = getattr(self.weights, "ndim", 0) or np.array(self.weights, object).ndim
        axes = ("rounds", "dimension") if rank > 1 else ("dimension",)
        weights = validation.array(*axes)(f"{name}: weights", self.weights)
        if weights.shape[-1] != self.vectors.shape[1]:
            raise ValueError(
                f"{name}: weights must have the dimension of vectors, {self.vectors.shape[1]}, "
                f"got {weights.shape[-1]}"
            )
        if weights.ndim == 1:
            laws.check_computed_means(f"{name}: the means", self.vectors @ weights, self.law)
        return weights

    @property
    def problem(self) -> Problem:
        return self.known_problem

    def problem_for(self, horizon: int) -> Problem:
        if np.ndim(self.weights) == 2:
            check_horizon(f"{type(self).__name__}: weights", len(self.weights), horizon)
        return super().problem_for(horizon)

    @property
    def reward_law(self) -> laws.Law:
        return self.law

    def observe(self, state: Any, round: jax.Array, noise: None) -> tuple[Any, Observation]:
        return state, Observation(round=round, action_features=jnp.asarray(self.vectors))

    def _compute_weights(self, state: Any, round: jax.Array) -> jax.Array:
        if isinstance(self.weights, Schedule):
            weights = jnp.asarray(self.weights.weights(round), float)
            check_array(f"{type(self).__name__}: weights(round)", weights, self.vectors.shape[1:])
            return weights
        weights = jnp.asarray(self.weights)
        return weights if weights.ndim == 1 else weights[round - 1]

    def mean_rewards(self, state: Any, observation: Observation) -> jax.Array:
        return dot(self.vectors, self._compute_weights(state, observation.round))


class AdaptiveLinearArms(LinearArms):
    """`LinearArms` against an adversary that lowers the means of recently played directions.

    The weights are (1 - strength) w - strength m / max |vectors[a]|^2, where m is an exponential
    moving average of the vectors played. So means within [-1, 1] stay there.

    Attributes:
        vectors: [K, d].
        weights: w, as in `LinearArms`.
        law: the distribution of a reward given its mean. Its range must allow negative means.
        strength: from 0, for no adversary, to 1.
        memory: the time constant of m, in rounds: m += (vectors[action] - m) / memory.
    """

    strength: float = parameter(0.5, check=validation.real(0, 1))
    memory: float = parameter(100.0, check=validation.real(1))

    def init(self, key: jax.Array) -> jax.Array:
        """The state is the moving average m."""
        return jnp.zeros(self.vectors.shape[1])

    def _compute_weights(self, state: jax.Array, round: jax.Array) -> jax.Array:
        max_squared_norm = jnp.maximum(jnp.max(jnp.sum(self.vectors**2, 1)), jnp.finfo(float).tiny)
        oblivious_part = (1 - self.strength) * super()._compute_weights(state, round)
        return oblivious_part - self.strength * state / max_squared_norm

    def update(
        self, state: jax.Array, observation: Observation, action: jax.Array, reward: jax.Array
    ) -> jax.Array:
        return state + (jnp.asarray(self.vectors)[action] - state) / self.memory
