"""Geometric Hedge on fixed weights, and Arbe over Exp4 learners on parities, with rewards of ±1."""

import jax
import jax.numpy as jnp
import numba
import numpy as np

from baselines.common import build_jax_loop
from ubjax.learners.selection.design import compute_optimal_design

DELTA = 0.05


def _build_jax_hedge(vectors, means, design, horizon, seed_count):
    vectors, means, design = (jnp.asarray(array, jnp.float32) for array in (vectors, means, design))
    count, d = vectors.shape
    products = (vectors[:, :, None] * vectors[:, None]).reshape(count, -1)

    def step(scores, t, choice_key, reward_key):
        g = np.log(count) * jnp.log(t / DELTA)
        gamma = jnp.minimum(jnp.sqrt(d * g / t), 0.5)
        rate = gamma / (d + jnp.sqrt(d * g / t))
        probabilities = (1 - gamma) * jax.nn.softmax(rate * scores) + gamma * design
        action = jax.random.choice(choice_key, count, p=probabilities)
        reward = jnp.where(jax.random.uniform(reward_key, minval=-1) < means[action], 1.0, -1.0)
        inverse = jnp.linalg.inv((probabilities @ products).reshape(d, d))
        optimism = 2 * jnp.sqrt(jnp.log(12 * t * t * count / DELTA) / (d * t))
        scores += vectors @ (inverse @ vectors[action]) * reward + optimism * (
            products @ inverse.ravel()
        )
        return scores, means.max() - means[action]

    return build_jax_loop(step, jnp.zeros(count), horizon, seed_count)


@numba.njit(fastmath=True, error_model="numpy")
def _run_numba_hedge(columns, means, design, horizon, seed_count):
    """Every long loop runs along the actions, which Numba vectorises."""
    d, count = columns.shape
    best_mean = means.max()
    regret = np.zeros(seed_count)
    probabilities = np.empty(count)
    cholesky = np.zeros((d, d))
    solved = np.empty((d, count))
    for seed in range(seed_count):
        scores = np.zeros(count)
        for t in range(1, horizon + 1):
            g = np.log(count) * np.log(t / DELTA)
            gamma = min(np.sqrt(d * g / t), 0.5)
            rate = gamma / (d + np.sqrt(d * g / t))
            max_score = scores.max()
            total = 0.0
            for a in range(count):
                probabilities[a] = np.exp(rate * (scores[a] - max_score))
                total += probabilities[a]
            for a in range(count):
                probabilities[a] = (1 - gamma) / total * probabilities[a] + gamma * design[a]
            action = 0
            remaining = np.random.random() - probabilities[0]
            while remaining >= 0 and action < count - 1:
                action += 1
                remaining -= probabilities[action]
            reward = 1.0 if 2 * np.random.random() - 1 < means[action] else -1.0
            regret[seed] += best_mean - means[action]

            for i in range(d):  # The Cholesky factor, with its diagonal inverted
                for j in range(i + 1):
                    entry = 0.0
                    for a in range(count):
                        entry += probabilities[a] * columns[i, a] * columns[j, a]
                    for k in range(j):
                        entry -= cholesky[i, k] * cholesky[j, k]
                    cholesky[i, j] = entry * cholesky[j, j] if j < i else 1 / np.sqrt(entry)
            optimism = 2 * np.sqrt(np.log(12.0 * t * t * count / DELTA) / (d * t))
            for i in range(d):
                for a in range(count):
                    solved[i, a] = columns[i, a] * cholesky[i, i]
                for j in range(i):
                    factor = cholesky[i, j] * cholesky[i, i]
                    for a in range(count):
                        solved[i, a] -= factor * solved[j, a]
                scaled_reward = reward * solved[i, action]
                for a in range(count):
                    scores[a] += solved[i, a] * (scaled_reward + optimism * solved[i, a])
    return regret


