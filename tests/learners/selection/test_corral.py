import jax
import numpy as np
import pytest

import ubjax as ub
from tests import kernels
from tests.harness import play
from tests.learners.selection.fixed_actions import LEARNERS, PROBLEM, REWARDS, UNIT_REWARDS
from tests.reference import baseline_selectors, classic
from tests.reference.feedback_queue import FeedbackQueue
from ubjax.learners.selection.corral import take_log_barrier_step


@pytest.mark.parametrize(("delay", "margin"), [(0, 0.0), (0, 1e-3), (7, 0.0)])
def test_every_decision_matches_the_reference(delay, margin):
    """A margin other than 0 selects float32."""
    reference = baseline_selectors.Corral(3, 2000, 1.5)
    sampler = classic.Sampler(1, margin)
    queue = FeedbackQueue(delay)
    rows = []
    for rewards in UNIT_REWARDS:
        index = sampler.sample(reference.probabilities)
        queue.submit(reference.learn, index, reference.probabilities[index], rewards[index])
        rows.append((index, reference.probabilities, sampler.uniform))
    followed, probabilities, uniforms = map(np.array, zip(*rows, strict=True))
    assert reference.rates.max() > 1.4 * reference.rates.min()

    with jax.enable_x64(margin == 0):
        corral = ub.Corral(LEARNERS, rate_factor=1.5, horizon=2000).bind(PROBLEM)
        actual = play(corral, REWARDS, noise=(uniforms, (None,) * 3), delay=delay)
    np.testing.assert_array_equal(actual["action"], followed)
    np.testing.assert_array_equal(actual["followed"], followed)
    np.testing.assert_allclose(actual["rho"], probabilities, rtol=1e-3 if margin else 1e-8)


def test_the_rates_are_tuned_for_the_horizon_which_is_required():
    corral = ub.Corral(LEARNERS).bind(PROBLEM.for_horizon(1000))
    get_rates = kernels.jit(lambda bound: bound.init(jax.random.key(0)).record.rates)
    for bound, horizon in ((corral, 1023), (corral.replace(horizon=50), 50)):
        np.testing.assert_allclose(get_rates(bound), np.sqrt(len(LEARNERS) / horizon), rtol=1e-6)
    with pytest.raises(ub.UnsuitableProblemError, match="Corral needs a horizon"):
        ub.Corral(LEARNERS).bind(PROBLEM)


@pytest.mark.parametrize("size", [2, 5, 64])
def test_the_log_barrier_step_matches_a_root_finder_on_extreme_inputs(size):
    """Weights from 10^-8, rates from 10^-5 to 10, and importance-weighted losses of both signs."""
    generator = np.random.default_rng(0)
    case_count = 500

    def sample_powers(low, high, width=1):
        return 10 ** generator.uniform(low, high, (case_count, width))

    weights = sample_powers(-8, 0, size) ** generator.random((case_count, 1))
    weights /= weights.sum(1, keepdims=True)
    rates = sample_powers(-5, 0) * sample_powers(0, 1, size)
    is_followed = np.eye(size)[generator.integers(size, size=case_count)]
    signs = generator.choice([-1, 1], (case_count, 1))
    losses = is_followed * signs * sample_powers(-2, 1.5) / weights

    actual = kernels.vmap(take_log_barrier_step)(weights, rates, losses)

    expected = map(baseline_selectors.take_log_barrier_step, weights, rates, losses, strict=True)
    np.testing.assert_allclose(actual, list(expected), rtol=1e-3)
