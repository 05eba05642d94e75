"""A linear model with weights that all actions share, and weights for each."""

import jax
import jax.numpy as jnp

from ubjax.core import validation
from ubjax.core.interfaces import Observation
from ubjax.core.module import static
from ubjax.core.spaces import Box
from ubjax.models.base import Feedback, Prediction
from ubjax.models.linear import RidgeModel, get_action_box, get_action_vectors, prepend_intercept
from ubjax.models.posterior import Posterior
from ubjax.numerics.records import state_class
from ubjax.numerics.sums import dot


@state_class
class HybridState:
    shared: Posterior  # of the shared weights, with each action's own integrated out
    by_action: Posterior  # of each action's own weights, if the shared ones were 0
    projections: jax.Array  # [K, d + 1, k] each action's ridge regression of z on x


class HybridRidge(RidgeModel[HybridState]):
    """One ridge regression on z . w + x . w_a, in which all actions share w.

    Here x is 1 and the context's features, and z is the outer product of x with 1 and the action's
    features. Either kind of feature may be absent. The posterior is exact: w is fitted to what
    each action's regression on x leaves unexplained, both of z and of the rewards.

    Reference: Li, Chu, Langford and Schapire (2010), "A contextual-bandit approach to personalized
    news article recommendation", Algorithm 2.

    Attributes:
        ridge: the L2 penalty, which is the prior precision of each weight.
        raw: whether to use the features unchanged, with a prior mean of 0. Otherwise they are
            centred, as in `Ridge`.
        interactions: False makes z just 1 and the action's features, for action features that
            already depend on the context.
    """

    interactions: bool = static(True, check=validation.instance(bool))

    def init(self, key: jax.Array) -> HybridState:
        action_count = self.problem.num_actions
        own_size = self.problem.features.dimension + 1
        shared_size = get_action_box(self.problem).dimension + 1 if self._has_vectors else 1
        shared_size *= own_size if self.interactions else 1
        return HybridState(
            shared=Posterior.create(1, shared_size, self.ridge),
            by_action=Posterior.create(action_count, own_size, self.ridge),
            projections=jnp.zeros((action_count, own_size, shared_size)),
        )

    def predict(self, state: HybridState, observation: Observation) -> Prediction:
        own_inputs, shared_inputs = self._compute_inputs(observation)
        own_means, own_variances = state.by_action.predict(own_inputs)
        residuals = shared_inputs - dot(own_inputs, state.projections)
        shared_means, shared_variances = jax.vmap(state.shared.predict)(residuals)  # [K, 1]
        return Prediction(
            mean=self._reward_offset + own_means + shared_means[:, 0],
            uncertainty=own_variances + shared_variances[:, 0],
        )

    def update(self, state: HybridState, feedback: Feedback) -> HybridState:
        action, weight = feedback.action, feedback.weight
        own_inputs, shared_inputs = self._compute_inputs(feedback.observation)
        residual = shared_inputs[action] - dot(own_inputs, state.projections[action])
        own_mean = state.by_action.predict_mean(own_inputs, action)
        own_error = feedback.reward - self._reward_offset - own_mean
        # The uncertainty of the action's own weights is extra noise for the shared regression.
        shared_weight = weight / (1 + weight * state.by_action.predict_variance(own_inputs, action))
        gain = shared_weight * state.by_action.solve(own_inputs, action)
        index = jnp.int32(0)
        shared_error = own_error - state.shared.predict_mean(residual, index)
        return HybridState(
            shared=state.shared.learn(residual, index, shared_error, shared_weight),
            by_action=state.by_action.learn(own_inputs, action, own_error, weight),
            projections=state.projections.at[action].add(jnp.outer(gain, residual)),
        )

    @property
    def _has_vectors(self) -> bool:
        return bool(self.problem.action_features or self.problem.action_vectors)

    def _compute_inputs(self, observation: Observation) -> tuple[jax.Array, jax.Array]:
        """x, [d + 1], and each action's z, [K, k]."""
        context = self._transform_features(observation.features, self.problem.features)
        actions = jnp.ones((self.problem.num_actions, 1))
        if self._has_vectors:
            box = get_action_box(self.problem)
            vectors = get_action_vectors(self.problem, observation)
            actions = jax.vmap(lambda vector: self._transform_features(vector, box))(vectors)
        if not self.interactions:
            return context, actions
        return context, (actions[:, :, None] * context[None, None]).reshape(len(actions), -1)

    def _transform_features(self, features: jax.Array, box: Box) -> jax.Array:
        return prepend_intercept(features if self.raw else box.unit_cube.centre(features))
