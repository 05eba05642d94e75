"""Runs an environment on a fixed sequence of actions, and a small linear instance to run."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import ubjax as ub
from tests import kernels
from ubjax.envs import laws
from ubjax.loop.errors import compute_error_code
from ubjax.loop.metrics import CUMULATIVE_METRICS
from ubjax.loop.round import States, declare_noise, run_round

VECTORS = np.array([[1.0, 0.0], [0.0, 2.0], [-1.0, -1.0]])
WEIGHTS = np.array([0.5, -0.125])
MEANS = np.array([0.5, -0.25, -0.375])
EXACT = laws.Exact(-1, 1)
ACTIONS = np.random.default_rng(0).integers(3, size=40)


class FixedActions(ub.Learner):
    actions: np.ndarray
    noise = None

    def init(self, key):
        return ()

    def act(self, state, observation, noise):
        return state, ub.Decision(action=self.actions[observation.round - 1])

    def update(self, state, observation, decision, reward):
        return state


def run_actions(env, actions=ACTIONS):
    """Each round's means, features, metrics and error code, by name."""
    problem = env.problem_for(len(actions))
    return _compile_run(problem)(FixedActions(actions).bind(problem), env)


@functools.cache
def _compile_run(problem):
    return kernels.jit(functools.partial(_run, problem))


def _run(problem, learner, env):
    key = jax.random.key(0)

    def step(states, round):
        noise = ub.draw(declare_noise(learner, env), key, round)
        states, transition = run_round(learner, env, states, round, noise)
        metrics = {name: compute(transition) for name, compute in CUMULATIVE_METRICS.items()}
        return states, metrics | {
            "means": env.mean_rewards(transition.env_state, transition.observation),
            "features": transition.observation.features,
            "error_code": compute_error_code(
                transition, problem, check_contexts=True, check_comparators=True
            ),
        }

    rounds = jnp.arange(1, len(learner.actions) + 1)
    return jax.lax.scan(step, States((), env.init(key)), rounds)[1]


def assert_means_and_metrics(env, means):
    """`env` has these means, [T, K], and no noise, so every metric follows from them."""
    outputs = run_actions(env)
    rewards = means[np.arange(len(ACTIONS)), ACTIONS]
    expected = {"means": means, "reward": rewards, "error_code": 0}
    for prefix in ("", "realised_"):
        expected[f"{prefix}regret"] = means.max(1) - rewards
        expected[f"{prefix}hindsight_regret"] = means - rewards[:, None]
    for name, values in expected.items():
        np.testing.assert_allclose(outputs[name], values, atol=1e-6, err_msg=name)
