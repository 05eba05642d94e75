"""Drives a learner through its contract alone, and compares averages."""

import dataclasses
import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np

import ubjax as ub
from tests import kernels
from ubjax.loop.metrics import CUMULATIVE_METRICS
from ubjax.loop.round import States, declare_noise, run_round


def play(learner, rewards, *, noise=None, delay=0, pay=operator.getitem, **observed):
    """Plays a bound learner on rewards [T, K], each delivered `delay` rounds late.

    With infinitely many actions, `pay(row, action)` makes the reward from the round's row.
    `observed` holds fields of `Observation`, for all rounds. Returns each round's action,
    probability and diagnostics by name.
    """
    rounds = np.arange(1, len(rewards) + 1, dtype=np.int32)
    observed.setdefault("features", np.zeros((len(rewards), 0)))
    observations = ub.Observation(round=rounds, **observed)
    noise = draw_noise(learner, len(rewards)) if noise is None else noise
    rewards = np.asarray(rewards, float)
    return _compile_play(delay, pay)(learner, observations, noise, rewards)


def draw_noise(learner, horizon):
    return _compile_draw(learner.noise)(np.arange(horizon, dtype=np.int32))


@functools.cache
def _compile_draw(declared):
    return kernels.vmap(lambda round: ub.draw(declared, jax.random.key(0), round))


@functools.cache
def _compile_play(delay, pay):
    return kernels.jit(functools.partial(_play, delay=delay, pay=pay))


def _play(learner, observations, noise, rewards, delay, pay):
    def act(state, inputs):
        observation, noise, rewards = inputs
        state, decision = learner.act(state, dataclasses.replace(observation, label=None), noise)
        return state, (observation, decision, pay(rewards, decision.action))

    def step(carry, inputs):
        state, queue_state = carry
        state, feedback = act(state, inputs)
        observation, decision, _ = feedback
        if delay:
            due = jax.tree.map(lambda queue: queue[0], queue_state)
            queue_state = jax.tree.map(
                lambda q, entry: jnp.roll(q, -1, 0).at[-1].set(entry), queue_state, feedback
            )
            updated = learner.update(state, *due)
            state = jax.tree.map(
                functools.partial(jnp.where, observation.round > delay), updated, state
            )
        else:
            state = learner.update(state, *feedback)
        played = {"action": decision.action, "probability": decision.probability}
        return (state, queue_state), played | learner.diagnostics(state, decision)

    state, inputs, queue_state = (
        learner.init(jax.random.key(0)),
        (observations, noise, rewards),
        None,
    )
    if delay:
        _, shapes = jax.eval_shape(act, state, jax.tree.map(lambda array: array[0], inputs))
        queue_state = jax.tree.map(
            lambda template: jnp.zeros((delay, *template.shape), template.dtype), shapes
        )
    return jax.lax.scan(step, (state, queue_state), inputs)[1]


def compute_proximity_reward(row, action):
    """A `pay` in [0, 1] for any action, in NumPy or JAX. A row is a height and the best action."""
    return row[0] / (1 + 4 * ((row[1:] - action) ** 2).sum())


def assert_same_decisions(played, expected):
    """Actions in a box may differ by float32's rounding; integers cannot."""
    for name, values in expected.items():
        np.testing.assert_allclose(played[name], values, rtol=1e-6, err_msg=name)


def compute_average_regret(learner, env, horizon, seeds, metric="regret"):
    """Each seed's regret per round so far, [seeds, rounds]. It compiles faster than `simulate`."""
    learner = learner.bind(env.problem_for(horizon))
    declared = declare_noise(learner, env)

    def one_seed(key):
        learner_key, env_key, noise_key = jax.random.split(key, 3)

        def step(states, round):
            noise = ub.draw(declared, noise_key, round)
            states, played = run_round(learner, env, states, round, noise)
            return states, jnp.atleast_1d(CUMULATIVE_METRICS[metric](played))

        states = States(learner.init(learner_key), env.init(env_key))
        return jax.lax.scan(step, states, jnp.arange(1, horizon + 1))[1]

    by_comparator = kernels.vmap(one_seed)(jax.random.split(jax.random.key(0), seeds))
    return np.asarray(by_comparator, float).cumsum(1).max(2) / np.arange(1, horizon + 1)


def compute_standard_error(samples):
    return np.std(samples, axis=0, ddof=1) / np.sqrt(len(samples))


def assert_mean_is(samples, expected):
    """The mean over the first axis is within four standard errors of `expected`."""
    samples = np.asarray(samples, np.float64)
    np.testing.assert_array_less(
        abs(samples.mean(0) - expected), 4 * compute_standard_error(samples)
    )
