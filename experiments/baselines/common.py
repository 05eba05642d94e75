"""The loops that the baselines share."""

import jax
import jax.numpy as jnp
import numba
import numpy as np


def build_jax_loop(step, initial_state, horizon, seed_count):
    """`step(state, t, key, key)` returns the next state and the round's regret."""

    def run_seed(key):
        def run_round(carry, t):
            state, regret, key = carry
            key, first_key, second_key = jax.random.split(key, 3)
            state, round_regret = step(state, t, first_key, second_key)
            return (state, regret + round_regret, key), None

        rounds = jnp.arange(1.0, horizon + 1)
        (_, regret, _), _ = jax.lax.scan(run_round, (initial_state, 0.0, key), rounds)
        return regret

    keys = jax.random.split(jax.random.key(0), seed_count)
    compiled = jax.jit(jax.vmap(run_seed))
    return lambda: compiled(keys)


@numba.njit(fastmath=True, inline="always")
def sample_exponential_weights(losses, row, arm_count, rate, weights):
    """Returns an action and its probability. `weights` is scratch space.

    It takes `losses` and `row`, not a slice, to avoid Numba's reference counting.
    """
    min_loss = losses[row, 0]
    total = 0.0
    for arm in range(1, arm_count):
        min_loss = min(min_loss, losses[row, arm])
    for arm in range(arm_count):
        weights[arm] = np.exp(-rate * (losses[row, arm] - min_loss))
        total += weights[arm]
    action = 0
    remaining = np.random.random() * total - weights[0]
    while remaining >= 0 and action < arm_count - 1:
        action += 1
        remaining -= weights[action]
    return action, weights[action] / total