def get_hedge_builders(vectors, weights):
    """Both baselines. They are given ubjax's optimal design, which is not timed."""
    setting = vectors @ weights, compute_optimal_design(vectors)
    return {
        "jax": lambda *size: _build_jax_hedge(vectors, *setting, *size),
        "numba": lambda *size: lambda: _run_numba_hedge(vectors.T.copy(), *setting, *size),
    }


def _build_parity_table(count):
    return np.bitwise_count(np.arange(count)[:, None] & np.arange(count)).astype(np.int32) & 1


def _compute_learner_constants(sizes):
    """Each learner's number N of policies and links, its ln N / K, and its complexity R."""
    link_counts = np.arange(len(sizes))[::-1]
    option_counts = np.array(sizes) + link_counts
    complexity = np.maximum.accumulate(np.sqrt((2 + link_counts) * np.log(option_counts)))
    return option_counts, np.log(option_counts) / (2 + link_counts), complexity


def _build_jax_arbe(sizes, gap, best_policy, horizon, seed_count):
    """The learners are the rows of one padded array."""
    option_counts, rate_coefficients, complexity = _compute_learner_constants(sizes)
    sizes = np.array(sizes)
    count = len(sizes)
    learners = jnp.arange(count)
    indices = np.arange(option_counts.max())
    is_option = indices < option_counts[:, None]
    is_link = indices >= sizes[:, None]
    parities = jnp.asarray(_build_parity_table(sizes[-1]))

    def step(state, t, choice_key, env_key):
        first_active, rounds, rewards, losses = state
        context_draw, reward_draw, learner_draw = jax.random.uniform(env_key, (3,))
        row = parities[(context_draw * len(parities)).astype(int)]
        rho = jnp.where(learners >= first_active, complexity**-2, 0)
        rho /= rho.sum()
        rounds += 1
        rates = jnp.sqrt(rate_coefficients * rho / rounds)
        weights = jax.nn.softmax(-rates[:, None] * losses, where=is_option)
        uniforms = jax.random.uniform(choice_key, (count, 1))
        drawn = jnp.minimum((weights.cumsum(1) < uniforms).sum(1), option_counts - 1)
        advice = jnp.where(is_link, 2 + indices, row[jnp.minimum(indices, len(row) - 1)])
        followed = reached = jnp.minimum((rho.cumsum() < learner_draw).sum(), count - 1)
        for n in range(count - 1):
            reached += jnp.where(reached == n, jnp.maximum(drawn[n] - sizes[n] + 1, 0), 0)
        mean = jnp.where(row[drawn[reached]] == row[best_policy], gap, -gap)
        reward = jnp.where(2 * reward_draw - 1 < mean, 1.0, -1.0)

        agrees = advice[followed] == advice[followed, drawn[followed]]
        divisor = rho[followed] * (agrees * weights[followed]).sum() + rates[followed] / 2
        losses = losses.at[followed].add(agrees * (1 - reward) / 2 / divisor)
        rewards = rewards.at[followed].add(reward / rho[followed])
        confidence = 1.4 * jnp.log(jnp.log(4.0 * rounds)) + np.log(5.2 / DELTA)
        deviation = 1.44 * jnp.sqrt(rounds * confidence / rho) + 0.41 * confidence / rho
        upper_bound = rewards + deviation + complexity * jnp.sqrt(rounds * jnp.log(t / DELTA) / rho)
        is_dominated = jnp.triu((rewards - deviation)[None] > upper_bound[:, None], 1).any(1)
        eliminated_count = jnp.max(is_dominated * (learners + 1))
        keeps_epoch = eliminated_count == 0
        state = (
            jnp.maximum(first_active, eliminated_count),
            keeps_epoch * rounds,
            keeps_epoch * rewards,
            keeps_epoch * losses,
        )
        return state, gap - mean

    return build_jax_loop(
        step, (0, 0, jnp.zeros(count), jnp.zeros(is_option.shape)), horizon, seed_count
    )


