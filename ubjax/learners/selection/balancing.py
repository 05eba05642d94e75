"""Data-driven regret balancing, for stochastic problems."""

import abc

import jax
import jax.numpy as jnp

from ubjax.core import validation
from ubjax.core.interfaces import Decision
from ubjax.core.module import parameter
from ubjax.learners.selection.learner_lists import label_learners
from ubjax.learners.selection.selector import Selector, SelectorState
from ubjax.numerics.records import state_class
from ubjax.numerics.sums import Sum, only_at


@state_class
class BalancingRecord:
    plays: jax.Array  # [learners] int32
    rewards: Sum  # [learners]
    coefficients: jax.Array  # [learners]: d, where d sqrt(plays) is the estimated regret
    potentials: jax.Array  # [learners]


class _RegretBalancing(Selector[BalancingRecord]):
    """Follows the learner with the smallest potential. A subclass defines how potentials change."""

    least_coefficient: float = parameter(1.0, check=validation.positive)
    width_factor: float = parameter(1.0, check=validation.non_negative)
    delta: float = parameter(0.05, check=validation.probability)

    @abc.abstractmethod
    def _revise_estimates(
        self, record: BalancingRecord, lower_bounds: jax.Array, sqrt_plays: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Returns new coefficients and potentials, given `lower_bounds` on the coefficients."""

    def _init_record(self) -> BalancingRecord:
        learner_count = len(self.learners)
        coefficients = jnp.ones(learner_count) * self.least_coefficient
        return BalancingRecord(
            plays=jnp.zeros(learner_count, jnp.int32),
            rewards=Sum.zeros(learner_count),
            coefficients=coefficients,
            potentials=coefficients,
        )

    def _choose_learner(self, record: BalancingRecord, uniform: jax.Array) -> Decision:
        return Decision(action=jnp.argmin(jnp.where(record.plays > 0, record.potentials, 0)))

    def _update_record(
        self, record: BalancingRecord, choice: Decision, reward: jax.Array
    ) -> BalancingRecord:
        is_chosen = only_at(choice.action, jnp.int32(1), len(self.learners))
        plays = record.plays + is_chosen
        rewards = record.rewards.add_at(choice.action, reward)

        n = jnp.maximum(plays, 1).astype(float)
        log_term = jnp.log(len(self.learners) * jnp.maximum(jnp.log(n), 1) / self.delta)
        means = rewards.value / n
        widths = self.width_factor * jnp.sqrt(log_term / n)
        best_lower_mean = jnp.max(jnp.where(plays > 0, means - widths, -jnp.inf))
        lower_bounds = jnp.sqrt(n) * (best_lower_mean - means - widths)
        coefficients, potentials = self._revise_estimates(record, lower_bounds, jnp.sqrt(n))
        return BalancingRecord(
            plays=plays,
            rewards=rewards,
            coefficients=jnp.where(is_chosen, coefficients, record.coefficients),
            potentials=jnp.where(is_chosen, potentials, record.potentials),
        )

    def diagnostics(self, state: SelectorState, decision: Decision) -> dict[str, jax.Array]:
        """Reports the "followed" learner, and all learners' "plays" and regret "coefficients"."""
        statistics = {"plays": state.record.plays, "coefficients": state.record.coefficients}
        return super().diagnostics(state, decision) | statistics

    @property
    def diagnostic_labels(self) -> dict[str, tuple[str, ...]]:
        labels = label_learners(len(self.learners))
        return super().diagnostic_labels | {"plays": labels, "coefficients": labels}


class D3RB(_RegretBalancing):
    """Follows the learner with the smallest potential d sqrt(n), where n is its play count.

    A learner's regret coefficient d doubles whenever it fails the test
        mean + width + d / sqrt(n) >= the largest (mean - width) of all M learners,
    where width = width_factor sqrt(ln(M max(ln n, 1) / delta) / n).

    Attributes:
        learners: the learners to choose among, of any type.
        least_coefficient: the initial d.
        width_factor: the multiplier of the confidence widths.
        delta: the failure probability of the confidence intervals.

    Reference: Pacchiano, Dann and Gentile (2023), doubling data-driven regret balancing.

    Example:
        >>> ub.D3RB([ub.UCB1(), ub.Exp3()]).diagnostic_labels["plays"]
        ('learner 0', 'learner 1')
    """

    def _revise_estimates(
        self, record: BalancingRecord, lower_bounds: jax.Array, sqrt_plays: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        coefficients = jnp.where(lower_bounds > record.coefficients, 2, 1) * record.coefficients
        return coefficients, coefficients * sqrt_plays


class ED2RB(_RegretBalancing):
    """Regret balancing as in `D3RB`, but d is the smallest coefficient that passes the test.

    The potential d sqrt(n) is clipped, so that it never decreases and at most doubles in a round.

    Attributes:
        learners: the learners to choose among, of any type.
        least_coefficient: the minimum of d.
        width_factor: the multiplier of the confidence widths.
        delta: the failure probability of the confidence intervals.

    Reference: Pacchiano, Dann and Gentile (2023), estimating data-driven regret balancing.
    """

    def _revise_estimates(
        self, record: BalancingRecord, lower_bounds: jax.Array, sqrt_plays: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        coefficients = jnp.maximum(lower_bounds, self.least_coefficient)
        potentials = jnp.clip(coefficients * sqrt_plays, record.potentials, 2 * record.potentials)
        return coefficients, potentials
