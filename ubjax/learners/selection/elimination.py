"""The elimination test that Arbe and Arbe-Gap share."""

from typing import Any

import jax
import jax.numpy as jnp

from ubjax.learners.selection.linked_learners import Epoch


def count_eliminated(
    epoch: Epoch,
    learner_count: int,
    round: jax.Array,
    *,
    delta: Any,
    regret_factor: Any,
    start_count: Any = 1,
) -> jax.Array:
    """Tests whether a later learner has earned more than an earlier one's regret bound allows.

    With C the estimated rewards and k the epoch's rounds, learner i is eliminated, together with
    all earlier learners, if for some j > i
        C_j - D_j > C_i + D_i + regret_factor R_i sqrt(k ln(t / delta) / rho_i).
    The deviation D and its constants are from Lemma 23 of the model-selection paper:
        D_i = 1.44 sqrt(k L / rho_i) + 0.41 L / rho_i,   L = 1.4 ln ln 4k + ln(5.2 n^2 / delta).

    Args:
        epoch: the current epoch.
        learner_count: the number of leading players that take part in the test.
        round: [] int32, t, the number of rewards received in all epochs.
        delta: the failure probability of the confidence intervals.
        regret_factor: the multiplier of each learner's regret bound.
        start_count: n, the number of epochs that share `delta`.

    Returns:
        [] int32, the largest eliminated index plus 1, or 0 if no active learner is eliminated.
    """
    k = jnp.maximum(epoch.rounds, 1).astype(float)
    log_round = jnp.log(round / delta)
    log_term = 1.4 * jnp.log(jnp.log(4 * k)) + jnp.log(5.2 / delta * jnp.square(1.0 * start_count))
    rho = epoch.rho[:learner_count]
    estimated_rewards = epoch.estimated_rewards.value[:learner_count]
    scale = jnp.sqrt(k / rho)
    deviation = 1.44 * jnp.sqrt(log_term) * scale + 0.41 * log_term / rho
    regret_bound = regret_factor * jnp.sqrt(log_round) * epoch.complexity[:learner_count] * scale
    # Both bounds are infinite where rho is 0, so an inactive learner takes no part.
    lower_bounds = estimated_rewards - deviation
    upper_bounds = estimated_rewards + deviation + regret_bound

    count = jnp.int32(0)
    best_later_bound = lower_bounds[-1]
    for index in reversed(range(learner_count - 1)):
        is_eliminated = best_later_bound > upper_bounds[index]
        count = jnp.maximum(count, jnp.where(is_eliminated, jnp.int32(index + 1), 0))
        best_later_bound = jnp.maximum(best_later_bound, lower_bounds[index])
    return count
