import itertools
import math

import numpy as np
import pytest

import ubjax as ub
from experiments.table_one import build_cells
from tests.harness import compute_average_regret, compute_standard_error
from tests.slow_cases import mark_slow_except
from ubjax.envs import FullFeedback, impossible

REGULARITIES = "unrestricted", "continuous", "uniformly_continuous"
UNRESTRICTED, CONTINUOUS, UNIFORMLY = REGULARITIES
FINITE = ub.Finite(3)
INTEGERS = ub.Countable()
SQUARE = ub.Box.unit(2)
STRIP = ub.Box([0, 0], [1, math.inf])
BOUNDED = [(-1, 3)]
UNBOUNDED = [(0, math.inf), (-math.inf, 0), (-math.inf, math.inf)]
RULE, EXPINF, PER_CONTEXT = ub.UniversalRule, ub.ExpInf, ub.PerContext


@pytest.mark.parametrize(
    ("ranges", "spaces", "regularities", "learner", "covers", "theorem"),
    [
        (BOUNDED, [FINITE], REGULARITIES, RULE, "C2", "Theorem 4.2"),
        (BOUNDED, [INTEGERS], [UNRESTRICTED], EXPINF, "C1", "Theorem 5.1"),
        (BOUNDED, [INTEGERS, SQUARE, STRIP], [CONTINUOUS], EXPINF, "C1", "Theorem 7.2"),
        (BOUNDED, [INTEGERS, STRIP], [UNIFORMLY], EXPINF, "C1", "Theorem 7.5"),
        (BOUNDED, [SQUARE], [UNIFORMLY], RULE, "C2", "Theorem 7.6"),
        (UNBOUNDED, [FINITE, INTEGERS], REGULARITIES, PER_CONTEXT, "C3", "Theorem 8.1"),
        (UNBOUNDED, [SQUARE, STRIP], [CONTINUOUS], PER_CONTEXT, "C3", "Theorem 8.2"),
        (UNBOUNDED, [SQUARE, STRIP], [UNIFORMLY], PER_CONTEXT, "C3", "Proposition 8.3"),
    ],
)
def test_each_cell_gets_its_rule_and_its_class(
    ranges, spaces, regularities, learner, covers, theorem
):
    for reward_range, actions, rewards in itertools.product(ranges, spaces, regularities):
        problem = ub.Problem(actions, reward_range=reward_range, max_contexts=5)
        rule = ub.optimistically_universal(problem, rewards, policies=[abs]).bind(problem)
        assert (type(rule.learner), rule.covers.name, rule.theorem) == (learner, covers, theorem)
        inner = rule.learner.learner if learner is PER_CONTEXT else rule.learner
        assert (type(inner), inner.policies) == (RULE if learner is RULE else EXPINF, (abs,))


@pytest.mark.parametrize("actions", [SQUARE, STRIP])
@pytest.mark.parametrize("reward_range", BOUNDED + UNBOUNDED)
def test_unrestricted_rewards_in_a_box_are_rejected_by_theorem_6_2(actions, reward_range):
    with pytest.raises(ub.UnsuitableProblemError, match=r'Theorem 6\.2.*rewards="continuous"'):
        ub.optimistically_universal(ub.Problem(actions, reward_range=reward_range))


