import numpy as np
import pytest

import ubjax as ub
from tests.harness import play
from tests.learners.selection.arbe_cases import (
    POLICIES,
    PROBLEM,
    Case,
    FixedOption,
    find_first_round,
    parametrize_modes,
    run_reference,
    run_selector,
)
from tests.reference import arbe

NARROW_WIDTHS = {
    "delta": 0.2,
    "regret_factor": 0.1,
    "width_factor": 0.2,
    "epoch_factor": 3.0,
    "sampling_factor": 0.5,
    "check_factor": 0.5,
}
TINY_WIDTHS = NARROW_WIDTHS | {"width_factor": 0.001, "check_factor": 0.01}
CASES = [
    Case({0: (-0.9, 0.9, -0.5), 2000: (0, -0.9, 0.9)}, NARROW_WIDTHS),
    Case({0: (-0.9, -0.5, 0.9)}, {}),
    Case({0: (0.9, -0.9, 0.9)}, NARROW_WIDTHS),
    Case(
        {0: (0.9, 0, 0), 1500: (0.9, -0.9, -0.9)},
        NARROW_WIDTHS | {"width_factor": 0.05, "epoch_factor": 0.5, "sampling_factor": 1.0},
    ),
    Case({0: (0.9, -0.9, -0.9), 50: (-0.9, -0.3, 0.9)}, TINY_WIDTHS, seed=4),
]
TRANSITIONS = {
    "one eliminated while estimating",
    "several eliminated while estimating",
    "new candidate",
    "gap estimate too large",
    "exploitation started",
    "new epoch",
    "advantage too small",
    "advantage too large",
    "one eliminated after falling back",
    "several eliminated after falling back",
}


@parametrize_modes
def test_every_decision_matches_the_reference_through_every_transition(margin, delay):
    all_events = set()
    tolerance = 1e-5 if margin else 1e-10
    for case in CASES:
        events, expected, uniforms = run_reference(arbe.ArbeGap, case, margin, delay)
        actual = run_selector(ub.ArbeGap, case, margin, delay, uniforms)
        for name in ("phase", "candidate", "active", "followed", "policy", "action"):
            np.testing.assert_array_equal(actual[name], expected[name], err_msg=name)
        np.testing.assert_allclose(actual["rho"], expected["rho"], rtol=tolerance)
        np.testing.assert_allclose(actual["gap"], 2 * expected["gap"], tolerance, tolerance)
        all_events.update(events)
    assert all_events == TRANSITIONS


@pytest.mark.slow
def test_it_exploits_the_best_policy_only_while_its_gap_persists():
    """The runs share one program, which takes far longer to compile than to run."""

    def run_simulation(gap=0.4, second=0.3, flip=10**6, seeds=range(64)):
        env = ub.envs.NestedPolicies(16, gap=gap, best=11, second=second)
        return ub.simulate(
            ub.ArbeGap(ub.nests.by_prefix(env.experts, [4, 8, 16])),
            ub.envs.Flipped(env, flip),
            horizon=60_000,
            seeds=seeds,
            record=["phase", "candidate", "gap"],
            rounds=600,
        ).isel(learner=0)

    stationary = run_simulation()
    last = stationary.isel(round=-1)
    assert ((last.phase == 1) & (last.candidate == 11)).all()
    assert ((last.gap <= 0.4) & (2 * last.gap >= 0.4)).all()
    # A float64 reference run finds the candidate near round 5,000.
    candidate_rounds = find_first_round(stationary.candidate == 11)
    assert abs(candidate_rounds.mean() - 5000) < 4 * candidate_rounds.std() / 8

    assert (run_simulation(gap=0.0, second=0.4).phase == 0).all()

    fallback_rounds = find_first_round(run_simulation(flip=40_000).phase == 2)
    assert ((fallback_rounds > 40_000) & (fallback_rounds < 60_000)).all()

    early = run_simulation(flip=12_000)
    assert any(len(set(phases)) == 3 for phases in early.phase.values.T.tolist())
    other_batch = run_simulation(flip=12_000, seeds=range(41, 105))
    for name in ("regret", "phase", "candidate", "gap"):
        np.testing.assert_array_equal(early[name][41:], other_batch[name][:23], err_msg=name)


