"""Runs batches of lanes, in launches short enough for progress, checkpoints and Ctrl-C."""

import collections
import concurrent.futures
import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.compiler.jax_settings import use_standard_settings
from ubjax.compiler.targets.kernel import Arrays, Kernel
from ubjax.contexts.table import is_table
from ubjax.engine.batches import MAX_CPU_LANES, Batch
from ubjax.engine.groups import CompiledGroup, RunGroup
from ubjax.engine.growth import choose_next_capacity, find_growable_tables, grow_batch
from ubjax.loop.errors import ERROR_MESSAGES, Check
from ubjax.loop.seed import SeedState

SECONDS_PER_LAUNCH = 0.25
MIN_ROUNDS_PER_LAUNCH = 16
_MAX_LAUNCH_GROWTH = 32
_MIN_FREE_FRACTION = 0.25  # of a context table's rows


type _Task = tuple[CompiledGroup, Batch]


class SimulationError(ValueError):
    """A round produced a NaN, or a value outside its declared range."""


class ActiveBatch:
    """A batch whose state is in a kernel's memory. Read it only between launches.

    Attributes:
        free_rows: how many more contexts its tables can take; None if that cannot limit it.
    """

    def __init__(self, compiled: CompiledGroup, batch: Batch) -> None:
        self.compiled = compiled
        self.group = compiled.group
        self.batch = batch
        self.free_rows: int | None = None
        # These compile the kernels in this thread, and not in that of the first launch.
        self._kernel = compiled.advance
        self._start: Kernel | None = None if batch.load_state else compiled.start
        self._shared = compiled.shared
        self._checks_learner = self.group.loop.checks_learner
        self._structure: Any = jax.tree.structure(self.group.programs.state_types)
        self._arrays: Arrays | None = None  # None while a launch has not succeeded

    @property
    def is_valid(self) -> bool:
        return self._arrays is not None

    @property
    def is_finished(self) -> bool:
        return self.batch.completed_rounds == self.group.settings.horizon

    @property
    def needs_growth(self) -> bool:
        """Whether a table is nearly full, and could overflow before the horizon."""
        remaining_rounds = self.group.settings.horizon - self.batch.completed_rounds
        reserve = min(int((self.batch.table_capacity or 0) * _MIN_FREE_FRACTION), remaining_rounds)
        return self.free_rows is not None and self.free_rows < reserve

    def launch(self, round_count: int) -> None:
        """Execute at most `round_count` rounds, and raise SimulationError if one fails a check."""
        arrays, self._arrays = self._arrays, None
        if arrays is None:
            arrays = self._create_state()
            self._update_free_rows(arrays)
        first_round = self.batch.completed_rounds + 1
        if self.free_rows is not None:
            round_count = min(round_count, self.free_rows)  # A round adds at most one context.
        last_round = min(first_round + round_count - 1, self.group.settings.horizon)
        first_record = self.group.settings.count_records_before(first_round)
        bounds = self._kernel.place_shared(
            [np.array([first_round, last_round, first_record], np.int32)]
        )
        arrays = self._kernel(self._shared + bounds, arrays)
        state = self._unflatten_state(arrays)
        self._raise_first_error(state)
        if last_round == self.group.settings.horizon and not self._checks_learner:
            # For speed, a built-in learner's kernel omits this check, but it too can overflow.
            self._require_no_nan(state.states.learner)
        if self.free_rows is not None:
            self._update_free_rows(arrays)
        self.batch = Batch(
            self.batch.run_indices, self.batch.seeds, self.batch.table_capacity, last_round
        )
        self._arrays = arrays

    def _create_state(self) -> Arrays:
        """Return the leaves of `SeedState`, followed by the fields that differ between lanes."""
        batch = self.batch
        kernel = self._kernel
        size = len(batch.seeds) + -len(batch.seeds) % kernel.seed_multiple
        rows = np.arange(size) % len(batch.seeds)  # The padding repeats the first lanes.
        field_rows = self.group.run_indices.searchsorted(batch.run_indices[rows])
        fields = kernel.place_state([field[field_rows] for field in self.group.fields.values()])
        if batch.load_state:
            state = batch.convert_state(batch.load_state())
            return kernel.place_state([array[rows] for array in state]) + fields
        assert self._start
        types = self.group.kernel_programs[1].state_types[1 : self._structure.num_leaves]
        arrays = kernel.place_state([batch.seeds[rows]]) + kernel.allocate_state(types, size)
        return self._start(self._shared, arrays + fields)

    def _unflatten_state(self, arrays: Any) -> SeedState:
        return jax.tree.unflatten(self._structure, arrays[: self._structure.num_leaves])

    def _fetch_rows(self, array: Any) -> np.ndarray:
        return self._kernel.fetch(array)[: len(self.batch.seeds)]

    def _update_free_rows(self, arrays: Arrays) -> None:
        capacity = self.batch.table_capacity
        tables = find_growable_tables(
            self.group.problem, capacity, self._unflatten_state(arrays).states.learner
        )
        if capacity and tables:
            used_rows = max(int(self._fetch_rows(table.size).max()) for table in tables)
            self.free_rows = capacity - used_rows

    def _raise_first_error(self, state: SeedState) -> None:
        if (codes := self._fetch_rows(state.error_code)).any():
            rounds = self._fetch_rows(state.error_round)
            row = min(np.flatnonzero(codes).tolist(), key=lambda row: rounds[row])
            raise self._make_error(row, rounds[row], ERROR_MESSAGES[codes[row] - 1])

    def _require_no_nan(self, learner_state: Any) -> None:
        for leaf in jax.tree.leaves(learner_state):
            if jnp.issubdtype(leaf.dtype, jnp.floating):
                is_nan = np.isnan(self._fetch_rows(leaf))
                if is_nan.any():
                    row, *_ = np.unravel_index(is_nan.argmax(), is_nan.shape)
                    raise self._make_error(int(row), self.group.settings.horizon, Check.STATE.value)

    def _make_error(self, row: int, round: int, message: str) -> SimulationError:
        cause = message.format(range=list(self.group.problem.reward_range))
        run = self.group.find_run(self.batch.run_indices[row])
        return SimulationError(
            f"learner {run.name!r}, seed {self.batch.seeds[row]}, round {round}: {cause}"
        )

    def fetch_state(self) -> SeedState:
        """Return NumPy arrays with one row per lane, and PRNG keys as uint32 arrays."""
        return jax.tree.map(self._fetch_rows, self._unflatten_state(self._arrays))

    def fetch_records(self) -> dict[str, np.ndarray]:
        """Return the records so far, as [lanes, rounds, ...], and the evictions, as [lanes]."""
        state = self._unflatten_state(self._arrays)
        count = self.group.settings.count_records_before(self.batch.completed_rounds + 1)
        records = {name: self._fetch_rows(rows)[:, :count] for name, rows in state.records.items()}
        tables = filter(is_table, jax.tree.leaves(state.states.learner, is_table))
        # A table inside a table counts for its open row only.
        evictions = (self._fetch_rows(table.evictions) for table in tables)
        return records | {"evictions": sum(evictions, np.zeros(len(self.batch.seeds), np.int32))}


