"""Seconds from a new process's start, with every core. A ratio is to the import beside it."""

import functools
import os
import pathlib
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
from baselines import classic

import ubjax as ub
from speed import timing
from speed.user_learner import PlainUCB1

COLUMNS = ("Until the end of", "Empty cache", "Warm cache", "`import jax, xarray`", "Ratio")
UBJAX_EXECUTABLE = pathlib.Path(sys.executable).with_name("ubjax")
_BUDGET_SECONDS = 10
_BASELINE = [sys.executable, "-c", "import jax, xarray"]
_FIRST_RUN_SCRIPT = """import ubjax as ub
{}
env = ub.envs.Contextual(ub.envs.processes.FiniteSupport(50), ub.envs.mechanisms.RandomBest(4))
ub.simulate(learner, env, horizon=1000, seeds=16)"""
_LEARNERS = (
    *("Exp3()", "UCB1()", "ThompsonBeta()"),  # classic
    *("LinUCB()", "KernelUCB()", "NeighboursUCB()", "NeuralLinear()"),  # regression
    *("GeometricHedge()", "ArbeGap(ub.nests.by_depth([0, 1]))"),  # selection
    *("UniversalRule()", "ExpInf()"),  # universal
    "UniversalMixture()",
)
_TABLE_COMMANDS = (
    "compare table.csv --label label",
    "evaluate log.csv",
    "train log.csv --overwrite",
)


def write_tables(directory, row_count=2000, feature_count=16, action_count=5):
    """A labelled table, and a log of uniformly random actions on it."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(row_count, feature_count)).round(4)
    labels = (features @ rng.normal(size=(feature_count, action_count))).argmax(1)
    actions = rng.integers(action_count, size=row_count)
    table = pd.DataFrame(features).add_prefix("x")
    table.assign(label=labels).to_csv(directory / "table.csv", index=False)
    log = table.assign(action=actions, reward=1 * (actions == labels), propensity=1 / action_count)
    log.to_csv(directory / "log.csv", index=False)


def measure_command(command):
    """The command's seconds with an empty and a warm cache, and those of the import."""
    with tempfile.TemporaryDirectory() as directory:
        (pathlib.Path(directory) / "speed").symlink_to(pathlib.Path(__file__).parent)
        write_tables(pathlib.Path(directory))
        environment = os.environ | {"UBJAX_CACHE_DIR": directory}
        run = functools.partial(subprocess.check_output, cwd=directory, env=environment)
        functions = {"warm": lambda: run(command), "import": lambda: run(_BASELINE)}
        cold_seconds = timing.measure_seconds(functions["warm"])
        return cold_seconds, *timing.measure_interleaved(functions, _BUDGET_SECONDS).values()


def measure_repeated_run(learner, horizon=100, seeds=32):
    """The seconds of a short run of UCB1 that the process has made before, and of plain JAX's."""
    means = np.linspace(0.1, 0.9, 10)
    env = ub.envs.Bernoulli(means)
    functions = (
        functools.partial(timing.simulate_final_regrets, learner, env, seeds, horizon),
        classic.build_jax_bernoulli(classic.Algorithm.UCB1, means, horizon, seeds),
    )
    return [timing.measure_seconds(function, 50) for function in functions]


def measure_rows(options):
    definitions = {f"`{call.split('(')[0]}`": f"learner = ub.{call}" for call in _LEARNERS}
    definitions["a user's UCB1"] = "from speed.user_learner import *; learner = PlainUCB1()"
    scripts = {f"`{code}`": code for code in ("import ubjax", "from ubjax import *")}
    scripts |= {
        f"a first run of {name}": _FIRST_RUN_SCRIPT.format(definition)
        for name, definition in definitions.items()
    }
    commands = {
        f"`ubjax {line.split()[0]}`": [UBJAX_EXECUTABLE, *line.split()]
        for line in ("--help", "demo", *_TABLE_COMMANDS)
    }
    commands |= {name: [sys.executable, "-c", code] for name, code in scripts.items()}
    for name, command in commands.items():
        if options.only in name:
            cold, warm, baseline = measure_command(command)
            yield name, *(f"{value:.2f}" for value in (cold, warm, baseline, warm / baseline))
    for learner_name, learner in {"`UCB1`": ub.UCB1(), "a user's UCB1": PlainUCB1()}.items():
        if options.only in (name := f"a repeated run of {learner_name}, beside plain JAX"):
            seconds, baseline = measure_repeated_run(learner)
            yield name, "", f"{seconds:.4f}", f"{baseline:.4f}", f"{seconds / baseline:.2f}"
