"""The counter-examples of the universal-learning paper of Blanchard, Hanneke and Jaillet.

Each proves that no rule can learn in some setting. Each seed draws a random instance, unless
`instance` fixes one, and except in `fair_gambles` the rewards have no other noise.

A needle is the one best action of a context. In a box of actions it is the top of a tent function,
so that the rewards are continuous.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core import validation
from ubjax.core.interfaces import Environment, Observation
from ubjax.core.module import static
from ubjax.core.spaces import Box, Countable, Finite, Space
from ubjax.envs import laws, processes
from ubjax.envs.contextual import Contextual
from ubjax.envs.mechanisms.base import HashedMechanism, Pointwise
from ubjax.numerics.noise import Uniforms, draw

__all__ = ["fair_gambles", "growing_stakes", "needle_in_continuum", "needles", "random_labels"]

_TWO_ACTIONS = Finite(2)
_INTEGERS = Countable()
_UNIT_INTERVAL = Box.unit(1)
_UNBOUNDED_LAW = laws.Exact(0, math.inf)


def random_labels(
    actions: Space = _TWO_ACTIONS, process: Any = None, *, instance: int | None = None
) -> Environment:
    """Theorem 4.1 and Corollary 7.4: in each context a random one of two actions has the reward 1.

    On a process outside C2, any rule has a regret of at least 1/2 per round.

    Args:
        actions: a space with at least two actions.
        process: the context process; by default `Rotation(start=0)`, which is outside C2.
        instance: an integer that fixes the labels for all seeds.

    Returns:
        The environment.
    """
    process = processes.Rotation(start=0.0) if process is None else process
    return Contextual(process, RandomLabels(actions), laws.Exact(), instance=instance)


def needles(actions: Space = _INTEGERS, *, instance: int | None = None) -> Environment:
    """Theorems 5.1, 7.2 and 7.5: a context with N visits has its needle among 2N actions.

    The process, `InverseSqrt`, is in C2 but not in C1. Any rule has a regret of at least 1/2 per
    round. The tents get narrower in a bounded box, and keep their slope in an unbounded one.

    Args:
        actions: a space with infinitely many actions.
        instance: an integer that fixes the needles for all seeds.

    Returns:
        The environment.

    Example:
        >>> process = ub.envs.impossible.needles().process
        >>> process in ub.ProcessClass.C2, process in ub.ProcessClass.C1
        (True, False)
    """
    if isinstance(actions, Finite):
        raise ValueError(
            f"needles needs infinitely many actions, got {actions}. Use Countable() or a Box."
        )
    return Contextual(processes.InverseSqrt(), Needles(actions), laws.Exact(), instance=instance)


def needle_in_continuum(
    actions: Box = _UNIT_INTERVAL, process: Any = None, *, instance: int | None = None
) -> Environment:
    """Theorem 6.2: one random point of a box has the reward 1 in every context; no rule finds it.

    Args:
        actions: the box. In float32, a coordinate of the needle has up to 2^23 possible values.
        process: the context process; by default a single context.
        instance: an integer that fixes the needle for all seeds.

    Returns:
        The environment.
    """
    process = processes.FiniteSupport(1) if process is None else process
    return Contextual(process, ContinuumNeedle(actions), laws.Exact(), instance=instance)


def growing_stakes(actions: Space = _TWO_ACTIONS, *, instance: int | None = None) -> Environment:
    """Theorems 8.1 and 8.2: in round t = 2, 4, 8, ... a random one of two actions has the reward t.

    The process, `Outliers`, is in C1 but not in C3. Any rule has a regret of at least 1/2 per
    round.

    Args:
        actions: a space with at least two actions.
        instance: an integer that fixes the best actions for all seeds.

    Returns:
        The environment.
    """
    mechanism = GrowingStakes(actions)
    return Contextual(processes.Outliers(), mechanism, _UNBOUNDED_LAW, instance=instance)


def fair_gambles(actions: Space = _TWO_ACTIONS) -> Environment:
    """Proposition 8.3: in round t = 2, 4, 8, ... one action has the reward t, and another 0 or 2t.

    All means are equal, so `regret` is 0. Record `realised_hindsight_regret`, which is against the
    one of those two actions with the greater total reward, and whose average does not tend to 0.

    Departure from the paper: each context occurs once, so t replaces its far larger M_i.

    Args:
        actions: a space with at least two actions.

    Returns:
        The environment.
    """
    return FairGambles(processes.Outliers(), EqualStakes(actions), _UNBOUNDED_LAW)


# Checkpoints store the names of the classes below, in the description of their environment.


class _NeedleMechanism(Pointwise):
    """A mechanism whose best action is random, which requires more than one action."""

    def __post_init__(self) -> None:
        super().__post_init__()
        space = self.actions
        if space == Finite(1) or (isinstance(space, Box) and space.low == space.high):
            raise ValueError(f"actions must contain more than one action, got {space}")


class RandomLabels(_NeedleMechanism, HashedMechanism):
    """Each context's needle is a random one of some candidate actions.

    The candidates are the first integers, or evenly spaced along the longest side of a box.
    """

    def _count_candidates(self, observation: Observation) -> Any:
        return 2

    def _compute_best_mean(self, observation: Observation) -> Any:
        return 1.0

    def _compute_spacing(self, observation: Observation) -> Any:
        """The distance between adjacent candidates."""
        if not isinstance(box := self.actions, Box):
            return 1.0
        side = max(np.subtract(box.high, box.low).tolist())
        return side / self._count_candidates(observation) if math.isfinite(side) else 1.0

    def get_candidate(self, index: Any, observation: Observation) -> jax.Array:
        """The candidate action with this index, counted from 0."""
        if not isinstance(box := self.actions, Box):
            return jnp.asarray(index, jnp.int32)
        offset = (index + 0.5) * self._compute_spacing(observation)
        axis = np.subtract(box.high, box.low).argmax()
        low, high = box.low[axis], box.high[axis]
        coordinate = low + offset if low > -math.inf else min(high, 0) - offset
        return jnp.asarray(box.sequence(0)).at[axis].set(coordinate)

    def compute_distance(
        self, observation: Observation, first: jax.Array, second: jax.Array
    ) -> jax.Array:
        """The maximum-norm distance of two actions, in units of the candidates' spacing."""
        return jnp.max(abs(first - second)) / self._compute_spacing(observation)

    def best_action(self, instance: jax.Array, observation: Observation) -> jax.Array:
        count = jnp.asarray(self._count_candidates(observation), jnp.uint32)
        return self.get_candidate(self._hash_context(instance, observation) % count, observation)

    def mean(self, instance: jax.Array, observation: Observation, action: jax.Array) -> jax.Array:
        needle = self.best_action(instance, observation)
        distance = self.compute_distance(observation, action, needle)
        return self._compute_best_mean(observation) * jnp.maximum(1 - 2 * distance, 0)


