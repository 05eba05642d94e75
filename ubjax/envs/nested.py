"""Instances for model selection, whose best policy lies in a class of a chosen size."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core import validation
from ubjax.core.interfaces import Observation
from ubjax.core.module import Module, parameter, static
from ubjax.core.problem import Problem
from ubjax.core.spaces import Box, Finite
from ubjax.envs import laws
from ubjax.numerics.noise import Bits, draw


def _compute_parity(index: Any, features: jax.Array) -> jax.Array:
    """The parity of the bits that are set in both a policy's index and the integer feature."""
    return jax.lax.population_count(index & features[0].astype(jnp.int32)) & 1


class Parity(Module):
    """Policy `index` of `NestedPolicies`."""

    index: int = static()

    def __call__(self, features: jax.Array) -> jax.Array:
        return _compute_parity(self.index, features)


class Parities(Module):
    """All the policies of `NestedPolicies`, by index."""

    def __call__(self, index: jax.Array, observation: Observation) -> jax.Array:
        return _compute_parity(index, observation.features)


# One object per index, because `ArbeGap` compares policies by identity.
_get_policy = functools.cache(Parity)


class NestedPolicies(laws.EnvironmentWithLaw):
    """Two actions, and a list of policies in which `best` exceeds the next best by `gap` a round.

    The feature is a uniform integer x, below the first power of two that is at least
    `num_policies`. Policy n plays the parity of the bits that n and x share, so any two agree on
    half of the contexts, and their means can be set freely. Rewards are -1 or 1. The policies are
    the comparators of `hindsight_regret`.

    Attributes:
        num_policies: the length of the list.
        gap: the difference between the two greatest means. 2 `second` + `gap` is at most 1.
        best: the index of the policy whose mean is `second` + `gap`.
        second: the mean of policy 0, or of policy 1 if 0 is the best. All others have the mean 0.
    """

    num_policies: int = static(16, check=validation.integer(2, 2**20))
    gap: float = parameter(0.4, check=validation.real(0, 1))
    best: int = parameter(1, check=validation.integer(0))
    second: float = parameter(0.0, check=validation.real(0, 0.5))
    experts = Parities()
    context_noise = Bits()
    reward_law = laws.Signs()

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.require_within(
            "NestedPolicies: best", np.asarray(self.best), 0, self.num_policies - 1
        )
        validation.require_within(
            "NestedPolicies: 2 second + gap", np.asarray(2 * self.second + self.gap), 0, 1
        )

    @property
    def policies(self) -> Sequence[Parity]:
        """The policies as functions f(features). `experts` gives them as f(index, observation)."""
        return list(map(_get_policy, range(self.num_policies)))

    @property
    def _context_count(self) -> int:
        return 1 << (self.num_policies - 1).bit_length()

    @property
    def problem(self) -> Problem:
        features = Box((0,), (self._context_count - 1,))
        return Problem(Finite(2), features, (-1, 1), num_ids=self._context_count)

    def observe(self, state: None, round: jax.Array, noise: jax.Array) -> tuple[None, Observation]:
        context = (noise % self._context_count).astype(jnp.int32)
        features = context.astype(float)[None]
        return state, Observation(round=round, features=features, context_id=context)

    def mean_rewards(self, state: None, observation: Observation) -> jax.Array:
        def compute_sign(index: Any) -> jax.Array:
            return 2 * _compute_parity(index, observation.features) - 1

        # The signs of distinct policies are orthonormal, so each coefficient is a policy's mean.
        second_best = jnp.int32(self.best == 0)
        best_term = (self.second + self.gap) * compute_sign(self.best)
        second_term = self.second * compute_sign(second_best)
        return (best_term + second_term) * jnp.array([-1.0, 1.0])

    def comparators(self, state: None, observation: Observation) -> jax.Array:
        return self.experts(jnp.arange(self.num_policies, dtype=jnp.int32), observation)


class HiddenArm(laws.EnvironmentWithLaw):
    """A lower-bound family: action 0 has the mean `gap`, action `hidden` 2 `gap`, and others 0.

    A learner that explores little when there is no hidden action has a high regret when there is.

    Reference: Pacchiano, Dann and Gentile, "Best of Both Worlds Model Selection", Theorem 6.

    Attributes:
        num_actions: at least 2.
        gap: the mean of action 0.
        hidden: the action whose mean is 2 `gap`. 0 means none; with None each seed draws one.
        law: the distribution of a reward given its mean.
    """

    num_actions: int = static(check=validation.integer(2))
    gap: float = parameter(check=validation.non_negative)
    hidden: int | None = parameter(0, check=validation.optional(validation.integer(0)))
    law: laws.Law = parameter(laws.Gaussian(), check=validation.instance(laws.Law))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hidden is not None:
            validation.integer(0, self.num_actions - 1)("HiddenArm: hidden", self.hidden)
        extremes = np.array([0, 2 * self.gap])
        validation.require_within("HiddenArm: the means", extremes, *self.law.reward_range)

    @property
    def problem(self) -> Problem:
        return Problem(Finite(self.num_actions), reward_range=self.law.reward_range, max_contexts=1)

    @property
    def reward_law(self) -> laws.Law:
        return self.law

    def init(self, key: jax.Array) -> jax.Array:
        """The state is the hidden action."""
        random_action = 1 + draw(Bits(), key) % (self.num_actions - 1)
        return jnp.int32(random_action if self.hidden is None else self.hidden)

    def mean_rewards(self, state: jax.Array, observation: Observation) -> jax.Array:
        actions = jnp.arange(self.num_actions, dtype=jnp.int32)
        return self.gap * jnp.where(actions == 0, 1, jnp.where(actions == state, 2, 0))
