"""Runs that execute together: their programs, their back end and their batch size."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import jax
import numpy as np

from ubjax import memory
from ubjax.compiler.backends import choose_backend, compile_program, count_gpu_scratch_bytes
from ubjax.compiler.program import Program, count_largest_array_bytes
from ubjax.compiler.targets.kernel import Arrays, Kernel
from ubjax.core.problem import Problem
from ubjax.engine.batches import Batch, BatchPlan, plan_batches
from ubjax.engine.devices import get_local_devices, select_devices
from ubjax.engine.lanes import partition_runs, stack_varying_fields, vary_arguments
from ubjax.engine.programs import is_built_in
from ubjax.engine.runs import Run
from ubjax.engine.settings import Settings
from ubjax.engine.tracing import RunPrograms
from ubjax.loop.seed import Loop, SeedState
from ubjax.numerics.pytrees import flatten_arrays

_MAX_LANE_TEMPORARY_BYTES = 2**16


@dataclasses.dataclass(frozen=True, eq=False)
class RunGroup:
    """Settings of one learner that share kernels. Each seed of each run is a lane.

    Attributes:
        runs: one list of `partition_runs`, in increasing order of their indices.
        table_capacity: that of the context tables; None for all possible contexts.
        fields: the result of `stack_varying_fields`.
        kernel_programs: `programs.start` and `programs.advance`, with `fields` in their state.
        backend: "llvm", "xla" or "eager".
    """

    runs: Sequence[Run]
    table_capacity: int | None
    fields: dict[int, np.ndarray]
    kernel_programs: tuple[Program, Program]
    backend: str
    batch_plan: BatchPlan

    @property
    def name(self) -> str:
        return _format_name(self.runs)

    @property
    def settings(self) -> Settings:
        return self.runs[0].settings

    @property
    def problem(self) -> Problem:
        return self.runs[0].problem

    @property
    def lane_count(self) -> int:
        return _count_lanes(self.runs)

    @functools.cached_property
    def run_indices(self) -> np.ndarray:
        return np.array([run.index for run in self.runs], np.uint32)

    @functools.cached_property
    def loop(self) -> Loop:
        """That of the first run."""
        return self.runs[0].trace(self.table_capacity).loop

    @functools.cached_property
    def programs(self) -> RunPrograms:
        """Those of each run alone."""
        return self.runs[0].trace(self.table_capacity).programs

    @property
    def devices(self) -> tuple[jax.Device, ...]:
        return select_devices(self.backend)

    @property
    def revision(self) -> int:
        """The revision of the learner's built-in algorithms, plus 1 if the problem is recentred."""
        is_recentred = bool(self.problem.reward_offset or self.problem.features.offset)
        return self.loop.learner._algorithm_revision + is_recentred

    @functools.cached_property
    def record_types(self) -> dict[str, jax.ShapeDtypeStruct]:
        return get_record_types(self.programs.state_types)

    def find_run(self, run_index: int) -> Run:
        return self.runs[int(self.run_indices.searchsorted(run_index))]

    def trace_batch(self, batch: Batch) -> RunPrograms:
        """Return the programs of a stored batch, whose table capacity may be another."""
        run = self.find_run(batch.run_indices[0])
        return run.trace(batch.table_capacity).programs

    def list_lanes(self) -> Batch:
        """Return all the lanes, before round 1."""
        columns = np.broadcast_arrays(self.run_indices[:, None], self.settings.seeds)
        run_indices, seeds = (column.reshape(-1) for column in columns)
        return Batch(run_indices, seeds, self.table_capacity)

    def with_backend(self, backend: str) -> RunGroup:
        """Return a copy that uses `backend`, with its batches planned for that."""
        group = dataclasses.replace(self, backend=backend)
        return group.with_batches(self.lane_count, self.settings.batch_size)

    def with_batches(self, lane_count: int, batch_size: int | None) -> RunGroup:
        """Return a copy whose batches are planned for `lane_count` lanes."""
        batch_plan = _plan_batches(
            self.runs, self.kernel_programs, self.backend, lane_count, batch_size
        )
        return dataclasses.replace(self, batch_plan=batch_plan)

    def regroup(self, table_capacity: int | None) -> list[RunGroup]:
        """Return groups of these runs for another capacity, at which their programs may differ."""
        if table_capacity == self.table_capacity:
            return [self]
        return list(plan_groups(self.runs, table_capacity, self.backend))


