"""A problem on which Corral, D3RB and ED2RB select among learners that each play one action."""

import jax.numpy as jnp
import numpy as np

import ubjax as ub

HORIZON = 1500
PROBLEM = ub.Problem(ub.Finite(3), reward_range=(-1, 3))
UNIT_REWARDS = np.random.default_rng(0).random((HORIZON, 3)) * 0.4 + [0.0, 0.6, 0.4]
REWARDS = 4 * UNIT_REWARDS - 1


class FixedAction(ub.Learner):
    action: int
    noise = None

    def init(self, key):
        return ()

    def act(self, state, observation, noise):
        return state, ub.Decision(action=jnp.int32(self.action), probability=1.0)

    def update(self, state, observation, decision, reward):
        return state


LEARNERS = [FixedAction(0), FixedAction(1), FixedAction(2)]
