"""Batches fill the device's free memory, and give each thread an equal share."""

import threading
import types

import jax
import numpy as np
import pytest

import ubjax as ub
from tests.engine.sweeps import OPTIONS, make_arms
from ubjax.engine import batches, groups, runner
from ubjax.engine.batches import Batch, plan_batches
from ubjax.engine.settings import Settings
from ubjax.engine.simulate import prepare_single_run


def make_gpu(free_bytes):
    stats = {"bytes_limit": 2**40, "bytes_in_use": 2**40 - free_bytes}
    return types.SimpleNamespace(platform="gpu", memory_stats=lambda: stats)


@pytest.mark.parametrize(
    ("free_bytes", "expected_size"), [(60 * 2**30, 1_000_000), (7 * 2**30, 500_000)]
)
def test_a_gpu_runs_as_many_lanes_as_fit_in_its_free_memory(free_bytes, expected_size):
    plan = plan_batches("run", 4096, 1_000_000, None, "llvm", [make_gpu(free_bytes)], horizon=1000)
    assert (plan.batch_size, plan.thread_count) == (expected_size, 1)
    assert plan.working_bytes <= free_bytes


def test_a_gpu_batch_leaves_memory_for_temporaries_that_exceed_the_state(monkeypatch):
    free_bytes, feature_count = 2**30, 4096
    monkeypatch.setattr(groups, "select_devices", lambda backend: [make_gpu(free_bytes)])
    env = ub.envs.Linear(np.ones((2, feature_count)) / feature_count)
    settings = Settings.from_arguments(9, 200_000, 0, 1, (), None, "llvm")
    plan = prepare_single_run(ub.Uniform(), env, settings).batch_plan
    assert 4 * feature_count * plan.batch_size < plan.working_bytes <= free_bytes


@pytest.mark.parametrize(
    ("lane_count", "batch_size", "multiple", "expected_sizes"),
    [
        (34, 17, 1, [17, 17]),
        (80, 32, 1, [20] * 4),
        (240, 120, 16, [128, 112]),
        (1056, 272, 16, [272, 256, 272, 256]),
        (8, 4, 8, [8]),
    ],
)
def test_two_threads_get_equal_shares(lane_count, batch_size, multiple, expected_sizes):
    batch = Batch(np.zeros(lane_count), np.arange(lane_count), None)
    parts = [part.seeds for part in batch.split_evenly(batch_size, 2, multiple)]
    assert list(map(len, parts)) == expected_sizes
    np.testing.assert_array_equal(np.concatenate(parts), batch.seeds)


@pytest.mark.usefixtures("on_cpu")
def test_learners_with_one_batch_each_run_at_the_same_time(monkeypatch):
    launch, barrier = runner.ActiveBatch.launch, threading.Barrier(2, timeout=60)

    def launch_together(active, round_count):
        if active.batch.completed_rounds == 0:
            barrier.wait()
        launch(active, round_count)

    monkeypatch.setattr(batches, "_count_usable_cores", lambda *arguments: 2)
    monkeypatch.setattr(runner.ActiveBatch, "launch", launch_together)
    learners = {"a": ub.UCB1(1), "b": ub.UCB1(2)}
    ub.simulate(learners, make_arms(0.4), record="action", batch_size=8, **OPTIONS)


@pytest.mark.parametrize(
    ("backend", "horizon", "expected_size"),
    [("llvm", 100, 4096), ("llvm", 4096, 1024), ("llvm", 10**6, 512), ("xla", 100, 512)],
)
def test_a_short_run_has_larger_batches_unless_they_change_its_rounding(
    backend, horizon, expected_size, monkeypatch
):
    monkeypatch.setattr(batches, "_count_usable_cores", lambda *arguments: 2)
    plan = plan_batches("run", 64, 2**14, None, backend, jax.devices("cpu")[:1], horizon)
    assert plan.batch_size == expected_size


@pytest.mark.usefixtures("on_cpu")
def test_a_large_batch_can_be_interrupted_after_as_few_steps_as_a_small_one(monkeypatch):
    launch, step_counts = runner.ActiveBatch.launch, []

    def record_launch(active, round_count):
        step_counts.append(round_count * len(active.batch.seeds))
        launch(active, round_count)

    monkeypatch.setattr(runner.ActiveBatch, "launch", record_launch)
    options = OPTIONS | {"seeds": 4096, "batch_size": 4096}
    ub.simulate(ub.UCB1(), make_arms(0.4), record="action", **options)
    assert step_counts[0] == runner.MIN_ROUNDS_PER_LAUNCH * batches.MAX_CPU_LANES
