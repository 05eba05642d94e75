"""Products whose sizes fill no whole number of vectors or blocks."""

import re

import jax.numpy as jnp
import numpy as np

from tests.compiler.harness import SCHEDULES, compile_program, make_program


def test_overlapping_blocks_are_exact_and_keep_vector_accumulators():
    rng = np.random.default_rng(0)
    arrays = [rng.integers(-9, 9, shape).astype(np.float32) for shape in [(2, 23, 50), (2, 50, 29)]]
    program = make_program(jnp.dot, *arrays)
    for name in SCHEDULES:
        np.testing.assert_array_equal(
            compile_program(program, name)(*arrays)[0], np.matmul(*arrays)
        )
    widths = re.findall(r"phi <(\d+) x float>", program.lower(SCHEDULES["vectorized"]).text)
    assert set(widths) == {"8", "16"}
