"""Generated code stays inside its arrays, updates large ones in place, and spares the stack."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import ubjax as ub
from tests.compiler.harness import SCHEDULES, compile_llvm, make_program
from ubjax.compiler.lowering import lower_graph
from ubjax.compiler.program import Program
from ubjax.compiler.targets.cpu import CpuKernel

CANARY = -(2**30)
GUARD_SIZE = 4096


def add_guards(array):
    """A copy of the array between two regions of canaries, and a view of the whole allocation."""
    memory = np.pad(array.ravel(), GUARD_SIZE, constant_values=CANARY)
    return memory[GUARD_SIZE:-GUARD_SIZE].reshape(array.shape), memory


def count_stack_bytes(text):
    allocations = re.findall(r"alloca \[(\d+) x (\w+)\]", text)
    assert len(allocations) == text.count("alloca")
    sizes = {"i32": 4, "float": 4}
    return sum(int(count) * sizes[element_type] for count, element_type in allocations)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_out_of_range_indices_stay_inside_the_array(schedule):
    unchecked = {"mode": "promise_in_bounds", "wrap_negative_indices": False}

    def access(table, state):
        x, indices, _ = state
        row, column = indices
        reads = [
            read
            for array in (table, x)
            for read in (
                array.at[row, column].get(**unchecked),
                array.at[indices].get(**unchecked),
                array.at[:, indices].get(**unchecked),
                lax.dynamic_slice(array, (row, column), (3, 17), allow_negative_indices=False),
            )
        ]
        x = x.at[row, column].set(2, **unchecked).at[indices].add(1, **unchecked)
        x = x.at[:, indices].max(3, **unchecked).at[column].apply(jnp.square, **unchecked)
        x = lax.dynamic_update_slice(x, table[:3, :17], (row, column), allow_negative_indices=False)
        return x, indices, jnp.stack([read.min() for read in reads]).min()

    table = np.ones((20, 19), np.int32)
    values = [-(2**31), -40, -1, 0, 19, 20, 40, 2**31 - 1]
    pairs = np.int32([(row, column) for row in values for column in values])
    kernel = CpuKernel(Program(access, table, (table, pairs[0], np.int32(0))), SCHEDULES[schedule])
    for indices in pairs.reshape(-1, 8, 2):
        state = np.stack([table] * 8), indices, np.zeros(8, np.int32)
        (shared, *state), allocations = zip(*map(add_guards, (table, *state)), strict=True)
        *_, least_read = kernel([shared], state)
        np.testing.assert_array_equal(least_read, 1)
        for memory in allocations:
            np.testing.assert_array_equal([memory[:GUARD_SIZE], memory[-GUARD_SIZE:]], CANARY)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_64_bit_index_is_not_truncated(schedule):
    """JAX itself reads element 1 here, so XLA is no reference."""
    with jax.enable_x64():
        inputs = np.int32([[4, 5, 6]] * 2), np.int64([1, 2**32 + 1])
        numbers = lax.GatherDimensionNumbers((), (0,), (0,))

        def read(x, index):
            return lax.gather(x, index[None], numbers, (1,), mode="fill", fill_value=-1)

        np.testing.assert_array_equal(compile_llvm(read, schedule, *inputs)(*inputs), [[5, -1]])


def add_row(x, index):
    return x.at[index].add(x[index + 1] * 2)


UPDATES = {
    "plain": add_row,
    "fori_loop": lambda x, i: lax.fori_loop(0, 9, lambda n, x: add_row(x, i + n), x),
    "divergent loop": lambda x, i: lax.fori_loop(0, i, lambda n, x: add_row(x, n), x),
    "scan": lambda x, i: lax.scan(lambda x, n: (add_row(x, n), x[n, 0]), x, i + jnp.arange(3))[0],
    "cond": lambda x, i: lax.cond(i > 0, add_row, lambda x, _: x, x, i),
    "cond of a closure": lambda x, i: lax.cond(i > 0, lambda: add_row(x, i), lambda: x),
    "switch": lambda x, i: lax.switch(i, [add_row, lambda x, i: x.at[i].set(0), add_row], x, i),
    "when_any": lambda x, i: ub.when_any(i > 0, lambda x: add_row(x, i), x),
    "cond in a loop": lambda x, i: lax.fori_loop(
        0, 9, lambda n, x: lax.cond(i > n, add_row, lambda x, _: x, x, n), x
    ),
    "window": lambda x, i: lax.dynamic_update_slice(x, x[:2, :2] + 1, (i, i)),
    "apply": lambda x, i: x.at[i].apply(jnp.negative),
    "elementwise": lambda x, i: lax.fori_loop(0, i, lambda _, x: x * 2 + 1, x),
}


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("name", UPDATES)
def test_large_array_is_updated_in_place(name, schedule):
    x = np.zeros((10_000, 20), np.float32)
    program = Program(lambda _, state: (UPDATES[name](*state), state[1]), (), (x, np.int32(0)))
    function = lower_graph(program.graph, 0, SCHEDULES[schedule])
    assert function.scratch_bytes + count_stack_bytes(function.text) < x.nbytes / 50


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_large_temporaries_share_scratch_memory(schedule):
    def sum_repeatedly(x):
        for _ in range(10):
            x = jnp.cumsum(x)
        return x[-1]

    x = np.zeros((1, 100_000), np.float32)
    function = lower_graph(make_program(sum_repeatedly, x).graph, 0, SCHEDULES[schedule])
    assert count_stack_bytes(function.text) < 1024
    assert function.scratch_bytes == 2 * x.nbytes * SCHEDULES[schedule].lane_count


def test_stack_is_bounded_for_many_small_temporaries():
    def sum_repeatedly(x):
        for _ in range(300):
            x = lax.cumsum(x)
        return x

    program = make_program(sum_repeatedly, np.zeros((1, 256), np.float32))
    assert count_stack_bytes(lower_graph(program.graph, 0, SCHEDULES["thread"]).text) <= 2**17