class Needles(RandomLabels):
    """Twice as many candidates as the context has visits in `InverseSqrt`."""

    def _count_candidates(self, observation: Observation) -> Any:
        visit_count = 2 * jnp.asarray(observation.context_id) + 1
        return 2 * visit_count


class GrowingStakes(RandomLabels):
    """The best mean is 0 in context 0 of `Outliers`, and t if round t has another context."""

    def _compute_best_mean(self, observation: Observation) -> jax.Array:
        return jnp.where(observation.context_id == 0, 0, observation.round).astype(float)


class EqualStakes(GrowingStakes):
    """Every action has the best mean of `GrowingStakes`."""

    def mean(self, instance: jax.Array, observation: Observation, action: jax.Array) -> jax.Array:
        return self._compute_best_mean(observation)


class FairGambles(Contextual):
    """The reward is mean (1 + risk) or mean (1 - risk), with equal probability.

    The risk is the action's distance from candidate 0, capped at 1.
    """

    reward_noise = Uniforms()

    def reward(
        self, state: Any, observation: Observation, action: jax.Array, noise: jax.Array
    ) -> jax.Array:
        safe_action = self.rewards.get_candidate(0, observation)
        risk = jnp.minimum(self.rewards.compute_distance(observation, action, safe_action), 1)
        return self.mean(state, observation, action) * (1 + jnp.where(noise < 0.5, risk, -risk))

    def comparators(self, state: Any, observation: Observation) -> jax.Array:
        return jnp.stack([self.rewards.get_candidate(index, observation) for index in (0, 1)])


class ContinuumNeedle(_NeedleMechanism):
    """The instance is a random point of the box. Its mean is 1, and any other action's is 0."""

    actions: Box = static(check=validation.instance(Box))

    def init(self, key: jax.Array) -> jax.Array:
        return self.actions.at(draw(Uniforms(self.actions.dimension), key))

    def best_action(self, instance: jax.Array, observation: Observation) -> jax.Array:
        return instance

    def mean(self, instance: jax.Array, observation: Observation, action: jax.Array) -> jax.Array:
        return jnp.all(action == instance).astype(float)
