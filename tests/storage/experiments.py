"""The experiments of the checkpoints under tests/stored. An edit here would invalidate them."""

import jax
import jax.numpy as jnp

import ubjax as ub

EPSILON = 0.125


class EpsilonGreedy(ub.Learner):
    """A user's learner, whose state holds a key, a short array and one of over 256 elements."""

    def init(self, key):
        zeros = jnp.zeros(self.problem.num_actions)
        return {"key": key, "sums": zeros, "history": jnp.zeros((100, len(zeros)))}

    def act(self, state, observation, noise):
        key, subkey = jax.random.split(state["key"])
        scores = state["sums"] + state["history"].sum(0)
        random_action = jax.random.randint(noise, (), 0, len(scores))
        action = jnp.where(jax.random.uniform(subkey) < EPSILON, random_action, scores.argmax())
        return state | {"key": key}, ub.Decision(action=action)

    def update(self, state, observation, decision, reward):
        sums = state["sums"].at[decision.action].add(2 * reward - 1)
        history = state["history"].at[observation.round % 100, decision.action].set(reward)
        return state | {"sums": sums, "history": history}


class Unlabelled(ub.envs.processes.Process):
    """Fifty points with no id, so a table hashes features that depend on rounding."""

    space = ub.Box.unit(1)
    noise = ub.Bits()

    def step(self, state, round, noise):
        return state, ub.Observation(round=round, features=(noise % 50).astype(float)[None] / 50)


ARMS = ub.envs.Bernoulli([0.25, 0.5, 0.75])
OPTIONS = {"horizon": 200, "seeds": 7, "batch_size": 4}
EXPERIMENTS = {
    "user": {
        "learners": EpsilonGreedy(),
        "env": ub.envs.Delayed(ARMS, [0, 3]),
        "record": ["action", "hindsight_regret"],
    },
    "hashed": {
        "learners": ub.PerContext(ub.UCB1(exploration=0)),
        "env": ub.envs.Contextual(Unlabelled(), ub.envs.mechanisms.Threshold()),
    },
    "final": {"learners": EpsilonGreedy(), "env": ARMS, "rounds": 1},
}