def test_an_option_that_is_unavailable_or_past_the_last_link_stops_the_run():
    """With three policies, option 3 is the link to the copy, and is out of range for the copy."""
    env = ub.envs.Scripted(np.zeros((8, 1)), np.ones((8, 3)))

    def run_option(option):
        return ub.simulate(
            ub.ArbeGap([FixedOption(option)]), env, horizon=8, seeds=1, record="policy"
        )

    assert (run_option(1).policy == 1).all()
    for option in (-1, 0, 3, 4):
        with pytest.raises(ub.SimulationError, match="the action is not an available one"):
            run_option(option)


def test_a_played_policy_is_counted_by_its_index_in_the_last_learner():
    problem = ub.Problem(ub.Finite(2), ub.Box.unit(1))
    learners = [
        ub.GeometricHedge(),
        ub.Exp4([select_above_a_third]),
        ub.Exp4([select_above_a_third], depth=1),
    ]
    contexts = np.random.default_rng(0).random((500, 1))
    actual = play(ub.ArbeGap(learners).bind(problem), np.ones((500, 2)), features=contexts)
    x = contexts[:, 0]
    policy_actions = np.array([select_above_a_third([x]), 0 * x, 0 * x + 1, x < 0.5, x >= 0.5])
    assert set(actual["policy"]) == set(range(5))
    assert set(actual["followed"]) == set(range(4))
    np.testing.assert_array_equal(
        actual["action"], policy_actions[actual["policy"], np.arange(500)]
    )


def select_above_a_third(features):
    return (features[0] > 1 / 3) * 1


class TooFewNames(FixedOption):
    policy_names = (0, 1)


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (ub.ArbeGap([ub.Exp4(POLICIES), ub.Exp4(POLICIES[:3])]), r"policy 3 of learners\[0\]"),
        (ub.ArbeGap([ub.Exp4(depth=1), ub.Exp4()]), r"policy 3 of learners\[0\]"),
        (ub.ArbeGap([FixedOption(0), ub.Exp4(POLICIES[:2])]), r"policy 2 of learners\[0\]"),
        (ub.ArbeGap([ub.Exp4(POLICIES[:1])]), r"learners\[-1\] has 1 policies: give it at least 2"),
        (ub.ArbeGap([ub.Exp4()], candidate=3), r"candidate=3, but learners\[-1\] has 3"),
    ],
)
def test_a_last_learner_that_lacks_a_policy_is_rejected(selector, message):
    with pytest.raises(ub.UnsuitableProblemError, match=message):
        selector.bind(PROBLEM)


def test_a_learner_must_name_each_of_its_policies():
    with pytest.raises(ub.ContractError, match=r"TooFewNames\.policy_names .* 3 policies, got 2"):
        ub.ArbeGap([TooFewNames(0), ub.Exp4()]).bind(PROBLEM)


def test_infinitely_many_actions_are_rejected():
    with pytest.raises(ub.UnsuitableProblemError, match="ArbeGap needs finitely many actions"):
        ub.ArbeGap([ub.GeometricHedge()]).bind(ub.Problem(ub.Box.unit(1)))


@pytest.mark.parametrize(
    "name", ["width_factor", "epoch_factor", "sampling_factor", "check_factor"]
)
def test_a_factor_must_be_positive(name):
    with pytest.raises(ValueError, match=f"ArbeGap: {name} must be .* above 0"):
        ub.ArbeGap([ub.Exp4()], **{name: 0})


def test_the_labels_name_each_player_and_phase():
    players = "learner 0", "copy", "candidate"
    assert ub.ArbeGap([ub.Exp4()]).diagnostic_labels == {
        "followed": players,
        "phase": ("estimating", "exploiting", "fallen back"),
        "active": ("learner 0",),
        "rho": players,
    }


@pytest.mark.slow
def test_with_geometric_hedge_a_small_gap_is_estimated_and_exploited_despite_far_worse_actions():
    env = ub.envs.LinearArms([[1, 0], [0, 1], [-1, 0], [0, -1]], [0.5, 0.8])
    selector = ub.ArbeGap([ub.GeometricHedge()], candidate=1)
    result = ub.simulate(selector, env, horizon=400_000, seeds=8, record=["phase", "gap"])
    last = result.isel(round=-1)
    assert (last.phase == 1).all()
    assert ((last.gap >= 0.3 / 2) & (last.gap <= 0.3)).all()
