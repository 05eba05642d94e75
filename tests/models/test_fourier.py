import jax
import numpy as np
from scipy.spatial.distance import cdist

import ubjax as ub
from tests import kernels
from tests.models.helpers import PROBLEM, fit, make_history
from ubjax import models


def test_fourier_ridge_approaches_a_gaussian_process():
    x, actions, rewards, weights = make_history(40, action_count=1)
    model = models.Fourier(models.Ridge(raw=True, compensated=False), bandwidth=0.3, size=1000)
    bound = model.bind(ub.Problem(ub.Finite(1), ub.Box.unit(2)))
    _, (means, variances) = fit(bound, x, actions, rewards, weights)
    kernel = np.exp(-cdist(x, x, "sqeuclidean") / (2 * 2 * 0.3**2))
    for t in range(10, 40):
        solved = np.linalg.solve(kernel[:t, :t] + np.eye(t), kernel[t, :t])
        # An entry of the kernel has an error of at most 0.7 / sqrt(500) = 0.03.
        assert abs(means[t, 0] - solved @ rewards[:t]) < 0.03
        assert abs(variances[t, 0] - 1 + solved @ kernel[t, :t]) < 0.03


def test_fourier_features_are_sines_and_cosines():
    bound = models.Fourier(bandwidth=0.05, size=8).bind(PROBLEM)
    state = kernels.jit(bound.init)(jax.random.key(0))
    x = np.array([0.9, 0.2])
    transformed, _ = kernels.jit(bound.predict)(state, ub.Observation(round=1, features=x)).memo
    phases = 2 * np.pi * np.float64(state.frequencies) @ (x - 0.5)
    np.testing.assert_allclose(
        2 * transformed.features, [*np.cos(phases), *np.sin(phases)], atol=1e-5
    )
