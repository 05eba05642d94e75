"""`jax.jit` and `jax.vmap` on the default back end, which compiles several times faster than XLA.

Arguments are pytrees of arrays and numbers. Results are pytrees of NumPy arrays.
"""

import functools

import jax
import numpy as np

from ubjax.compiler.mapping import execute_map, trace_map
from ubjax.numerics.pytrees import get_types


def run_map(function, shared, rows):
    """`function(*shared, *row)` for each row along the first axis of the arrays in `rows`."""
    shared, rows = jax.device_put((shared, rows))
    row_types = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape[1:], array.dtype), rows)
    leaves, structure = jax.tree.flatten((get_types(shared), row_types))
    program = _trace_cached(function, structure, tuple(leaves), jax.enable_x64.value)
    return execute_map(program, shared, rows, jax.devices("cpu")[0])


def jit(function):
    def run(*arguments):
        outputs = run_map(_ignore_last_argument(function), arguments, (np.zeros(1, np.int32),))
        return jax.tree.map(lambda array: array[0], outputs)

    return run


def vmap(function):
    """Maps over every argument. A closure or `run_map` passes what the rows share."""
    return lambda *rows: run_map(function, (), rows)


@functools.lru_cache(maxsize=64)
def _ignore_last_argument(function):
    return lambda *arguments: function(*arguments[:-1])


@functools.lru_cache(maxsize=64)
def _trace_cached(function, structure, leaves, is_x64):
    return trace_map(function, *jax.tree.unflatten(structure, leaves))