class CompiledGroup:
    """A group's kernels, which are compiled on first use and released with this object."""

    def __init__(self, group: RunGroup) -> None:
        self.group = group
        self._regrouped: dict[int | None, list[CompiledGroup]] = {}

    @functools.cached_property
    def start(self) -> Kernel:
        # It does little work, so on a CPU it gets the schedule that compiles fastest.
        batch_size = self.group.batch_plan.batch_size if self.group.backend == "xla" else 1
        return self._compile(self.group.kernel_programs[0], batch_size)

    @functools.cached_property
    def advance(self) -> Kernel:
        return self._compile(self.group.kernel_programs[1], self.group.batch_plan.batch_size)

    @functools.cached_property
    def shared(self) -> Arrays:
        """The kernels' arguments that are the same for all lanes."""
        return self.advance.place_shared(flatten_arrays(self.group.loop))

    def assign_lanes(self, batch: Batch) -> Iterator[tuple[CompiledGroup, Batch]]:
        """Yield the parts of `batch`, each with the kernels for its runs and its table capacity."""
        if (capacity := batch.table_capacity) == self.group.table_capacity:
            yield self, batch
            return
        if capacity not in self._regrouped:
            self._regrouped[capacity] = list(map(CompiledGroup, self.group.regroup(capacity)))
        for compiled in self._regrouped[capacity]:
            if (is_member := np.isin(batch.run_indices, compiled.group.run_indices)).any():
                yield compiled, batch.select_rows(is_member)

    def _compile(self, program: Program, batch_size: int) -> Kernel:
        return compile_program(program, self.group.backend, self.group.devices, batch_size)


def plan_groups(
    runs: Sequence[Run], table_capacity: int | None, backend: str | None = None
) -> Iterator[RunGroup]:
    """Divide one learner's runs into as few groups as possible."""
    for part in partition_runs(runs, table_capacity):
        if len(part) > 1 and _computes_large_array(part, table_capacity):
            yield from (plan_group([run], table_capacity, backend) for run in part)
        else:
            yield plan_group(part, table_capacity, backend)


def plan_group(
    runs: Sequence[Run], table_capacity: int | None, backend: str | None = None
) -> RunGroup:
    """Trace the first of `runs`, and choose their batch size and, by default, their back end."""
    settings = runs[0].settings
    lane_count = _count_lanes(runs)
    traced = runs[0].trace(table_capacity).programs
    fields = stack_varying_fields(runs, table_capacity)
    programs = (
        vary_arguments(traced.start, tuple(fields)),
        vary_arguments(traced.advance, tuple(fields)),
    )
    backend = backend or choose_backend(settings.backend, programs, get_local_devices()[0])
    batch_plan = _plan_batches(runs, programs, backend, lane_count, settings.batch_size)
    return RunGroup(runs, table_capacity, fields, programs, backend, batch_plan)


def get_record_types(state_types: SeedState) -> dict[str, jax.ShapeDtypeStruct]:
    """Return, by name, the type of one seed's record at one recorded round."""
    return {
        name: jax.ShapeDtypeStruct(rows.shape[1:], rows.dtype)
        for name, rows in state_types.records.items()
    }


def _computes_large_array(runs: Sequence[Run], table_capacity: int | None) -> bool:
    """Whether a user's code computes an array like `scale * table`, which each lane would hold."""
    loop, programs = runs[0].trace(table_capacity)
    limit = max(memory.count_bytes(programs.state_types), _MAX_LANE_TEMPORARY_BYTES)
    return not is_built_in(loop) and any(
        count_largest_array_bytes(program.jaxpr) > limit
        for program in (programs.start, programs.advance)
    )


def _plan_batches(
    runs: Sequence[Run],
    programs: tuple[Program, Program],
    backend: str,
    lane_count: int,
    batch_size: int | None,
) -> BatchPlan:
    state_bytes = memory.count_bytes(programs[1].state)
    devices = select_devices(backend)
    scratch_bytes = 0  # On a CPU, a thread's lanes reuse one buffer.
    if backend == "llvm" and devices[0].platform != "cpu":
        scratch_bytes = max(map(count_gpu_scratch_bytes, programs))
    name, horizon = runs[0].name, runs[0].settings.horizon
    return plan_batches(
        name, state_bytes, lane_count, batch_size, backend, devices, horizon, scratch_bytes
    )


def _count_lanes(runs: Sequence[Run]) -> int:
    return len(runs) * len(runs[0].settings.seeds)


def _format_name(runs: Sequence[Run]) -> str:
    return runs[0].name + (f" and {len(runs) - 1:,} more" if len(runs) > 1 else "")
