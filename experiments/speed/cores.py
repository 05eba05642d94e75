"""The gain from a second core for the cases of `families`, as medians over interleaved repeats.

The control is the gain of two independent processes on a core each, which is what the hardware
allows. "Busy cores" is the two-core run's CPU time over its wall time.
"""

import concurrent.futures
import functools
import multiprocessing
import os
import time

import numpy as np

from speed import families, timing

COLUMNS = ("Case", "Seconds on 1 core", "2 cores", "Control", "Busy cores")
_REPEAT_COUNT = 7
_get_cases = functools.cache(families.build_cases)


def measure_run(name, cores):
    """The wall and CPU seconds. A run's threads inherit the affinity of the calling thread."""
    case = _get_cases()[name]
    os.sched_setaffinity(0, cores)
    start_cpu_seconds = time.process_time()
    seconds = timing.measure_seconds(
        lambda: timing.simulate_final_regrets(case.learner, case.env, case.seeds, case.horizon)
    )
    return seconds, time.process_time() - start_cpu_seconds


def measure_repeat(name, pools, cores):
    def submit_run(index, cores):
        return pools[index].submit(measure_run, name, cores)

    single_seconds, _ = submit_run(0, cores[:1]).result()
    threaded_seconds, cpu_seconds = submit_run(0, cores).result()
    futures = [submit_run(index, [core]) for index, core in enumerate(cores)]
    pair_seconds = max(future.result()[0] for future in futures)
    gains = single_seconds / threaded_seconds, 2 * single_seconds / pair_seconds
    return single_seconds, *gains, cpu_seconds / threaded_seconds


def measure_rows(options):
    cores = sorted(os.sched_getaffinity(0))[-2:]
    create_pool = functools.partial(
        concurrent.futures.ProcessPoolExecutor, 1, multiprocessing.get_context("spawn")
    )
    with create_pool() as first_pool, create_pool() as second_pool:
        for name in _get_cases():
            if options.only in name:
                measure = functools.partial(measure_repeat, name, (first_pool, second_pool), cores)
                measure()  # compiles
                seconds, gain, control, busy_cores = np.median(
                    [measure() for _ in range(_REPEAT_COUNT)], 0
                )
                yield name, f"{seconds:.3f}", f"{gain:.2f}x", f"{control:.2f}x", f"{busy_cores:.2f}"
