"""Recursive least squares, with one regression per action."""

import dataclasses
from typing import Any, Self

import chex
import jax
import jax.numpy as jnp

from ubjax.numerics.panels import multiply_panel, pad_columns, split_panels, sum_panel_terms
from ubjax.numerics.records import state_class
from ubjax.numerics.sums import AnchoredSum, PlainSum, dot, only_at

# An update shrinks S by a subtraction, and at most by this factor. With a factor near 2^24, float32
# would leave only rounding error, or a variance of 0, after which a weight never changes.
_MAX_SHRINKAGE = 2**16
# The least curvature of a logistic step, per unit of error. Without it, one large error after a
# confident prediction would cause a very large step.
_MIN_CURVATURE_PER_ERROR = 0.15
_MIN_CURVATURE = 1e-9  # avoids division by zero
_MAX_REMOVED_FRACTION = 0.8  # of a weight's precision, which must stay positive
_MIN_RETENTION = 1e-4  # S is divided by its square root.


@state_class
class Posterior:
    """For each action, a normal distribution N(w, S S^T) over regression weights.

    S is a square root of the inverse of the Gram matrix A. The product S S^T is positive definite
    whatever the rounding errors, which a stored inverse would not be. S is block upper triangular,
    and is stored as the panels of `numerics.panels`. A small one is a single block.

    References: Potter's square-root form of the Sherman-Morrison update, within a panel; Carlson
    (1973), "Fast triangular formulation of the square root filter", between panels.
    """

    roots: tuple[AnchoredSum | PlainSum, ...]  # the panels of S, [K, d, d]
    weights: AnchoredSum | PlainSum  # [K, d] w

    @classmethod
    def create(
        cls, action_count: int, dimension: int, ridge: Any, *, compensated: bool = False
    ) -> Posterior:
        """The prior: w = 0, with the precision `ridge`, [] or [d]. See `Ridge.compensated`."""
        root = jnp.diag(jnp.ones(dimension) * jax.lax.rsqrt(ridge))
        panels = (jnp.tile(panel, (action_count, 1, 1)) for panel in split_panels(root))
        sum_class = AnchoredSum if compensated else PlainSum
        weights = sum_class.of(jnp.zeros((action_count, dimension)))
        return cls(roots=tuple(sum_class.of(panel) for panel in panels), weights=weights)

    @property
    def panels(self) -> list[jax.Array]:
        return [root.value for root in self.roots]

    def predict(self, features: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Each action's mean w . x and variance x^T A^-1 x, both [K]."""
        chex.assert_shape(features, self.weights.value.shape[1:])
        terms = (jnp.sum(multiply_panel(features, panel) ** 2, 1) for panel in self.panels)
        return dot(self.weights.value, features), sum_panel_terms(terms)

    def predict_mean(self, features: jax.Array, action: jax.Array) -> jax.Array:
        """One action's mean w . x."""
        return dot(self.weights.value[action], features)

    def predict_variance(self, features: jax.Array, action: jax.Array) -> jax.Array:
        """One action's variance x^T A^-1 x."""
        whitened = (multiply_panel(features, panel[action]) for panel in self.panels)
        return sum_panel_terms(dot(part, part) for part in whitened)

    def compute_weight_variances(self) -> jax.Array:
        """The diagonal of each action's A^-1, [K, d]."""
        return sum_panel_terms(jnp.sum(panel**2, 2) for panel in self.panels)

    def solve(self, features: jax.Array, action: jax.Array) -> jax.Array:
        """One action's A^-1 x, [d]."""
        panels = (panel[action] for panel in self.panels)
        return sum_panel_terms(dot(panel, multiply_panel(features, panel)) for panel in panels)

    def solve_all(self, features: jax.Array) -> jax.Array:
        """Each action's A^-1 x, [K, d]."""
        return sum_panel_terms(
            jax.vmap(dot)(panel, multiply_panel(features, panel)) for panel in self.panels
        )

    def learn(
        self,
        features: jax.Array,
        action: jax.Array,
        error: jax.Array,
        sample_weight: jax.Array | float,
    ) -> Self:
        """Adds one example x, whose target is w . x + `error`, with the sample weight c.

        This is A += c x x^T. Starting from u = 1 and h = 0, it updates each panel P of S in turn:

            f = P^T x                        whitened
            v = u + c f . f                  variance
            g = c P f                        panel_gain
            P -= (g / (v + sqrt(u v)) + h / sqrt(u v)) f^T
            u = v,  h += g                   previous_variance, gain

        Finally, w += h error / v.
        """
        chex.assert_shape(features, self.weights.value.shape[1:])
        chex.assert_rank([action, error, sample_weight], 0)
        roots: list[AnchoredSum | PlainSum] = []
        variance, gain = jnp.ones(()), jnp.zeros(0)
        for root in self.roots:
            panel = root.value[action]
            whitened = multiply_panel(features, panel)
            previous_variance = variance
            variance += sample_weight * dot(whitened, whitened)
            # If v overflows, an infinite denominator leaves P and w unchanged. Avoid inf / inf.
            growth = jnp.where(jnp.isinf(variance), 1, variance / previous_variance)
            limited_root = jnp.maximum(jnp.sqrt(growth), growth / _MAX_SHRINKAGE)
            denominator = variance + previous_variance * limited_root
            direction = panel_gain = sample_weight * dot(panel, whitened)
            if roots:
                gain = pad_columns(gain, len(panel))
                direction += gain * (jnp.sqrt(growth) + limited_root / jnp.sqrt(growth))
            gain = gain + panel_gain if roots else panel_gain
            roots.append(root.add_at(action, jnp.outer(direction, -whitened / denominator)))
        weights = self.weights.add_at(action, gain * (error / variance))
        return dataclasses.replace(self, roots=tuple(roots), weights=weights)

    def learn_logistic(
        self,
        features: jax.Array,
        action: jax.Array,
        error: jax.Array,
        probability: jax.Array,
        sample_weight: Any,
    ) -> Self:
        """Takes one Newton step of logistic regression.

        `error` is the reward minus sigmoid(w . x), and `probability` is the predicted mean, at
        which the curvature is evaluated.
        """
        min_curvature = _MIN_CURVATURE_PER_ERROR * abs(error) + _MIN_CURVATURE
        curvature = jnp.maximum(probability * (1 - probability), min_curvature)
        return self.learn(features, action, error / curvature, sample_weight * curvature)

    def add_prior(self, precisions: jax.Array, means: Any = 0.0) -> Self:
        """Observes that each weight w[a, i] is `means[i]`, with the precision `precisions[a, i]`.

        A negative precision removes part of the prior.
        """
        chex.assert_equal_shape([precisions, self.weights.value])
        dimension = precisions.shape[1]
        means = jnp.broadcast_to(means, dimension)

        def observe_weight(index: jax.Array, posterior: Self) -> Self:
            action, column = jnp.divmod(jnp.int32(index), dimension)
            features = only_at(column, 1.0, dimension)
            variance = posterior.predict_variance(features, action)
            precision = jnp.maximum(precisions[action, column], -_MAX_REMOVED_FRACTION / variance)
            error = means[column] - posterior.weights.value[action, column]
            return posterior.learn(features, action, error, precision)

        return jax.lax.fori_loop(0, precisions.size, observe_weight, self)

    def forget(self, retention: jax.Array, ridge: Any, means: Any = 0.0) -> Self:
        """Multiplies the weight of each action's examples by `retention`, and keeps the prior's.

        This is A = retention A + (1 - retention) ridge I, for the prior N(`means`, 1 / `ridge`).
        """
        means = jnp.broadcast_to(means, self.weights.value.shape[1])
        is_kept = retention[:, None] > 0
        weights = self.weights.of(jnp.where(is_kept, self.weights.value, means[None]))
        retention = jnp.maximum(retention, _MIN_RETENTION)[:, None]
        roots = tuple(root.of(root.value / jnp.sqrt(retention)[..., None]) for root in self.roots)
        precisions = jnp.broadcast_to((1 - retention) * ridge, self.weights.value.shape)
        return dataclasses.replace(self, roots=roots, weights=weights).add_prior(precisions, means)

    def transform(self, scales: Any, shifts: Any) -> Self:
        """Maps each action's w . x to scale w . x + shift, if the first input is an intercept."""
        weights = jnp.reshape(scales, (-1, 1)) * self.weights.value
        return dataclasses.replace(self, weights=self.weights.of(weights.at[:, 0].add(shifts)))
