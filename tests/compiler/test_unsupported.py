"""What the compiler cannot lower is an error that points to the user's code."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.compiler.harness import make_program
from ubjax.compiler.decompositions.common import import_private
from ubjax.compiler.graph import UnsupportedError

# Each function is on one line, which the error must name.
FUNCTIONS = {
    "eigh": lambda x: jnp.linalg.eigh(x)[0],
    "svd": lambda x: lax.cond(x[0, 0] > 0, lambda: jnp.linalg.pinv(x), lambda: x),
    "pure_callback": lambda x: lax.map(lambda row: jax.pure_callback(np.sin, row, row), x),
    "debug_print": lambda x: (jax.debug.print("{}", x), x)[1],
    "random_seed": lambda x: jax.random.bits(jax.random.key(x.argmax(), impl="rbg")),
    "convert_element_type": lambda x: x.astype(jnp.float16).astype(jnp.float32),
}


def build_graph(function):
    return make_program(function, np.zeros((1, 3, 3), np.float32)).graph


@pytest.mark.parametrize("primitive_name", FUNCTIONS)
def test_error_names_the_primitive_and_the_line(primitive_name):
    function = FUNCTIONS[primitive_name]
    with pytest.raises(UnsupportedError) as error:
        build_graph(function)
    assert f"`{primitive_name}`" in str(error.value)
    assert f"{__file__}:{function.__code__.co_firstlineno}:" in str(error.value)


def test_unused_result_needs_no_rule():
    assert build_graph(lambda x: (jnp.linalg.eigh(x), x)[1]).nodes == []


@pytest.mark.parametrize("names", [("missing_module", "add"), ("lax.lax", "missing_function")])
def test_missing_private_function_keeps_the_primitive(names):
    with pytest.raises(NotImplementedError):
        import_private(*names)
