"""Prefetching changes no bit of a result."""

import jax
import jax.numpy as jnp
import numpy as np

import ubjax as ub
from tests.compiler.harness import compile_program, make_program
from ubjax.compiler.schedule import VECTOR_SCHEDULE

LARGE_CONSTANT = np.linspace(-1, 1, 30 * 12, dtype=np.float32).reshape(30, 12)


def sum_segments(words, starts, length, matrix, mask):
    """The counter jumps between segments, and the invariants include a boolean and a transpose.

    Both functions compute a sine, so both read one global table.
    """
    key = jax.random.wrap_key_data(words)

    def add_round(round, total):
        noise, round_key = ub.draw((ub.Normals(12), ub.Keys()), key, round)
        signs = jnp.where(mask, noise > 0, jax.random.bernoulli(round_key))
        products = matrix.T @ noise + jnp.sin(jnp.max(LARGE_CONSTANT @ noise)) + jnp.sin(total[0])
        return jnp.where(signs, total + products, total * noise[round % 12] / 4)

    def add_segment(total, start):
        return jax.lax.fori_loop(start, start + length, add_round, total), None

    total, _ = jax.lax.scan(add_segment, jnp.ones(12), starts)
    return total


def test_prefetching_equals_computing_each_round():
    rng = np.random.default_rng(0)
    starts = [[0, 1, 2, 3], [-(2**31), 2**31 - 100, 5, -20], [40, 31, 71, 72], [7, 7, 6, 8]]
    arrays = (
        rng.integers(2**32, size=(4, 2), dtype=np.uint32),
        np.array(starts, np.int32),
        np.array([1, 70, 32, 0], np.int32),
        rng.normal(size=(4, 12, 12)).astype(np.float32),
        rng.random((4, 12)) < 0.5,
    )
    program = make_program(sum_segments, *arrays)
    assert "call void @prefetch" in program.lower(VECTOR_SCHEDULE).text
    actual, expected = (compile_program(program, name)(*arrays) for name in ("vectorized", "lanes"))
    np.testing.assert_array_equal(actual, expected)
