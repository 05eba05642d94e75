"""The universal rule's state per category: estimates, the choice of strategy, and strategy 1."""

import dataclasses
from typing import Any

import chex
import jax
import jax.numpy as jnp

from ubjax.learners.common import periods
from ubjax.learners.common.exponential_weights import ExponentialWeights
from ubjax.numerics.control import select, when_any
from ubjax.numerics.records import state_class
from ubjax.numerics.sums import Sum


@state_class
class Period:
    """The state of one category in its current period."""

    personal: Sum  # []: the estimated reward of strategy 0
    shared: Sum  # [policies]: the estimated reward of each policy
    experts: ExponentialWeights  # strategy 1: EXP3.IX over the policies
    locked_until: jax.Array  # [] int32: the last period that is assigned strategy 0

    @classmethod
    def create(cls, policy_count: int, locked_until: jax.Array) -> Period:
        return cls(
            personal=Sum.zeros(),
            shared=Sum.zeros(policy_count),
            experts=ExponentialWeights.create(policy_count),
            locked_until=locked_until,
        )

    def select_strategy(self, round: jax.Array, category: jax.Array, penalty: jax.Array) -> Period:
        """Algorithm 4: returns the initial state of the next period. This one ends with `round`.

        Unless the next period has a strategy already, strategy 0 is assigned to the next
        max(p 2^p, 1) periods of category p if its estimate, less `penalty` per round, is at least
        that of every policy. Otherwise the next period uses strategy 1.
        """
        period = periods.get_period(round, category)
        total_penalty = penalty * periods.get_period_length(round, category).astype(float)
        prefers_strategy_0 = self.personal.value - total_penalty >= jnp.max(self.shared.value)
        should_lock = (period >= self.locked_until) & prefers_strategy_0
        lock_end = period + jnp.maximum(category << category, 1)
        locked_until = jnp.where(should_lock, lock_end, self.locked_until)
        return Period.create(len(self.shared.value), locked_until)


@state_class
class Strategies:
    """Every category's period. One is cached, as most rounds have the previous one's category."""

    period: Period  # the cached period
    category: jax.Array  # [] int32: its category
    stored_periods: Period  # with a leading axis of categories; stale at index `category`

    @classmethod
    def create(cls, policy_count: int, warmup_exponent: Any) -> Strategies:
        def create_first_period(category: jax.Array) -> Period:
            # The period that starts as the warm-up ends, in round 2^(w p), uses strategy 0.
            return Period.create(policy_count, (warmup_exponent * category) << category)

        stored_periods = jax.vmap(create_first_period)(periods.CATEGORIES)
        return cls(
            period=create_first_period(jnp.int32(0)),
            category=jnp.int32(0),
            stored_periods=stored_periods,
        )

    def load_category(self, category: jax.Array, is_needed: jax.Array) -> Strategies:
        """Makes the period of `category` the cached one, if `is_needed`."""
        category = jnp.where(is_needed, category, self.category)
        return when_any(
            category != self.category,
            lambda strategies: _cache_period(strategies._write_back(), category),
            self,
        )

    def with_period(self, period: Period) -> Strategies:
        """Replaces the cached period."""
        return dataclasses.replace(self, period=period)

    def end_periods(
        self, is_ending: jax.Array, round: jax.Array, penalties: jax.Array
    ) -> Strategies:
        """Starts the next period of each category whose current one `is_ending` with `round`."""
        chex.assert_shape([is_ending, penalties], periods.CATEGORIES.shape)
        stored_periods = self._write_back()
        next_periods = jax.vmap(Period.select_strategy, (0, None, 0, 0))(
            stored_periods, round, periods.CATEGORIES, penalties
        )
        stored_periods = jax.vmap(select)(is_ending, next_periods, stored_periods)
        return _cache_period(stored_periods, self.category)

    def _write_back(self) -> Period:
        """Returns `stored_periods` with the cached period written into it."""
        return jax.tree.map(
            lambda stored, cached: stored.at[self.category].set(cached),
            self.stored_periods,
            self.period,
        )


def _cache_period(stored_periods: Period, category: jax.Array) -> Strategies:
    period = jax.tree.map(lambda stored: stored[category], stored_periods)
    return Strategies(period=period, category=category, stored_periods=stored_periods)
