"""`DensePolicies`, against examples and an exact reference."""

import itertools
import math

import numpy as np
import pytest

import ubjax as ub
from tests.policies.evaluation import (
    QUARTERS,
    evaluate_all,
    evaluate_dense_policies,
    make_observations,
)
from tests.reference import dense
from tests.reference.universal import evaluate_dense_policy

MAX_INDEX = 2**31 - 1


def test_constants_come_first_then_halves_then_quarters():
    assert evaluate_dense_policies([0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 21], QUARTERS) == [
        [0, 0, 0, 0],
        [1, 1, 1, 1],
        [0, 0, 0, 0],
        [1, 1, 0, 0],
        [0, 0, 1, 1],
        [1, 1, 1, 1],
        [0, 0, 0, 0],
        [1, 0, 0, 0],
        [0, 1, 0, 0],
        [0, 1, 1, 0],
        [1, 1, 1, 1],
    ]


def test_three_actions_count_in_base_three():
    expected = [[2, 2], [1, 0], [2, 0], [0, 1], [1, 2]]
    assert evaluate_dense_policies([2, 4, 5, 6, 10], [[0.2], [0.8]], num_actions=3) == expected


def test_coordinates_are_halved_cyclically():
    corners = [[0.2, 0.2], [0.2, 0.8], [0.8, 0.2], [0.8, 0.8]]
    assert evaluate_dense_policies([4, 6 + 0b1010, 6 + 0b0110], corners) == [
        [0, 0, 1, 1],
        [0, 1, 0, 1],
        [0, 1, 1, 0],
    ]


def test_depth_three_holds_every_labelling_of_eight_cells():
    labellings = evaluate_dense_policies(range(22, 22 + 256), (np.arange(8)[:, None] + 0.5) / 8)
    assert len(set(map(tuple, labellings))) == 256


@pytest.mark.parametrize(("num_actions", "dimension"), [(1, 1), (2, 1), (2, 3), (3, 2), (300, 1)])
def test_large_indices_match_integer_arithmetic(num_actions, dimension):
    generator = np.random.default_rng(0)
    contexts = generator.integers(0, 65, (20, dimension)) / 64
    indices = np.geomspace(1, 2**31 - 1 if num_actions > 1 else 9, 40).astype(int).tolist()
    expected = [
        [evaluate_dense_policy(index, x, num_actions) for x in contexts] for index in indices
    ]
    assert evaluate_dense_policies(indices, contexts, num_actions=num_actions) == expected


@pytest.mark.parametrize(
    ("low", "high", "one_per_quarter"),
    [
        (10, 18, [10, 12, 15.9, 18]),
        (-math.inf, math.inf, [-1e30, -0.5, 0.5, 1e30]),
        (5, math.inf, [5, 5.5, 7, 1e30]),
        (-math.inf, 5, [-1e30, 3, 4.5, 5]),
    ],
)
def test_any_box_is_partitioned_into_ordered_cells(low, high, one_per_quarter):
    contexts = np.array(one_per_quarter)[:, None]
    box = ub.Box([low], [high])
    assert evaluate_dense_policies([7, 8, 10, 14], contexts, box=box) == np.eye(4).tolist()


def test_contexts_without_features_are_split_by_the_low_bits_of_their_id():
    expected = [[0, 1, 0, 1, 0], [1, 0, 0, 0, 1]]
    assert evaluate_dense_policies([4, 7], range(5)) == expected


ACTION_SPACES = {
    "finite": ub.Finite(3),
    "countable": ub.Countable(),
    "box": ub.Box([0, -2], [1, 2]),
    "plane": ub.Box.unbounded(2),
}
GRID = np.random.default_rng(0).integers(0, 65, (24, 2)) / 64
CONTEXTS = {
    "box": (ub.Box([0, 2], [1, 6]), (GRID * [1, 4] + [0, 2]).tolist()),
    "unbounded": (ub.Box([-math.inf, 1], [math.inf] * 2), (GRID * [16, 4] + [-8, 1]).tolist()),
    "integer": (ub.Box.unit(0), [*range(20), 77, 1000, 65_537, MAX_INDEX]),
}


@pytest.mark.parametrize(("features", "contexts"), CONTEXTS.values(), ids=CONTEXTS)
@pytest.mark.parametrize("space", ACTION_SPACES.values(), ids=ACTION_SPACES)
def test_each_family_matches_the_reference_up_to_the_largest_index(space, features, contexts):
    listed = list(itertools.islice(dense.generate_assignments(space), 1200))
    assert listed == [dense.compute_assignment(space, index) for index in range(1200)]
    large_indices = [*np.geomspace(1200, MAX_INDEX, 200).astype(int).tolist(), MAX_INDEX]
    assignments = listed + [dense.compute_assignment(space, index) for index in large_indices]
    cells = {2**n: [dense.find_cell(x, n, features) for x in contexts] for n in range(6)}
    expected = [
        [dense.get_point(space, row[cell]) for cell in cells[len(row)]] for row in assignments
    ]

    policies = ub.DensePolicies.for_problem(
        ub.Problem(space, features), [*range(1200), *large_indices]
    )
    np.testing.assert_allclose(
        evaluate_all(policies, make_observations(contexts)), expected, rtol=1e-6
    )


