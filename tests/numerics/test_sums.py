import jax
import jax.numpy as jnp
import pytest

import ubjax as ub
from ubjax.numerics.sums import AnchoredSum


@pytest.mark.parametrize("sum_class", [ub.Sum, AnchoredSum])
def test_a_sum_accumulates_terms_that_float32_would_drop(sum_class):
    start = sum_class.of(jnp.full(2, 2.0**24))
    total = jax.lax.fori_loop(0, 10_240, lambda _, total: total.add_at(1, 0.3), start)
    assert total.value.tolist() == [2**24, 2**24 + 3072]


@pytest.mark.parametrize("index", [-1, 3])
def test_a_sum_ignores_an_index_out_of_range(index):
    assert ub.Sum.zeros(3).add_at(jnp.int32(index), 1.0).value.tolist() == [0, 0, 0]
