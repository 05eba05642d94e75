"""The wheel bandit, in which one parameter sets how much exploration is needed."""

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core import validation
from ubjax.core.interfaces import Observation
from ubjax.core.module import parameter
from ubjax.core.problem import Problem
from ubjax.core.spaces import Box, Finite
from ubjax.envs import laws
from ubjax.numerics.noise import Uniforms

_ACTION_COUNT = 5  # the safe action, and one per quadrant


class Wheel(laws.EnvironmentWithLaw):
    """Contexts are uniform in the unit disc, and only those beyond `radius` have a high reward.

    Action 0 always has the mean `safe`, and actions 1 to 4 have `low`. Beyond `radius`, which is
    1 - radius^2 of the rounds, the action of the context's quadrant has `high`: 1 for (+, +), 2 for
    (+, -), 3 for (-, +) and 4 for (-, -).

    Reference: Riquelme, Tucker and Snoek (2018), "Deep Bayesian bandits showdown", where the radius
    is delta. The default rewards are theirs.

    Attributes:
        radius: from 0 to 1. The greater it is, the rarer are the high rewards.
        safe: the mean of action 0.
        low: the usual mean of actions 1 to 4.
        high: the mean of the quadrant's action beyond `radius`.
        law: the distribution of a reward given its mean.
    """

    radius: float = parameter(0.5, check=validation.real(0, 1))
    safe: float = parameter(1.2, check=validation.real())
    low: float = parameter(1.0, check=validation.real())
    high: float = parameter(50.0, check=validation.real())
    law: laws.Law = parameter(laws.Gaussian(0.01), check=validation.instance(laws.Law))

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("safe", "low", "high"):
            validation.require_within(
                f"Wheel: {name}", np.array(getattr(self, name)), *self.law.reward_range
            )

    @property
    def problem(self) -> Problem:
        square = Box((-1.0, -1.0), (1.0, 1.0))
        return Problem(Finite(_ACTION_COUNT), square, self.law.reward_range, contexts_repeat=False)

    @property
    def reward_law(self) -> laws.Law:
        return self.law

    @property
    def context_noise(self) -> Uniforms:
        return Uniforms(2)

    def observe(self, state: None, round: jax.Array, noise: jax.Array) -> tuple[None, Observation]:
        squared_norm, revolutions = noise
        norm = jnp.sqrt(squared_norm)
        angle = 2 * jnp.pi * revolutions
        features = norm * jnp.stack([jnp.cos(angle), jnp.sin(angle)])
        return state, Observation(round=round, features=features)

    def mean_rewards(self, state: None, observation: Observation) -> jax.Array:
        x, y = observation.features
        actions = jnp.arange(_ACTION_COUNT)
        quadrant = 1 + 2 * (x < 0) + (y < 0)
        is_high = (actions == quadrant) & (x**2 + y**2 > self.radius**2)
        return jnp.where(actions == 0, self.safe, jnp.where(is_high, self.high, self.low))
