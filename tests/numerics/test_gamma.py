import jax
import numpy as np
import pytest
from scipy import special, stats

from tests import kernels
from ubjax.numerics.gamma import draw_beta_log_odds, gamma

KEY_COUNT = 50_000
MIN_P_VALUE = 1e-3


def make_keys():
    return jax.random.split(jax.random.key(0), KEY_COUNT)


@pytest.mark.parametrize("shape", [1, 1.5, 4, 30, 1e4, 1e7])
def test_gamma_draws_follow_the_gamma_distribution(shape):
    draws = np.float64(
        kernels.vmap(gamma)(make_keys(), np.full((KEY_COUNT, 2), shape, np.float32))
    ).ravel()
    assert stats.kstest(draws, stats.gamma(shape).cdf).pvalue > MIN_P_VALUE


@pytest.mark.parametrize(
    ("alpha", "beta"),
    [(2, 5), (0.05, 3), (1, 1e9)]
    + [
        pytest.param(*shapes, marks=pytest.mark.slow)
        for shapes in [(1, 1), (0.5, 0.5), (7, 0.2), (300, 2), (1e6, 3e6), (2e7, 2e7)]
    ],
)
def test_beta_draws_follow_the_beta_distribution(alpha, beta):
    alphas, betas = (np.full((KEY_COUNT, 2), value, np.float32) for value in (alpha, beta))
    log_odds = np.float64(kernels.vmap(draw_beta_log_odds)(make_keys(), alphas, betas))
    below = stats.beta.cdf(special.expit(log_odds), alpha, beta)
    above = stats.beta.cdf(special.expit(-log_odds), beta, alpha)
    quantiles = np.where(log_odds < 0, below, 1 - above)
    assert stats.kstest(quantiles.ravel(), "uniform").pvalue > MIN_P_VALUE
    assert abs(np.corrcoef(quantiles.T)[0, 1]) < 4 / np.sqrt(KEY_COUNT)


def test_a_beta_draw_does_not_depend_on_the_other_seeds_of_its_batch():
    alphas = np.float32([[1, 1], [0.3, 2], [50, 1]] * 20)
    keys = make_keys()[: len(alphas)]
    # `jax.vmap`, because that is where `any_seed` couples the seeds.
    batched = kernels.jit(jax.vmap(draw_beta_log_odds))(keys, alphas, alphas)
    sequential = kernels.jit(lambda *rows: jax.lax.map(lambda row: draw_beta_log_odds(*row), rows))
    np.testing.assert_allclose(batched, sequential(keys, alphas, alphas), rtol=1e-4, atol=1e-5)
