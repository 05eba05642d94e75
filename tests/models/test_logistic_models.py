"""The models that extend logistic regression, against its float64 transcription."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy.special import expit

import ubjax as ub
from tests.models.helpers import PROBLEM, fit, make_history
from tests.reference import models as reference
from ubjax import models


@pytest.mark.parametrize("item_size", [1, pytest.param(10, id="two_panels")])
def test_bilinear_is_one_regression_on_the_products(item_size):
    x, actions, rewards, weights = make_history(200)
    items = np.random.default_rng(1).random((200, 3, item_size))
    problem = dataclasses.replace(PROBLEM, action_features=ub.Box.unit(item_size))
    _, predictions = fit(models.Bilinear(0.3).bind(problem), x, actions, rewards, weights, items)
    expected, regression = [], reference.Logistic(1, 3 * item_size + 2, 0.3)
    for context, rows, action, reward in zip(x, items, actions, rewards, strict=True):
        factors = reference.compute_inputs(context), *map(reference.compute_inputs, rows)
        inputs = [np.kron(item, factors[0])[1:] + 0.5 for item in factors[1:]]
        expected.append(np.hstack([regression.predict(row) for row in inputs]))
        regression.learn(inputs[action], 0, reward, 1)
    np.testing.assert_allclose(predictions, np.swapaxes(expected, 0, 1), rtol=5e-4)


@pytest.mark.parametrize(("sizes", "expected"), [((16, 16), 289), ((2, 200), 288), ((99, 50), 289)])
def test_bilinear_limits_its_size(sizes, expected):
    problem = ub.Problem(ub.Finite(2), ub.Box.unit(sizes[0]), action_features=ub.Box.unit(sizes[1]))
    state = jax.eval_shape(models.Bilinear().bind(problem).init, jax.random.key(0))
    assert state.posterior.weights.value.shape == (1, expected)


@pytest.mark.parametrize("exact", [True, False])
def test_kernel_logistic_is_a_regression_on_sinusoids(exact):
    x, actions, rewards, weights = make_history(300)
    model = models.KernelLogistic(size=8, ridge=0.1, exact=exact).bind(PROBLEM)
    state, predictions = fit(model, x, actions, rewards, weights)
    phases = 2 * np.pi * (x - 0.5) @ state.frequencies.T
    expected, regression = [], reference.Logistic(3, 8, 0.1)
    for row in zip(
        np.hstack([np.cos(phases), np.sin(phases)]) / 2 + 0.5,
        actions,
        rewards,
        weights,
        strict=True,
    ):
        expected.append(regression.predict(row[0]))
        regression.learn(*row)
    expected = np.swapaxes(expected, 0, 1)
    if exact:
        np.testing.assert_allclose(predictions, expected, rtol=2e-3)
    else:  # The uncertainty is right on average, and moderates the means only a little.
        np.testing.assert_allclose(predictions[0][150:], expected[0, 150:], atol=0.05)
        assert predictions[1][150:].mean() == pytest.approx(expected[1, 150:].mean(), rel=0.2)


def test_the_hierarchical_prior_fits_the_weights_that_the_actions_have():
    """The intercepts are -1, the first slopes are 3 or -3, and the second slopes are 0."""

    def compute_means(x, actions):
        return expit(-1 + 3 * (-1.0) ** actions * (x[:, 0] - 0.5))

    problem = dataclasses.replace(PROBLEM, actions=ub.Finite(16))
    history = make_history(4096, compute_means, action_count=16)
    state, _ = fit(models.HierarchicalLogistic().bind(problem), *history)
    assert state.intercept_mean == pytest.approx(-1, abs=0.15)
    assert state.ridges[1] == pytest.approx(1 / 9, rel=0.3)
    assert state.ridges[2] > 10 * state.ridges[1]
