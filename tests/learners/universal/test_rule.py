import dataclasses
import functools
import math

import jax
import numpy as np
import pandas as pd
import pytest

import ubjax as ub
from tests.harness import assert_mean_is, play
from tests.reference import classic, universal
from tests.reference.feedback_queue import FeedbackQueue
from tests.slow_cases import mark_slow_except
from ubjax.envs import mechanisms, processes

HORIZON = 6000
WARM_UP, EXPLORE_0, EXPLORE_1, EXPLOIT = -1, 0, 1, 2


def select_right_half(features):
    return (features[0] >= 0.5) * 1


def select_corner(features):
    return (features[0] >= 0.25) * 1 + (features[1] >= 0.75) * 1


def count_three_per_doubling(log2_round):
    return 3 * log2_round + 1


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    num_actions: int
    settings: dict
    delay: int = 0


PUBLISHED = Case(2, {})
SHORT_WARM_UPS = {
    "preset": Case(2, {"warmup_exponent": 4, "penalty": 0.1}),
    "no penalty": Case(2, {"warmup_exponent": 1, "penalty": 0.0}),
    "near ties": Case(2, {"warmup_exponent": 1, "penalty": 0.3, "exploration_exponent": 0.1}),
    "user policies": Case(
        3, {"warmup_exponent": 2, "penalty": 0.05, "policies": [select_right_half, select_corner]}
    ),
    "many policies": Case(
        5,
        {
            "warmup_exponent": 3,
            "penalty": 0.02,
            "exploration_exponent": 0.15,
            "num_policies": count_three_per_doubling,
        },
    ),
    "delayed feedback": Case(
        2, {"warmup_exponent": 2, "penalty": 0.05, "num_policies": 3}, delay=20
    ),
}
CASES = {"published": PUBLISHED, **SHORT_WARM_UPS}


def generate_data(num_actions):
    """Returns Zipf contexts, so that every category stays in use, and noisy rewards in [0, 1]."""
    generator = np.random.default_rng(0)
    points = generator.random((2000, 2), np.float32)
    frequencies = 1 / np.arange(1, 2001)
    ids = generator.choice(2000, HORIZON, p=frequencies / frequencies.sum())
    best = generator.integers(num_actions, size=2000)[ids]
    noise = generator.random((HORIZON, num_actions))
    return points[ids], 0.6 * np.eye(num_actions)[best] + 0.4 * noise


@functools.cache
def run_reference(case, margin):
    """Returns the reference after its run, its decisions, and the uniforms that it used."""
    rule = universal.UniversalRule(case.num_actions, **case.settings)
    samplers = classic.Sampler(1, margin), classic.Sampler(2, margin)
    queue = FeedbackQueue(case.delay)
    decisions, uniforms = [], []
    for context, rewards in zip(*generate_data(case.num_actions), strict=True):
        decision, learn = rule.act(tuple(context.tolist()), *samplers)
        queue.submit(learn, rewards[decision["action"]])
        rule.end_round()
        decisions.append(decision)
        uniforms.append([sampler.uniform for sampler in samplers])
    return rule, pd.DataFrame(decisions), tuple(np.transpose(uniforms))


MARGINS = {"float64": 0.0, "float32": 0.002}
DEFAULT_RUNS = "preset, float32", "user policies, float64", "delayed feedback, float64"


def parametrize_runs(cases):
    runs = {
        f"{name}, {dtype}": (case, margin)
        for name, case in cases.items()
        for dtype, margin in MARGINS.items()
    }
    return pytest.mark.parametrize(("case", "margin"), mark_slow_except(runs, *DEFAULT_RUNS))


@parametrize_runs(CASES)
def test_every_decision_matches_the_reference(case, margin):
    _, expected, uniforms = run_reference(case, margin)
    contexts, rewards = generate_data(case.num_actions)
    problem = ub.Problem(ub.Finite(case.num_actions), ub.Box.unit(2), (-1, 3), max_contexts=2000)
    with jax.enable_x64(margin == 0):
        rule = ub.UniversalRule(**case.settings).bind(problem)
        actual = play(rule, 4 * rewards - 1, features=contexts, noise=uniforms, delay=case.delay)
    for name in ("category", "period", "purpose", "strategy", "action"):
        np.testing.assert_array_equal(actual[name], expected[name], err_msg=name)


