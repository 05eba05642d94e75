"""Logistic regressions that learn their common prior from one another."""

import dataclasses

import jax
import jax.numpy as jnp

from ubjax.models.base import Feedback, UnitChange
from ubjax.models.linear import Logistic
from ubjax.models.posterior import Posterior
from ubjax.numerics.control import select, when_any
from ubjax.numerics.records import state_class

_MIN_REFIT_COUNT = 32
# A refit costs as much as a few rounds for each weight, so a wide model's first one is later.
_REFIT_COUNT_PER_WEIGHT = 2
# How many well-determined weights each level of the hierarchy counts as, in the level below it.
_HYPERPRIOR_COUNT = 2
_MEAN_PRIOR_COUNT = 1  # the same for the intercepts' mean, whose prior is 0
_RIDGE_FACTOR_RANGE = 1 / 25, 25  # relative to `ridge`, so that no weight becomes fixed
_RIDGE_STEP_RANGE = 1 / 3, 10  # relative to the last refit, as the update is a fixed-point step


@state_class
class HierarchicalPosterior(Posterior):
    ridges: jax.Array  # [d] each weight's prior precision
    intercept_mean: jax.Array  # [] the prior mean of the intercepts
    count: jax.Array  # [] int32: rewards received

    @property
    def prior_means(self) -> jax.Array:
        return jnp.zeros_like(self.ridges).at[0].set(self.intercept_mean)


class HierarchicalLogistic(Logistic[HierarchicalPosterior]):
    """`Logistic`, with a ridge for each feature and a mean intercept that all actions share.

    They are fitted by empirical Bayes whenever the number of rewards is a power of two. So it
    ignores irrelevant features, and expects a new action to resemble the others. With the posterior
    N(w, P), the dispersion phi and sums over the actions, a feature's ridge L becomes

        (sum (1 - L P) + 2) / (sum w^2 / phi + 2 / L0),

    where L0 is the same estimate from all features, with `ridge` in the place of L0.

    Reference: MacKay (1992), "Bayesian interpolation".

    Attributes:
        ridge: the initial prior precision of each weight.
    """

    def init(self, key: jax.Array) -> HierarchicalPosterior:
        prior = super().init(key)
        return HierarchicalPosterior(
            roots=prior.roots,
            weights=prior.weights,
            ridges=jnp.full(self.problem.features.dimension + 1, self.ridge, float),
            intercept_mean=jnp.zeros(()),
            count=jnp.int32(0),
        )

    def update(self, state: HierarchicalPosterior, feedback: Feedback) -> HierarchicalPosterior:
        count = state.count + 1
        state = dataclasses.replace(super().update(state, feedback), count=count)
        min_count = max(_MIN_REFIT_COUNT, _REFIT_COUNT_PER_WEIGHT * len(state.ridges))
        is_due = (count >= min_count) & (count & (count - 1) == 0)
        return when_any(
            is_due,
            lambda state: select(is_due, self._refit_prior(state, feedback.dispersion), state),
            state,
        )

    def _refit_prior(
        self, state: HierarchicalPosterior, dispersion: jax.Array | float
    ) -> HierarchicalPosterior:
        variances = state.compute_weight_variances()
        counts = jnp.maximum(1 - state.ridges[None] * variances, 0).sum(0)
        deviations = state.weights.value - state.prior_means[None]
        mean_shift = deviations[:, 0].sum() / (counts[0] + _MEAN_PRIOR_COUNT)
        squares = jnp.sum(deviations**2, 0).at[0].add(-mean_shift * deviations[:, 0].sum())
        squares = jnp.maximum(squares, 0) / dispersion

        slope_ridge = _estimate_ridge(counts[1:].sum(), squares[1:].sum(), self.ridge)
        hyperprior = jnp.full_like(counts, slope_ridge).at[0].set(self.ridge)
        ridges = _estimate_ridge(counts, squares, hyperprior)
        ridges = self.ridge * jnp.clip(ridges / self.ridge, *_RIDGE_FACTOR_RANGE)
        ridges = state.ridges * jnp.clip(ridges / state.ridges, *_RIDGE_STEP_RANGE)

        increments = jnp.broadcast_to(ridges - state.ridges, deviations.shape)
        state = state.add_prior(increments, state.prior_means)
        # A shift of the prior mean moves w by P e_0 ridge shift.
        covariances = state.solve_all(jnp.zeros_like(ridges).at[0].set(1))
        weights = state.weights.value + ridges[0] * mean_shift * covariances
        return dataclasses.replace(
            state,
            weights=state.weights.of(weights),
            ridges=ridges,
            intercept_mean=state.intercept_mean + mean_shift,
        )

    def forget(self, state: HierarchicalPosterior, retention: jax.Array) -> HierarchicalPosterior:
        return state.forget(retention, state.ridges[None], state.prior_means)

    def rescale(self, state: HierarchicalPosterior, change: UnitChange) -> HierarchicalPosterior:
        state = super().rescale(state, change)
        return dataclasses.replace(state, intercept_mean=jnp.zeros_like(state.intercept_mean))


def _estimate_ridge(
    count: jax.Array, sum_of_squares: jax.Array, prior_ridge: jax.Array | float
) -> jax.Array:
    """The precision of `count` well-determined weights, shrunk towards `prior_ridge`."""
    return (count + _HYPERPRIOR_COUNT) / (sum_of_squares + _HYPERPRIOR_COUNT / prior_ridge)
