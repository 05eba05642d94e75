"""The universal rule."""

import enum

import numba
import numpy as np

from baselines.common import sample_exponential_weights

_DENSE_ACTIONS = np.array([16, 8, 24, 4, 20, 12, 28, 2, 18, 10, 26, 6, 22, 14, 30, 1]) / 32
# The action in [0, 1] of each of the first 36 dense policies, in each half of the context space.
_INTERVAL_POLICIES = _DENSE_ACTIONS[
    np.array(
        [(a, a) for a in range(4)]
        + [(a % 2, a // 2) for a in range(4)]
        + [(a, a) for a in range(4, 16)]
        + [(a % 4, a // 4) for a in range(16)]
    )
]


class Purpose(enum.IntEnum):
    """Strategy 0 is EXP3 per context, and strategy 1 is a learner over the dense policies."""

    STRATEGY_0 = 0
    EXPLORE_1 = 1
    EXPLOIT_1 = 2


@numba.njit(fastmath=True, inline="always")
def _evaluate_policy(index, x, arm_count):
    """The dense family on [0, 1], correct for the first 31 policies with four or more actions."""
    if index < arm_count:
        return index
    index -= arm_count
    cell_count = 2
    if index >= arm_count**2:
        index -= arm_count**2
        cell_count = 4
    return index // arm_count ** int(x * cell_count) % arm_count


@numba.njit(fastmath=True)
def _run_numba_rule(context_count, arm_count, horizon, seed_count, peaks=None):
    """With `peaks`, a scratch array, the actions are [0, 1]. Numba compiles out the other case."""
    regret = np.zeros(seed_count)
    weights = np.empty(32)
    rate_coefficient = np.log(arm_count) / arm_count
    for seed in range(seed_count):
        best_actions = np.random.randint(0, arm_count, context_count)
        if peaks is not None:
            peaks[:] = np.random.random(context_count)
        rows = numba.typed.Dict.empty(numba.float64, numba.int64)
        visits, restart_visit = np.zeros(context_count, np.int64), np.full(context_count, 4)
        pulls, losses = np.zeros(context_count, np.int64), np.zeros((context_count, arm_count))
        first_round = np.zeros(context_count, np.int64)
        purposes = np.zeros(context_count, np.int64)
        expert_pulls, expert_losses = 0, np.zeros((1, 32))
        estimates = np.zeros(33)
        period = 0
        for t in range(1, horizon + 1):
            if t == 2 << period:  # The penalty exceeds any estimate, so strategy 1 is chosen.
                period += 1
                expert_pulls, expert_losses[:], estimates[:] = 0, 0, 0
            user = int(np.random.random() * context_count)
            x = (user + 0.5) / context_count
            existing_row = rows.get(x)
            if existing_row is None:
                row = rows[x] = len(rows)
            else:
                row = existing_row + 0  # The addition tells Numba that it is no longer optional.
            visits[row] += 1
            is_category_0 = visits[row] < 4
            policy_count = max(period, 1)
            purpose = Purpose.STRATEGY_0.value
            if visits[row] == restart_visit[row]:
                restart_visit[row], pulls[row], losses[row] = 4 * restart_visit[row], 0, 0
            if is_category_0:
                if first_round[row] < 1 << period:
                    draw = np.random.random() * 2 * t**0.25
                    purposes[row] = 0 if draw <= 1 else 1 if draw <= 2 else 2  # a `Purpose`
                    first_round[row], pulls[row], losses[row] = t, 0, 0
                purpose = purposes[row]

            expert, probability, rate = 0, 1.0, 0.0
            net_size = arm_count if peaks is None or visits[row] >= 16 else 1
            if purpose == Purpose.STRATEGY_0:
                pulls[row] += 1
                rate = np.sqrt(rate_coefficient / pulls[row])
                action, probability = sample_exponential_weights(
                    losses, row, net_size, rate, weights
                )
            else:
                if purpose == Purpose.EXPLORE_1:
                    expert = int(np.random.random() * policy_count)
                else:
                    expert_pulls += 1
                    rate = np.sqrt(np.log(policy_count) / (expert_pulls * policy_count))
                    expert, probability = sample_exponential_weights(
                        expert_losses, 0, policy_count, rate, weights
                    )
                action = _evaluate_policy(expert, x, arm_count) if peaks is None else 0

            if peaks is None:
                mean = 0.8 if action == best_actions[user] else 0.2
            else:
                point = (
                    (action + 0.5) / net_size
                    if purpose == Purpose.STRATEGY_0
                    else _INTERVAL_POLICIES[expert, int(2 * x)]
                )
                mean = 0.2 + 0.6 * np.exp(-8 * (point - peaks[user]) ** 2)
            reward = 1.0 if np.random.random() < mean else 0.0
            regret[seed] += 0.8 - mean
            if purpose == Purpose.STRATEGY_0:
                losses[row, action] += (1 - reward) / probability
            elif purpose == Purpose.EXPLOIT_1:
                expert_losses[0, expert] += (1 - reward) / (probability + rate / 2)
            if is_category_0 and purpose != Purpose.EXPLOIT_1:
                option_count = policy_count if purpose == Purpose.EXPLORE_1 else 1
                weight = 2 * first_round[row] ** 0.25 * option_count
                estimates[purpose + expert] += reward * weight
    return regret


def build_numba_rule(context_count, arm_count, horizon, seed_count):
    """The universal rule on equally frequent contexts, each with a random best action.

    It is specialised to the published constants, under which only category 0 leaves its warm-up.
    """
    return lambda: _run_numba_rule(context_count, arm_count, horizon, seed_count)


def build_numba_rule_on_nets(context_count, horizon, seed_count):
    """The same in [0, 1], with a random peak per context. Nets have two points from visit 16 on."""
    return lambda: _run_numba_rule(context_count, 2, horizon, seed_count, np.empty(context_count))
