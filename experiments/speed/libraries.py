"""Nanoseconds a step in other libraries, which except reinforced-lib run one seed at a time."""

import functools
import importlib.util
import json
import pathlib
import subprocess

import jax
import numpy as np
from baselines.common import build_jax_loop

from speed import families, timing

COLUMNS = ("Learner", "Library", "Its learner", "ubjax", "Library", "Ratio")
SEED_COUNT = 1024
HORIZON = 2000
_SCRIPT = pathlib.Path(__file__).parents[1] / "peer_runs.py"
# These run one seed at a time, in Pythons of their own.
PEERS = {
    "Exp3": [("river", "Exp3", {"gamma": 0.05}), ("SMPyBandits", "Exp3", {})],
    "UCB1": [
        ("river", "UCB", {"delta": 1}),
        ("SMPyBandits", "UCB", {}),
        ("coba", "BanditUCBLearner", {}),
    ],
    "ThompsonBeta": [("river", "ThompsonSampling", {}), ("SMPyBandits", "Thompson", {})],
    "LinUCB": [
        ("mabwiser", "LinUCB", {"alpha": 1}),
        ("coba", "LinUCBLearner", {"features": ["ax"]}),
        ("vowpalwabbit", "cb_explore", {"epsilon": 0.05}),
    ],
}
REINFORCED_LIB_NAMES = {"Exp3": "Exp3", "UCB1": "UCB", "ThompsonBeta": "ThompsonSampling"}


def build_reinforced_lib_loop(name, horizon):
    """reinforced-lib's agent under jit, vmap and scan."""
    from reinforced_lib.agents import mab

    means = jax.numpy.asarray(families.MEANS)
    settings = {"Exp3": (0.05, 0, 1), "UCB": (2**0.5,)}.get(name, ())
    agent = getattr(mab, name)(len(means), *settings)
    is_thompson = name == "ThompsonSampling"

    def step(state, t, choice_key, reward_key):
        action = agent.sample(state, choice_key, *[np.ones(len(means))] * is_thompson)
        reward = jax.random.bernoulli(reward_key, means[action]).astype(float)
        feedback = (reward, 1 - reward, 1.0) if is_thompson else (reward,)
        return agent.update(state, reward_key, action, *feedback), means.max() - means[action]

    return build_jax_loop(step, agent.init(jax.random.key(0)), horizon, SEED_COUNT)


def measure_peer(python, library, name, settings, is_linear):
    """Seconds a step, excluding start-up and drawing the problem."""
    problem = {"means": families.MEANS.tolist()}
    if is_linear:
        problem = {"weights": families.WEIGHTS.tolist(), "noise": 0.1}
    job = {"library": library, "name": name, "settings": settings, "problem": problem}
    text = json.dumps(job | {"horizon": HORIZON, "seeds": 3})
    output = subprocess.check_output([python, _SCRIPT], input=text, text=True)
    return min(json.loads(output.splitlines()[-1])["seconds"]) / HORIZON


def has_library(python, library):
    check = f"import importlib.util; exit(not importlib.util.find_spec({library!r}))"
    return subprocess.call([python, "-c", check]) == 0


def measure_learner(learner_name, pythons):
    case = families.build_cases()[learner_name]
    costs = {}
    run = functools.partial(
        timing.simulate_final_regrets, case.learner, case.env, SEED_COUNT, case.horizon
    )
    ubjax_cost = timing.measure_seconds(run, 4) / (SEED_COUNT * case.horizon)
    if learner_name in REINFORCED_LIB_NAMES and importlib.util.find_spec("reinforced_lib"):
        elapsed = timing.measure_seconds(
            build_reinforced_lib_loop(REINFORCED_LIB_NAMES[learner_name], case.horizon), 3
        )
        costs["reinforced-lib", REINFORCED_LIB_NAMES[learner_name]] = elapsed / (
            SEED_COUNT * case.horizon
        )
    for library, name, settings in PEERS[learner_name]:
        if python := next((python for python in pythons if has_library(python, library)), None):
            costs[library, name] = measure_peer(
                python, library, name, settings, learner_name == "LinUCB"
            )
    return [
        [
            learner_name,
            library,
            f"`{name}`",
            f"{ubjax_cost * 1e9:,.1f}",
            f"{cost * 1e9:,.0f}",
            f"{cost / ubjax_cost:,.0f}x",
        ]
        for (library, name), cost in costs.items()
    ]


def measure_rows(options):
    for learner_name in PEERS:
        if options.only in learner_name:
            yield from timing.run_isolated(measure_learner, learner_name, options.peers)
