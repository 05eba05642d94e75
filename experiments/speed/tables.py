"""Nanoseconds a step, by the rows of the context table. Fifty contexts recur, among 32 seeds."""

import functools

import ubjax as ub
from speed import timing
from speed.families import UnlabelledPoints
from ubjax.envs import mechanisms

CAPACITIES = (2**8, 2**13, 2**18)
SEED_COUNT = 32
COLUMNS = ("Learner", *(f"{rows:,}" for rows in CAPACITIES))
LEARNERS = {
    "PerContext(Exp3)": functools.partial(ub.PerContext, ub.Exp3()),
    "UniversalRule": ub.UniversalRule,
    "FullFeedbackRule": ub.FullFeedbackRule,
    "UniversalMixture": functools.partial(ub.UniversalMixture, [ub.models.Constant()]),
}


def measure_cell(name, capacity):
    env = ub.envs.Contextual(UnlabelledPoints(50), mechanisms.RandomBest(4))
    env = ub.envs.FullFeedback(env) if name == "FullFeedbackRule" else env
    run = functools.partial(
        timing.simulate_final_regrets, LEARNERS[name](capacity=capacity), env, SEED_COUNT
    )
    run(1)
    # The difference excludes tracing, and filling the table with zeros.
    short, long = (timing.measure_seconds(functools.partial(run, n), 3) for n in (1000, 201_000))
    return f"{(long - short) / (200_000 * SEED_COUNT) * 1e9:,.0f}"


def measure_row(name):
    return [name, *(measure_cell(name, capacity) for capacity in CAPACITIES)]


def measure_rows(options):
    return (timing.run_isolated(measure_row, name) for name in LEARNERS if options.only in name)
