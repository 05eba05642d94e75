import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests import kernels
from tests.learners.helpers import (
    draw_large,
    draw_mixed_scales,
    draw_nearly_collinear,
    draw_normal,
    make_linear_data,
)
from ubjax.models.posterior import Posterior


@jax.jit
def fit_and_predict(features, rewards, queries):
    def learn(model, row):
        error = row[1] - model.predict_mean(row[0], 0)
        return model.learn(row[0], jnp.int32(0), error, 1.0), None

    prior = Posterior.create(1, features.shape[1], 1.0, compensated=True)
    model, _ = jax.lax.scan(learn, prior, (features, rewards))
    return jax.tree.map(jnp.ravel, jax.vmap(model.predict)(queries))


@pytest.mark.parametrize(
    "draw_features",
    [
        draw_nearly_collinear,
        *(
            pytest.param(draw, marks=pytest.mark.slow)
            for draw in (draw_normal, draw_large, draw_mixed_scales)
        ),
    ],
)
@pytest.mark.usefixtures("on_cpu")
def test_ridge_regression_is_still_accurate_after_two_million_rounds(draw_features):
    """The means' error is under 1% of the confidence width, and the width's under 0.1%."""
    features, rewards = make_linear_data(draw_features, 2_000_000, 3, 1)
    queries = features[:50]
    means, variances = fit_and_predict(features, rewards[:, 0], queries)
    solved = np.linalg.solve(np.eye(3) + features.T @ features, queries.T).T
    widths = np.sqrt((solved * queries).sum(1))
    np.testing.assert_allclose(np.sqrt(variances), widths, rtol=1e-3)
    errors = abs(np.array(means) - solved @ (features.T @ rewards[:, 0]))
    np.testing.assert_array_less(errors, widths / 100)


def test_widths_are_accurate_if_the_features_span_few_dimensions():
    """Most of S then keeps its prior size, so a plain sum would lose the updates: 11% here."""
    rng = np.random.default_rng(0)
    users = (30 * rng.random((3, 20))).astype(np.float32)
    features = users[rng.integers(3, size=32_000)]
    _, variances = kernels.jit(fit_and_predict)(features, np.zeros(32_000), users)
    gram = np.eye(20) + features.T.astype(float) @ features
    expected = np.sum(np.linalg.solve(gram, users.T).T * users, 1)
    np.testing.assert_allclose(np.sqrt(variances), np.sqrt(expected), rtol=0.01)


@kernels.jit
def fit_forget_and_solve(features, rewards, weights, query):
    def learn(model, row):
        error = row[1] - model.predict_mean(row[0], 1)
        return model.learn(row[0], jnp.int32(1), error, row[2]), None

    prior = Posterior.create(2, len(query), 0.5, compensated=True)
    model, _ = jax.lax.scan(learn, prior, (features, rewards, weights))
    model = model.forget(jnp.array([1, 0.25]), 0.5)
    by_action = *model.predict(query), model.solve_all(query), model.compute_weight_variances()
    return (
        [array[1] for array in by_action],
        model.predict_variance(query, 1),
        model.solve(query, 1),
    )


def test_three_panels_equal_a_float64_solution():
    """The columns' scales span 10^4, and the last example's negative weight removes the first."""
    rng = np.random.default_rng(0)
    scales = rng.permutation(np.logspace(-2, 2, 53))
    features, query = rng.normal(size=(300, 53)) * scales, rng.normal(size=53) * scales
    rewards, weights = rng.normal(size=300), rng.uniform(0.1, 2, 300)
    features[-1], rewards[-1], weights[-1] = features[0], rewards[0], -weights[0]
    assert [panel.shape[1:] for panel in Posterior.create(1, 53, 1.0).panels] == [
        (21, 21),
        (37, 16),
        (53, 16),
    ]
    actual = fit_forget_and_solve(features, rewards, weights, query)

    inverse = np.linalg.inv(0.5 * np.eye(53) + 0.25 * (features.T * weights) @ features)
    solved = inverse @ query
    mean = solved @ (0.25 * features.T @ (weights * rewards))
    expected = [mean, solved @ query, solved, inverse.diagonal()], solved @ query, solved
    for value, reference in zip(*map(jax.tree.leaves, (actual, expected)), strict=True):
        np.testing.assert_allclose(value, reference, rtol=2e-4, atol=1e-6)


@pytest.mark.parametrize("column", [0, 30, 52])
def test_a_feature_whose_square_overflows_causes_no_nan(column):
    rng = np.random.default_rng(0)
    features, rewards = rng.normal(size=(300, 53)), rng.normal(size=300)
    features[100, column] = 1e25
    results = fit_forget_and_solve(features, rewards, np.ones(300), features[0])
    assert all(np.isfinite(array).all() for array in jax.tree.leaves(results))
