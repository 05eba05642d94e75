"""A result that violates the interface raises an error before anything is compiled."""

import jax.numpy as jnp
import numpy as np
import pytest

import ubjax as ub
from tests.core.stubs import (
    ConstantRewards,
    FirstAction,
    assert_rejected,
    make_act,
    make_observe,
    make_variant,
)


@pytest.mark.parametrize(
    ("message", "members"),
    [
        (r"Broken.act must return \(state, Decision\)", {"act": lambda self, s, o, n: (s, 0)}),
        (r"Decision.action must be integer of shape \[\]", {"act": make_act(action=0.5)}),
        (r"Decision.action .* got int32\[2\]", {"act": make_act(action=np.zeros(2, np.int32))}),
        (r"Decision.probability", {"act": make_act(action=0, probability=np.ones(2))}),
        (r"Broken.update must return a state with the structure", {"update": lambda *_: None}),
        (r"state\['total'\] from float32\[\] to int32\[\]", {"update": lambda *_: {"total": 1}}),
    ],
)
def test_a_nonconforming_learner_is_rejected_with_the_method_name(message, members):
    assert_rejected(ub.ContractError, message, make_variant(FirstAction, **members))


@pytest.mark.parametrize(
    ("message", "members"),
    [
        (r"Broken.observe must return \(state, Observation\)", {"observe": lambda *_: None}),
        (r"Observation.features .* shape \[0\]", {"observe": make_observe(features=np.ones(2))}),
        (r"needs masked=True", {"observe": make_observe(mask=np.ones(2, bool))}),
        (r"Observation.mask", {"problem": ub.Problem(ub.Finite(2), masked=True)}),
        (r"Observation.context_id", {"problem": ub.Problem(ub.Finite(2), num_ids=4)}),
        (r"Broken.reward must be number of shape \[\]", {"reward": lambda *_: jnp.ones(2)}),
        (r"Broken.mean_rewards .* shape \[2\]", {"mean_rewards": lambda *_: jnp.zeros(3)}),
        (r"Broken.mean must be number of shape \[\]", {"mean": lambda *_: jnp.zeros(2)}),
        (r"Broken.best_action must be integer", {"best_action": lambda *_: 0.5}),
    ],
)
def test_a_nonconforming_environment_is_rejected_with_the_method_name(message, members):
    assert_rejected(ub.ContractError, message, env=make_variant(ConstantRewards, **members))
