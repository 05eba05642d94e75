"""The peers' side of `peers.py` and the benchmark. It runs in their Python, which has no ubjax.

It reads a job as JSON on standard input. Its last line has each seed's regret and seconds.
"""

import json
import random
import sys
import time

import numpy as np


def build_smpybandits(name, settings, arm_count, dimension, seed):
    from SMPyBandits import Policies

    policy = getattr(Policies, name)(arm_count, **settings)
    policy.startGame()
    return lambda x: policy.choice(), lambda x, action, reward: policy.getReward(action, reward)


def build_river(name, settings, arm_count, dimension, seed):
    from river import bandit, proba

    prior = {"reward_obj": proba.Beta()} if name == "ThompsonSampling" else {}
    policy = getattr(bandit, name)(**settings, **prior, seed=seed)
    actions = list(range(arm_count))
    return lambda x: policy.pull(actions), lambda x, action, reward: policy.update(action, reward)


def build_mabwiser(name, settings, arm_count, dimension, seed):
    from mabwiser.mab import MAB, LearningPolicy

    policy = MAB(list(range(arm_count)), getattr(LearningPolicy, name)(**settings), seed=seed)
    policy.fit(np.zeros(0, int), np.zeros(0), np.zeros((0, dimension)))
    return (
        lambda x: policy.predict(x[None]),
        lambda x, action, reward: policy.partial_fit([action], [reward], x[None]),
    )


def build_coba(name, settings, arm_count, dimension, seed):
    from coba import learners

    policy = getattr(learners, name)(**settings, seed=seed + 1)
    actions = list(map(tuple, np.eye(arm_count, dtype=int).tolist()))
    return (
        lambda x: policy.predict(x.tolist(), actions)[0].index(1),
        lambda x, action, reward: policy.learn(x.tolist(), actions[action], reward, 1),
    )


def build_vowpalwabbit(name, settings, arm_count, dimension, seed):
    from vowpalwabbit import Workspace

    policy = Workspace(**{name: arm_count}, **settings, quiet=True)
    last = {}

    def act(x):
        last["line"] = "| " + " ".join(f"x{index}:{value:.6g}" for index, value in enumerate(x))
        last["probabilities"] = policy.predict(last["line"])
        return random.choices(range(arm_count), last["probabilities"])[0]

    def learn(x, action, reward):
        label = f"{action + 1}:{-reward}:{last['probabilities'][action]}"
        policy.learn(f"{label} {last['line']}")

    return act, learn


# Each returns the functions `act(x)` and `learn(x, action, reward)`.
BUILDERS = {
    "smpybandits": build_smpybandits,
    "river": build_river,
    "mabwiser": build_mabwiser,
    "coba": build_coba,
    "vowpalwabbit": build_vowpalwabbit,
}


def draw_rounds(generator, horizon, means=None, after=(), weights=None, noise=None):
    """Contexts [T, d], means [T, K] and rewards [T, K]. With no weights, the one feature is 1."""
    if weights is None:
        phases = np.searchsorted(after, np.arange(1, horizon + 1))
        contexts, means = np.ones((horizon, 1)), np.atleast_2d(means)[phases]
    else:
        dimension = len(weights[0])
        contexts = generator.normal(size=(horizon, dimension)) / np.sqrt(dimension)
        means = contexts @ np.transpose(weights)
    # Some peers break ties by position. With the actions shuffled, that favours none.
    means = generator.permutation(means, axis=1)
    if noise is None:
        return contexts, means, (generator.random(means.shape) < means).astype(float)
    return contexts, means, generator.normal(means, noise)


def run_seed(seed, library, name, settings, problem, horizon):
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002, as SMPyBandits draws from the global generators
    contexts, means, rewards = draw_rounds(np.random.default_rng([1, seed]), horizon, **problem)
    act, learn = BUILDERS[library.lower()](name, settings, means.shape[1], contexts.shape[1], seed)
    actions = []
    start_time = time.perf_counter()
    for x, reward in zip(contexts, rewards, strict=True):
        actions.append(action := act(x))
        learn(x, action, reward[action])
    seconds = time.perf_counter() - start_time
    return np.sum(means.max(1) - means[range(horizon), actions]), seconds


if __name__ == "__main__":
    job = json.load(sys.stdin)
    regrets, seconds = zip(
        *[run_seed(seed, **job) for seed in range(job.pop("seeds"))], strict=True
    )
    print(json.dumps({"regrets": regrets, "seconds": seconds}))
