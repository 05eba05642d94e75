"""Exact Gamma and Beta draws, many times faster than `jax.random`'s under `vmap`."""

import math

import chex
import jax
import jax.numpy as jnp

from ubjax.numerics.control import any_seed, when_any
from ubjax.numerics.noise import Noise, Uniforms, draw, to_normal, to_uniform

# The number of the next attempt, the draws, and the first rejected column of each group.
type _RetryState = tuple[jax.Array, jax.Array, jax.Array]

_REJECTED = -1
# At least 95% of attempts succeed, so an iteration retries only one draw per group of this size.
_GROUP_SIZE = 32
_MAX_SERIES_ARGUMENT = 0.1  # Below it, the closed form of the logarithm's tail cancels.


class _NormalsAndUniforms(Noise):
    def from_words(self, left: jax.Array, right: jax.Array) -> tuple[jax.Array, jax.Array]:
        return to_normal(left), to_uniform(right)


def gamma(key: jax.Array, shape: jax.Array) -> jax.Array:
    """Exact Gamma(shape) draws, for shape >= 1."""
    group_count = math.ceil(shape.size / _GROUP_SIZE)
    grouped_shapes = jnp.resize(shape, (group_count, math.ceil(shape.size / group_count)))
    columns = jax.lax.broadcasted_iota(jnp.int32, grouped_shapes.shape, 1)

    def find_first_rejected(draws: jax.Array) -> jax.Array:
        return jnp.min(jnp.where(draws == _REJECTED, columns, _GROUP_SIZE), 1, keepdims=True)

    def has_rejected(carry: _RetryState) -> jax.Array:
        _, _, rejected_column = carry
        return any_seed(jnp.any(rejected_column < _GROUP_SIZE))

    def retry(carry: _RetryState) -> _RetryState:
        attempt, draws, rejected_column = carry
        retried_shape = jnp.sum(
            jnp.where(columns == rejected_column, grouped_shapes, 0), 1, keepdims=True
        )
        draws = jnp.where(
            columns == rejected_column, _draw_attempt(key, attempt, retried_shape), draws
        )
        return attempt + 1, draws, find_first_rejected(draws)

    draws = _draw_attempt(key, jnp.int32(1), grouped_shapes)
    _, draws, _ = jax.lax.while_loop(
        has_rejected,
        retry,
        (jnp.int32(2), draws, find_first_rejected(draws)),
    )
    return draws.ravel()[: shape.size].reshape(shape.shape)


def _draw_attempt(key: jax.Array, attempt: jax.Array, shape: jax.Array) -> jax.Array:
    """Marsaglia and Tsang (2000), "A simple method for generating gamma variables"."""
    normal, uniform = draw(_NormalsAndUniforms(*shape.shape), key, attempt)
    centre = shape - 1 / 3
    step = normal / jnp.sqrt(9 * centre)
    # The paper's x^2/2 + d - d v + d ln v, without the terms that cancel.
    log_ratio = 3 * centre * _compute_log1p_tail(step)
    return jnp.where(jnp.log(uniform) < log_ratio, centre * (1 + step) ** 3, _REJECTED)


def _compute_log1p_tail(x: jax.Array) -> jax.Array:
    """ln(1 + x) minus the first three terms of its series; NaN below -1."""
    series = -(x**4) * (1 / 4 - x * (1 / 5 - x * (1 / 6 - x * (1 / 7 - x / 8))))
    return jnp.where(
        jnp.abs(x) < _MAX_SERIES_ARGUMENT, series, jnp.log(1 + x) - x * (1 - x * (1 / 2 - x / 3))
    )


def draw_beta_log_odds(key: jax.Array, alpha: jax.Array, beta: jax.Array) -> jax.Array:
    """ln(x / (1 - x)) for exact draws x from Beta(alpha, beta). Unlike x, it never rounds to 1."""
    chex.assert_equal_shape([alpha, beta])
    shapes = jnp.stack([alpha, beta])
    is_small = shapes < 1
    draws = gamma(key, jnp.where(is_small, shapes + 1, shapes))

    def correct_small_shapes(log_odds: jax.Array) -> jax.Array:
        # Gamma(a) is Gamma(a + 1) U^(1/a). `gamma` counts its attempts from 1, so 0 is unused.
        log_factors = jnp.where(
            is_small, jnp.log(draw(Uniforms(*shapes.shape), key, 0)) / shapes, 0
        )
        return log_odds + (log_factors[0] - log_factors[1])

    return when_any(jnp.any(is_small), correct_small_shapes, jnp.log(draws[0] / draws[1]))
