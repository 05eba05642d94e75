"""Non-stationary bandits with no contexts, whose means do not depend on the learner."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core import validation
from ubjax.core.interfaces import Observation
from ubjax.core.module import parameter
from ubjax.core.problem import Problem
from ubjax.core.spaces import Finite
from ubjax.envs import laws
from ubjax.envs.rounds import check_rounds, count_earlier_rounds
from ubjax.numerics.noise import Normals


class Drifting(laws.EnvironmentWithLaw):
    """Each action's mean follows an independent random walk, reflected at `low` and `high`.

    Attributes:
        means: [K], the means in round 1.
        step: the standard deviation of a round's normal increment. A mean crosses the range in
            about ((high - low) / step)^2 rounds.
        low: the lower bound of the means.
        high: the upper bound of the means.
        law: the distribution of a reward given its mean.
    """

    means: np.ndarray = parameter(check=validation.array("actions"))
    step: float = parameter(0.01, check=validation.non_negative)
    low: float = parameter(0.0, check=validation.real())
    high: float = parameter(1.0, check=validation.real())
    law: laws.Law = parameter(laws.Bernoulli(), check=validation.instance(laws.Law))

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.real(self.low, above=True)("Drifting: high", self.high)
        bounds = np.array([self.low, self.high])
        validation.require_within("Drifting: low and high", bounds, *self.law.reward_range)
        validation.require_within("Drifting: means", self.means, self.low, self.high)

    @property
    def problem(self) -> Problem:
        return Problem(Finite(len(self.means)), reward_range=self.law.reward_range, max_contexts=1)

    @property
    def reward_law(self) -> laws.Law:
        return self.law

    @property
    def context_noise(self) -> Normals:
        return Normals(len(self.means))

    def init(self, key: jax.Array) -> jax.Array:
        """The state is the current means."""
        return jnp.asarray(self.means)

    def observe(
        self, state: jax.Array, round: jax.Array, noise: jax.Array
    ) -> tuple[jax.Array, Observation]:
        offset = state - self.low + jnp.where(round > 1, self.step, 0) * noise
        # Repeated reflection at both bounds is a triangle wave of the offset from `low`.
        period = 2 * (self.high - self.low)
        reflected = self.low + abs(offset - period * jnp.round(offset / period))
        return jnp.minimum(reflected, self.high), Observation(round=round)

    def mean_rewards(self, state: jax.Array, observation: Observation) -> jax.Array:
        return state


def _check_increasing_rounds(name: str, value: Any) -> np.ndarray:
    rounds = check_rounds(name, value, minimum=1)
    if np.any(np.diff(rounds) <= 0):
        raise ValueError(f"{name} must be increasing, got {value!r}")
    return rounds


class Switching(laws.EnvironmentWithLaw):
    """The means are one row of `means`, and switch to the next row after each round in `after`.

    Attributes:
        means: [phases, K]. The first row follows the last.
        after: a round, or an increasing list of rounds.
        law: the distribution of a reward given its mean.
    """

    means: np.ndarray = parameter(check=validation.array("phases", "actions"))
    after: Any = parameter(check=_check_increasing_rounds)
    law: laws.Law = parameter(laws.Bernoulli(), check=validation.instance(laws.Law))

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.require_within("Switching: means", self.means, *self.law.reward_range)
        if len(self.after) < len(self.means) - 1:
            raise ValueError(
                f"Switching: after must have at least {len(self.means) - 1:,} rounds, "
                f"to reach every row of means, got {len(self.after):,}"
            )

    @property
    def problem(self) -> Problem:
        return Problem(Finite(self.means.shape[1]), reward_range=self.law.reward_range)

    @property
    def reward_law(self) -> laws.Law:
        return self.law

    def mean_rewards(self, state: None, observation: Observation) -> jax.Array:
        switch_count = count_earlier_rounds(self.after, observation.round)
        return jnp.asarray(self.means)[switch_count % len(self.means)]
