"""The caller's JAX settings change no result."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src import config

import ubjax as ub
from ubjax.compiler import backends
from ubjax.engine import programs
from ubjax.loop.streams import Stream, derive_key

ENV = ub.envs.Contextual(ub.envs.processes.FiniteSupport(5), ub.envs.mechanisms.RandomBest(3))
OTHER_SETTINGS = {
    "jax_default_matmul_precision": "bfloat16",
    "jax_default_prng_impl": "rbg",
    "jax_high_dynamic_range_gumbel": True,
    "jax_legacy_random_uniform": False,
    "jax_numpy_dtype_promotion": "strict",
    "jax_random_normal_mode": "high",
    "jax_random_seed_offset": 7,
    "jax_threefry_partitionable": False,
}


@contextlib.contextmanager
def use_other_settings():
    with contextlib.ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        # An earlier trace would hide the effect of a setting.
        patch.setattr(programs, "_reusable_programs", backends.LruCache(99))
        patch.setattr(backends, "_programs", backends.LruCache(99))
        patch.setattr(backends, "_kernels", {n: backends.LruCache(99) for n in ("llvm", "xla")})
        for name in OTHER_SETTINGS.keys() & config.config_states.keys():
            stack.enter_context(config.config_states[name](OTHER_SETTINGS[name]))
        stack.enter_context(jax.transfer_guard("disallow"))
        stack.enter_context(jax.set_mesh(jax.make_mesh((1,), ("x",))))
        yield


def draw_values(key):
    first, second = jax.random.split(key)
    constant_key = jax.random.key(3)
    draws = jax.random.gumbel(first, (3,)), jax.random.normal(second, (3,))
    return sum(draws) + jax.random.uniform(constant_key, (3,)) + jnp.arange(3)


class Drawing(ub.Learner):
    draw: object = ub.static(draw_values)
    noise = None

    def init(self, key):
        return self.draw(key)

    def act(self, state, observation, noise):
        return state, ub.Decision(action=jnp.argmax(state))

    def update(self, state, observation, decision, reward):
        return state


def get_initial_key():
    return derive_key(np.random.SeedSequence(0).generate_state(2), 0, Stream.LEARNER_INIT)


@pytest.mark.parametrize("backend", ["llvm", pytest.param("xla", marks=pytest.mark.slow)])
def test_a_users_draws_are_those_of_the_default_settings(backend):
    expected = draw_values(get_initial_key())
    with use_other_settings():
        states = ub.final_states(Drawing(), ENV, horizon=1, seeds=1, backend=backend)
    np.testing.assert_allclose(states[0], expected, atol=1e-5)


def test_an_agents_draws_are_those_of_the_default_settings():
    expected = draw_values(get_initial_key())
    with use_other_settings():
        state = ub.Agent(Drawing(), ub.Problem(ub.Finite(3))).state
    np.testing.assert_allclose(state, expected, atol=1e-5)


def test_a_setting_that_the_users_own_code_makes_is_kept():
    def draw_bits(key):
        return jax.random.bits(key, (3,), jnp.uint32)

    for is_partitionable in (True, False):
        draw = jax.threefry_partitionable(is_partitionable)(draw_bits)
        states = ub.final_states(Drawing(draw), ENV, horizon=1, seeds=1, backend="llvm")
        np.testing.assert_array_equal(states[0], draw(get_initial_key()))


def test_a_checkpoint_continues_across_settings(tmp_path):
    def simulate(**options):
        return ub.simulate(ub.UCB1(), ENV, horizon=50, batch_size=8, **options)

    with use_other_settings():
        simulate(seeds=4, checkpoint=tmp_path)
    assert simulate(seeds=8, checkpoint=tmp_path).equals(simulate(seeds=8))
