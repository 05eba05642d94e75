"""ExpInf, alone and per context, and Hedge with the same restarts."""

import itertools

import jax
import jax.numpy as jnp
import numba
import numpy as np

from baselines.common import build_jax_loop, sample_exponential_weights

# The action of each of the first 278 dense policies of two actions, in each eighth of [0, 1].
_POLICIES = np.array(
    [
        [number >> (eighth >> (3 - depth)) & 1 for eighth in range(8)]
        for depth in range(4)
        for number in range(2**2**depth)
    ]
)


def _count_periods(horizon):
    return next(i for i in itertools.count(1) if (i * (i + 1) // 2) ** 2 >= horizon)


def _advance_period(period, pulls, losses):
    is_finished = pulls == period**3
    return (
        period + is_finished,
        jnp.where(is_finished, 0, pulls) + 1,
        jnp.where(is_finished, 0, losses),
    )


def _sample_expert(key, losses, active_count, rate):
    logits = jnp.where(jnp.arange(len(losses)) < active_count, -rate * losses, -jnp.inf)
    expert = jax.random.categorical(key, logits)
    return expert, jax.nn.softmax(logits)[expert]


def _build_jax_threshold(full_feedback, horizon, seed_count):
    policies = jnp.asarray(_POLICIES[: _count_periods(horizon)].T)

    def step(state, t, choice_key, env_key):
        period, pulls, losses = _advance_period(*state)
        x, reward_draw = jax.random.uniform(env_key, (2,))
        rate = jnp.sqrt(jnp.log(period) / pulls * (8 if full_feedback else 1 / period))
        expert, probability = _sample_expert(choice_key, losses, period, rate)
        is_wrong = policies[(8 * x).astype(int)] != (x >= 0.5)
        if full_feedback:
            losses += is_wrong
        else:
            loss = reward_draw >= jnp.where(is_wrong[expert], 0.2, 0.8)
            losses = losses.at[expert].add(loss / (probability + rate / 2))
        return (period, pulls, losses), 0.6 * is_wrong[expert]

    return build_jax_loop(step, (1, 0, jnp.zeros(policies.shape[1])), horizon, seed_count)


@numba.njit(fastmath=True)
def _run_numba_threshold(full_feedback, horizon, seed_count):
    regret = np.zeros(seed_count)
    weights = np.empty(len(_POLICIES))
    for seed in range(seed_count):
        period, pulls = 1, 0
        rate_coefficient = 0.0
        losses = np.zeros((1, len(_POLICIES)))
        for _ in range(horizon):
            if pulls == period**3:
                period, pulls, losses[:] = period + 1, 0, 0
                rate_coefficient = np.log(period) * (8 if full_feedback else 1 / period)
            pulls += 1
            rate = np.sqrt(rate_coefficient / pulls)
            eighth = int(8 * np.random.random())
            expert, probability = sample_exponential_weights(losses, 0, period, rate, weights)
            is_wrong = _POLICIES[expert, eighth] != eighth // 4
            regret[seed] += 0.6 * is_wrong
            if full_feedback:
                for index in range(period):
                    losses[0, index] += _POLICIES[index, eighth] != eighth // 4
            elif np.random.random() >= (0.2 if is_wrong else 0.8):
                losses[0, expert] += 1 / (probability + rate / 2)
    return regret


def get_threshold_builders(full_feedback):
    """Both baselines, on uniform contexts in whose halves different actions have the mean 0.8."""
    return {
        "jax": lambda *size: _build_jax_threshold(full_feedback, *size),
        "numba": lambda *size: lambda: _run_numba_threshold(full_feedback, *size),
    }


def _build_jax_per_context(context_count, arm_count, pareto_shape, horizon, seed_count):
    def step(state, t, choice_key, env_key):
        context_draw, reward_draw = jax.random.uniform(env_key, (2,), minval=2.0**-24)
        user = (context_draw * context_count).astype(int)
        period, pulls, losses = _advance_period(*(array[user] for array in state))
        active_count = jnp.minimum(period, arm_count)
        rate = jnp.sqrt(jnp.log(active_count) / (pulls * active_count))
        action, probability = _sample_expert(choice_key, losses, active_count, rate)
        mean = jnp.where(action == user % arm_count, 0.8, 0.2)
        reward = mean * (1 - 1 / pareto_shape) * reward_draw ** (-1 / pareto_shape)
        loss = 1 - jnp.minimum(reward / jnp.sqrt(period), 1)
        row = period, pulls, losses.at[action].add(loss / (probability + rate / 2))
        state = tuple(array.at[user].set(value) for array, value in zip(state, row, strict=True))
        return state, 0.8 - mean

    initial_state = (
        jnp.ones(context_count, int),
        jnp.zeros(context_count, int),
        jnp.zeros((context_count, arm_count)),
    )
    return build_jax_loop(step, initial_state, horizon, seed_count)


@numba.njit(fastmath=True)
def _run_numba_per_context(context_count, arm_count, pareto_shape, horizon, seed_count):
    regret = np.zeros(seed_count)
    weights = np.empty(arm_count)
    rate_coefficients = np.log(np.arange(1, arm_count + 1)) / np.arange(1, arm_count + 1)
    for seed in range(seed_count):
        best_actions = np.random.randint(0, arm_count, context_count)
        losses = np.zeros((context_count, arm_count))
        period, pulls = np.ones(context_count, np.int64), np.zeros(context_count, np.int64)
        for _ in range(horizon):
            user = int(np.random.random() * context_count)
            if pulls[user] == period[user] ** 3:
                period[user], pulls[user], losses[user] = period[user] + 1, 0, 0
            pulls[user] += 1
            active_count = min(period[user], arm_count)
            rate = np.sqrt(rate_coefficients[active_count - 1] / pulls[user])
            action, probability = sample_exponential_weights(
                losses, user, active_count, rate, weights
            )
            mean = 0.8 if action == best_actions[user] else 0.2
            reward = mean * (1 - 1 / pareto_shape) * (1 - np.random.random()) ** (-1 / pareto_shape)
            loss = 1 - min(reward / np.sqrt(period[user]), 1)
            losses[user, action] += loss / (probability + rate / 2)
            regret[seed] += 0.8 - mean
    return regret


def get_per_context_builders(*setting):
    """Both baselines, on equally frequent contexts with random best actions and Pareto rewards."""
    return {
        "jax": lambda *size: _build_jax_per_context(*setting, *size),
        "numba": lambda *size: lambda: _run_numba_per_context(*setting, *size),
    }
