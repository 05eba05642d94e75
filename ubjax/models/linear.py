"""Models that are linear in their weights."""

import dataclasses
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logit

from ubjax.core import validation
from ubjax.core.interfaces import Observation
from ubjax.core.module import parameter, static
from ubjax.core.problem import Problem
from ubjax.core.spaces import Box
from ubjax.models.base import Feedback, Model, Prediction, UnitChange
from ubjax.models.posterior import Posterior

# A raw feature's prior is at least so strong that one update shrinks its root by only this factor.
_MAX_DECLARED_SHRINKAGE = 2**10
_LINEARIZATION_RANGE = 0.02, 0.98  # Nearer to 0 or 1, the logit's slope changes too quickly.


class RidgeModel[State](Model[State]):
    """The options that `Ridge` and `HybridRidge` share and document."""

    ridge: float = parameter(1.0, check=validation.positive)
    raw: bool = static(False, check=validation.instance(bool))

    @property
    def has_intercept(self) -> bool:
        return not self.raw

    @property
    def expects_bounded_features(self) -> bool:
        return not self.raw

    @property
    def _reward_offset(self) -> float:
        return 0.0 if self.raw else self.prior_mean


class Ridge(RidgeModel[Posterior]):
    """Ridge regression per action, on an intercept and the centred features.

    For an action's past inputs x and rewards r, let A = ridge I + sum x x^T and
    w = A^-1 sum (r - m) x, where m is `prior_mean`. It predicts m + w . x, with the uncertainty
    x^T A^-1 x.

    Attributes:
        ridge: the L2 penalty, which is the prior precision of each weight.
        raw: whether to use the features unchanged, with no intercept and m = 0.
        compensated: whether to use compensated summation. Without it an update costs half as much,
            and the estimates stop improving after a million rewards for one action.
    """

    compensated: bool = static(True, check=validation.instance(bool))

    def init(self, key: jax.Array) -> Posterior:
        return self._create_prior(self.problem.num_actions, self.problem.features)

    def predict(self, state: Posterior, observation: Observation) -> Prediction:
        inputs = self._compute_inputs(observation.features, self.problem.features)
        mean, uncertainty = state.predict(inputs)
        return Prediction(mean=self._reward_offset + mean, uncertainty=uncertainty, memo=inputs)

    def update(self, state: Posterior, feedback: Feedback) -> Posterior:
        inputs = feedback.prediction.memo
        return self._update_regression(state, feedback.action, inputs, feedback)

    def forget(self, state: Posterior, retention: jax.Array) -> Posterior:
        return state.forget(retention, self._get_ridge(self.problem.features))

    def rescale(self, state: Posterior, change: UnitChange) -> Posterior:
        shift = 0.0 if self.raw else change.convert(self.prior_mean) - self.prior_mean
        return state.transform(change.scale, shift)

    def _create_prior(self, regression_count: int, box: Box) -> Posterior:
        dimension = box.dimension + (not self.raw)
        ridge = self._get_ridge(box)
        return Posterior.create(regression_count, dimension, ridge, compensated=self.compensated)

    def _get_ridge(self, box: Box) -> jax.Array | float:
        return jnp.maximum(self.ridge, _compute_min_ridge(box)) if self.raw else self.ridge

    def _compute_inputs(self, features: jax.Array, box: Box) -> jax.Array:
        if self.raw:
            return box.add_offset(features)
        return prepend_intercept(box.unit_cube.centre(features))

    def _update_regression(
        self, state: Posterior, index: jax.Array, inputs: jax.Array, feedback: Feedback
    ) -> Posterior:
        error = feedback.reward - self._reward_offset - state.predict_mean(inputs, index)
        return state.learn(inputs, index, error, feedback.weight)


class SharedRidge(Ridge):
    """One `Ridge` regression for all actions, on each action's features or fixed vector.

    Attributes:
        ridge: the L2 penalty, which is the prior precision of each weight.
        raw: whether to use the features unchanged, with no intercept and a prior mean of 0.
        compensated: whether to use compensated summation, as in `Ridge`.
    """

    expects_bounded_features = False  # It reads only the actions' features.

    def bind(self, problem: Problem) -> Self:
        problem.require(self, action_features=True)
        return super().bind(problem)

    def init(self, key: jax.Array) -> Posterior:
        return self._create_prior(1, get_action_box(self.problem))

    def predict(self, state: Posterior, observation: Observation) -> Prediction:
        box = get_action_box(self.problem)
        vectors = get_action_vectors(self.problem, observation)
        inputs = jax.vmap(lambda vector: self._compute_inputs(vector, box))(vectors)
        means, uncertainties = jax.vmap(state.predict)(inputs)  # [K, 1]
        return Prediction(
            mean=self._reward_offset + means[:, 0], uncertainty=uncertainties[:, 0], memo=inputs
        )

    def update(self, state: Posterior, feedback: Feedback) -> Posterior:
        inputs = feedback.prediction.memo[feedback.action]
        return self._update_regression(state, jnp.int32(0), inputs, feedback)

    def forget(self, state: Posterior, retention: jax.Array) -> Posterior:
        ridge = self._get_ridge(get_action_box(self.problem))
        return state.forget(retention.mean(keepdims=True), ridge)


