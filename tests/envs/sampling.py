"""Samples the rounds of an environment without a learner."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import ubjax as ub
from tests import kernels


def evaluate(env, function, rounds, seed_count=1):
    """`function(env, state, observation)` in each of `rounds`, as [seeds, rounds, ...].

    Every round starts from the initial state, which suits an environment that never changes it.
    """
    return _map_rounds(_ignore_reward_noise(function), env, rounds, seed_count)


def sample_rounds(env, rounds, seed_count=1):
    """The observations, the means and every action's reward, each as [seeds, rounds, ...]."""
    return _map_rounds(_sample_round, env, rounds, seed_count)


def sample_rewards(env, actions, rounds, seed_count):
    """The rewards of `actions`, [seeds, rounds, actions], and the supremum of the means."""
    return _map_rounds(_sample_rewards, env, rounds, seed_count, actions)


def run_with_noise(env, context_noise):
    """The observations and the means of consecutive rounds, given a row of noise for each."""

    def step(state, inputs):
        state, observation = env.observe(state, *inputs)
        return state, (observation, env.mean_rewards(state, observation))

    rounds = np.arange(1, len(context_noise) + 1)
    scan = kernels.jit(lambda *inputs: jax.lax.scan(step, env.init(None), inputs)[1])
    return scan(rounds, np.array(context_noise, float))


def _sample_rewards(env, state, observation, noise, actions):
    rewards = jax.vmap(lambda action: env.reward(state, observation, action, noise))(actions)
    return rewards, env.supremum(state, observation)


def _sample_round(env, state, observation, noise):
    means = env.mean_rewards(state, observation)
    rewards, _ = _sample_rewards(env, state, observation, noise, jnp.arange(len(means)))
    return observation, means, rewards


@functools.cache
def _ignore_reward_noise(function):
    return lambda env, state, observation, noise: function(env, state, observation)


def _map_rounds(function, env, rounds, seed_count, *arguments):
    """`rounds` is a sequence, or a count n for rounds 1 to n."""
    rounds = np.int32(np.arange(1, rounds + 1) if np.ndim(rounds) == 0 else rounds)
    key_data = np.random.default_rng(0).integers(2**32, size=(seed_count, 3, 2), dtype=np.uint32)
    rows = key_data.repeat(len(rounds), 0), np.tile(rounds, seed_count)
    outputs = kernels.run_map(_make_row_function(function), (env, arguments), rows)
    return jax.tree.map(
        lambda array: array.reshape(seed_count, len(rounds), *array.shape[1:]), outputs
    )


@functools.cache
def _make_row_function(function):
    """Cached, so that environments of the same structure share one compilation."""

    def run_row(env, arguments, key_data, round):
        init_key, context_key, reward_key = jax.random.wrap_key_data(key_data)
        context_noise = ub.draw(env.context_noise, context_key, round)
        state, observation = env.observe(env.init(init_key), round, context_noise)
        reward_noise = ub.draw(env.reward_noise, reward_key, round)
        return function(env, state, observation, reward_noise, *arguments)

    return run_row


def get_best_action(env, state, observation):
    """A `function` for `evaluate`."""
    return env.best_action(state, observation)
