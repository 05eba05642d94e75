"""`ActionFeatures`."""

import numpy as np
import pytest
from scipy import stats

from tests.envs.sampling import run_with_noise
from ubjax.envs import ActionFeatures, laws


def test_action_features_are_uniform_on_the_sphere_and_share_the_weights():
    """By Archimedes' theorem, in three dimensions the means are then uniform."""
    env = ActionFeatures([1, -2, 2], num_actions=4)
    observations, means = run_with_noise(env, np.random.default_rng(0).normal(size=(2000, 4, 3)))
    np.testing.assert_allclose(means, observations.action_features @ [1, -2, 2], atol=1e-6)
    assert stats.kstest(means.ravel(), stats.uniform(-3, 6).cdf).pvalue > 1e-3


def test_means_outside_the_range_of_the_law_are_rejected():
    with pytest.raises(ValueError, match=r"means must lie in \[-1, 1\]"):
        ActionFeatures([1, 1], law=laws.Signs())
