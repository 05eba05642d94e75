"""Runs a function of one seed on an LLVM target and on XLA."""

import jax
import numpy as np

from ubjax.compiler.mapping import trace_map
from ubjax.compiler.schedule import VECTOR_SCHEDULE, Schedule
from ubjax.compiler.targets.cpu import CpuKernel
from ubjax.numerics.pytrees import flatten_arrays

SCHEDULES = {
    "lanes": Schedule(lane_count=8, unroll_limit=64, select_limit=16, stack_limit=1),
    "vectorized": VECTOR_SCHEDULE,
    "thread": Schedule(select_limit=16, unroll_limit=256, stack_limit=256),
}


def make_program(function, *examples):
    """A program whose state is the inputs of `function`, followed by its outputs."""
    inputs = jax.eval_shape(lambda *arrays: [array[0] for array in arrays], *examples)
    return trace_map(function, (), inputs)


def compile_program(program, schedule):
    """For a program of `make_program`. The result takes any number of seeds."""
    kernel = CpuKernel(program, SCHEDULES.get(schedule, schedule))

    def run(*arrays):
        seed_count = len(arrays[0])
        padded_count = seed_count + -seed_count % kernel.seed_multiple
        state = kernel.allocate_state(program.state_types, padded_count)
        for target, array in zip(state, flatten_arrays(arrays), strict=False):
            target[:] = np.resize(array, target.shape)
        return [array[:seed_count] for array in kernel([], state)[len(arrays) :]]

    return run


def compile_llvm(function, schedule, *examples):
    """`function` for inputs like `examples`, which have a first axis of seeds. Gives the leaves."""
    return compile_program(make_program(function, *examples), schedule)


def compile_xla(function):
    """One seed at a time, so that the reference does not depend on JAX's batching rules."""
    mapped = jax.jit(lambda *arrays: jax.lax.map(lambda row: function(*row), arrays))
    return lambda *arrays: [np.asarray(leaf) for leaf in flatten_arrays(mapped(*arrays))]


def assert_identical(actual, expected, label=""):
    """Equal bit for bit, except that all NaNs are equal."""
    if (actual.dtype, actual.shape) == (expected.dtype, expected.shape) and (
        actual.tobytes() == expected.tobytes()
    ):
        return
    np.testing.assert_array_equal(actual, expected, label, strict=True)
    signs = (np.signbit(array) & (array == 0) for array in (actual, expected))
    np.testing.assert_array_equal(*signs, f"the sign of zero differs: {label}")


def compile_comparison(function, *examples, rtol=0.0, atol=0.0, signed_zeros=False):
    """`assert_matches_xla` as a function of the inputs, which compiles only once."""
    program = make_program(function, *examples)
    labels = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(program.state[1])]
    run_xla = compile_xla(function)
    kernels = {name: compile_program(program, name) for name in SCHEDULES}

    def compare(*inputs):
        results = {name: run(*inputs) for name, run in kernels.items()}
        for index, (label, expected) in enumerate(zip(labels, run_xla(*inputs), strict=True)):
            actual = results["lanes"][index]
            if "remainder" in label and expected.dtype.kind == "f":
                # XLA takes it from the C library, which does not flush a subnormal result.
                is_flushed = (abs(expected) < np.finfo(expected.dtype).tiny) & (actual == 0)
                expected = np.where(is_flushed, np.copysign(0, expected), expected)
            if signed_zeros or expected.dtype.kind != "f":
                assert_identical(actual, expected, f"output{label}")
            else:
                np.testing.assert_allclose(
                    actual, expected, rtol, atol, err_msg=f"output{label}", strict=True
                )
            for name, outputs in results.items():
                assert_identical(outputs[index], actual, f"output{label} of schedule {name}")

    return compare


def assert_matches_xla(function, *inputs, rtol=0.0, atol=0.0):
    """Every schedule agrees with XLA within the tolerance, and with the others exactly."""
    compile_comparison(function, *inputs, rtol=rtol, atol=atol)(*inputs)
