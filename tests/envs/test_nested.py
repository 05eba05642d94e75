"""`NestedPolicies` and `HiddenArm`."""

import jax.numpy as jnp
import numpy as np
import pytest

import ubjax as ub
from tests import kernels
from tests.envs.fixed_actions import run_actions
from tests.envs.sampling import sample_rounds
from tests.harness import assert_mean_is
from ubjax.envs import HiddenArm, NestedPolicies, laws


@pytest.mark.parametrize(("best", "second_best"), [(5, 0), (0, 1)])
def test_the_best_policy_exceeds_the_second_best_by_exactly_the_gap(best, second_best):
    env = NestedPolicies(6, gap=0.25, best=best, second=0.375)
    outputs = run_actions(env, np.zeros(4000, int))
    contexts, first_indices = np.unique(outputs["features"], return_index=True)
    np.testing.assert_array_equal(contexts, range(8))
    assert_mean_is(outputs["features"] == contexts, 1 / 8)

    parities = np.array([[(n & x).bit_count() % 2 for n in range(6)] for x in range(8)])
    policy_means = np.take_along_axis(outputs["means"][first_indices], parities, 1)
    expected = 0.625 * np.eye(6)[best] + 0.375 * np.eye(6)[second_best]
    np.testing.assert_array_equal(policy_means.mean(0), expected)
    np.testing.assert_array_equal(
        outputs["hindsight_regret"][first_indices], policy_means - policy_means[:, :1]
    )

    @kernels.vmap
    def evaluate_policies_and_experts(features):
        observation = ub.Observation(round=jnp.int32(1), features=features)
        return [
            [f(features) for f in env.policies],
            [env.experts(n, observation) for n in range(6)],
        ]

    np.testing.assert_array_equal(
        evaluate_policies_and_experts(contexts[:, None]), [parities.T] * 2
    )


def test_hidden_arm_has_twice_the_gap_at_one_other_action():
    def sample_means(env):
        return sample_rounds(env, 1, seed_count=600)[1][:, 0]

    assert (sample_means(HiddenArm(4, 0.25)) == np.array([[0.25, 0, 0, 0]])).all()
    assert (sample_means(HiddenArm(4, 0.25, hidden=2)) == np.array([[0.25, 0, 0.5, 0]])).all()
    random_means = sample_means(HiddenArm(4, 0.25, hidden=None))
    assert set(map(tuple, random_means)) == {(0.25, *row) for row in 0.5 * np.eye(3)}
    assert_mean_is(random_means[:, 1:], 0.5 / 3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: NestedPolicies(4, best=4), "best must lie in"),
        (lambda: NestedPolicies(gap=0.5, second=0.3), r"2 second \+ gap must lie in"),
        (lambda: HiddenArm(3, 0.1, hidden=3), "hidden must be from 0 to 2"),
        (lambda: HiddenArm(3, 0.6, law=laws.Signs()), "HiddenArm: the means"),
    ],
)
def test_an_invalid_argument_is_rejected_by_name(build, message):
    with pytest.raises(ValueError, match=message):
        build()
