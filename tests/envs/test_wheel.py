"""`Wheel`."""

import numpy as np
import pytest
from scipy import stats

from tests.envs.sampling import run_with_noise
from ubjax.envs import Wheel, laws


def test_the_wheel_has_the_papers_contexts_and_means():
    observations, means = run_with_noise(Wheel(0.7), np.random.default_rng(0).random((4000, 2)))
    x, y = observations.features.T
    assert stats.kstest(x, stats.semicircular.cdf).pvalue > 1e-3
    assert stats.kstest(y, stats.semicircular.cdf).pvalue > 1e-3
    expected = np.tile([1.2, 1, 1, 1, 1], (4000, 1))
    for action, (x_sign, y_sign) in enumerate([(1, 1), (1, -1), (-1, 1), (-1, -1)], 1):
        expected[(x_sign * x > 0) & (y_sign * y > 0) & (np.hypot(x, y) > 0.7), action] = 50
    np.testing.assert_allclose(means, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Wheel(1.5), "radius must be .* at most 1"),
        (lambda: Wheel(law=laws.Bernoulli()), r"safe must lie in \[0, 1\]"),
    ],
)
def test_an_invalid_argument_is_rejected_by_name(build, message):
    with pytest.raises(ValueError, match=message):
        build()
