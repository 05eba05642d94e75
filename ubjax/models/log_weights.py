"""Exponential weights over competing predictors, stored as logarithms, and their scores."""

import jax
import jax.numpy as jnp

_MIN_LOG_WEIGHT = -8.0
_MIN_PROBABILITY = 1e-5


def update_log_weights(
    log_weights: jax.Array, scores: jax.Array, floor: float = _MIN_LOG_WEIGHT
) -> jax.Array:
    """Adds each predictor's score, and shifts the greatest total along the first axis to 0.

    No result is below `floor`, so a predictor that becomes accurate regains its weight quickly.
    """
    totals = log_weights + scores
    return jnp.maximum(totals - jnp.max(totals, 0, keepdims=True), floor)


def compute_log_likelihood(mean: jax.Array, reward: jax.Array) -> jax.Array:
    """The Bernoulli log-likelihood. For any reward law, the true mean maximises its expectation."""
    return reward * jnp.log(mean) + (1 - reward) * jnp.log(1 - mean)


def clip_probability(probability: jax.Array) -> jax.Array:
    """Clips away from 0 and 1, so that the logit and the log-likelihood are finite."""
    return jnp.clip(probability, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
