"""Mechanisms for any space of actions."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp

from ubjax.core import validation
from ubjax.core.conformance import check_array, convert_action
from ubjax.core.interfaces import Observation
from ubjax.core.module import parameter, static
from ubjax.core.spaces import Box, Finite
from ubjax.envs.mechanisms.base import BoundedMechanism, CellwiseMechanism, Pointwise

FeatureFunction = Callable[[jax.Array], Any]
_check_optional_function = validation.optional(validation.function)


class ActionFunction(Pointwise):
    """A user-defined function of the features and one action as a mechanism.

    With infinitely many actions, regret needs exactly one of `best` and `greatest`.

    Attributes:
        actions: the action space.
        means: a function f(features, action) -> the mean reward.
        best: a function f(features) -> an action with the greatest mean.
        greatest: a function f(features) -> the supremum of the means, which no action need attain.
    """

    means: Callable[[jax.Array, jax.Array], Any] = static(check=validation.function)
    best: FeatureFunction | None = static(None, check=_check_optional_function, kw_only=True)
    greatest: FeatureFunction | None = static(None, check=_check_optional_function, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.best is None) == (self.greatest is None) and not isinstance(self.actions, Finite):
            given = "neither" if self.best is None else "both"
            raise TypeError(
                f"ActionFunction on {self.actions} needs exactly one of best= and greatest=, "
                f"got {given}"
            )

    def mean(self, instance: None, observation: Observation, action: jax.Array) -> jax.Array:
        return _convert_scalar("means", self.means(observation.features, action))

    def best_action(self, instance: None, observation: Observation) -> jax.Array | None:
        if self.best is None:
            return None
        return convert_action("best", self.best(observation.features), self.actions)

    def supremum(self, instance: None, observation: Observation) -> jax.Array:
        if self.greatest is None:
            return super().supremum(instance, observation)
        return _convert_scalar("greatest", self.greatest(observation.features))


def _convert_scalar(name: str, value: Any) -> jax.Array:
    scalar = jnp.squeeze(jnp.asarray(value, float))
    check_array(f"ActionFunction: the result of {name}", scalar, ())
    return scalar


class Peak(Pointwise, BoundedMechanism, CellwiseMechanism):
    """The mean is a bell curve around the best action, and so uniformly continuous in the action.

    mean = low + (high - low) exp(-|action - best action|^2 / (2 width^2))

    Attributes:
        actions: the action space.
        best: a function f(features) -> the best action. By default that is random in each cell:
            uniform in a finite set, n with probability 2^-(n+1) among the integers, and in a box
            uniform after the transform to the unit cube.
        width: the standard deviation of the bell curve.
        depth: without `best`, there are 2^depth cells. With None, each context is a cell.
        high: the mean of the best action.
        low: the limit of the mean far from the best action.
    """

    best: FeatureFunction | None = static(None, check=_check_optional_function)
    width: float = parameter(0.25, check=validation.positive)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not any(isinstance(bound, jax.core.Tracer) for bound in (self.low, self.high)):
            validation.real(self.low)("Peak: high", self.high)

    def for_contexts(self, space: Box) -> Self:
        return self if self.best else super().for_contexts(space)

    def best_action(self, instance: jax.Array, observation: Observation) -> jax.Array:
        if self.best is not None:
            return convert_action("best", self.best(observation.features), self.actions)
        if isinstance(self.actions, Box):
            unit_point = self._hash_to_uniforms(instance, observation, self.actions.dimension)
            return self.actions.at(unit_point)
        bits = self._hash_context(instance, observation)
        if isinstance(self.actions, Finite):
            return (bits % self.actions.size).astype(jnp.int32)
        return jax.lax.clz(bits).astype(jnp.int32)  # The count of leading zeros is geometric.

    def mean(self, instance: jax.Array, observation: Observation, action: jax.Array) -> jax.Array:
        scaled_offset = (action - self.best_action(instance, observation)) / self.width
        return self._interpolate_mean(jnp.exp(-jnp.sum(scaled_offset**2) / 2))
