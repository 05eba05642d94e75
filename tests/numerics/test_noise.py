import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from scipy import special, stats

import ubjax as ub
from tests import kernels
from ubjax.numerics.noise import threefry, to_normal, to_uniform

DRAW_COUNT = 20_000
MIN_P_VALUE = 1e-3


def draw_compiled(declared, seed=0, round=0):
    return kernels.jit(lambda key, round: ub.draw(declared, key, round))(
        jax.random.key(seed), round
    )


def test_threefry_gives_the_published_test_vector():
    key = jnp.uint32([0x13198A2E, 0x03707344])
    counter = np.uint32([0x243F6A88, 0x85A308D3])
    assert np.array(threefry(key, *counter)).tolist() == [0xC4923A9C, 0x483DF7A0]


@pytest.mark.parametrize("key", [(0, 0), (2**32 - 1, 2**32 - 1), (12345, 2**31 + 7)])
def test_threefry_equals_the_implementation_in_jax(key):
    key = jnp.array(key, jnp.uint32)
    counters = np.random.default_rng(0).integers(2**32, size=(2, 1000), dtype=np.uint32)
    np.testing.assert_array_equal(threefry(key, *counters), threefry_2x32(key, counters))


def test_the_extreme_bits_give_open_uniforms_and_finite_symmetric_normals():
    bits = np.uint32([0, 2**32 - 1])
    assert to_uniform(jnp.array(bits)).tolist() == [2.0**-24, 1 - 2.0**-24]
    normals = ub.Normals(2).from_words(jnp.array(bits), jnp.zeros(2, jnp.uint32))
    np.testing.assert_allclose(normals, stats.norm.ppf([2.0**-24, 1 - 2.0**-24]), rtol=1e-3)


def test_every_normal_is_the_quantile_of_its_uniform():
    cells = np.arange(2**23, dtype=np.uint32)
    errors = jax.jit(to_normal)(cells << 9) - jnp.asarray(special.ndtri((cells + 0.5) / 2**23))
    assert abs(errors).max() < 2e-6


@pytest.mark.parametrize(
    ("noise_class", "distribution"),
    [
        (ub.Uniforms, stats.uniform()),
        (ub.Normals, stats.norm()),
        (ub.Bits, stats.uniform(0, 2**32)),
    ],
)
def test_draws_follow_their_distribution(noise_class, distribution):
    draws = np.float64(draw_compiled(noise_class(DRAW_COUNT)))
    assert stats.kstest(draws, distribution.cdf).pvalue > MIN_P_VALUE


def test_draws_are_uncorrelated_across_leaves_rounds_and_keys():
    declared = ub.Uniforms(DRAW_COUNT), ub.Uniforms(DRAW_COUNT)
    streams = [draw_compiled(declared, seed, round) for seed in (0, 1) for round in (0, 1)]
    correlations = np.corrcoef(np.reshape(streams, (8, DRAW_COUNT)))
    assert abs(correlations - np.eye(8)).max() < 4 / np.sqrt(DRAW_COUNT)


def test_draws_have_the_declared_structure_and_keys_work_with_jax_random():
    declared = {"keys": ub.Keys(3), "rest": (ub.Normals(2, 5), ub.Bits(), None)}
    draws = draw_compiled(declared)
    assert jax.tree.map(jnp.shape, draws) == {"keys": (3,), "rest": ((2, 5), (), None)}
    assert len(set(kernels.vmap(jax.random.uniform)(draws["keys"]).tolist())) == 3


def test_a_block_of_rounds_equals_the_rounds_drawn_one_by_one():
    def draw_round(round):
        return ub.draw(ub.Uniforms(3), jax.random.key(0), round)

    rounds = [1, 2, 2_000_000_000]
    np.testing.assert_array_equal(
        jax.vmap(draw_round)(jnp.array(rounds)), list(map(draw_round, rounds))
    )


def test_float64_mode_draws_the_same_uniforms():
    single = draw_compiled(ub.Uniforms(100), round=5)
    with jax.enable_x64():
        double = draw_compiled(ub.Uniforms(100), round=5)
    assert double.dtype == np.float64
    np.testing.assert_array_equal(single, double)