@pytest.mark.parametrize(
    ("problem", "arguments", "cause"),
    [
        (impossible.needles(), {}, "problem must be an instance of Problem"),
        (ub.Problem(FINITE), {"rewards": "smooth"}, "rewards must be one of unrestricted, "),
        (ub.Problem(FINITE), {"scale": 2}, "UniversalRule.* argument 'scale'"),
        (ub.Problem(INTEGERS), {"scale": 0}, "ExpInf: scale must be .*above 0"),
        (ub.Problem(FINITE, masked=True), {}, "needs every action to be available"),
    ],
)
def test_invalid_arguments_are_rejected_with_their_cause(problem, arguments, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        ub.optimistically_universal(problem, **arguments)


def test_each_cell_of_the_study_has_an_instance_in_its_class_and_a_counterexample_outside():
    for cell in filter(lambda cell: cell.learnable, build_cells()):
        assert cell.learnable.problem.actions == cell.counterexample.problem.actions
        assert cell.learnable.problem.bounded == cell.bounded
        assert cell.learnable.process in cell.rule.covers
        assert cell.counterexample.process not in cell.rule.covers


def test_only_unrestricted_rewards_on_uncountable_actions_have_no_learnable_instance():
    assert [cell.name for cell in build_cells() if not cell.learnable] == [
        "bounded, unrestricted; uncountable",
        "unbounded, unrestricted; uncountable",
    ]
    assert len(build_cells()) == 11


LEARNABLE_CELLS = {cell.name: cell for cell in build_cells() if cell.learnable}


@pytest.mark.parametrize(
    "cell", mark_slow_except(LEARNABLE_CELLS, "bounded, unrestricted; countable")
)
@pytest.mark.usefixtures("on_cpu")
def test_average_regret_falls_by_a_quarter_or_more_in_each_learnable_cell(cell):
    regret = compute_average_regret(cell.rule, cell.learnable, horizon=2**15, seeds=16)
    margin = 0.75 * regret[:, 127] - regret[:, -1]
    assert margin.mean() > 4 * compute_standard_error(margin)


LEARNERS = {
    "Uniform": ub.Uniform(),
    "Exp3": ub.Exp3(),
    "Exp3IX": ub.Exp3IX(),
    "UCB1": ub.UCB1(),
    "ThompsonBeta": ub.ThompsonBeta(),
    "LinUCB": ub.LinUCB(),
    "UniversalRule": ub.UniversalRule(),
    "ExpInf": ub.ExpInf(),
    "PerContext(ExpInf)": ub.PerContext(ub.ExpInf()),
    "FullFeedbackRule": ub.FullFeedbackRule(),
    "GeometricHedge": ub.GeometricHedge(),
    "ArbeGap": ub.ArbeGap(ub.nests.by_depth([0, 2])),
}
HORIZON = 2**9
INTERVAL = ub.Box.unit(1)
LINE = ub.Box.unbounded(1)
# Each environment, with the lower bound on any rule's regret per round at HORIZON, where the reward
# scale peaks. Labels are given where no relevant context repeats, as the bound then still holds.
CONSTRUCTIONS = {
    "random_labels": (FullFeedback(impossible.random_labels()), 1 / 2),
    "random_labels in a box": (FullFeedback(impossible.random_labels(INTERVAL)), 1 / 2),
    "needles": (impossible.needles(), 1 / 2),
    "needles in a box": (impossible.needles(INTERVAL), 1 / 2),
    "needles on the line": (impossible.needles(LINE), 1 / 2),
    "needle_in_continuum": (impossible.needle_in_continuum(), 1),
    "growing_stakes": (FullFeedback(impossible.growing_stakes()), 1 - 1 / HORIZON),
    "growing_stakes in a box": (impossible.growing_stakes(INTERVAL), 1 - 1 / HORIZON),
    "fair_gambles": (FullFeedback(impossible.fair_gambles()), 1 / 2),
    "fair_gambles in a box": (impossible.fair_gambles(INTERVAL), 1 / 2),
}


# Written out, so that a learner that wrongly rejects a problem fails and is not skipped.
ANY_PROBLEM = ["ExpInf", "PerContext(ExpInf)"]
BOUNDED_BOX = [*ANY_PROBLEM, "UniversalRule", "GeometricHedge"]
UNBOUNDED_FINITE_LABELLED = [*ANY_PROBLEM, "Uniform", "UCB1", "LinUCB", "FullFeedbackRule"]
SUITABLE_LEARNERS = {
    "random_labels": list(LEARNERS),
    "random_labels in a box": [*BOUNDED_BOX, "FullFeedbackRule"],
    "needles": ANY_PROBLEM,
    "needles in a box": BOUNDED_BOX,
    "needles on the line": ANY_PROBLEM,
    "needle_in_continuum": BOUNDED_BOX,
    "growing_stakes": UNBOUNDED_FINITE_LABELLED,
    "growing_stakes in a box": ANY_PROBLEM,
    "fair_gambles": UNBOUNDED_FINITE_LABELLED,
    "fair_gambles in a box": ANY_PROBLEM,
}


@pytest.mark.parametrize("construction", CONSTRUCTIONS)
def test_every_other_learner_rejects_a_counterexample(construction):
    problem = CONSTRUCTIONS[construction][0].problem_for(HORIZON)
    for name in LEARNERS.keys() - SUITABLE_LEARNERS[construction]:
        with pytest.raises(ub.UnsuitableProblemError):
            LEARNERS[name].bind(problem)


PAIRS = {
    f"{learner} on {construction}": (construction, learner)
    for construction in CONSTRUCTIONS
    for learner in SUITABLE_LEARNERS[construction]
}


@pytest.mark.parametrize(
    ("construction", "learner"),
    mark_slow_except(PAIRS, "Exp3 on random_labels", "ExpInf on needles"),
)
@pytest.mark.usefixtures("on_cpu")
def test_no_learner_beats_the_lower_bound_on_a_counterexample(construction, learner):
    env, lower_bound = CONSTRUCTIONS[construction]
    metric = "realised_hindsight_regret" if "gambles" in construction else "regret"
    seeds = 16 if env.problem.bounded else 192  # The last few rewards dominate the sum.
    regret = compute_average_regret(LEARNERS[learner], env, HORIZON, seeds, metric)[:, -1]
    assert lower_bound - regret.mean() <= 4 * compute_standard_error(regret) < lower_bound / 2


@pytest.mark.parametrize(
    "construction", ["needles", pytest.param("needle_in_continuum", marks=pytest.mark.slow)]
)
@pytest.mark.usefixtures("on_cpu")
def test_labels_reveal_the_needle_after_one_mistake_in_each_context(construction):
    """These processes are in C2, so it is bandit feedback that makes them hard."""
    env = FullFeedback(CONSTRUCTIONS[construction][0])
    regret = compute_average_regret(ub.FullFeedbackRule(), env, HORIZON, 16)[:, -1]
    np.testing.assert_array_less(0, regret)
    assert regret.max() <= env.problem_for(HORIZON).max_contexts / HORIZON < 0.1
