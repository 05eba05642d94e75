"""Planning a simulation: one run for each point of the grid, all checked before any executes."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import jax

from ubjax import memory
from ubjax.compiler.jax_settings import use_standard_settings
from ubjax.engine import growth
from ubjax.engine.batches import MAX_CPU_LANES
from ubjax.engine.devices import get_local_devices
from ubjax.engine.grid import Grid
from ubjax.engine.groups import RunGroup, get_record_types, plan_groups
from ubjax.engine.hosts import ProcessGroup
from ubjax.engine.programs import TraceScope
from ubjax.engine.runs import PreparedEnvironment, Run
from ubjax.engine.settings import Settings, require_result_memory


class Job(NamedTuple):
    """The plan of one simulation.

    Attributes:
        settings: those of the whole simulation. A run's settings have only this process's seeds.
        runs: one for each point of `grid`.
        groups: a partition of `runs`.
    """

    grid: Grid
    settings: Settings
    process_group: ProcessGroup
    runs: tuple[Run, ...]
    groups: tuple[RunGroup, ...]

    def list_run_groups(self) -> list[RunGroup]:
        """Return the group of each run."""
        groups = {run.index: group for group in self.groups for run in group.runs}
        return [groups[run.index] for run in self.runs]


@use_standard_settings()
def plan_job(
    grid: Grid, settings: Settings, process_group: ProcessGroup, *, grows_tables: bool = True
) -> Job:
    """Bind and trace every learner, so that an error in the last is raised before any runs.

    Unless `grows_tables`, each context table has a row for every possible context from the start.
    """
    local_settings = settings.with_seeds(process_group.select_seeds(settings.seeds))
    shares_launches = _should_share_launches(settings, len(local_settings.seeds))
    all_runs = _iterate_runs(grid, local_settings)
    series_count = grid.point_count * len(settings.seeds)
    runs = []
    groups: list[RunGroup] = []
    for point_count in grid.point_counts:
        first = next(all_runs)
        run_count = point_count if shares_launches else 1
        capacity = None
        if grows_tables:
            capacity = growth.choose_initial_capacity(run_count * len(settings.seeds))
        # A recorded vector's size is known only after tracing, and many points may remain.
        programs = first.trace(capacity).programs
        record_bytes = memory.count_bytes(get_record_types(programs.state_types))
        require_result_memory(series_count, len(settings.rounds) * record_bytes)
        learner_runs = [first, *itertools.islice(all_runs, point_count - 1)]
        runs += learner_runs
        for candidates in itertools.batched(learner_runs, run_count, strict=True):
            groups += plan_groups(candidates, capacity)
    return Job(grid, settings, process_group, tuple(runs), tuple(groups))


def _should_share_launches(settings: Settings, local_seed_count: int) -> bool:
    """Whether a batch has room for several settings. If not, each keeps the kernel it has alone."""
    if jax.config.jax_disable_jit:
        return False
    if settings.batch_size:
        return settings.batch_size > len(settings.seeds)
    return get_local_devices()[0].platform != "cpu" or local_seed_count < MAX_CPU_LANES


def _iterate_runs(grid: Grid, settings: Settings) -> Iterator[Run]:
    trace_scope = TraceScope()  # User code cannot be edited between the runs of one job.
    envs: dict[int, PreparedEnvironment] = {}  # by `id`
    for index, point in enumerate(grid.iterate_points()):
        if id(point.env) not in envs:
            envs[id(point.env)] = PreparedEnvironment(point.env, settings.horizon, trace_scope)
        yield Run(index, point, envs[id(point.env)], settings, trace_scope)
