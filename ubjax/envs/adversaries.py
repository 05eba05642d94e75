"""Adversaries that alter the rewards of any environment with finitely many actions."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core import validation
from ubjax.core.interfaces import Environment, Observation
from ubjax.core.module import derived, parameter
from ubjax.envs.rounds import check_rounds, count_earlier_rounds
from ubjax.envs.wrappers import Wrapper


class _Adversary(Wrapper):
    """A wrapper that overrides `mean_rewards`, and derives its best action from the result."""

    reward_range: tuple[float, float] = derived(static=True)
    reward_offset: float = derived(static=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        problem = self.env.problem
        problem.require(self, finite_actions=True)
        self.set_fields(reward_range=problem.reward_range, reward_offset=problem.reward_offset)

    # `Wrapper` would forward these to `env`, whose means are unaltered.
    mean = Environment.mean
    best_action = Environment.best_action
    supremum = Environment.supremum


def _check_flip_rounds(name: str, value: Any) -> np.ndarray:
    return np.sort(check_rounds(name, value, minimum=0))


class Flipped(_Adversary):
    """`env`, with its rewards reflected after round `after`, so the best action becomes the worst.

    A reward r becomes low + high - r, or -r if the reward range is the whole line.

    Attributes:
        env: an environment with finitely many actions.
        after: a round, or a list of rounds for an oblivious adversary that flips after each.
    """

    after: Any = parameter(check=_check_flip_rounds)

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = self.reward_range
        if math.isfinite(low) != math.isfinite(high):
            raise ValueError(
                f"Flipped: cannot reflect the reward range {self.reward_range} of env. "
                "Use a law that is bounded at both ends or at neither."
            )

    def _flip_rewards(self, rewards: jax.Array, round: jax.Array) -> jax.Array:
        low, high = self.reward_range
        flip_count = count_earlier_rounds(self.after, round)
        # Unbounded rewards are stored minus `reward_offset`, so there 0 is at -reward_offset.
        reflected = (low + high if math.isfinite(low) else -2 * self.reward_offset) - rewards
        # Only rounding is clipped: an invalid reward stays out of range, for `simulate` to report.
        is_valid = (rewards >= low) & (rewards <= high)
        reflected = jnp.where(is_valid, jnp.clip(reflected, low, high), reflected)
        return jnp.where(flip_count % 2 == 1, reflected, rewards)

    def mean_rewards(self, state: Any, observation: Observation) -> jax.Array:
        return self._flip_rewards(self.env.mean_rewards(state, observation), observation.round)

    def reward(
        self, state: Any, observation: Observation, action: jax.Array, noise: Any
    ) -> jax.Array:
        reward = jnp.asarray(self.env.reward(state, observation, action, noise), float)
        return self._flip_rewards(reward, observation.round)


# The state of the wrapped environment, and the number of corrupted pulls so far.
type CorruptedState = tuple[Any, jax.Array]


class Corrupted(_Adversary):
    """`env`, but the first `budget` pulls of the best action get the minimum of the reward range.

    Pulls of other actions use no budget, so the adversary is adaptive. `regret` uses the corrupted
    means; record `hindsight_regret` to see whether a learner was misled.

    Attributes:
        env: an environment with finitely many actions, whose rewards are bounded below.
        budget: the number of pulls to corrupt.
        after: the round after which the adversary starts.
    """

    budget: int = parameter(check=validation.integer(0))
    after: int = parameter(0, check=validation.integer(0))

    def __post_init__(self) -> None:
        super().__post_init__()
        if not math.isfinite(self.reward_range[0]):
            raise ValueError(
                f"Corrupted: env needs a minimum reward, but its range is {self.reward_range}. "
                "Use a law that is bounded below."
            )

    def init(self, key: jax.Array) -> CorruptedState:
        return self.env.init(key), jnp.int32(0)

    def observe(
        self, state: CorruptedState, round: jax.Array, noise: Any
    ) -> tuple[CorruptedState, Observation]:
        env_state, corrupted_count = state
        env_state, observation = self.env.observe(env_state, round, noise)
        return (env_state, corrupted_count), observation

    def _is_corrupted(
        self, state: CorruptedState, observation: Observation, action: jax.Array
    ) -> jax.Array:
        env_state, corrupted_count = state
        is_active = (corrupted_count < self.budget) & (observation.round > self.after)
        return is_active & (action == self.env.best_action(env_state, observation))

    def mean_rewards(self, state: CorruptedState, observation: Observation) -> jax.Array:
        env_state, _ = state
        means = self.env.mean_rewards(env_state, observation)
        actions = jnp.arange(len(means), dtype=jnp.int32)
        is_corrupted = self._is_corrupted(state, observation, actions)
        return jnp.where(is_corrupted, self.reward_range[0], means)

    def reward(
        self, state: CorruptedState, observation: Observation, action: jax.Array, noise: Any
    ) -> jax.Array:
        env_state, _ = state
        reward = self.env.reward(env_state, observation, action, noise)
        is_corrupted = self._is_corrupted(state, observation, action)
        return jnp.where(is_corrupted, self.reward_range[0], reward)

    def update(
        self, state: CorruptedState, observation: Observation, action: jax.Array, reward: jax.Array
    ) -> CorruptedState:
        env_state, corrupted_count = state
        corrupted_count = corrupted_count + self._is_corrupted(state, observation, action)
        return self.env.update(env_state, observation, action, reward), corrupted_count

    def comparators(self, state: CorruptedState, observation: Observation) -> jax.Array:
        env_state, _ = state
        return self.env.comparators(env_state, observation)
