"""The classic learners."""

import enum

import jax
import jax.numpy as jnp
import numba
import numpy as np

from baselines.common import build_jax_loop


class Algorithm(enum.IntEnum):
    EXP3 = 0
    UCB1 = 1
    THOMPSON = 2


def build_jax_bernoulli(algorithm, means, horizon, seed_count):
    """An `Algorithm` on Bernoulli arms. `totals` holds losses for EXP3, and otherwise rewards."""
    means = jnp.asarray(means, jnp.float32)
    arm_count = len(means)

    def step(state, t, choice_key, reward_key):
        totals, pulls = state
        if algorithm == Algorithm.EXP3:
            logits = -jnp.sqrt(np.log(arm_count) / (t * arm_count)) * totals
            action = jax.random.categorical(choice_key, logits)
        elif algorithm == Algorithm.UCB1:
            index = totals / pulls + jnp.sqrt(2 * jnp.log(t) / pulls)
            action = jnp.where(pulls == 0, jnp.inf, index).argmax()
        else:
            action = jax.random.beta(choice_key, 1 + totals, 1 + pulls - totals).argmax()
        increment = reward = jax.random.bernoulli(reward_key, means[action]).astype(jnp.float32)
        if algorithm == Algorithm.EXP3:
            increment = (1 - reward) / jax.nn.softmax(logits)[action]
        state = totals.at[action].add(increment), pulls.at[action].add(1)
        return state, means.max() - means[action]

    return build_jax_loop(step, (jnp.zeros(arm_count), jnp.zeros(arm_count)), horizon, seed_count)


def build_jax_linucb(weights, horizon, seed_count):
    """Disjoint LinUCB on Gaussian contexts; `weights` is [K, d]."""
    weights = jnp.asarray(weights, jnp.float32)
    arm_count, dimension = weights.shape

    def step(state, t, context_key, reward_key):
        inverse, target = state
        x = jax.random.normal(context_key, (dimension,)) / np.sqrt(dimension)
        solved = inverse @ x
        variance = solved @ x
        action = ((solved * target).sum(1) + jnp.sqrt(variance)).argmax()
        means = weights @ x
        reward = means[action] + 0.1 * jax.random.normal(reward_key)
        downdate = jnp.outer(solved[action], solved[action]) / (1 + variance[action])
        state = inverse.at[action].add(-downdate), target.at[action].add(reward * x)
        return state, means.max() - means[action]

    initial_state = (
        jnp.tile(jnp.eye(dimension), (arm_count, 1, 1)),
        jnp.zeros((arm_count, dimension)),
    )
    return build_jax_loop(step, initial_state, horizon, seed_count)


@numba.njit(fastmath=True)
def _run_numba_bernoulli(algorithm, means, horizon, seed_count):
    arm_count = len(means)
    best_mean = means.max()
    regret = np.zeros(seed_count)
    score = np.empty(arm_count)
    for seed in range(seed_count):
        totals, pulls = np.zeros(arm_count), np.zeros(arm_count)
        for t in range(1, horizon + 1):
            total_weight = 0.0
            if algorithm == Algorithm.EXP3:
                rate = np.sqrt(np.log(arm_count) / (t * arm_count))
                min_loss = totals.min()
                for arm in range(arm_count):
                    score[arm] = np.exp(-rate * (totals[arm] - min_loss))
                    total_weight += score[arm]
                action = 0
                remaining = np.random.random() * total_weight - score[0]
                while remaining >= 0 and action < arm_count - 1:
                    action += 1
                    remaining -= score[action]
            elif algorithm == Algorithm.UCB1 and t <= arm_count:
                action = t - 1
            elif algorithm == Algorithm.UCB1:
                width = 2 * np.log(t)
                for arm in range(arm_count):
                    score[arm] = totals[arm] / pulls[arm] + np.sqrt(width / pulls[arm])
                action = score.argmax()
            else:
                for arm in range(arm_count):
                    score[arm] = np.random.beta(1 + totals[arm], 1 + pulls[arm] - totals[arm])
                action = score.argmax()
            reward = 1.0 if np.random.random() < means[action] else 0.0
            if algorithm == Algorithm.EXP3:
                totals[action] += (1 - reward) * total_weight / score[action]
            else:
                totals[action] += reward
            pulls[action] += 1
            regret[seed] += best_mean - means[action]
    return regret


def build_numba_bernoulli(algorithm, means, horizon, seed_count):
    """The same work as `build_jax_bernoulli`, one seed after another."""
    return lambda: _run_numba_bernoulli(algorithm, np.asarray(means, float), horizon, seed_count)


@numba.njit(fastmath=True)
def _run_numba_linucb(weights, horizon, seed_count):
    arm_count, dimension = weights.shape
    dtype = np.float32
    regret = np.zeros(seed_count)
    x = np.empty(dimension, dtype)
    solved, variances = np.empty((arm_count, dimension), dtype), np.empty(arm_count, dtype)
    for seed in range(seed_count):
        inverse = np.zeros((arm_count, dimension, dimension), dtype)
        target = np.zeros((arm_count, dimension), dtype)
        for i in range(dimension):
            inverse[:, i, i] = 1
        for _ in range(horizon):
            for i in range(dimension):
                x[i] = np.random.standard_normal() / np.sqrt(dimension)
            action, max_score, mean = 0, -np.inf, 0.0
            best_mean = -np.inf
            for arm in range(arm_count):
                variance, estimate, true_mean = dtype(0), dtype(0), dtype(0)
                for i in range(dimension):
                    entry = dtype(0)
                    for j in range(dimension):
                        entry += inverse[arm, i, j] * x[j]
                    solved[arm, i] = entry
                    variance += entry * x[i]
                    estimate += entry * target[arm, i]
                    true_mean += weights[arm, i] * x[i]
                variances[arm] = variance
                best_mean = max(best_mean, true_mean)
                if estimate + np.sqrt(variance) > max_score:
                    action, max_score, mean = arm, estimate + np.sqrt(variance), true_mean
            reward = dtype(mean + 0.1 * np.random.standard_normal())
            for i in range(dimension):
                step = solved[action, i] / (dtype(1) + variances[action])
                for j in range(dimension):
                    inverse[action, i, j] -= step * solved[action, j]
                target[action, i] += reward * x[i]
            regret[seed] += best_mean - mean
    return regret


def build_numba_linucb(weights, horizon, seed_count):
    """The same work as `build_jax_linucb`, in float32, one seed after another."""
    return lambda: _run_numba_linucb(np.asarray(weights, np.float32), horizon, seed_count)
