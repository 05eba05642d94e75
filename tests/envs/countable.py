"""A learner and an environment for tests on countably many actions."""

import jax.numpy as jnp

import ubjax as ub
from ubjax.envs import Contextual
from ubjax.envs.mechanisms import ActionFunction
from ubjax.envs.processes import InverseSqrt


class CountingLearner(ub.Learner):
    """Plays the integers from `first` on, and reports the last label that it received."""

    first: int = 0
    noise = None

    def init(self, key):
        return jnp.int32(-1)

    def act(self, state, observation, noise):
        assert observation.label is None
        return state, ub.Decision(action=self.first + observation.round - 1)

    def update(self, state, observation, decision, reward):
        return state if observation.label is None else observation.label

    def diagnostics(self, state, decision):
        return {"label": state}


# No action attains its supremum. Actions from 100 on exceed it, which is an error.
UNATTAINED_SUPREMUM = Contextual(
    InverseSqrt(),
    ActionFunction(
        ub.Countable(),
        lambda x, action: jnp.where(action < 100, x[0] * action / (action + 1), 1.001 * x[0]),
        greatest=lambda x: x[0],
    ),
)
