"""`Flipped` and `Corrupted`, against loops in NumPy."""

import numpy as np
import pytest

from tests.envs.fixed_actions import (
    ACTIONS,
    EXACT,
    MEANS,
    VECTORS,
    WEIGHTS,
    assert_means_and_metrics,
    run_actions,
)
from ubjax.envs import Corrupted, Flipped, HiddenArm, LinearArms, laws
from ubjax.loop.errors import ERROR_MESSAGES

ARMS = LinearArms(VECTORS, WEIGHTS, EXACT)
CONSTANT_MEANS = np.tile(MEANS, (40, 1))


def flip_means(means, *flip_rounds, midpoint=0.0):
    means = means.copy()
    for after in flip_rounds:
        means[after:] = 2 * midpoint - means[after:]
    return means


def corrupt_means(means, budget, after):
    means = means.copy()
    for row, action in zip(means[after:], ACTIONS[after:], strict=True):
        if budget:
            best = row.argmax()
            row[best] = -1
            budget -= action == best
    assert not budget
    return means


CASES = {
    "flips": (Flipped(ARMS, [25, 10]), flip_means(CONSTANT_MEANS, 10, 25)),
    "flips in an asymmetric range": (
        Flipped(LinearArms(VECTORS, WEIGHTS, laws.Exact(-1, 2)), 0),
        flip_means(CONSTANT_MEANS, 0, midpoint=0.5),
    ),
    "flips on the whole line": (
        Flipped(LinearArms(VECTORS, WEIGHTS, laws.Gaussian(0)), 7),
        flip_means(CONSTANT_MEANS, 7),
    ),
    "corrupts": (Corrupted(ARMS, 4, after=5), corrupt_means(CONSTANT_MEANS, 4, 5)),
    "corrupts after flipping": (
        Corrupted(Flipped(ARMS, 9), 6),
        corrupt_means(flip_means(CONSTANT_MEANS, 9), 6, 0),
    ),
    "flips after corrupting": (
        Flipped(Corrupted(ARMS, 6), 9),
        flip_means(corrupt_means(CONSTANT_MEANS, 6, 0), 9),
    ),
    "corrupts twice": (
        Corrupted(Corrupted(ARMS, 4), 6, after=2),
        corrupt_means(corrupt_means(CONSTANT_MEANS, 4, 0), 6, 2),
    ),
}
SLOW_CASES = {"corrupts twice", "flips after corrupting", "flips in an asymmetric range"}


@pytest.mark.parametrize(
    ("env", "means"),
    [
        pytest.param(*case, id=name, marks=pytest.mark.slow if name in SLOW_CASES else ())
        for name, case in CASES.items()
    ],
)
def test_an_adversary_matches_its_reference_loop(env, means):
    assert_means_and_metrics(env, means)


def test_a_mean_past_its_range_by_a_rounding_error_is_accepted_and_flipped():
    env = LinearArms([[1.0], [0.0], [-1.0]], [1 + 2e-7], EXACT)
    assert_means_and_metrics(Flipped(env, 20), flip_means(np.tile([1.0, 0.0, -1.0], (40, 1)), 20))


def test_a_mean_far_past_its_range_is_still_reported_when_flipped():
    env = Flipped(LinearArms(VECTORS, lambda _: 3 * WEIGHTS, EXACT), 0)
    error_codes = run_actions(env)["error_code"]
    assert all("a mean reward is" in ERROR_MESSAGES[code - 1] for code in error_codes)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Flipped(ARMS, 0.5), "after must be a non-empty sequence of integers"),
        (
            lambda: Flipped(HiddenArm(3, 0.1, law=laws.Pareto()), 5),
            "cannot reflect the reward range",
        ),
        (lambda: Corrupted(HiddenArm(3, 0.1), 5), "needs a minimum reward"),
    ],
)
def test_an_invalid_argument_is_rejected_by_name(build, message):
    with pytest.raises(ValueError, match=message):
        build()
