"""Upper confidence bounds from the Bernoulli divergence."""

from typing import Self

import jax
import jax.numpy as jnp

from ubjax.core import validation
from ubjax.core.module import parameter
from ubjax.core.problem import Problem
from ubjax.learners.classic.index import StationaryIndexLearner
from ubjax.learners.common.arm_statistics import ArmStatistics

_NEWTON_STEPS = 3
_EPSILON = 1e-18  # avoids division by zero
_MAX_DIVERGENCE = 40.0  # Any greater divergence gives a bound that rounds to 1.


class KLUCB(StationaryIndexLearner):
    """Tries each action once, then plays the greatest q with pulls kl(mean, q) <= exploration ln t.

    kl is the Kullback-Leibler divergence of Bernoulli laws, and rewards are mapped to [0, 1].

    Reference: Garivier and Cappe (2011), "The KL-UCB algorithm for bounded stochastic bandits and
    beyond", with c = 0, as they advise in practice. Here t counts the current round too.

    Attributes:
        exploration: scales the divergence allowed; a greater one explores more.
    """

    exploration: float = parameter(1.0, check=validation.non_negative)

    def bind(self, problem: Problem) -> Self:
        problem.require(self, bounded_rewards=True)
        return super().bind(problem)

    def indices(self, state: ArmStatistics) -> jax.Array:
        log_term = self.exploration * jnp.log(jnp.sum(state.pulls).astype(float) + 1)
        pulls = jnp.maximum(state.pulls, 1).astype(float)
        bounds = compute_kl_upper_bound(state.rewards.value / pulls, log_term / pulls)
        return jnp.where(state.pulls > 0, bounds, jnp.inf)


def compute_kl_upper_bound(mean: jax.Array, divergence: jax.Array) -> jax.Array:
    """The greatest q with kl(mean, q) <= divergence.

    In u = ln((1 - p) / (1 - q)), kl(p, q) = (1 - p) u - p ln(q / p) is convex and has no pole, so
    Newton's method descends to the root from any greater u. It starts from the least of three,
    given by kl's lower bounds (q - p)^2 / 2q, (q - p)^2 / 2(1 - p) and (1 - p) u + p ln p.
    """
    p = jnp.clip(mean, _EPSILON, 1)
    d = jnp.minimum(divergence, _MAX_DIVERGENCE)
    one_minus_p = jnp.maximum(1 - p, _EPSILON)
    gap = jnp.minimum(d + jnp.sqrt(d * (d + 2 * p)), jnp.sqrt(2 * one_minus_p * d))
    u = jnp.minimum(
        -jnp.log1p(-jnp.minimum(gap / one_minus_p, 1)), (d - p * jnp.log(p)) / one_minus_p
    )
    for _ in range(_NEWTON_STEPS):
        gap = -one_minus_p * jnp.expm1(-u)  # q - p, without cancellation
        residual = one_minus_p * u - p * jnp.log1p(gap / p) - d
        u -= jnp.maximum(residual, 0) * (p + gap) / jnp.maximum(gap, _EPSILON)
    return p - one_minus_p * jnp.expm1(-u)
