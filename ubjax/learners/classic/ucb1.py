"""Upper confidence bounds, without contexts."""

import jax
import jax.numpy as jnp

from ubjax.core import validation
from ubjax.core.module import parameter
from ubjax.learners.classic.index import StationaryIndexLearner, compute_upper_bounds
from ubjax.learners.common.arm_statistics import ArmStatistics


class UCB1(StationaryIndexLearner):
    """Tries each action once, then plays the greatest mean + sqrt(exploration * ln t / pulls).

    Bounded rewards are mapped to [0, 1]. Unbounded ones keep their units.

    Reference: Auer, Cesa-Bianchi and Fischer (2002), "Finite-time analysis of the multiarmed
    bandit problem". Here t counts the current round too.

    Attributes:
        exploration: scales the squared confidence width. For unbounded rewards with the standard
            deviation s, multiply it by s^2.

    Example:
        >>> env = ub.envs.Bernoulli([0.2, 0.8])
        >>> result = ub.simulate(ub.UCB1(), env, horizon=1000, seeds=4, progress=False)
        >>> bool(result.regret.sel(round=1000).max() < 50)  # Uniform play has 300.
        True
    """

    exploration: float = parameter(2.0, check=validation.non_negative)

    def indices(self, state: ArmStatistics) -> jax.Array:
        log_term = self.exploration * jnp.log(jnp.sum(state.pulls).astype(float) + 1)
        return compute_upper_bounds(state.rewards.value, state.pulls.astype(float), log_term)
