import numpy as np
import pytest

import ubjax as ub
from tests.learners.selection.arbe_cases import POLICIES


@pytest.mark.parametrize(("size", "counts"), [(1, [1, 1, 1]), (2, [2, 4, 16]), (3, [3, 9, 81])])
def test_each_depth_extends_the_previous_and_has_every_dense_policy_once(size, counts):
    problem = ub.Problem(ub.Finite(size), ub.Box.unit(1))
    learners = [learner.bind(problem) for learner in ub.nests.by_depth([0, 1, 2])]
    tables = [ub.DensePolicies.distinct(problem, depth).actions for depth in range(3)]
    tables_by_quarter = [np.repeat(table, 4 // len(table), 0) for table in tables]
    assert [learner.num_policies for learner in learners] == counts
    assert (
        len(set(learners[-1].policy_names))
        == len(set(map(tuple, tables_by_quarter[-1].T)))
        == counts[-1]
    )
    for learner, table, count in zip(learners, tables_by_quarter, counts, strict=True):
        assert learner.policy_names == learners[-1].policy_names[:count]
        np.testing.assert_array_equal(table, tables_by_quarter[-1][:, :count])


def test_by_prefix_passes_a_prefix_of_the_policies_and_the_settings():
    learners = ub.nests.by_prefix(POLICIES, [1, 3], rate_factor=2)
    assert [(list(learner.policies), learner.rate_factor) for learner in learners] == [
        (POLICIES[:1], 2),
        (POLICIES[:3], 2),
    ]


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: ub.nests.by_prefix(POLICIES, [2, 5]), ValueError, "sizes must be from 1 to 4"),
        (lambda: ub.nests.by_prefix(max, [2, 2]), ValueError, "sizes must increase"),
        (lambda: ub.nests.by_depth([]), ValueError, "depths must be a non-empty"),
        (lambda: ub.nests.by_dimension([4, 2]), ValueError, "dimensions must increase"),
        (lambda: ub.nests.by_prefix(max, [2], num_experts=2), TypeError, "if policies is a list"),
    ],
)
def test_invalid_arguments_are_rejected(build, error, message):
    with pytest.raises(error, match=message):
        build()
