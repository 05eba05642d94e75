"""Corral: mirror descent with the log barrier over a few learners."""

import math
from typing import Self

import chex
import jax
import jax.numpy as jnp

from ubjax.core import validation
from ubjax.core.interfaces import Decision
from ubjax.core.module import derived, parameter
from ubjax.core.problem import Problem, UnsuitableProblemError
from ubjax.core.sampling import sample
from ubjax.learners.selection.learner_lists import label_learners
from ubjax.learners.selection.selector import Selector, SelectorState
from ubjax.numerics.records import state_class
from ubjax.numerics.sums import only_at

_NEWTON_STEPS = 6


@state_class
class CorralRecord:
    weights: jax.Array  # [learners]: p
    rates: jax.Array  # [learners]
    thresholds: jax.Array  # [learners]: a rate increases when 1 / probability exceeds this


class Corral(Selector[CorralRecord]):
    """Follows learner i with probability (1 - 1/T) p[i] + 1 / (T M), among M learners.

    p takes a step of log-barrier mirror descent on the importance-weighted loss 1 - reward. Each
    learner's rate is multiplied by e^(1 / ln T) whenever its probability falls below half of its
    value at the previous such increase.

    Departure: the paper gives every learner an importance-weighted loss each round, which exceeds
    the reward range of ubjax's learners. Here a learner is updated only in the rounds in which it
    is followed, with the unweighted reward.

    Attributes:
        learners: the learners to choose among, of any type.
        rate_factor: the c in each learner's initial rate, c sqrt(M / T).
        horizon: the T to tune for. By default the problem's `max_rounds`.

    Reference: Agarwal, Luo, Neyshabur and Schapire (2017), "Corralling a band of bandit
    algorithms".

    Example:
        >>> corral = ub.Corral([ub.UCB1(), ub.Exp3()], horizon=1000)
        >>> corral.diagnostic_labels["rho"]
        ('learner 0', 'learner 1')
    """

    rate_factor: float = parameter(1.0, check=validation.positive)
    horizon: int | None = parameter(None, check=validation.optional(validation.integer(2)))
    max_rounds: int | None = derived()

    def bind(self, problem: Problem) -> Self:
        if self.horizon is None and problem.max_rounds is None:
            raise UnsuitableProblemError(
                "Corral needs a horizon, but horizon and problem.max_rounds are both None: pass "
                "horizon=..., or bind it to env.problem_for(horizon)"
            )
        return super().bind(problem).replace_unchecked(max_rounds=problem.max_rounds)

    @property
    def _tuning_horizon(self) -> jax.Array:
        return jnp.asarray(self.max_rounds if self.horizon is None else self.horizon, float)

    def _init_record(self) -> CorralRecord:
        learner_count = len(self.learners)
        ones = jnp.ones(learner_count)
        rate = self.rate_factor * math.sqrt(learner_count) / jnp.sqrt(self._tuning_horizon)
        return CorralRecord(
            weights=ones / learner_count, rates=ones * rate, thresholds=ones * 2 * learner_count
        )

    def _compute_probabilities(self, weights: jax.Array) -> jax.Array:
        return weights + (1 / len(weights) - weights) / self._tuning_horizon

    def _choose_learner(self, record: CorralRecord, uniform: jax.Array) -> Decision:
        return sample(self._compute_probabilities(record.weights), uniform)

    def _update_record(
        self, record: CorralRecord, choice: Decision, reward: jax.Array
    ) -> CorralRecord:
        loss = (1 - reward) / jnp.asarray(choice.probability)
        losses = only_at(choice.action, loss, len(self.learners))
        weights = take_log_barrier_step(record.weights, record.rates, losses)
        inverse_probabilities = 1 / self._compute_probabilities(weights)
        exceeds_threshold = inverse_probabilities > record.thresholds
        rate_multiplier = jnp.exp(1 / jnp.log(jnp.maximum(self._tuning_horizon, 2)))
        return CorralRecord(
            weights=weights,
            rates=jnp.where(exceeds_threshold, rate_multiplier * record.rates, record.rates),
            thresholds=jnp.where(exceeds_threshold, 2 * inverse_probabilities, record.thresholds),
        )

    def diagnostics(self, state: SelectorState, decision: Decision) -> dict[str, jax.Array]:
        """Reports the "followed" learner, and "rho", each learner's probability after the round."""
        rho = self._compute_probabilities(state.record.weights)
        return super().diagnostics(state, decision) | {"rho": rho}

    @property
    def diagnostic_labels(self) -> dict[str, tuple[str, ...]]:
        return super().diagnostic_labels | {"rho": label_learners(len(self.learners))}


def take_log_barrier_step(weights: jax.Array, rates: jax.Array, losses: jax.Array) -> jax.Array:
    """Returns 1 / (1 / weights + rates (losses - shift)), for the shift that makes it sum to 1.

    The reciprocal of the sum is concave and nearly linear in the shift, so Newton's method on it
    converges in a few steps from any shift above the root, and never crosses a pole.
    """
    chex.assert_equal_shape([weights, rates, losses])
    slopes = rates * weights**2
    saturating_shifts = losses + (1 / weights - 1) / rates  # where each entry equals 1
    shift = jnp.minimum(jnp.min(saturating_shifts), jnp.sum(slopes * losses) / jnp.sum(slopes))
    inverses = jnp.maximum(1 / weights + rates * (losses - shift), 1)
    for _ in range(_NEWTON_STEPS):
        total = jnp.sum(1 / inverses)
        inverses += rates * (total * (total - 1) / jnp.sum(rates / inverses**2))
    return 1 / (inverses * jnp.sum(1 / inverses))
