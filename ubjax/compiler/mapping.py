"""`jax.vmap` of a plain function on the default back end, which compiles faster than XLA."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ubjax.compiler import backends
from ubjax.compiler.jax_settings import use_standard_settings
from ubjax.compiler.program import Program
from ubjax.numerics.pytrees import flatten_arrays, get_types, infer_types, unflatten_arrays


@use_standard_settings()  # Under other settings than the program's, JAX would trace it twice.
def trace_map(function: Callable[..., Any], shared_types: Any, row_types: Any) -> Program:
    """Trace `function(*shared, *row)` once, as a program whose state is a row and its outputs."""
    jitted = jax.jit(lambda shared, row: function(*shared, *row))
    output_types = get_types(infer_types(jitted, shared_types, row_types))
    return Program(
        lambda shared, state: (state[0], jitted(shared, state[0])),
        shared_types,
        (row_types, output_types),
    )


def execute_map(program: Program, shared: Any, rows: Any, device: jax.Device) -> Any:
    """Return the outputs of a `trace_map` program, for each index of the first axis of `rows`."""
    row_count = len(jax.tree.leaves(rows)[0])
    backend = backends.choose_backend("auto", [program], device)
    kernel = backends.compile_program(program, backend, [device], row_count)
    padded_count = row_count + -row_count % kernel.seed_multiple
    inputs = [np.resize(array, (padded_count, *array.shape[1:])) for array in flatten_arrays(rows)]
    outputs = kernel.allocate_state(program.state_types[len(inputs) :], padded_count)
    state = kernel(
        kernel.place_shared(flatten_arrays(shared)), kernel.place_state(inputs) + outputs
    )
    arrays = [kernel.fetch(array)[:row_count] for array in state[len(inputs) :]]
    return unflatten_arrays(program.state[1], arrays)
