"""A user-by-item model: one regression on the products of context and action features."""

import dataclasses
import math
from typing import Self

import jax
import jax.numpy as jnp

from ubjax.core import validation
from ubjax.core.interfaces import Observation
from ubjax.core.module import parameter
from ubjax.core.problem import Problem
from ubjax.models.base import Feedback, Model, Prediction, UnitChange
from ubjax.models.linear import (
    build_logistic_prediction,
    get_action_box,
    get_action_vectors,
    prepend_intercept,
    rescale_logits,
)
from ubjax.models.posterior import Posterior
from ubjax.numerics.panels import multiply_panel
from ubjax.numerics.records import state_class
from ubjax.numerics.sums import dot

_MAX_WEIGHT_COUNT = 17 * 17  # A round costs its square.


@state_class
class BilinearState:
    posterior: Posterior
    context_projection: jax.Array  # [d', d]
    action_projection: jax.Array  # [m', m]


class Bilinear(Model[BilinearState]):
    """One `Logistic` regression for all actions, with the logit (1, z)^T W (1, x).

    Here x is the context's centred features, and z the action's. If W would have more than 17 x 17
    entries, the longer vector or both are shortened by a random projection.

    Attributes:
        ridge: the L2 penalty, which is the prior precision of each weight.
    """

    ridge: float = parameter(0.15, check=validation.positive)
    expects_bounded_features = True

    def bind(self, problem: Problem) -> Self:
        problem.require(self, action_features=True, bounded_rewards=True)
        return super().bind(problem)

    def init(self, key: jax.Array) -> BilinearState:
        dimensions = self.problem.features.dimension, get_action_box(self.problem).dimension
        max_size = max(math.isqrt(_MAX_WEIGHT_COUNT), _MAX_WEIGHT_COUNT // (min(dimensions) + 1))
        context_projection, action_projection = (
            _draw_projection(side_key, min(dimension, max_size - 1), dimension)
            for side_key, dimension in zip(jax.random.split(key), dimensions, strict=True)
        )
        weight_count = (len(context_projection) + 1) * (len(action_projection) + 1)
        return BilinearState(
            posterior=Posterior.create(1, weight_count, self.ridge),
            context_projection=context_projection,
            action_projection=action_projection,
        )

    def predict(self, state: BilinearState, observation: Observation) -> Prediction:
        context, actions = self._compute_factors(state, observation)
        shape = actions.shape[1], len(context)
        # Contracting the context first leaves a regression on the action's features alone.
        weights = dot(state.posterior.weights.value.reshape(shape), context)
        panels = state.posterior.panels
        root = jnp.hstack([_contract_panel(context, panel[0], shape[0]) for panel in panels])
        variances = jnp.sum(dot(actions, dot(root, root.T)) * actions, 1)
        logits = dot(actions, weights)
        return build_logistic_prediction(self.problem, logits, jnp.maximum(variances, 0))

    def _compute_factors(
        self, state: BilinearState, observation: Observation
    ) -> tuple[jax.Array, jax.Array]:
        """(1, x), and (1, z) for each action."""
        vectors = get_action_vectors(self.problem, observation)
        vectors = jax.vmap(get_action_box(self.problem).unit_cube.centre)(vectors)
        return (
            prepend_intercept(dot(state.context_projection, self.centre(observation))),
            prepend_intercept(dot(vectors, state.action_projection.T)),
        )

    def update(self, state: BilinearState, feedback: Feedback) -> BilinearState:
        context, actions = self._compute_factors(state, feedback.observation)
        inputs = jnp.outer(actions[feedback.action], context).ravel()
        index = jnp.int32(0)
        fitted = jax.nn.sigmoid(state.posterior.predict_mean(inputs, index))
        error = self.problem.unit_reward(feedback.reward) - fitted
        probability = self.problem.unit_reward(feedback.prediction.mean[feedback.action])
        posterior = state.posterior.learn_logistic(
            inputs, index, error, probability, feedback.weight
        )
        return dataclasses.replace(state, posterior=posterior)

    def forget(self, state: BilinearState, retention: jax.Array) -> BilinearState:
        posterior = state.posterior.forget(retention.mean(keepdims=True), self.ridge)
        return dataclasses.replace(state, posterior=posterior)

    def rescale(self, state: BilinearState, change: UnitChange) -> BilinearState:
        change = dataclasses.replace(change, means=change.means.mean(keepdims=True))
        posterior = rescale_logits(self.problem, state.posterior, change)
        return dataclasses.replace(state, posterior=posterior)


def _contract_panel(context: jax.Array, panel: jax.Array, block_count: int) -> jax.Array:
    """`context` times each of `block_count` blocks of rows. Those beyond `panel` are zero."""
    size, width = len(context), panel.shape[1]
    boundary = len(panel) - len(panel) % size
    products = [dot(context, panel[:boundary].reshape(-1, size, width))]
    if boundary < len(panel):
        products.append(multiply_panel(context, panel[boundary:])[None])
    product = jnp.vstack(products)
    return jnp.pad(product, [(0, block_count - len(product)), (0, 0)])


def _draw_projection(key: jax.Array, row_count: int, column_count: int) -> jax.Array:
    """A matrix that preserves norms on average; the identity if it is square."""
    if row_count == column_count:
        return jnp.eye(row_count)
    return jax.random.normal(key, (row_count, column_count)) / math.sqrt(row_count)
