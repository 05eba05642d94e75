import dataclasses
import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ubjax as ub
from tests import kernels
from tests.harness import (
    assert_same_decisions,
    compute_proximity_reward,
    compute_standard_error,
    play,
)
from tests.reference import dense, restarts
from tests.slow_cases import mark_slow_except

HORIZON = 3100
MAX_HORIZON = 2 * 10**9
FEATURES = ub.Box.unit(1)
PERIOD_ENDS = list(itertools.accumulate(i**3 for i in range(1, 301)))


def index_third(features):
    return (features[0] > 1 / 3) * 1 + (features[0] > 2 / 3) * 1


def shift_index(index, observation):
    return index + (observation.features[0] > 0.5)


@dataclasses.dataclass(frozen=True)
class Case:
    actions: object
    settings: dict = dataclasses.field(default_factory=dict)
    reward_range: tuple = (0, 1)
    sample_range: tuple = (0, 1)  # of the generated rewards
    delay: int = 0
    margin: float = 0.0  # if not 0, the run is in float32


CASES = {
    "finite": Case(ub.Finite(2), {"scale": 0.01}, (-1, 3), (-1, 3)),
    "countable, float32": Case(ub.Countable(), margin=0.002),
    "box": Case(ub.Box([0, 0], [2, 1])),
    "line": Case(ub.Box.unbounded(1)),
    "unbounded above": Case(ub.Countable(), {"scale": 0.5}, (2, math.inf), (2, 5)),
    "unbounded below": Case(ub.Countable(), {"scale": 0.7}, (-math.inf, 1), (-2, 1)),
    "unbounded both ways": Case(ub.Countable(), {}, (-math.inf, math.inf), (-4, 5)),
    "user policies": Case(ub.Finite(3), {"policies": [lambda x: 2, index_third]}),
    "indexed experts": Case(ub.Countable(), {"experts": shift_index}),
    "few experts": Case(
        ub.Countable(), {"policies": [index_third], "experts": shift_index, "num_experts": 3}
    ),
    "delayed feedback": Case(ub.Countable(), delay=30),
}
UNBOUNDED = {"settings": {"scale": 0.4}, "reward_range": (0, math.inf), "sample_range": (0, 2)}
PER_CONTEXT = {
    "three actions": Case(ub.Finite(3), **UNBOUNDED),
    "countable, delayed feedback": Case(ub.Countable(), **UNBOUNDED, delay=10),
    "box, float32": Case(ub.Box([0, 0], [2, 1]), **UNBOUNDED, margin=0.002),
}


def assert_matches_reference(learner, reference, case, points):
    """Runs both on contexts x sampled from `points`. The best action is 2x."""
    generator = np.random.default_rng(0)
    low, high = case.sample_range
    contexts = generator.choice(np.float32(points), (HORIZON, 1))
    rows = np.column_stack([generator.uniform(0.5, 1, HORIZON), 2 * contexts])

    def compute_reward(row, action):
        return low + (high - low) * compute_proximity_reward(row, action)

    expected, uniforms = restarts.run_rule(
        reference,
        map(tuple, contexts.tolist()),
        lambda t, action: compute_reward(rows[t], np.array(action)),
        delay=case.delay,
        margin=case.margin,
    )
    problem = ub.Problem(case.actions, FEATURES, case.reward_range, max_contexts=len(points))
    with jax.enable_x64(case.margin == 0):
        learner = learner.bind(problem.for_horizon(HORIZON))
        actual = play(
            learner, rows, pay=compute_reward, features=contexts, noise=uniforms, delay=case.delay
        )
    assert_same_decisions(actual, expected)


@pytest.mark.parametrize(
    "case", mark_slow_except(CASES, "box", "unbounded both ways", "few experts", "delayed feedback")
)
def test_every_decision_matches_the_reference(case):
    policies = case.settings.get("policies", [])
    experts = case.settings.get("experts")

    @functools.cache
    def evaluate_expert(index, x):
        if index < len(policies):
            return policies[index](x)
        if experts:
            return experts(index - len(policies), ub.Observation(round=1, features=x))
        return dense.evaluate_policy(index - len(policies), x, case.actions, FEATURES)

    count = len(policies) + case.settings.get("num_experts", math.inf)
    reference = restarts.ExpInf(
        evaluate_expert, count, case.reward_range, case.settings.get("scale", 1)
    )
    assert_matches_reference(ub.ExpInf(**case.settings), reference, case, np.linspace(0, 1, 50))


@pytest.mark.parametrize("case", mark_slow_except(PER_CONTEXT, "three actions"))
def test_every_decision_per_context_matches_the_reference(case):
    """Theorems 8.1 and 8.2: each context's experts are the actions of the dense sequence."""

    def create_reference():
        count = getattr(case.actions, "size", math.inf)
        scale = case.settings["scale"]
        return restarts.ExpInf(
            lambda index, x: dense.get_point(case.actions, index), count, case.reward_range, scale
        )

    learner = ub.PerContext(ub.ExpInf(**case.settings))
    assert_matches_reference(learner, restarts.PerContext(create_reference), case, [0.1, 0.5, 0.9])


