"""Batches of lanes: their size, and how many run at once."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from ubjax import memory

# A batch on a CPU is large enough to amortise a call, and small enough to return to Python often.
MAX_CPU_LANES = 512
_MAX_CPU_BYTES = 2**24
_MIN_CPU_STEPS = 2**22  # A short run has more lanes, as a batch costs a millisecond in Python.
_MAX_SHORT_RUN_LANES = 2**12
_LANE_MULTIPLE = 16  # the lanes of the CPU target's widest schedule
_STATE_COPIES = 3  # the state, a copy of it, and temporaries


class Batch(NamedTuple):
    """Lanes that run together.

    Attributes:
        run_indices, seeds: uint32, for each lane.
        table_capacity: that of the problem to which the learner is bound.
        completed_rounds: the number of rounds that have been executed.
        load_state: returns the leaves of `SeedState`, one row per lane; None before round 1.
        convert_state: is applied to the result of `load_state`.
    """

    run_indices: np.ndarray
    seeds: np.ndarray
    table_capacity: int | None
    completed_rounds: int = 0
    load_state: Callable[[], list[np.ndarray]] | None = None
    convert_state: Callable[[list[np.ndarray]], list[np.ndarray]] = list

    def select_rows(self, rows: slice | np.ndarray) -> Batch:
        load_all = self.load_state
        load_rows = load_all and (lambda: [array[rows] for array in load_all()])
        return self._replace(
            run_indices=self.run_indices[rows], seeds=self.seeds[rows], load_state=load_rows
        )

    def split_rows(self, batch_size: int) -> Iterator[Batch]:
        for start in range(0, len(self.seeds), batch_size):
            yield self.select_rows(slice(start, start + batch_size))

    def split_evenly(self, batch_size: int, thread_count: int, multiple: int) -> Iterator[Batch]:
        """Yield equally many parts for each thread, of nearly equal sizes up to `batch_size`.

        Sizes are rounded to `multiple`, as a kernel pads to that.
        """
        unit_count = math.ceil(len(self.seeds) / multiple)
        part_count = thread_count * math.ceil(len(self.seeds) / (thread_count * batch_size))
        part_count = min(part_count, unit_count)
        ends = (multiple * math.ceil(unit_count * i / part_count) for i in range(part_count + 1))
        for start, end in itertools.pairwise(ends):
            yield self.select_rows(slice(start, end))


class BatchPlan(NamedTuple):
    batch_size: int  # on each device
    thread_count: int
    working_bytes: int  # the maximum on each device


def plan_batches(
    run_name: str,
    state_bytes: int,
    lane_count: int,
    batch_size: int | None,
    backend: str,
    devices: Sequence[jax.Device],
    horizon: int,
    scratch_bytes: int = 0,
) -> BatchPlan:
    """Divide each device's lanes into equal batches that use every core and fit in memory.

    `state_bytes` and `scratch_bytes` are for one lane. A `batch_size` of None is chosen here.
    """
    lanes_per_device = math.ceil(lane_count / len(devices))
    bytes_per_lane = _STATE_COPIES * state_bytes + scratch_bytes
    min_batch_size = batch_size or 1
    memory.require_free_bytes(
        f"{min_batch_size:,} seed(s) of {run_name!r}",
        min(min_batch_size, lanes_per_device) * bytes_per_lane,
        "shorten the horizon, record fewer rounds, or give the learner a smaller capacity",
        devices[0],
    )
    is_cpu = devices[0].platform == "cpu"
    core_count = _count_usable_cores(backend, len(devices)) if is_cpu else 1
    max_resident_lanes = core_count * max(lanes_per_device, min_batch_size)
    if lane_count * bytes_per_lane > memory.NEGLIGIBLE_BYTES:
        free_bytes = min(map(memory.get_free_bytes, devices)) // (len(devices) if is_cpu else 1)
        # A power of two, so that a little more or less free memory gives the same program.
        max_resident_lanes = 1 << max(free_bytes // bytes_per_lane, 1).bit_length() - 1
    thread_count = min(core_count, max(max_resident_lanes // min_batch_size, 1))
    if batch_size is None:
        memory_limit = limit = max_resident_lanes // thread_count
        if is_cpu:
            limit = min(limit, _count_max_cpu_lanes(state_bytes, backend, horizon))
        batch_count = thread_count * math.ceil(lanes_per_device / (thread_count * limit))
        batch_size = math.ceil(lanes_per_device / batch_count)
        if batch_size > _LANE_MULTIPLE and batch_count > thread_count:
            batch_size = min(batch_size + -batch_size % _LANE_MULTIPLE, memory_limit)
    batch_size = min(batch_size, lanes_per_device)
    return BatchPlan(batch_size, thread_count, thread_count * batch_size * bytes_per_lane)


def _count_max_cpu_lanes(state_bytes: int, backend: str, horizon: int) -> int:
    lane_count = MAX_CPU_LANES
    if backend == "llvm":  # XLA's rounding depends on the batch size, and must not on the horizon.
        lane_count = min(max(_MIN_CPU_STEPS // horizon, lane_count), _MAX_SHORT_RUN_LANES)
    return min(lane_count, max(_MAX_CPU_BYTES // state_bytes, _LANE_MULTIPLE))


def _count_usable_cores(backend: str, device_count: int) -> int:
    """Return the number of batches that can run at once on each CPU device."""
    import joblib

    # Before JAX 0.12, concurrent LAPACK calls are assumed able to deadlock XLA's thread pool.
    if backend == "xla" and jax.__version_info__ < (0, 12):
        return 1
    return max(joblib.cpu_count() // device_count, 1)
