"""Sleeping bandits: importance-weighted losses for actions that are sometimes unavailable.

An unavailable action incurs no loss, so total losses are not comparable. Means over each action's
available rounds are, if the rewards or the masks are i.i.d. They must be accurate for inferior
actions too, as any may become the best available, so each action has a minimum probability.
"""

from typing import Any

import jax
import jax.numpy as jnp


def compute_comparable_losses(
    losses: jax.Array, available_rounds: jax.Array, round_count: jax.Array, mask: jax.Array
) -> jax.Array:
    """sqrt(n n_a) (m_a - min m), for the mean loss m_a over n_a available rounds out of n.

    A learning rate in 1 / sqrt(n) then acts on each action as the rate for round n_a.
    """
    counts = jnp.maximum(available_rounds, 1).astype(float)
    means = losses / counts
    gaps = means - jnp.min(jnp.where(mask, means, jnp.inf))
    return jnp.sqrt(round_count.astype(float) * counts) * gaps


def add_exploration(
    weights: jax.Array, available_rounds: jax.Array, mask: jax.Array, factor: Any
) -> jax.Array:
    """Probabilities of at least 1 / (A + sqrt(K n_a) / factor), for A available actions of K."""
    denominators = mask.sum() + jnp.sqrt(len(mask) * available_rounds.astype(float)) / factor
    floors = jnp.where(mask, 1 / denominators, 0)
    return floors + (1 - floors.sum()) * weights / weights.sum()