def test_every_period_up_to_the_longest_horizon_lasts_its_index_cubed():
    """Each run starts with one round of its period remaining."""
    learner = ub.ExpInf().bind(ub.Problem(ub.Countable()))
    periods = np.arange(1, restarts.get_period(MAX_HORIZON) + 1)

    def run_three_rounds(period):
        state = learner.init(jax.random.key(0))
        observation = ub.Observation(round=jnp.int32(1))
        weights = dataclasses.replace(state.weights, rounds=period**3 - 1)

        def step(state, _):
            state, decision = learner.act(state, observation, jnp.float32(1 - 1e-6))
            return state, learner.diagnostics(state, decision)

        state = dataclasses.replace(state, period=period, weights=weights)
        return jax.lax.scan(step, state, length=3)[1]

    actual = kernels.vmap(run_three_rounds)(periods)
    np.testing.assert_array_equal(actual["period"], periods[:, None] + [0, 1, 1])
    np.testing.assert_array_equal(actual["expert"], periods[:, None] + [-1, 0, 0])


def test_period_i_ends_with_the_papers_closed_form():
    learner = ub.ExpInf().bind(ub.Problem(ub.Finite(2), max_rounds=50_000))
    ends = 1 + np.flatnonzero(np.diff(play(learner, np.zeros((50_000, 2)))["period"]))
    assert ends.tolist() == [i**2 * (i + 1) ** 2 // 4 for i in range(1, 21)]


def test_there_is_a_slot_for_every_expert_that_a_run_can_reach():
    """The shortest run that reaches a period is the boundary case."""
    period_starts = [1, *(end + 1 for end in PERIOD_ENDS if end < MAX_HORIZON)]
    for max_rounds in [*period_starts, *PERIOD_ENDS[:-2], MAX_HORIZON, None]:
        learner = ub.ExpInf().bind(ub.Problem(ub.Countable(), max_rounds=max_rounds))
        assert 0 <= learner.slot_count - restarts.get_period(max_rounds or 2**31 - 1) <= 8


def create_logging_learner(num_policies, evaluated):
    """Expert n plays action n, and appends n to `evaluated` whenever it is executed."""

    def run_expert(number, _):
        jax.debug.callback(lambda number: evaluated.append(int(number)), number)
        return number

    policies = [functools.partial(run_expert, number) for number in range(num_policies)]
    learner = ub.ExpInf(
        policies, lambda index, observation: run_expert(index + num_policies, observation)
    )
    return learner.bind(ub.Problem(ub.Countable(), max_rounds=400))


@pytest.mark.parametrize(
    "num_policies",
    [pytest.param(0, marks=pytest.mark.slow), pytest.param(8, marks=pytest.mark.slow), 3],
    ids=["experts", "policies", "both"],
)
def test_a_round_evaluates_only_the_expert_that_it_sampled(num_policies):
    evaluated = []
    actual = play(create_logging_learner(num_policies, evaluated), np.ones((400, 8)))
    jax.effects_barrier()
    assert sorted(evaluated) == sorted(actual["expert"])
    assert set(evaluated) == set(range(6))


def test_a_batch_evaluates_only_the_policies_that_some_seed_sampled():
    evaluated = []
    learner = create_logging_learner(8, evaluated)
    observation = ub.Observation(round=jnp.int32(1))
    state = dataclasses.replace(learner.init(jax.random.key(0)), period=jnp.int32(8))
    act = jax.jit(jax.vmap(lambda uniform: learner.act(state, observation, uniform)[1].action))
    assert act(np.array([2.5, 6.5, 2.5]) / 8).tolist() == [2, 6, 2]
    jax.effects_barrier()
    assert sorted(evaluated) == [2, 6]


@pytest.mark.usefixtures("on_cpu")
def test_regret_grows_no_faster_than_the_rate_of_corollary_3_5():
    """Only expert 1 is optimal. With linear regret, the ratio to the rate would increase."""
    env = ub.envs.Contextual(ub.envs.processes.IID(), lambda x: jnp.array([0.1, 0.9]))
    learner = ub.ExpInf([lambda x: 0], experts=lambda index, observation: index == 0)
    rounds = [2**10, 2**14, 2**18]
    result = ub.simulate(
        learner, env, horizon=2**18, seeds=8, rounds=rounds, record="realised_regret"
    )
    ratios = result.realised_regret.values[0] / ub.bounds.expinf(np.array(rounds))
    increments = np.diff(ratios)
    np.testing.assert_array_less(increments.mean(0) + 4 * compute_standard_error(increments), 0)


@pytest.mark.parametrize(
    ("setting", "value", "requirement"),
    [
        ("policies", index_third, "a list of functions"),
        ("policies", [0, 1], "a list of functions"),
        ("experts", [index_third], "a function"),
        ("num_experts", 0, "from 1"),
        ("num_experts", 2.5, "an integer"),
        ("scale", 0, "above 0"),
        ("scale", math.inf, "finite"),
    ],
)
def test_an_invalid_setting_is_rejected_by_name(setting, value, requirement):
    with pytest.raises((TypeError, ValueError), match=f"ExpInf: {setting} must .*{requirement}"):
        ub.ExpInf(**{setting: value})


def test_masked_actions_are_rejected():
    with pytest.raises(ub.UnsuitableProblemError, match="ExpInf needs every action"):
        ub.ExpInf().bind(ub.Problem(ub.Finite(2), masked=True))


def test_experts_must_return_an_action():
    learner = ub.ExpInf(experts=lambda index, observation: index / 2).bind(ub.Problem(ub.Finite(2)))
    with pytest.raises(ub.ContractError, match="experts must return one integer action"):
        play(learner, np.ones((3, 2)))
