"""Checks of the CUDA target, and of a user's code against a checkpoint, by running a few seeds."""

import copy
import dataclasses
import itertools
from collections.abc import Iterable
from typing import NamedTuple

import jax
import numpy as np

from ubjax.compiler.backends import is_cuda
from ubjax.compiler.schedule import Schedule, choose_gpu_schedule
from ubjax.engine.batches import Batch
from ubjax.engine.checkpoints import FinishedBatch, PartialBatch, Records
from ubjax.engine.groups import RunGroup, plan_group
from ubjax.engine.runner import ActiveBatch, SimulationError, collect_batches
from ubjax.engine.runs import Run
from ubjax.engine.user_warnings import warn_caller

_SEED_COUNT = 32
# Over so few rounds, a difference in rounding seldom changes a seed's actions.
_ROUND_COUNT = 64
_MIN_AGREEING_FRACTION = 0.75
_MAX_STANDARD_ERRORS = 4
_TOLERANCE = 1e-3
_cuda_checks: dict[Schedule, bool] = {}  # whether this process's one check of each passed


class _Rerun(NamedTuple):
    records: Records
    totals: Records  # the cumulative metrics at the last round, which need not be recorded


def apply_cuda_fallback(group: RunGroup) -> RunGroup:
    """Return `group`, or a copy on XLA if "auto" chose the CUDA target and that fails its check."""
    if group.settings.backend != "auto" or group.backend != "llvm" or not is_cuda(group.devices[0]):
        return group
    schedule = choose_gpu_schedule(group.kernel_programs[1].summary)
    if schedule not in _cuda_checks:
        if failure := _find_cuda_failure(group):
            message = f'The CUDA target {failure}, so this process uses backend="xla".'
            warn_caller(message, RuntimeWarning)
        _cuda_checks[schedule] = not failure
    return group if _cuda_checks[schedule] else group.with_backend("xla")


def reproduces_checkpoint(
    group: RunGroup,
    run_index: int,
    finished: Iterable[FinishedBatch],
    partials: Iterable[PartialBatch],
) -> bool:
    """Whether one run's code reproduces the records of a few of a checkpoint's seeds."""
    settings = group.settings
    run = group.find_run(run_index)
    stored: Iterable[tuple[Batch | FinishedBatch, Records, int]] = itertools.chain(
        ((batch, batch.records, settings.horizon) for batch in finished),
        ((batch, _load_records(group, batch), batch.completed_rounds) for _, batch, *_ in partials),
    )
    for batch, records, completed_rounds in stored:
        rows = np.flatnonzero(batch.run_indices == run_index)[:_SEED_COUNT]
        if len(rows) and (record_count := settings.count_records_before(completed_rounds + 1)):
            horizon = int(settings.rounds[record_count - 1])
            actual = _rerun_seeds(group, run, group.backend, batch.seeds[rows], horizon).records
            expected = {name: records[name][rows, :record_count] for name in group.record_types}
            return _most_seeds_agree(actual, expected) or _differ_by_rounding(run, actual, expected)
    return True


def _rerun_seeds(
    group: RunGroup, run: Run, backend: str, seeds: np.ndarray, horizon: int
) -> _Rerun:
    settings = dataclasses.replace(run.settings, horizon=horizon, seeds=seeds, batch_size=None)

    def fetch_outputs(active: ActiveBatch) -> _Rerun:
        sums = active.fetch_state().totals
        totals = {name: np.asarray(total.value) for name, total in sums.items()}
        return _Rerun(active.fetch_records(), totals)

    short_run = copy.copy(run)  # It shares the run's traces.
    short_run.settings = settings
    return collect_batches(plan_group([short_run], group.table_capacity, backend), fetch_outputs)


def _find_cuda_failure(group: RunGroup) -> str | None:
    run = group.runs[0]
    seeds = run.settings.seeds[:_SEED_COUNT]
    horizon = min(_ROUND_COUNT, run.settings.horizon)
    # An error in the user's own code raises here, so it is not attributed to the target.
    expected = _rerun_seeds(group, run, "xla", seeds, horizon).totals
    try:
        actual = _rerun_seeds(group, run, "llvm", seeds, horizon).totals
    except (RuntimeError, SimulationError) as error:
        return f"failed in a short run ({error})"
    return None if _most_seeds_agree(actual, expected) else "differs from XLA in a short run"


def _most_seeds_agree(actual: Records, expected: Records) -> bool:
    """Whether most seeds have the same values, up to rounding."""
    matches = [
        np.isclose(actual[name], values, _TOLERANCE, _TOLERANCE, equal_nan=True)
        .reshape(len(values), -1)
        .all(1)
        for name, values in expected.items()
    ]
    return bool(np.all(matches, 0).mean() >= _MIN_AGREEING_FRACTION)


def _differ_by_rounding(run: Run, actual: Records, expected: Records) -> bool:
    """Whether rounding, which makes seeds diverge over time but changes no mean, can explain it."""
    from scipy import stats

    early_count = run.settings.count_records_before(_ROUND_COUNT + 1)
    early_actual, early_expected = (
        {name: records[name][:, :early_count] for name in expected}
        for records in (actual, expected)
    )
    if early_count and not _most_seeds_agree(early_actual, early_expected):
        return False
    differences = actual["regret"].astype(float) - expected["regret"]
    if (seed_count := len(differences)) > 1:
        quantile = stats.t.isf(stats.norm.sf(_MAX_STANDARD_ERRORS), seed_count - 1)
        rounding_margins = _TOLERANCE * (1 + abs(expected["regret"]).mean(0))
        if np.any(abs(differences.mean(0)) > quantile * stats.sem(differences) + rounding_margins):
            return False
    warn_caller(
        f"The checkpoint of {run.name!r} was written with another version of ubjax or JAX. Your "
        "code gives its records on average but not seed by seed, which rounding can explain. If "
        "you have edited that code, use another directory."
    )
    return True


def _load_records(group: RunGroup, batch: Batch) -> Records:
    assert batch.load_state
    structure = jax.tree.structure(group.trace_batch(batch).state_types)
    return jax.tree.unflatten(structure, batch.load_state()).records