@parametrize_runs(SHORT_WARM_UPS)
def test_the_compared_runs_go_through_every_branch(case, margin):
    rule, decisions, _ = run_reference(case, margin)
    roles = set(zip(decisions.purpose, decisions.strategy, strict=True))
    assert roles >= {(purpose, s) for purpose in (EXPLORE_0, EXPLORE_1, EXPLOIT) for s in (0, 1)}
    # Category p cannot come before round 4^p, so exponents up to 2 leave no warm-up.
    assert ((WARM_UP, 0) in roles) == (case.settings["warmup_exponent"] > 2)
    assert set(decisions.category) == {0, 1, 2, 3, 4}
    period_counts = decisions[decisions.period >= 0].groupby("category").period.nunique()
    assert (period_counts > 5).sum() >= 3
    assert {strategy for category, strategy in rule.selections if category > 0} == {0, 1}


def test_the_published_constants_only_select_strategies_in_category_zero():
    rule, decisions, _ = run_reference(PUBLISHED, 0.0)
    assert ((decisions.purpose == WARM_UP) == (decisions.category > 0)).all()
    assert rule.selections == [(0, 1)] * 12


def test_the_preset_is_a_warm_up_exponent_of_4_a_penalty_of_a_tenth_and_a_net_budget_of_8():
    rule = ub.UniversalRule.preset(num_policies=3)
    assert (rule.warmup_exponent, rule.penalty, rule.net_budget) == (4, 0.1, 8)
    assert rule.num_policies == 3


def test_the_labels_name_each_purpose_and_strategy_from_0():
    assert ub.UniversalRule().diagnostic_labels == {
        "purpose": ("explore 0", "explore 1", "exploit"),
        "strategy": ("per context", "shared policies"),
    }


def test_feedback_from_before_a_restart_is_ignored():
    """One context restarts at visits 4, 16 and 64, so only rounds from 64 affect its EXP3."""
    rule = ub.UniversalRule().bind(ub.Problem(ub.Finite(2), max_contexts=1))

    def run_with_losses_in(rounds):
        rewards = np.ones((255, 2))
        rewards[np.array(rounds, int) - 1, 0] = 0
        return play(rule, rewards, delay=64)["action"]

    baseline = run_with_losses_in([])
    np.testing.assert_array_equal(run_with_losses_in(range(1, 64)), baseline)
    assert run_with_losses_in(range(64, 127)).mean() > baseline.mean()


def compute_two_visit_reward(first, second):
    total = 0.0
    for action, reward in enumerate(first):
        exp3 = classic.Exp3(len(first))
        probabilities, learn = exp3.start_round()
        learn(action, reward)
        total += probabilities[action] * (reward + exp3.start_round()[0] @ second)
    return total


def test_the_importance_weighted_estimates_are_unbiased():
    """Category 0's period 6 starts at round 64, has 6 policies, and has 31 contexts twice."""
    generator = np.random.default_rng(0)
    points = np.append([0, 1], generator.random(92))[:, None]
    contexts = np.concatenate([points, points[63:]])
    means = generator.random((125, 2)) * np.where(contexts < 0.5, [1, 0.3], [0.1, 1])
    env = ub.envs.Scripted(contexts, means)

    states = ub.final_states(ub.UniversalRule(), env, horizon=125, seeds=10_000)

    strategy_0_reward = sum(map(compute_two_visit_reward, means[63:94], means[94:], strict=True))
    policy_rewards = [
        sum(
            means[t, universal.evaluate_dense_policy(index, contexts[t], 2)] for t in range(63, 125)
        )
        for index in range(6)
    ]
    period = states.strategies.period
    estimates = np.column_stack([period.personal.value, period.shared.value[:, :6]])
    assert_mean_is(estimates, [strategy_0_reward, *policy_rewards])


# Regret per round under the published constants and the preset, from 12 seeds in float64.
REFERENCE_REGRETS = {
    "iid": (processes.IID(), mechanisms.Threshold(), [0.063, 0.063]),
    "inverse sqrt": (processes.InverseSqrt(), mechanisms.RandomBest(), [0.081, 0.118]),
    "50 contexts": (processes.FiniteSupport(50), mechanisms.RandomBest(), [0.027, 0.048]),
    "5000 contexts": (processes.FiniteSupport(5000), mechanisms.Threshold(), [0.211, 0.101]),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("process", "rewards", "expected"), REFERENCE_REGRETS.values(), ids=REFERENCE_REGRETS
)
def test_regret_reproduces_the_reference_values(process, rewards, expected):
    rules = {"published": ub.UniversalRule(), "preset": ub.UniversalRule.preset()}
    env = ub.envs.Contextual(process, rewards)
    regret = ub.simulate(rules, env, horizon=10**5, seeds=16).regret.values[..., -1] / 10**5
    error = regret.std(1, ddof=1) * math.sqrt(1 / 16 + 1 / 12)
    rounding = 0.0005
    np.testing.assert_array_less(abs(regret.mean(1) - expected), 3 * error + rounding)
