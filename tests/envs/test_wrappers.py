"""`FullFeedback` and `AgainstPolicies`."""

import numpy as np
import pytest
import xarray as xr

import ubjax as ub
from tests.envs.countable import UNATTAINED_SUPREMUM, CountingLearner
from tests.envs.fixed_actions import ACTIONS, run_actions
from ubjax.envs import (
    AgainstPolicies,
    Bernoulli,
    Contextual,
    Corrupted,
    Flipped,
    FullFeedback,
    NestedPolicies,
)
from ubjax.envs.mechanisms import Peak
from ubjax.envs.processes import IID


def test_full_feedback_passes_the_best_action_to_update_and_changes_nothing_else():
    env = Contextual(IID(), Peak(ub.Countable(), lambda x: (10 * x[0]).astype(int), width=9))
    options = {"horizon": 20, "seeds": 2, "rounds": "all", "record": ["label", "features"]}
    plain, full = (
        ub.simulate(CountingLearner(), variant, **options) for variant in (env, FullFeedback(env))
    )
    assert (plain.label == -1).all()
    np.testing.assert_array_equal(full.label.squeeze(), np.floor(10 * full.features.squeeze()))
    xr.testing.assert_equal(plain.drop_vars("label"), full.drop_vars("label"))


def test_full_feedback_requires_a_best_action():
    with pytest.raises(ValueError, match="full feedback needs a best action"):
        ub.simulate(CountingLearner(), FullFeedback(UNATTAINED_SUPREMUM), horizon=3, seeds=1)


def test_the_given_policies_remain_the_comparators_under_other_wrappers():
    policies = [lambda x: (x[0] > 2) * 1, lambda x: 1]
    env = Flipped(Corrupted(AgainstPolicies(NestedPolicies(8, best=3), policies), 4), 20)
    outputs = run_actions(env, ACTIONS % 2)
    rounds = np.arange(40)
    means = outputs["means"]
    policy_actions = [(outputs["features"][:, 0] > 2) * 1, 1]
    expected = [means[rounds, actions] - means[rounds, ACTIONS % 2] for actions in policy_actions]
    np.testing.assert_allclose(outputs["hindsight_regret"].T, expected)


def test_a_comparator_outside_the_action_space_stops_the_run():
    env = AgainstPolicies(Bernoulli([0.2, 0.5, 0.8]), [lambda x: 0, lambda x: 7])
    with pytest.raises(
        ub.SimulationError,
        match="round 1: the environment's comparators returned an action outside",
    ):
        ub.simulate(ub.Uniform(), env, horizon=5, seeds=2, record="hindsight_regret")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: AgainstPolicies(Bernoulli([0.5] * 3), []), "policies must be a non-empty list"),
        (
            lambda: run_actions(AgainstPolicies(Bernoulli([0.5] * 3), [lambda _: 0.5])),
            "must return one integer action",
        ),
    ],
)
def test_an_invalid_argument_is_rejected_by_name(build, message):
    with pytest.raises((TypeError, ValueError, ub.ContractError), match=message):
        build()
