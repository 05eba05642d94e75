"""Nanoseconds a step of each selector by its number of learners, beside one learner alone."""

import functools

import numpy as np

import ubjax as ub
from speed import timing
from speed.families import MEANS, WEIGHTS

LEARNER_COUNTS = (1, 2, 4, 8, 16)
COLUMNS = ("Selector", "One alone", *(f"{count} learners" for count in LEARNER_COUNTS))
SEED_COUNT = 64


def build_cases():
    """By name: the selector's type, a function from an index to a learner, the env and horizon."""
    linear = ub.envs.Linear(WEIGHTS)
    many_arms = ub.envs.Bernoulli(np.linspace(0.1, 0.9, 100))
    parities = ub.envs.NestedPolicies(256, gap=0.4, best=100)

    def build_linucb(index):
        return ub.LinUCB(alpha=1 + index / 8)

    def build_ucb1(index):
        return ub.UCB1(1 + index / 8)

    def build_thompson(index):
        return ub.GaussianThompson(1 + index / 8)

    def build_exp4(index):
        return ub.Exp4(experts=parities.experts, num_experts=256, rate_factor=1 + index / 8)

    return {
        "Corral over LinUCB": (ub.Corral, build_linucb, linear, 2_000),
        "D3RB over LinUCB": (ub.D3RB, build_linucb, linear, 2_000),
        "D3RB over UCB1": (ub.D3RB, build_ucb1, ub.envs.Bernoulli(MEANS), 10_000),
        "Arbe over Exp4": (ub.Arbe, build_exp4, parities, 2_000),
        "ArbeGap over Exp4": (ub.ArbeGap, build_exp4, parities, 2_000),
        "Corral over GaussianThompson": (ub.Corral, build_thompson, many_arms, 2_000),
    }


def measure_cell(learner, env, horizon):
    run = functools.partial(timing.simulate_final_regrets, learner, env, SEED_COUNT, horizon)
    assert np.isfinite(run()).all()  # This call compiles.
    return f"{timing.measure_seconds(run, 3) / (horizon * SEED_COUNT) * 1e9:,.0f}"


def measure_row(name):
    selector_type, build_learner, env, horizon = build_cases()[name]
    selectors = [selector_type(list(map(build_learner, range(n)))) for n in LEARNER_COUNTS]
    return [name, *(measure_cell(each, env, horizon) for each in (build_learner(0), *selectors))]


def measure_rows(options):
    names = (name for name in build_cases() if options.only in name)
    return (timing.run_isolated(measure_row, name) for name in names)
