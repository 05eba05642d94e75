"""Each action's sample mean, for rewards of any origin and unit."""

import jax
import jax.numpy as jnp

from ubjax.core.interfaces import Observation
from ubjax.core.module import static
from ubjax.models.base import Feedback, Model, Prediction
from ubjax.numerics.records import state_class
from ubjax.numerics.sums import Sum

# In an action's estimated variance, the pooled variance counts as this many rewards.
_PRIOR_COUNT = 2


@state_class
class SampleMoments:
    counts: Sum  # [K]
    rewards: Sum  # [K]
    squared_deviations: Sum | None  # [K], only if the variance is estimated


class SampleMean(Model[SampleMoments]):
    """Each action's mean under a flat prior. It is infinite until the action has a reward.

    Attributes:
        estimates_variance: whether the uncertainty is the action's estimated variance / count,
            instead of 1 / count.
    """

    estimates_variance: bool = static(True)
    _algorithm_revision = 1

    def init(self, key: jax.Array) -> SampleMoments:
        zeros = Sum.zeros(self.problem.num_actions)
        squared_deviations = zeros if self.estimates_variance else None
        return SampleMoments(counts=zeros, rewards=zeros, squared_deviations=squared_deviations)

    def predict(self, state: SampleMoments, observation: Observation) -> Prediction:
        is_played = state.counts.value > 0
        counts = jnp.maximum(state.counts.value, 1)
        means = state.rewards.value / counts
        uncertainty = 1 / counts
        if state.squared_deviations is not None:
            deviations = state.squared_deviations.value
            # Actions have equal weights, or one with a constant reward would drive this to 0.
            weights = is_played / jnp.maximum(is_played.sum(), 1).astype(float)
            centred_means = means - jnp.sum(weights * means)
            pooled_variance = jnp.sum(weights * (deviations / counts + centred_means**2))
            prior_deviations = _PRIOR_COUNT * pooled_variance
            uncertainty *= (deviations + prior_deviations) / (counts - 1 + _PRIOR_COUNT)
        return Prediction(mean=jnp.where(is_played, means, jnp.inf), uncertainty=uncertainty)

    def update(self, state: SampleMoments, feedback: Feedback) -> SampleMoments:
        action = feedback.action
        deviations = state.squared_deviations
        if deviations is not None:  # Welford's update
            count = state.counts.value[action]
            error = feedback.reward - state.rewards.value[action] / jnp.maximum(count, 1)
            deviations = deviations.add_at(action, count / (count + 1) * error * error)
        return SampleMoments(
            counts=state.counts.add_at(action, 1),
            rewards=state.rewards.add_at(action, feedback.reward),
            squared_deviations=deviations,
        )
