"""`Family`: user-defined policies, followed by indexed ones."""

import jax.numpy as jnp
import numpy as np
import pytest

import ubjax as ub
from tests.policies.evaluation import (
    QUARTERS,
    evaluate_all,
    evaluate_dense_policies,
    evaluate_each,
    make_observations,
)
from ubjax.policies.family import Family


def make_family(user_policies, count, space=None, experts=None):
    return Family.from_policies(
        ub.Problem(space or ub.Finite(2), ub.Box.unit(1)), user_policies, count, experts
    )


@pytest.mark.parametrize("count", [1, 2, 10])
def test_user_policies_precede_the_dense_ones(count):
    family = make_family((lambda x: x[0] > 0.75, lambda x: 1), count)
    observations = make_observations(QUARTERS)
    expected = [[0, 0, 0, 1], [1, 1, 1, 1], *evaluate_dense_policies(range(8), QUARTERS)][:count]
    assert evaluate_each(family, np.arange(count), observations).tolist() == expected
    assert evaluate_all(family, observations).tolist() == expected


def test_indexed_experts_count_from_zero_after_the_users_policies():
    family = make_family((lambda x: 7,), 4, ub.Countable(), lambda index, observation: 10 * index)
    expected = [[7], [0], [10], [20]]
    observations = make_observations([[0.5]])
    assert evaluate_each(family, np.arange(4), observations).tolist() == expected
    assert evaluate_all(family, observations).tolist() == expected


@pytest.mark.parametrize(
    ("space", "policy", "message"),
    [
        (ub.Finite(2), lambda x: x[0], "one integer action"),
        (ub.Finite(2), lambda x: jnp.zeros(2, int), "one integer action"),
        (ub.Box.unit(2), lambda x: x, r"an action of shape \[2\]"),
    ],
)
def test_a_policy_must_return_an_action(space, policy, message):
    with pytest.raises(TypeError, match=f"policy <lambda> must return {message}"):
        evaluate_each(make_family((policy,), 2, space), np.arange(2), make_observations(QUARTERS))