@pytest.mark.parametrize("space", [ub.Finite(2), ub.Finite(5), ub.Countable()], ids=str)
def test_the_policies_next_to_every_block_boundary_match_the_reference(space):
    start = constant_count = 0
    indices = [MAX_INDEX]
    for depth, base in dense.generate_blocks(space):
        start += base**2**depth - (constant_count if depth == 0 else 0)
        constant_count = base if depth == 0 else constant_count
        if start > MAX_INDEX:
            break
        indices += [start - 1, start, start + 1]
    problem = ub.Problem(space, ub.Box.unit(1))
    contexts = (np.arange(32)[:, None] + 0.5) / 32
    expected = [
        [dense.evaluate_policy(i, x, space, problem.features) for x in contexts] for i in indices
    ]
    policies = ub.DensePolicies.for_problem(problem, indices)
    assert evaluate_all(policies, make_observations(contexts)).tolist() == expected


@pytest.mark.parametrize(
    ("first", "last", "cells", "num_actions"),
    [
        (0, 3, 1, 4),
        (4, 7, 2, 2),
        (8, 19, 1, 16),
        (20, 35, 2, 4),
        (36, 51, 4, 2),
        (52, 99, 1, 64),
        (100, 163, 2, 8),
        (164, 355, 1, 256),
    ],
)
def test_the_documented_blocks_complete_every_assignment(first, last, cells, num_actions):
    policies = ub.DensePolicies.for_problem(ub.Problem(ub.Countable(), ub.Box.unit(1)), 356)
    rows = list(map(tuple, evaluate_all(policies, make_observations(QUARTERS)).tolist()))
    assignments = itertools.product(range(num_actions), repeat=cells)
    block = {tuple(np.repeat(assignment, 4 // cells)) for assignment in assignments}
    assert set(rows[first : last + 1]) <= block <= set(rows[0 if cells == 1 else first : last + 1])


LEVELS = (np.arange(96) + 0.5) / 96
IDS = np.floor(-np.log2(LEVELS)).astype(int)  # n in a fraction 2^-(n + 1) of the rounds
# A feature space, its contexts, and their levels from 0 to 1, which a target maps to an action.
SAMPLES = {
    "box": (ub.Box([2], [6]), 2 + 4 * LEVELS[:, None], LEVELS),
    "unbounded": (ub.Box.unbounded(1), np.tan(np.pi * (LEVELS[:, None] - 0.5)), LEVELS),
    "integer": (ub.Box.unit(0), IDS, (0.1 + 0.618 * IDS) % 1),
}
TARGETS = {
    "finite": (ub.Finite(3), lambda level: np.floor(3 * level)),
    "countable": (ub.Countable(), lambda level: np.floor(8 * level)),
    "box": (ub.Box.unit(1), lambda level: 1 - level),
    "line": (ub.Box.unbounded(1), lambda level: 3 * level - 1.5),
}


@pytest.mark.slow
@pytest.mark.parametrize(("features", "contexts", "levels"), SAMPLES.values(), ids=SAMPLES)
@pytest.mark.parametrize(("space", "target"), TARGETS.values(), ids=TARGETS)
def test_a_target_is_approached_as_the_index_grows(space, target, features, contexts, levels):
    policies = ub.DensePolicies.for_problem(ub.Problem(space, features), 2**14)
    actions = np.array(evaluate_all(policies, make_observations(contexts))).reshape(2**14, -1)
    min_errors = np.minimum.accumulate(abs(actions - target(levels)).mean(1))
    constant, coarse, fine = min_errors[[2, 163, -1]]
    assert constant > coarse > fine
    assert fine < constant / 3


@pytest.mark.parametrize(
    ("indices", "message"),
    [
        ([-1], "index must be from 0 to 2,147,483,647"),
        ([2**31], "index must be from 0 to 2,147,483,647"),
        ([0.5], "integers"),
        ([[0, 1]], "integers"),
        ([], "number of policies must be from 1"),
        (0, "number of policies must be from 1"),
        (2**20 + 1, "number of policies must be from 1 to 1,048,576"),
    ],
)
def test_invalid_indices_are_rejected(indices, message):
    with pytest.raises(ValueError, match=message):
        ub.DensePolicies.for_problem(ub.Problem(ub.Countable()), indices)
