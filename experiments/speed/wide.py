"""Steps a second with a thousand seeds and with enough to fill a GPU, beside plain JAX."""

import functools

import ubjax as ub
from speed import families, timing

COLUMNS = ("Case", "Seeds", "`auto` takes", "`llvm`", "`xla`", "Plain JAX", "`auto` over plain")
LARGE_SEED_COUNTS = {
    "Exp3": 2**20,
    "UCB1": 2**20,
    "UCB1 by a user": 2**20,
    "Rule, 50 ids": 2**20,
    "ThompsonBeta": 2**16,
    "LinUCB": 2**16,
    "ExpInf": 2**18,
    "GeometricHedge": 2**16,
    "Arbe": 2**18,
    "UniversalMixture, beside LinUCB": 2**12,
}


def measure_rate(run, seed_count, seconds):
    """Steps a second of `run(horizon)`, at a horizon that takes about `seconds`."""
    horizon, _ = timing.calibrate_horizon(run, seconds)
    return horizon * seed_count / timing.measure_seconds(functools.partial(run, horizon))


def measure_row(name, seed_count):
    case = families.build_cases()[name]
    seconds = 1 if seed_count <= 1024 else 3

    def simulate(horizon, backend):
        options = {"seeds": seed_count, "rounds": 1, "progress": False, "backend": backend}
        return ub.simulate(case.learner, case.env, horizon=horizon, **options).attrs["backend"]

    rates = {
        backend: measure_rate(functools.partial(simulate, backend=backend), seed_count, seconds)
        for backend in ("llvm", "xla")
    }
    auto_backend = simulate(32, "auto")
    plain_cells = ["", ""]
    if "jax" in case.baselines and not isinstance(case.learner, ub.UniversalMixture):
        build = functools.cache(lambda horizon: case.baselines["jax"](horizon, seed_count))
        rate = measure_rate(lambda horizon: build(horizon)(), seed_count, seconds / 2)
        plain_cells = [timing.format_rate(rate), f"{rates[auto_backend] / rate:.1f}x"]
    title = name.split(", beside")[0]
    return [
        title,
        f"{seed_count:,}",
        auto_backend,
        *map(timing.format_rate, rates.values()),
        *plain_cells,
    ]


def measure_case(name):
    return [measure_row(name, seed_count) for seed_count in (1024, LARGE_SEED_COUNTS[name])]


def measure_rows(options):
    for name in LARGE_SEED_COUNTS:
        if options.only in name:
            yield from timing.run_isolated(measure_case, name, cores=0)