class Logistic[State: Posterior = Posterior](Model[State]):
    """Logistic regression per action, on an intercept and the centred features.

    With the posterior N(w, P), it predicts m = sigmoid(w . x / sqrt(1 + pi x^T P x / 8)). A reward
    r, mapped to [0, 1], has the error e = r - sigmoid(w . x), and causes one Newton step:

        P^-1 += max(m (1 - m), 0.15 |e|) x x^T,   w += P x e.

    Reference: Spiegelhalter and Lauritzen (1990), "Sequential updating of conditional probabilities
    on directed graphical structures".

    Attributes:
        ridge: the L2 penalty, which is the prior precision of each weight.
    """

    ridge: float = parameter(0.25, check=validation.positive)
    expects_bounded_features = True

    def bind(self, problem: Problem) -> Self:
        problem.require(self, bounded_rewards=True)
        return super().bind(problem)

    def init(self, key: jax.Array) -> Any:
        dimension = self.problem.features.dimension + 1
        return Posterior.create(self.problem.num_actions, dimension, self.ridge)

    def predict(self, state: State, observation: Observation) -> Prediction:
        inputs = prepend_intercept(self.centre(observation))
        prediction = build_logistic_prediction(self.problem, *state.predict(inputs))
        return dataclasses.replace(prediction, memo=(inputs, prediction.memo))

    def update(self, state: State, feedback: Feedback) -> State:
        inputs, probabilities = feedback.prediction.memo
        action = feedback.action
        fitted = jax.nn.sigmoid(state.predict_mean(inputs, action))
        error = self.problem.unit_reward(feedback.reward) - fitted
        return state.learn_logistic(inputs, action, error, probabilities[action], feedback.weight)

    def forget(self, state: State, retention: jax.Array) -> State:
        return state.forget(retention, self.ridge)

    def rescale(self, state: State, change: UnitChange) -> State:
        return rescale_logits(self.problem, state, change)


def build_logistic_prediction(
    problem: Problem, logits: jax.Array, variances: jax.Array
) -> Prediction:
    """The prediction for normally distributed logits. Its memo is the means, mapped to [0, 1]."""
    probabilities = jax.nn.sigmoid(logits * jax.lax.rsqrt(1 + math.pi / 8 * variances))
    low, high = problem.reward_range
    return Prediction(
        mean=low + (high - low) * probabilities,
        uncertainty=variances * probabilities * (1 - probabilities),
        memo=probabilities,
    )


def rescale_logits[State: Posterior](problem: Problem, state: State, change: UnitChange) -> State:
    """Converts logistic regressions to new units, to first order around `change.means`."""
    old, new = (
        jnp.clip(problem.unit_reward(means), *_LINEARIZATION_RANGE)
        for means in (change.means, change.convert(change.means))
    )
    scales = change.scale * old * (1 - old) / (new * (1 - new))
    return state.transform(scales, logit(new) - scales * logit(old))


def get_action_box(problem: Problem) -> Box:
    """The range of the actions' features, or of their fixed vectors."""
    return problem.action_features or Box.around(np.array(problem.action_vectors))


def get_action_vectors(problem: Problem, observation: Observation) -> jax.Array:
    """The actions' features in this round, or their fixed vectors, [K, m]."""
    if problem.action_features is None:
        return jnp.asarray(problem.action_vectors)
    return jnp.asarray(observation.action_features)


def prepend_intercept(features: jax.Array) -> jax.Array:
    """Prepends a 1 along the last axis."""
    return jnp.concatenate([jnp.ones((*features.shape[:-1], 1)), features], -1)


def _compute_min_ridge(box: Box) -> np.ndarray:
    """For each raw feature, the least prior precision that float32 can update in one step.

    Such a prior counts as under a millionth of one reward at the feature's greatest magnitude.
    """
    bounds = np.add([box.low, box.high], box.offset or 0)
    magnitudes = abs(bounds).max(0)
    ridges = (np.where(np.isfinite(magnitudes), magnitudes, 0) / _MAX_DECLARED_SHRINKAGE) ** 2
    return np.minimum(ridges, validation.FLOAT32_MAX)
