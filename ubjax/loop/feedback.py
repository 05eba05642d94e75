"""The queue of delayed feedback."""

from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp

from ubjax.contexts.table import select_state
from ubjax.core.problem import Problem
from ubjax.core.sampling import sample
from ubjax.core.timing import Timing
from ubjax.numerics.control import any_seed
from ubjax.numerics.packing import pack, unpack


def compute_arrival_round(round: jax.Array, timing: Timing, noise: Any) -> jax.Array:
    """Return the round at whose end this round's reward is delivered."""
    delay_index = sample(jnp.array(timing.chances), noise).action if timing.random else 0
    ready_round = round + jnp.array(timing.delays, jnp.int32)[delay_index]
    return ready_round + -ready_round % timing.batch


class FeedbackQueue(NamedTuple):
    """Queue of delayed feedback, in ring buffers indexed by `round % size`.

    The entries with the same arrival round form a linked list of their rounds.
    """

    entries: jax.Array  # [size, words] uint32
    successors: jax.Array  # [size] int32: the next round in this round's list, or 0
    heads: jax.Array  # [size] int32: the first round of the list that arrives in this round, or 0
    tails: jax.Array  # [size] int32: the last round of that list

    @classmethod
    def make_empty(cls, entry: Any, problem: Problem) -> FeedbackQueue:
        span = problem.timing.span
        rounds = jnp.zeros(min(span, problem.max_rounds or span), jnp.int32)
        (width,) = jax.eval_shape(pack, entry).shape
        return cls(jnp.zeros((len(rounds), width), jnp.uint32), rounds, rounds, rounds)

    def push_entry(self, entry: Any, round: jax.Array, arrival_round: jax.Array) -> FeedbackQueue:
        chex.assert_rank([round, arrival_round], 0)
        size = len(self.heads)
        # An arrival beyond the buffers is after the horizon. A write at index `size` is dropped.
        list_index = jnp.where(arrival_round - round < size, arrival_round % size, size)
        is_first = self.heads[arrival_round % size] == 0
        has_no_predecessor = is_first | (list_index == size)
        tail = jnp.where(has_no_predecessor, size, self.tails[arrival_round % size] % size)
        return FeedbackQueue(
            entries=self.entries.at[round % size].set(pack(entry)),
            successors=self.successors.at[round % size].set(0).at[tail].set(round, mode="drop"),
            heads=self.heads.at[jnp.where(is_first, list_index, size)].set(round, mode="drop"),
            tails=self.tails.at[list_index].set(round, mode="drop"),
        )

    def deliver_entries(
        self,
        round: jax.Array,
        template: Any,
        learn: Callable[[Any, Any], Any],
        state: Any,
        *,
        is_random: bool,
    ) -> tuple[FeedbackQueue, Any]:
        """Call `learn(state, entry)` for each entry that arrives in `round`, oldest first."""
        size = len(self.heads)

        def deliver_next(carry: tuple[jax.Array, Any]) -> tuple[jax.Array, Any]:
            entry_round, state = carry
            updated = learn(state, unpack(self.entries[entry_round % size], template))
            if is_random:  # Only then can one seed have more entries than another.
                updated = select_state(entry_round > 0, updated, state)
            return jnp.where(entry_round > 0, self.successors[entry_round % size], 0), updated

        def has_next(carry: tuple[jax.Array, Any]) -> jax.Array:
            entry_round, _ = carry
            return any_seed(entry_round > 0)

        _, state = jax.lax.while_loop(has_next, deliver_next, (self.heads[round % size], state))
        return self._replace(heads=self.heads.at[round % size].set(0)), state
