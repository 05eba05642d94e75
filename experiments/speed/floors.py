"""A lower bound on a step's time: its arithmetic, or its bytes, at this core's peak rate.

Operations are the 32-bit ones that the formulas of a step need, and bytes are the state that
it must read or write. Nothing is allowed for control flow, or for random memory access.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from speed import timing

UNIFORM_COST = 78  # Threefry's 20 rounds of 3 operations, its key schedule, and making a float
NORMAL_COST = UNIFORM_COST + 35
EXP_COST = 12


class Work(NamedTuple):
    operations: float
    bytes: float


def count_exp3_work(arm_count):
    return Work(2 * UNIFORM_COST + arm_count * (EXP_COST + 6) + 20, 4 * arm_count + 16)


def count_ucb1_work(arm_count):
    return Work(2 * UNIFORM_COST + arm_count * 8 + 20, 8 * arm_count + 16)


def count_thompson_work(arm_count):
    return Work(
        3 * UNIFORM_COST + 2 * arm_count * 1.05 * (NORMAL_COST + 2 * EXP_COST + 15),
        8 * arm_count + 8,
    )


def count_linucb_work(arm_count, dimension):
    square = dimension**2
    return Work(
        (dimension + 1) * NORMAL_COST + (arm_count + 3) * square, 4 * (arm_count + 2) * square
    )


def count_contextual_work(arm_count):
    """Exponential weights over `arm_count` options, plus drawing a context and finding its row."""
    context_free = count_exp3_work(arm_count)
    return Work(context_free.operations + 2 * UNIFORM_COST + 60, 2 * (8 * arm_count + 20))


def count_hedge_work(arm_count, dimension):
    square = dimension * (dimension + 1) / 2
    solve_operations = math.ceil(dimension**3 / 6) + 4 * square
    return Work(
        2 * UNIFORM_COST + arm_count * (EXP_COST + 6 + 2 * square + dimension) + solve_operations,
        16 * arm_count,
    )


def count_arbe_work(sizes):
    return Work(
        4 * UNIFORM_COST + sizes[-1] * 2 + np.mean(sizes) * (EXP_COST + 10) + 30 * len(sizes),
        8 * sizes[0],
    )


@functools.cache
def measure_peak_rates():
    """Operations and bytes a second: of a large matrix product, and of a copy inside the cache."""
    square = np.ones((1024, 1024), np.float32)
    source, target = np.ones((2, 2**17), np.uint8)
    product_seconds = timing.measure_seconds(lambda: square @ square, 10)
    copy_seconds = timing.measure_seconds(
        lambda: [np.copyto(target, source) for _ in range(100)] and None, 20
    )
    return len(square) ** 3 / product_seconds, 200 * len(source) / copy_seconds


def compute_min_seconds(work):
    return max(np.divide(work, measure_peak_rates()))
