"""`Drifting` and `Switching`."""

import numpy as np
import pytest

from tests.envs.sampling import run_with_noise
from ubjax.envs import Drifting, Switching


def test_drifting_means_start_as_given_and_are_reflected_at_both_ends():
    env = Drifting([0.3, 0.7], step=0.1, low=0.2, high=0.8)
    _, means = run_with_noise(env, [[5, 5], [0.5, -1], [-2.5, 3], [13, -14]])
    expected = [[0.3, 0.7], [0.35, 0.6], [0.3, 0.7], [0.4, 0.5]]
    np.testing.assert_allclose(means, expected, atol=1e-6)


def test_switching_means_change_after_each_given_round_and_wrap_around():
    rows = np.array([[0.25, 0.5], [1, 0], [0.5, 0.75]])
    _, means = run_with_noise(Switching(rows, after=[2, 3, 5]), np.zeros(7))
    np.testing.assert_array_equal(means, rows[[0, 0, 1, 2, 2, 0, 0]])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Drifting([0.5], low=0.5, high=0.5), "high must be finite and above 0.5"),
        (lambda: Drifting([0.5], high=2), r"low and high must lie in \[0, 1\]"),
        (lambda: Drifting([0.1], low=0.2), r"means must lie in \[0.2, 1\]"),
        (lambda: Switching([[0.5], [1.5]], 3), r"means must lie in \[0, 1\]"),
        (lambda: Switching([[0.5], [0.2]], [3, 3]), "after must be increasing"),
        (lambda: Switching([[0.5], [0.2], [0.1]], 3), "after must have at least 2 rounds"),
    ],
)
def test_an_invalid_argument_is_rejected_by_name(build, message):
    with pytest.raises(ValueError, match=message):
        build()