@numba.njit(fastmath=True, error_model="numpy")
def _run_numba_arbe(
    sizes,
    option_counts,
    rate_coefficients,
    complexity,
    parities,
    gap,
    best_policy,
    horizon,
    seed_count,
):
    """Only the followed learner and its links sample, as no other Exp4 is updated."""
    count = len(sizes)
    regret = np.zeros(seed_count)
    weights = np.empty((count, option_counts.max()))
    for seed in range(seed_count):
        first_active = 0
        rounds = 0
        rewards, losses = np.zeros(count), np.zeros_like(weights)
        rho, inverse_sqrt_rho = np.zeros(count), np.zeros(count)
        for t in range(1, horizon + 1):
            if rounds == 0:
                rho[first_active:] = (
                    complexity[first_active:] ** -2 / (complexity[first_active:] ** -2).sum()
                )
                inverse_sqrt_rho[first_active:] = rho[first_active:] ** -0.5
                rewards[:], losses[:] = 0, 0
            rounds += 1
            context = int(np.random.random() * len(parities))
            followed = first_active
            remaining = np.random.random() - rho[first_active]
            while remaining >= 0 and followed < count - 1:
                followed += 1
                remaining -= rho[followed]
            n = followed
            followed_option, followed_total, followed_rate = 0, 0.0, 0.0
            while True:
                rate = np.sqrt(rate_coefficients[n] * rho[n] / rounds)
                min_loss = losses[n, 0]
                total = 0.0
                for option in range(1, option_counts[n]):
                    min_loss = min(min_loss, losses[n, option])
                for option in range(option_counts[n]):
                    weights[n, option] = np.exp(rate * (min_loss - losses[n, option]))
                    total += weights[n, option]
                option = 0
                remaining = np.random.random() * total - weights[n, 0]
                while remaining >= 0 and option < option_counts[n] - 1:
                    option += 1
                    remaining -= weights[n, option]
                if n == followed:
                    followed_option, followed_total, followed_rate = option, total, rate
                if option < sizes[n]:
                    break
                n += 1 + option - sizes[n]
            action = parities[context, option]
            mean = gap if action == parities[context, best_policy] else -gap
            is_rewarded = 2 * np.random.random() - 1 < mean
            regret[seed] += gap - mean
            rewards[followed] += (1 if is_rewarded else -1) * inverse_sqrt_rho[followed] ** 2
            if not is_rewarded and followed_option >= sizes[followed]:
                probability = weights[followed, followed_option] / followed_total
                losses[followed, followed_option] += 1 / (
                    rho[followed] * probability + followed_rate / 2
                )
            elif not is_rewarded:
                probability = 0.0
                for policy in range(sizes[followed]):
                    probability += weights[followed, policy] * (parities[context, policy] == action)
                loss = 1 / (rho[followed] * probability / followed_total + followed_rate / 2)
                for policy in range(sizes[followed]):
                    losses[followed, policy] += loss * (parities[context, policy] == action)

            confidence = 1.4 * np.log(np.log(4.0 * rounds)) + np.log(5.2 / DELTA)
            scale = 1.44 * np.sqrt(rounds * confidence)
            allowed_regret = np.sqrt(rounds * np.log(t / DELTA))
            max_lower_bound = -1e30
            for n in range(count - 1, first_active - 1, -1):
                deviation = (scale + 0.41 * confidence * inverse_sqrt_rho[n]) * inverse_sqrt_rho[n]
                if (
                    max_lower_bound
                    > rewards[n] + deviation + complexity[n] * allowed_regret * inverse_sqrt_rho[n]
                ):
                    first_active, rounds = n + 1, 0
                    break
                max_lower_bound = max(max_lower_bound, rewards[n] - deviation)
    return regret


def get_arbe_builders(sizes, gap, best_policy):
    """Both baselines, on `NestedPolicies`."""
    setting = (
        np.array(sizes),
        *_compute_learner_constants(sizes),
        _build_parity_table(sizes[-1]),
        gap,
        best_policy,
    )
    return {
        "jax": lambda *size: _build_jax_arbe(sizes, gap, best_policy, *size),
        "numba": lambda *size: lambda: _run_numba_arbe(*setting, *size),
    }
