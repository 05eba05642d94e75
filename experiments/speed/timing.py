"""Timing in a new process, on chosen cores, and with interleaved repeats."""

import concurrent.futures
import contextlib
import functools
import multiprocessing
import os
import pathlib
import re
import time

import jax
import numpy as np

import ubjax as ub


@contextlib.contextmanager
def pin_cores(cores=1):
    """Restricts processes started in this context to `cores` cores; 0 allows all (Linux)."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-cores:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def run_isolated(function, *arguments, cores=1):
    """The call's result from a new process, as JAX's threads keep the cores they start with."""
    context = multiprocessing.get_context("spawn")
    with pin_cores(cores), concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def measure_seconds(function, repeats=1):
    """The minimum time of `repeats` calls of `function`."""
    times = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - start_time)
    return min(times)


def measure_interleaved(functions, budget_seconds):
    """Each function's minimum time over 2 to 10 interleaved calls, by name."""
    samples = []
    deadline = time.perf_counter() + budget_seconds
    while len(samples) < 2 or (len(samples) < 10 and time.perf_counter() < deadline):
        samples.append([measure_seconds(function) for function in functions.values()])
    return dict(zip(functions, np.min(samples, 0).tolist(), strict=True))


def simulate_final_regrets(learner, env, seeds, horizon):
    result = ub.simulate(learner, env, horizon=horizon, seeds=seeds, progress=False)
    return result.regret.values[..., -1]


def calibrate_horizon(run, target_seconds):
    """A horizon at which `run(horizon)` takes about `target_seconds`, and its compile time.

    It is at least 32, however long that takes.
    """
    horizon = 32
    first_seconds = measure_seconds(lambda: run(horizon))
    elapsed = measure_seconds(lambda: run(horizon))
    compile_seconds = first_seconds - elapsed
    while elapsed < 0.8 * target_seconds:
        horizon = int(horizon * min(target_seconds / elapsed, 64))
        # Twice, as a new horizon may compile again.
        elapsed = measure_seconds(functools.partial(run, horizon), 2)
    return horizon, compile_seconds


def get_peak_mebibytes():
    """Of the accelerator if there is one, and otherwise of this whole process."""
    if stats := jax.local_devices()[0].memory_stats():
        return stats["peak_bytes_in_use"] / 2**20
    status = pathlib.Path("/proc/self/status").read_text()  # `getrusage` counts the parent's too.
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 2**10


def format_rate(steps_per_second):
    """Such as 41M, or 2.5k."""
    power = int(np.log10(max(steps_per_second, 1))) // 3
    value = steps_per_second / 1000**power
    return f"{value:.{int(value < 10)}f}{['', 'k', 'M', 'G'][power]}"
