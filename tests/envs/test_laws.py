"""Reward laws. `test_classic` covers the Bernoulli and Gaussian ones."""

import jax
import numpy as np
import pytest

from tests.envs.fixed_actions import MEANS, VECTORS, WEIGHTS, run_actions
from tests.harness import assert_mean_is
from ubjax.envs import LinearArms, laws


def test_signs_have_the_given_mean():
    rewards = run_actions(LinearArms(VECTORS, WEIGHTS), np.tile([0, 1, 2], 3000))["reward"]
    assert set(rewards) == {-1, 1}
    assert_mean_is(rewards.reshape(-1, 3), MEANS)


draw_pareto = jax.jit(laws.Pareto.draw)  # XLA suits one large elementwise operation.


@pytest.mark.parametrize("shape", [1.01, 1.1, 1.5, 3])
def test_the_pareto_mean_over_every_possible_uniform_is_the_given_mean(shape):
    uniforms = (np.arange(2**23, dtype=np.float32) + 0.5) / 2**23
    rewards = draw_pareto(laws.Pareto(shape), 2.5, uniforms)
    assert np.asarray(rewards).mean(dtype=np.float64) == pytest.approx(2.5, rel=1e-5)


def test_a_law_must_define_its_range_and_draw():
    with pytest.raises(TypeError, match=r"abstract methods 'draw', 'reward_range'"):
        laws.Law()
