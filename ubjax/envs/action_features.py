"""A linear bandit whose action vectors are drawn again in every round."""

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core import validation
from ubjax.core.interfaces import Observation
from ubjax.core.module import parameter, static
from ubjax.core.problem import Problem
from ubjax.core.spaces import Box, Finite
from ubjax.envs import laws
from ubjax.numerics.noise import Normals


class ActionFeatures(laws.EnvironmentWithLaw):
    """Each round draws a vector x[a] per action, and action a has the mean weights . x[a].

    The vectors are uniform on the unit sphere, and are the observation's `action_features`.

    Attributes:
        weights: [d]. The means lie in [-|weights|, |weights|], which must be in the law's range.
        num_actions: the number of vectors in a round.
        law: the distribution of a reward given its mean.
    """

    weights: np.ndarray = parameter(check=validation.array("dimension"))
    num_actions: int = static(10, check=validation.integer(1))
    law: laws.Law = parameter(laws.Gaussian(0.1), check=validation.instance(laws.Law))

    def __post_init__(self) -> None:
        super().__post_init__()
        extremes = np.linalg.norm(self.weights) * np.array([-1, 1])
        laws.check_computed_means("ActionFeatures: the extreme means", extremes, self.law)

    @property
    def problem(self) -> Problem:
        dimension = len(self.weights)
        return Problem(
            Finite(self.num_actions),
            reward_range=self.law.reward_range,
            max_contexts=1,
            action_features=Box((-1.0,) * dimension, (1.0,) * dimension),
        )

    @property
    def reward_law(self) -> laws.Law:
        return self.law

    @property
    def context_noise(self) -> Normals:
        return Normals(self.num_actions, len(self.weights))

    def observe(self, state: None, round: jax.Array, noise: jax.Array) -> tuple[None, Observation]:
        vectors = noise / jnp.linalg.norm(noise, axis=1, keepdims=True)
        return state, Observation(round=round, action_features=jnp.clip(vectors, -1, 1))

    def mean_rewards(self, state: None, observation: Observation) -> jax.Array:
        return jnp.sum(jnp.asarray(observation.action_features) * self.weights[None], 1)