class _InlineExecutor(concurrent.futures.Executor):
    """For an eager run, as a debugger and `jax.disable_jit` apply to the calling thread."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Any:  # type: ignore[override]
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        future.set_result(function(*arguments))
        return future


class Runner:
    """Iterating yields a batch after each of its launches, with the steps that the launch ran.

    Threads only run the launches. All tracing and compiling is in the calling thread, which has
    the caller's JAX settings. A group starts as soon as the one before it leaves a thread idle.
    """

    def __init__(self, work: Iterable[tuple[RunGroup, Iterable[Batch]]]) -> None:
        self._unsplit: collections.deque[_Task] = collections.deque()
        groups = []
        for group, batches in work:
            groups.append(group)
            compiled = CompiledGroup(group)
            for batch in batches:
                self._unsplit.extend(compiled.assign_lanes(batch) if len(batch.seeds) else ())
        self._pending: collections.deque[_Task] = collections.deque()
        self._active: list[ActiveBatch] = []
        self._launches: dict[concurrent.futures.Future[int], ActiveBatch] = {}
        self._rounds_per_launch: dict[RunGroup, int] = {}
        self._uses_x64 = jax.enable_x64.value
        self._thread_count = max(group.batch_plan.thread_count for group in groups)
        self._executor: concurrent.futures.Executor = (
            _InlineExecutor()
            if groups[0].backend == "eager"
            else concurrent.futures.ThreadPoolExecutor(self._thread_count)
        )

    def __iter__(self) -> Iterator[tuple[ActiveBatch, int]]:
        self._start_batches()
        while self._launches:
            finished, _ = concurrent.futures.wait(self._launches, return_when="FIRST_COMPLETED")
            for future in finished:
                active = self._launches.pop(future)
                step_count = future.result()
                if active.is_finished and active.group.batch_plan.thread_count > 1:
                    self._start_batches()  # Its thread need not wait for the records to be read.
                yield active, step_count
                if active.needs_growth:
                    self._requeue_grown_batch(active)
                if active.is_finished or active.needs_growth:
                    self._active.remove(active)
                else:
                    self._submit_launch(active)
            self._start_batches()
        self._executor.shutdown()

    def pause(self) -> list[ActiveBatch]:
        """Wait for the current launches, and return the active batches whose state is valid."""
        concurrent.futures.wait(self._launches)
        return [active for active in self._active if active.is_valid]

    def stop(self) -> list[ActiveBatch]:
        """As `pause`, but the iteration cannot continue."""
        self._executor.shutdown()
        return self.pause()

    def _start_batches(self) -> None:
        """Launch the next batches on the idle threads."""
        while self._pending or self._unsplit:
            compiled, _ = (self._pending or self._unsplit)[0]
            # Each plan assumes that at most its own number of batches share the free memory.
            groups = compiled.group, *(active.group for active in self._launches.values())
            thread_counts = (group.batch_plan.thread_count for group in groups)
            if len(self._launches) >= min(self._thread_count, *thread_counts):
                return
            if self._pending:
                self._submit_launch(self._activate_batch(*self._pending.popleft()))
            else:
                self._pending.extend(_split_task(*self._unsplit.popleft()))

    def _activate_batch(self, compiled: CompiledGroup, batch: Batch) -> ActiveBatch:
        self._active.append(ActiveBatch(compiled, batch))
        return self._active[-1]

    def _submit_launch(self, active: ActiveBatch) -> None:
        self._launches[self._executor.submit(self._advance_batch, active)] = active

    def _advance_batch(self, active: ActiveBatch) -> int:
        """Launch the batch, and again after a short launch, so as not to wait for the caller."""
        start_round = active.batch.completed_rounds
        deadline = time.perf_counter() + SECONDS_PER_LAUNCH / 2
        # A thread does not inherit the caller's settings.
        with jax.enable_x64(self._uses_x64), use_standard_settings():
            self._launch_batch(active)
            while not (active.is_finished or active.needs_growth or time.perf_counter() > deadline):
                self._launch_batch(active)
        return (active.batch.completed_rounds - start_round) * len(active.batch.seeds)

    def _launch_batch(self, active: ActiveBatch) -> None:
        start_time = time.perf_counter()
        start_round = active.batch.completed_rounds
        min_count = _count_min_rounds(active)
        active.launch(self._rounds_per_launch.get(active.group, min_count))
        if not active.is_finished:
            round_count = active.batch.completed_rounds - start_round
            seconds = time.perf_counter() - start_time
            growth = min(SECONDS_PER_LAUNCH / seconds, _MAX_LAUNCH_GROWTH)
            self._rounds_per_launch[active.group] = max(int(growth * round_count), min_count)

    def _requeue_grown_batch(self, active: ActiveBatch) -> None:
        arrays = jax.tree.leaves(active.fetch_state())
        capacity = choose_next_capacity(active.batch)
        batch = active.batch._replace(table_capacity=capacity, load_state=lambda: arrays)
        for compiled, part in active.compiled.assign_lanes(batch):
            grown = grow_batch(part, active.group, compiled.group)
            self._pending.extendleft(reversed(_split_task(compiled, grown)))


def _count_min_rounds(active: ActiveBatch) -> int:
    """A launch cannot be interrupted, so a CPU batch above `MAX_CPU_LANES` has fewer rounds."""
    if active.group.devices[0].platform != "cpu":
        return MIN_ROUNDS_PER_LAUNCH
    size_ratio = math.ceil(len(active.batch.seeds) / MAX_CPU_LANES)
    return math.ceil(MIN_ROUNDS_PER_LAUNCH / size_ratio)


def _split_task(compiled: CompiledGroup, batch: Batch) -> list[_Task]:
    """Split a batch as its group's plan requires. This may compile."""
    group = compiled.group
    size = group.batch_plan.batch_size * len(group.devices)
    if group.settings.batch_size:
        parts = batch.split_rows(size)
    else:
        # A batch in progress is already one thread's share.
        thread_count = 1 if batch.load_state else group.batch_plan.thread_count
        parts = batch.split_evenly(size, thread_count, compiled.advance.seed_multiple)
    return [(compiled, part) for part in parts]


@use_standard_settings()
def collect_batches(group: RunGroup, extract: Callable[[ActiveBatch], Any]) -> Any:
    """Execute a group of one run, and concatenate the pytrees that `extract` returns by batch."""
    seeds = group.settings.seeds
    runner = Runner([(group, [group.list_lanes()])])
    try:
        parts = {
            active.batch.seeds[0]: extract(active) for active, _ in runner if active.is_finished
        }
    finally:
        runner.stop()
    ordered = (parts[seed] for seed in seeds[np.isin(seeds, list(parts))])
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *ordered)
