"""Plain vmap + scan's time over ubjax's, and ubjax's steps a second, by the number of seeds.

Each side has its own horizon, at which a run lasts about 0.3 seconds, but at least 32 rounds.
"""

import functools

import numpy as np
from baselines import classic
from baselines.classic import Algorithm

import ubjax as ub
from speed import timing
from speed.user_learner import PlainUCB1

SEED_COUNTS = (1, 32, 1024, 16_384)
COLUMNS = ("Case", "Seeds", "Speed-up", "Steps/s", "Rounds", "JAX rounds")
LINEAR_SIZES = ((2, 2), (7, 13), (10, 16), (23, 31), (1000, 4), (10, 64), (100, 64), (2, 256))
_SECONDS_PER_RUN = 0.3
MAX_STATE_SIZE = 2**28  # for all seeds; beyond it, the baseline needs too much memory or time


def build_bernoulli_case(algorithm, learner, action_count):
    means = np.linspace(0.1, 0.9, action_count)
    build_baseline = functools.partial(classic.build_jax_bernoulli, algorithm, means)
    return (
        learner,
        ub.envs.Bernoulli(means),
        build_baseline,
        action_count * (256 if algorithm == Algorithm.THOMPSON else 2),
    )


def build_linucb_case(action_count, dimension):
    weights = np.random.default_rng(0).normal(size=(action_count, dimension)) / dimension**0.5
    build_baseline = functools.partial(classic.build_jax_linucb, weights)
    return ub.LinUCB(), ub.envs.Linear(weights), build_baseline, action_count * dimension**2


CASES = {
    f"{name}, {action_count:,} actions": functools.partial(
        build_bernoulli_case, algorithm, learner, action_count
    )
    for name, algorithm, learner, counts in [
        ("Exp3", Algorithm.EXP3, ub.Exp3(), (2, 10, 100, 1000)),
        ("UCB1", Algorithm.UCB1, ub.UCB1(), (2, 10, 100, 1000)),
        ("UCB1 by a user", Algorithm.UCB1, PlainUCB1(), (10, 1000)),
        ("ThompsonBeta", Algorithm.THOMPSON, ub.ThompsonBeta(), (2, 100)),
    ]
    for action_count in counts
} | {
    f"LinUCB, {action_count:,} x {dimension}": functools.partial(
        build_linucb_case, action_count, dimension
    )
    for action_count, dimension in LINEAR_SIZES
}


def measure_cells(learner, env, build_baseline, seeds):
    build_baseline = functools.cache(build_baseline)  # It compiles for each horizon.
    runs = {
        "ubjax": functools.partial(timing.simulate_final_regrets, learner, env, seeds),
        "jax": lambda horizon: build_baseline(horizon, seeds)(),
    }
    horizons = {
        name: timing.calibrate_horizon(run, _SECONDS_PER_RUN)[0] for name, run in runs.items()
    }
    times = timing.measure_interleaved(
        {name: functools.partial(run, horizons[name]) for name, run in runs.items()}, 2
    )
    rates = {name: horizons[name] * seeds / times[name] for name in runs}
    speed_up = f"{rates['ubjax'] / rates['jax']:.2f}x"
    return speed_up, timing.format_rate(rates["ubjax"]), *map(str, horizons.values())


def measure_case(name):
    *case, state_size = CASES[name]()
    seed_counts = [seeds for seeds in SEED_COUNTS if state_size * seeds <= MAX_STATE_SIZE]
    return [[name, str(seeds), *measure_cells(*case, seeds)] for seeds in seed_counts]


def measure_rows(options):
    for name in CASES:
        if options.only in name:
            yield from timing.run_isolated(measure_case, name)
