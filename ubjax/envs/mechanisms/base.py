"""The interfaces of reward mechanisms, and mixins that the built-in ones share."""

import abc
from typing import Any, Self

import chex
import jax
import jax.numpy as jnp

from ubjax.contexts.fingerprint import compute_fingerprint
from ubjax.contexts.partitions import find_cell
from ubjax.core import validation
from ubjax.core.interfaces import Observation
from ubjax.core.module import Module, derived, parameter, static
from ubjax.core.spaces import Box, Finite, Space, check_space
from ubjax.core.unit_cube import UnitCubeTransform
from ubjax.envs import laws
from ubjax.envs.processes.base import Undeclared
from ubjax.numerics.hashing import mix_bits
from ubjax.numerics.noise import to_uniform


class Mechanism(Module, abc.ABC):
    """The mean rewards of finitely many actions, as a function of the context.

    A subclass defines `mean_rewards`, and `init` if that function is random.

    Example:
        >>> class Opposite(ub.envs.mechanisms.Mechanism):
        ...     def mean_rewards(self, instance, observation):
        ...         return jnp.append(observation.features, 1 - observation.features)
        >>> ub.envs.Contextual(ub.envs.processes.IID(), Opposite()).problem.num_actions
        2
    """

    @property
    def default_law(self) -> laws.Law:
        """The law that `Contextual` uses if it is given none."""
        return laws.Bernoulli()

    def for_contexts(self, space: Box) -> Self:
        """Adapts the mechanism to a context space. `Contextual` calls it on construction.

        Args:
            space: the box that contains the features.

        Returns:
            The adapted copy; by default the mechanism itself.
        """
        return self

    def init(self, key: jax.Array) -> Any:
        """Draws an instance: the random parameters that stay fixed during one seed's run.

        Args:
            key: a JAX random key.

        Returns:
            Any pytree; by default None.
        """
        return None

    @abc.abstractmethod
    def mean_rewards(self, instance: Any, observation: Observation) -> jax.Array:
        """Computes the means of all actions.

        Args:
            instance: the result of `init`.
            observation: this round's context.

        Returns:
            The mean reward of each action, [K].
        """


class Pointwise(Mechanism):
    """A mechanism for any action space, which computes the mean of one action at a time.

    A subclass defines `mean`. With infinitely many actions it also defines `best_action`, or
    `supremum` if no action is the best.

    Attributes:
        actions: the action space.
    """

    actions: Space = static(check=check_space)

    @abc.abstractmethod
    def mean(self, instance: Any, observation: Observation, action: jax.Array) -> jax.Array:
        """Computes the mean of one action.

        Args:
            instance: the result of `init`.
            observation: this round's context.
            action: an integer, or a vector in a box.

        Returns:
            The mean reward, a scalar.
        """

    def best_action(self, instance: Any, observation: Observation) -> jax.Array | None:
        """Finds an action with the greatest mean.

        Args:
            instance: the result of `init`.
            observation: this round's context.

        Returns:
            The action, or by default None, for a mechanism that has no best action.
        """
        return None

    def supremum(self, instance: Any, observation: Observation) -> jax.Array:
        """Computes the least upper bound of the means, from which regret is measured.

        Args:
            instance: the result of `init`.
            observation: this round's context.

        Returns:
            A scalar; by default the mean of `best_action`.
        """
        best = self.best_action(instance, observation)
        if best is None:
            raise NotImplementedError(f"{type(self).__name__} must define best_action or supremum")
        return self.mean(instance, observation, best)

    def mean_rewards(self, instance: Any, observation: Observation) -> jax.Array:
        action_count = validation.instance(Finite)("actions", self.actions).size
        actions = jnp.arange(action_count, dtype=jnp.int32)
        return jax.vmap(lambda action: self.mean(instance, observation, action))(actions)


class BoundedMechanism(Mechanism):
    """A mechanism whose means lie from `low` to `high`."""

    high: float = parameter(0.8, check=validation.real(), kw_only=True)
    low: float = parameter(0.2, check=validation.real(), kw_only=True)

    def _interpolate_mean(self, fraction: jax.Array) -> jax.Array:
        mean = self.low + fraction * (self.high - self.low)  # Rounding may take it past `high`.
        return jnp.clip(mean, jnp.minimum(self.low, self.high), jnp.maximum(self.low, self.high))


class HashedMechanism(Mechanism):
    """A mechanism whose random numbers are a keyed hash of the context, so that none is stored.

    The instance is the hash key: three uint32 values.
    """

    def init(self, key: jax.Array) -> jax.Array:
        return jax.random.bits(key, (3,), jnp.uint32)

    def _hash_context(self, hash_key: jax.Array, observation: Observation) -> jax.Array:
        """32 random bits that depend only on `hash_key` and the context."""
        chex.assert_shape(hash_key, (3,))
        fingerprint = compute_fingerprint(observation)
        bits = mix_bits(fingerprint[0] ^ hash_key[0])
        bits = mix_bits(bits + (fingerprint[1] ^ hash_key[1]))
        return mix_bits(bits + (fingerprint[2] ^ hash_key[2]))

    def _hash_to_uniforms(
        self, hash_key: jax.Array, observation: Observation, count: int
    ) -> jax.Array:
        """`count` uniform numbers that depend only on `hash_key` and the context."""
        salts = mix_bits(hash_key[0] + jnp.arange(count, dtype=jnp.uint32))
        return to_uniform(mix_bits(self._hash_context(hash_key, observation) ^ salts))


class CellwiseMechanism(HashedMechanism):
    """Hashes the context's cell, one of 2^depth, instead of the context, unless `depth` is None."""

    depth: int | None = static(
        2, check=validation.optional(validation.integer(0, 24)), kw_only=True
    )
    unit_cube: UnitCubeTransform = derived()

    def for_contexts(self, space: Box) -> Self:
        if isinstance(space, Undeclared) and self.depth:
            raise ValueError(
                f"{type(self).__name__} with depth={self.depth} partitions the context space, "
                "but the process declares none: use processes.Function(contexts, space=...)"
            )
        return self.replace_unchecked(unit_cube=space.unit_cube)

    def _hash_context(self, hash_key: jax.Array, observation: Observation) -> jax.Array:
        if self.depth is not None:
            cell = find_cell(self.unit_cube, observation, self.depth)
            observation = Observation(round=observation.round, context_id=cell)
        return super()._hash_context(hash_key, observation)
