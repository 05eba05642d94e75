import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ubjax as ub
from tests.harness import draw_noise, play
from tests.learners.selection.arbe_cases import (
    HORIZON,
    LEARNERS,
    PROBLEM,
    SWITCHING_CASE,
    Case,
    FixedOption,
    FixedOptionIfAvailable,
    find_first_round,
    parametrize_modes,
    run_reference,
    run_selector,
)
from tests.reference import arbe

CASES = [
    SWITCHING_CASE,
    Case({0: (0.8, -0.9, 0.9)}, {"delta": 0.2, "regret_factor": 0.3}),
    Case({0: (-0.9, -0.9, 0.9)}, {"regret_factor": 0.0}),
]


@parametrize_modes
def test_every_decision_matches_the_reference_through_every_transition(margin, delay):
    event_logs = set()
    for case in CASES:
        events, expected, uniforms = run_reference(arbe.Arbe, case, margin, delay)
        actual = run_selector(ub.Arbe, case, margin, delay, uniforms)
        for name in ("followed", "action", "active"):
            np.testing.assert_array_equal(actual[name], expected[name], err_msg=name)
        np.testing.assert_allclose(actual["rho"], expected["rho"], rtol=1e-6 if margin else 1e-12)
        event_logs.add(tuple(events))
    assert event_logs >= {("one eliminated in Arbe",) * 2, ("several eliminated in Arbe",)}


@pytest.mark.slow
def test_a_misspecified_learner_is_always_eliminated_and_well_specified_ones_rarely():
    env = ub.envs.NestedPolicies(16, gap=0.4, best=11, second=0.3)
    nested = ub.nests.by_prefix(env.experts, [4, 16])

    def record_active(option):
        selector = ub.Arbe([FixedOption(option, experts=env.experts, num_policies=16), *nested])
        return ub.simulate(selector, env, horizon=20_000, seeds=128, record="active").active

    with_suboptimal = record_active(1)
    assert find_first_round(with_suboptimal[..., 0] == 0).max() < 5000
    assert (with_suboptimal[0, :, -1, 1] == 0).mean() < 0.05
    with_optimal = record_active(11)
    assert (with_optimal[0, :, -1, 0] == 0).mean() < 0.05


@pytest.mark.slow
def test_the_regret_constant_keeps_geometric_hedge_active_beside_a_faster_learner():
    selectors = {
        "constant 1": ub.Arbe([ub.GeometricHedge(regret_constant=1), ub.Exp4()]),
        "default": ub.Arbe([ub.GeometricHedge(), ub.Exp4()]),
    }
    env = ub.envs.Bernoulli([0.2, 0.5, 0.8])
    active = ub.simulate(selectors, env, horizon=100_000, seeds=32, record="active").active
    active_fraction = active[:, :, -1, 0].mean("seed")
    assert active_fraction.sel(learner="default") == 1
    assert active_fraction.sel(learner="constant 1") < 0.5


def test_learners_of_different_types_and_sizes_converge_to_the_best_action():
    """Learner 0 has only action 0, and learner 1 has the same vector for actions 1 and 2."""
    vectors = [[1, 0, 0], [0, 1, 0], [0, 1, 1]]
    hedges = ub.nests.by_dimension([2, 3], vectors=vectors)
    selector = ub.Arbe([ub.Exp4([lambda x: 0]), hedges[0], ub.Exp4(), hedges[1]])
    actual = play(selector.bind(ub.Problem(ub.Finite(3))), np.tile([0, 0, 1], (HORIZON, 1)))
    squared_complexities = np.array([6, 4 * 4**2, 4, 3 * 4**2]) * np.log([4, 5, 4, 3])
    weights = 1 / np.maximum.accumulate(squared_complexities)
    np.testing.assert_allclose(actual["rho"][0], weights / weights.sum(), rtol=1e-6)
    assert (actual["action"][-1000:] == 2).mean() > 0.75


def test_with_one_learner_it_plays_the_actions_of_that_learner():
    contexts, rewards = SWITCHING_CASE.generate_data()
    learner = LEARNERS[-1].bind(PROBLEM)
    selector = ub.Arbe(LEARNERS[-1:]).bind(PROBLEM)
    proposal_noise, uniforms = draw_noise(learner, HORIZON)
    expected = play(learner, 3 + 2 * rewards, features=contexts, noise=(proposal_noise, uniforms))
    actual = play(selector, 3 + 2 * rewards, features=contexts, noise=(uniforms, (proposal_noise,)))
    np.testing.assert_array_equal(actual["action"], expected["action"])


def test_inside_per_context_each_context_eliminates_independently():
    problem = ub.Problem(ub.Finite(3), ub.Box([0], [2]), num_ids=2)
    learner = ub.PerContext(ub.Arbe([FixedOption(0), FixedOption(1)])).bind(problem)
    ids = np.arange(1000) % 2
    actual = play(learner, np.eye(3)[ids], features=np.zeros((1000, 1)), context_id=ids)
    assert actual["active"][-2:].tolist() == [[1, 1], [0, 1]]


@pytest.mark.parametrize(
    "selector_type", [ub.Arbe, pytest.param(ub.ArbeGap, marks=pytest.mark.slow)]
)
def test_learners_are_reinitialised_only_in_rounds_in_which_some_seed_restarts(selector_type):
    init_calls = []

    class LoggedInit(FixedOption):
        def init(self, key):
            jax.debug.callback(lambda: init_calls.append(1))
            return ()

    selector = selector_type([LoggedInit(0), FixedOptionIfAvailable(1, 1.5)]).bind(PROBLEM)

    def record_epoch_numbers(key):
        def step(state, round):
            observation = ub.Observation(round=round, features=jnp.zeros(1))
            state, decision = selector.act(state, observation, ub.draw(selector.noise, key, round))
            state = selector.update(state, observation, decision, 1 + 4.0 * (decision.action == 1))
            return state, state.epoch.number

        return jax.lax.scan(step, selector.init(key), jnp.arange(1, 1000))[1]

    # Only XLA runs callbacks.
    epochs = jax.jit(jax.vmap(record_epoch_numbers))(jax.random.split(jax.random.key(0), 8))
    restart_round_count = np.diff(epochs).any(0).sum()
    jax.effects_barrier()
    assert len(init_calls) == 1 + restart_round_count > 2


def test_the_labels_name_each_learner():
    expected = dict.fromkeys(["followed", "active", "rho"], ("learner 0", "learner 1"))
    assert ub.Arbe(LEARNERS[:2]).diagnostic_labels == expected


@pytest.mark.parametrize("selector_type", [ub.Arbe, ub.ArbeGap])
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"learners": []}, TypeError, "learners must be a non-empty list"),
        ({"learners": ub.Exp4()}, TypeError, "learners must be a non-empty list"),
        ({"learners": [ub.Exp4(), ub.Exp3()]}, TypeError, r"learners\[1\] .* BaseLearner"),
        ({"learners": [ub.Exp4()] * 65}, ValueError, "at most 64"),
        ({"delta": 1}, ValueError, "delta must be .* below 1"),
        ({"regret_factor": -1}, ValueError, "regret_factor must be .* at least 0"),
    ],
)
def test_invalid_arguments_are_rejected(selector_type, arguments, error, message):
    with pytest.raises(error, match=message):
        selector_type(**{"learners": LEARNERS} | arguments)
