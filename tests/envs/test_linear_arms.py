"""`LinearArms` and `AdaptiveLinearArms`."""

import jax.numpy as jnp
import numpy as np
import pytest

import ubjax as ub
from tests.envs.fixed_actions import (
    ACTIONS,
    EXACT,
    MEANS,
    VECTORS,
    WEIGHTS,
    assert_means_and_metrics,
    run_actions,
)
from ubjax.envs import AdaptiveLinearArms, LinearArms


def decay_weights(round):
    return WEIGHTS / round


@pytest.mark.parametrize(
    "weights", [decay_weights, decay_weights(np.arange(1, 41)[:, None])], ids=["function", "rows"]
)
def test_an_oblivious_adversary_follows_its_weights_from_round_one(weights):
    assert_means_and_metrics(LinearArms(VECTORS, weights, EXACT), MEANS / np.arange(1, 41)[:, None])


def test_an_adaptive_adversary_subtracts_the_moving_average_of_the_vectors_played():
    average = np.zeros(2)
    means = []
    for action in ACTIONS:
        means.append(VECTORS @ (0.25 * WEIGHTS - 0.75 * average / 4))
        average = 0.8 * average + 0.2 * VECTORS[action]
    env = AdaptiveLinearArms(VECTORS, WEIGHTS, EXACT, strength=0.75, memory=5)
    assert_means_and_metrics(env, np.array(means))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: LinearArms(VECTORS, [0, 0, 0]),
            "weights must have the dimension of vectors, 2, got 3",
        ),
        (
            lambda: LinearArms(VECTORS, [0, 1]),
            r"the means must lie in \[-1, 1\], got 2 at index \[1\]",
        ),
        (lambda: LinearArms(VECTORS, [0, np.nan]), "weights must be finite"),
        (lambda: LinearArms(VECTORS, [[0, 0], [0]]), "weights must be a rectangular"),
        (lambda: LinearArms(VECTORS, 0.5), "weights must be a non-empty array"),
        (
            lambda: run_actions(LinearArms(VECTORS, np.zeros((3, 2)))),
            "weights has 3 rounds, but the horizon is 40",
        ),
        (lambda: run_actions(LinearArms(VECTORS, lambda _: jnp.zeros(3))), r"weights\(round\)"),
        (
            lambda: AdaptiveLinearArms(VECTORS, WEIGHTS, memory=0),
            "memory must be finite and at least 1",
        ),
    ],
)
def test_an_invalid_argument_is_rejected_by_name(build, message):
    with pytest.raises((TypeError, ValueError, ub.ContractError), match=message):
        build()
