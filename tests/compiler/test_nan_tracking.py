"""A result is flagged if it depends on an argmax or argmin over a NaN."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests import kernels
from ubjax.compiler.nan_tracking import call_tracking_nans


def argmax_in_scan(x):
    return lax.scan(lambda total, factor: (total + jnp.argmax(factor * x), None), 0, jnp.ones(2))[0]


def argmax_in_while(x):
    return lax.while_loop(lambda carry: carry[0], lambda _: (False, x.argmax()), (True, 0))[1]


def argmax_by_row(x):
    return jnp.stack([x, jnp.ones(3)]).argmax(1).astype(jnp.int32)


# Each takes three scores, of which the first is 1.
TAINTED = {
    "argmax": jnp.argmax,
    "argmin": jnp.argmin,
    "nested calls": jax.jit(jax.checkpoint(lambda x: x.argmax() % 2)),
    "index": lambda x: jnp.array([7, 8, 9])[x.argmax()],
    "selected": lambda x: jnp.where(x[0] > 0, x.argmax(), 0),
    "taken branch": lambda x: lax.cond(x[0] > 0, jnp.argmax, lambda _: 0, x),
    "branch index": lambda x: lax.switch(x.argmax(), [lambda: 4, lambda: 5]),
    "scan": argmax_in_scan,
    "while": argmax_in_while,
    "its row": lambda x: argmax_by_row(x)[(x[0] < 0).astype(int)],
}
UNTAINTED = {
    "masked before": lambda x: jnp.where(jnp.isnan(x), jnp.inf, x).argmax(),
    "nanargmax": jnp.nanargmax,
    "not selected": lambda x: jnp.where(x[0] > 0, 0, x.argmax()),
    "other branch": lambda x: lax.cond(x[0] > 0, lambda _: 0, jnp.argmax, x),
    "zero factor": lambda x: (x[0] < 0) * x.argmax() + 1,
    "another row": lambda x: argmax_by_row(x)[(x[0] > 0).astype(int)],
}
FUNCTIONS = TAINTED | UNTAINTED


@pytest.fixture(scope="module")
def outputs():
    """By name: the plain result, the tracked one and its flag, without and then with a NaN."""

    def evaluate(function, x):
        return function(x), *call_tracking_nans(lambda: function(x), lambda result: result)

    scores = np.array([[1, 3, 2], [1, np.nan, 2]], np.float32)
    return kernels.vmap(lambda x: {name: evaluate(f, x) for name, f in FUNCTIONS.items()})(scores)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_only_a_result_that_depends_on_the_nans_index_is_flagged(outputs, name):
    expected, actual, is_tainted = outputs[name]
    np.testing.assert_array_equal(actual, expected)
    assert is_tainted.tolist() == [False, name in TAINTED]


def test_a_function_without_an_argmax_has_no_flag():
    assert call_tracking_nans(lambda: jnp.ones(2).max(), lambda result: result)[1] is None
