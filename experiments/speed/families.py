"""Nanoseconds a step beside the baselines. The regrets show that they do the same work."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import numpy as np
from baselines import classic, context_free, contextual, expinf, rule, selection
from baselines.classic import Algorithm

import ubjax as ub
from speed import floors, timing
from speed.learners import draw_unit_vectors
from speed.user_learner import PlainUCB1

MEANS = np.linspace(0.1, 0.9, 10)
WEIGHTS = np.random.default_rng(0).normal(size=(8, 16)) / 4
SECONDS_PER_CASE = 8
WORK_COUNTERS = {
    Algorithm.EXP3: floors.count_exp3_work,
    Algorithm.UCB1: floors.count_ucb1_work,
    Algorithm.THOMPSON: floors.count_thompson_work,
}
COLUMNS = ("Case", "Rounds", "ubjax", "JAX", "Numba", "Ratio", "Floor", "Regrets")


class UnlabelledPoints(ub.envs.processes.Process):
    """Equally frequent points that carry no id, so the rule must hash their features."""

    count: int = ub.static()
    space = ub.Box.unit(1)
    noise = ub.Bits()

    def step(self, state, round, noise):
        features = ((noise % self.count).astype(float)[None] + 0.5) / self.count
        return state, ub.Observation(round=round, features=features)


@dataclasses.dataclass
class Case:
    name: str
    learner: ub.Learner
    env: ub.Environment
    horizon: int
    baselines: dict[str, Callable]  # build(horizon, seeds) -> a callable
    work: floors.Work | None = None
    seeds: int = 1024


def build_bernoulli_case(name, algorithm, learner, horizon, means=MEANS):
    baselines = {
        "jax": lambda *size: classic.build_jax_bernoulli(algorithm, means, *size),
        "numba": lambda *size: classic.build_numba_bernoulli(algorithm, means, *size),
    }
    return Case(
        name,
        learner,
        ub.envs.Bernoulli(means),
        horizon,
        baselines,
        WORK_COUNTERS[algorithm](len(means)),
    )


def build_context_free_cases():
    """The learners whose only baseline is plain JAX."""
    settings = [
        ("MOSS", ub.MOSS(), context_free.build_moss, 3_000, 1024),
        ("BayesUCB", ub.BayesUCB(), context_free.build_bayes_ucb, 300, 128),
        ("IDS", ub.IDS(), context_free.build_ids, 300, 256),
        (
            "TsallisINF, reduced variance",
            ub.TsallisINF(reduced_variance=True),
            context_free.build_reduced_variance_tsallis,
            2_000,
            1024,
        ),
    ]
    env = ub.envs.Bernoulli(MEANS)
    return [
        Case(name, learner, env, horizon, {"jax": functools.partial(build, MEANS)}, seeds=seeds)
        for name, learner, build, horizon, seeds in settings
    ]


def build_linucb_case(name, weights, horizon):
    baselines = {
        "jax": functools.partial(classic.build_jax_linucb, weights),
        "numba": functools.partial(classic.build_numba_linucb, weights),
    }
    work = floors.count_linucb_work(*weights.shape)
    return Case(name, ub.LinUCB(), ub.envs.Linear(weights), horizon, baselines, work)


def build_contextual_cases():
    """The contextual baselines, on a table of 1,000 rows with linear Bernoulli means."""
    features = np.random.default_rng(0).random((1000, WEIGHTS.shape[1]))
    means = np.clip(0.5 + (features - 0.5) @ WEIGHTS.T / 2, 0, 1)
    table = ub.envs.Classification(features, rewards=means, order="iid")
    env = ub.envs.RandomRewards(table, ub.envs.laws.Bernoulli())
    settings = [
        (ub.LinFullPost(), contextual.build_linfullpost, 256),
        (ub.HybridLinUCB(), contextual.build_hybrid_linucb, 256),
        (ub.LinPHE(), contextual.build_linphe, 64),
        (ub.Bootstrap(), contextual.build_bootstrap, 64),
        (ub.OnlineCover(), contextual.build_cover, 256),
        (ub.NeuralUCB(), functools.partial(contextual.build_neural, False), 32),
        (ub.NeuralTS(), functools.partial(contextual.build_neural, True), 32),
    ]
    return [
        Case(
            type(learner).__name__,
            learner,
            env,
            1_000,
            {"jax": functools.partial(contextual.build_table_loop, build, features, means)},
            seeds=seeds,
        )
        for learner, build, seeds in settings
    ]


def build_mixture_case():
    """It has no baseline, so it is timed beside as many steps of plain LinUCB, at 1,024 seeds."""

    def build_linucb(horizon, seeds):
        return classic.build_jax_linucb(WEIGHTS, horizon * seeds // 1024, 1024)

    env = ub.envs.Linear(WEIGHTS)
    return Case(
        "UniversalMixture, beside LinUCB",
        ub.UniversalMixture(),
        env,
        10_240,
        {"jax": build_linucb},
        seeds=64,
    )


def build_rule_case(name, contexts, horizon, hashed=False):
    process = UnlabelledPoints(contexts) if hashed else ub.envs.processes.FiniteSupport(contexts)
    env = ub.envs.Contextual(process, ub.envs.mechanisms.RandomBest(4))
    baselines = {"numba": lambda *size: rule.build_numba_rule(contexts, 4, *size)}
    return Case(name, ub.UniversalRule(), env, horizon, baselines, floors.count_contextual_work(4))


def build_universal_cases():
    """The learners for the other cells of Table 1, and for full feedback."""
    processes, mechanisms = ub.envs.processes, ub.envs.mechanisms
    threshold_env = ub.envs.Contextual(processes.IID(), mechanisms.Threshold())
    users = processes.FiniteSupport(50)
    heavy_tailed_env = ub.envs.Contextual(users, mechanisms.RandomBest(4), ub.envs.laws.Pareto(1.5))
    peak_env = ub.envs.Contextual(users, mechanisms.Peak(ub.Box.unit(1), depth=None))
    return [
        Case(
            "ExpInf",
            ub.ExpInf(),
            threshold_env,
            20_000,
            expinf.get_threshold_builders(full_feedback=False),
            floors.count_contextual_work(16),
        ),
        Case(
            "ExpInf per context",
            ub.PerContext(ub.ExpInf()),
            heavy_tailed_env,
            10_000,
            expinf.get_per_context_builders(50, 4, 1.5),
            floors.count_contextual_work(4),
        ),
        Case(
            "Rule on nets, 50 ids",
            ub.UniversalRule(),
            peak_env,
            10_000,
            {"numba": lambda *size: rule.build_numba_rule_on_nets(50, *size)},
            floors.count_contextual_work(2),
        ),
        Case(
            "FullFeedbackRule",
            ub.FullFeedbackRule(),
            ub.envs.FullFeedback(threshold_env),
            20_000,
            expinf.get_threshold_builders(full_feedback=True),
            floors.count_contextual_work(16),
        ),
    ]


def build_selection_cases():
    """Geometric Hedge, and Arbe."""

    def build_hedge_case(name, actions, dimension, horizon):
        vectors = draw_unit_vectors(actions, dimension)
        env = ub.envs.LinearArms(vectors, 0.8 * vectors[0])
        baselines = selection.get_hedge_builders(vectors, env.weights)
        work = floors.count_hedge_work(*vectors.shape)
        return Case(name, ub.GeometricHedge(), env, horizon, baselines, work)

    def build_arbe_case(name, sizes, horizon):
        env = ub.envs.NestedPolicies(sizes[-1], gap=0.4, best=sizes[-1] - 1)
        learner = ub.Arbe(ub.nests.by_prefix(env.experts, sizes))
        baselines = selection.get_arbe_builders(sizes, env.gap, env.best)
        return Case(name, learner, env, horizon, baselines, floors.count_arbe_work(sizes))

    return [
        build_hedge_case("GeometricHedge", 32, 8, 2_000),
        build_hedge_case("GeometricHedge, 100 x 12", 100, 12, 500),
        build_arbe_case("Arbe", (4, 8, 16), 10_000),
        build_arbe_case("Arbe, 2 to 32 policies", (2, 4, 8, 16, 32), 5_000),
    ]


def build_cases():
    cases = [
        build_bernoulli_case("Exp3", Algorithm.EXP3, ub.Exp3(), 10_000),
        build_bernoulli_case("UCB1", Algorithm.UCB1, ub.UCB1(), 10_000),
        build_bernoulli_case("UCB1 by a user", Algorithm.UCB1, PlainUCB1(), 10_000),
        build_bernoulli_case("ThompsonBeta", Algorithm.THOMPSON, ub.ThompsonBeta(), 300),
        build_linucb_case("LinUCB", WEIGHTS, 2_000),
        build_rule_case("Rule, 50 ids", 50, 10_000),
        build_rule_case("Rule, 50 ids, long", 50, 50_000),
        build_rule_case("Rule, 50 hashed", 50, 10_000, hashed=True),
        build_rule_case("Rule, 5,000 ids", 5_000, 50_000),
        build_bernoulli_case(
            "Exp3, 100 arms", Algorithm.EXP3, ub.Exp3(), 2_000, np.linspace(0.1, 0.9, 100)
        ),
        build_bernoulli_case("UCB1, 3 arms", Algorithm.UCB1, ub.UCB1(), 10_000, MEANS[3:6]),
        build_bernoulli_case(
            "Thompson, 50 arms", Algorithm.THOMPSON, ub.ThompsonBeta(), 200, np.linspace(0, 1, 50)
        ),
        build_linucb_case("LinUCB, 3 x 4", WEIGHTS[:3, :4], 5_000),
        *build_context_free_cases(),
        *build_contextual_cases(),
        *build_universal_cases(),
        *build_selection_cases(),
        build_mixture_case(),
    ]
    return {case.name: case for case in cases}


def measure_case(name):
    """Each implementation's seconds a step and mean regret, and the floor."""
    case = build_cases()[name]
    run_ubjax = functools.partial(
        timing.simulate_final_regrets, case.learner, case.env, case.seeds, case.horizon
    )
    implementations = {"ubjax": run_ubjax}
    for backend, build in case.baselines.items():
        implementations[backend] = build(case.horizon, case.seeds)
    regrets = [float(np.mean(run())) for run in implementations.values()]
    times = timing.measure_interleaved(implementations, SECONDS_PER_CASE)
    costs = {name: elapsed / (case.horizon * case.seeds) for name, elapsed in times.items()}
    return costs, regrets, case.work and floors.compute_min_seconds(case.work)


def measure_row(case):
    costs, regrets, floor = timing.run_isolated(measure_case, case.name)
    ubjax_cost = costs["ubjax"]
    floor_cell = ""
    if floor and jax.default_backend() == "cpu":
        floor_cell = f"{floor * 1e9:.1f} ({ubjax_cost / floor:.0f}x)"
    ratio = min(cost for name, cost in costs.items() if name != "ubjax") / ubjax_cost
    cost_cells = [f"{costs[n] * 1e9:,.1f}" if n in costs else "" for n in ("ubjax", "jax", "numba")]
    regret_cell = ", ".join(f"{regret:.0f}" for regret in regrets)
    return [case.name, f"{case.horizon:,}", *cost_cells, f"{ratio:.2f}x", floor_cell, regret_cell]


def measure_rows(options):
    return (measure_row(case) for name, case in build_cases().items() if options.only in name)
