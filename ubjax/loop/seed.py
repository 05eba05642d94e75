"""One seed's run: its state, and the loop over rounds that records as it goes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp

from ubjax.core import conformance
from ubjax.core.interfaces import Environment, Learner
from ubjax.core.module import Module, static
from ubjax.loop.errors import Check, compute_error_code
from ubjax.loop.metrics import CUMULATIVE_METRICS, RESERVED_NAMES, ROUND_VALUES
from ubjax.loop.round import (
    RoundNoise,
    States,
    declare_noise,
    deliver_due_feedback,
    initialize_states,
    run_round,
)
from ubjax.loop.streams import Stream, derive_stream_keys, wrap_key
from ubjax.numerics.control import when_any
from ubjax.numerics.noise import draw
from ubjax.numerics.sums import Sum

_ROUNDS_PER_NAN_CHECK = 16

type StreamKeys = tuple[jax.Array, ...]  # of the streams CONTEXT, REWARD and LEARNER, as words


class RoundResult(NamedTuple):
    states: States
    outputs: dict[str, jax.Array]  # the metrics' terms, the per-round values and the diagnostics
    error_code: jax.Array


class SeedState(NamedTuple):
    """All that a run keeps of one seed. A checkpoint stores these arrays."""

    seed_index: jax.Array  # [] uint32
    keys: StreamKeys
    states: States
    totals: dict[str, Sum]
    records: dict[str, jax.Array]  # [recorded rounds, ...]
    error_code: jax.Array  # [] int32: of the first error, or 0
    error_round: jax.Array  # [] int32


class Loop(Module):
    """A bound learner in an environment.

    The horizon and the recorded rounds are data, so they can change with no new compilation.

    Attributes:
        root_key: [2] uint32.
        recorded_rounds: increasing, and padded with at least one round that is never reached.
        checks_learner, checks_env: whether to run the checks for user-defined code.
    """

    learner: Learner
    env: Environment
    root_key: Any
    recorded_rounds: Any
    record: tuple[str, ...] = static()
    checks_learner: bool = static()
    checks_env: bool = static()

    def initialize(self, seed_index: jax.Array) -> tuple[StreamKeys, States]:
        keys = derive_stream_keys(self.root_key, seed_index)
        states = initialize_states(
            self.learner, self.env, keys[Stream.LEARNER_INIT], keys[Stream.ENV_INIT]
        )
        return tuple(map(jax.random.key_data, keys[: Stream.ENV_INIT])), states

    def draw_noise(self, keys: StreamKeys, round: jax.Array) -> RoundNoise:
        pairs = zip(declare_noise(self.learner, self.env), keys, strict=True)
        return RoundNoise(*(draw(declared, wrap_key(key), round) for declared, key in pairs))

    def step(self, states: States, round: jax.Array, noise: RoundNoise) -> RoundResult:
        states, transition = run_round(
            self.learner, self.env, states, round, noise, checks_scores=self.checks_learner
        )
        outputs = self.learner.diagnostics(states.learner, transition.decision)
        if conflicts := outputs.keys() & {*CUMULATIVE_METRICS, *ROUND_VALUES, *RESERVED_NAMES}:
            raise ValueError(
                f"a learner's diagnostic cannot be named {conflicts.pop()!r}, which results "
                f"already use: rename it in {type(self.learner).__name__}.diagnostics"
            )
        metrics = [name for name in CUMULATIVE_METRICS if name in self.record]
        outputs = outputs | {name: get(transition) for name, get in ROUND_VALUES.items()}
        for name in metrics:
            outputs[name] = jnp.asarray(CUMULATIVE_METRICS[name](transition), float)
        error_code = compute_error_code(
            transition,
            self.learner.problem,
            check_contexts=self.checks_env,
            check_comparators=self.checks_env and any("hindsight" in name for name in metrics),
        )
        states = deliver_due_feedback(self.learner, states, transition)
        return RoundResult(states, conformance.convert_to_arrays(outputs), error_code)


class _Carry(NamedTuple):
    states: States
    totals: dict[str, Sum]
    latest: dict[str, jax.Array]  # the recorded values that are not summed
    error_code: jax.Array
    error_round: jax.Array


class _Segment(NamedTuple):
    """The rounds up to the next recorded round."""

    first_round: jax.Array
    record_index: jax.Array
    carry: _Carry
    records: dict[str, jax.Array]


def advance_seed(
    loop: Loop,
    step: Callable[[States, jax.Array, RoundNoise], RoundResult],
    state: SeedState,
    first_round: jax.Array,
    last_round: jax.Array,
    first_record: jax.Array,
) -> SeedState:
    """Execute the rounds from `first_round` to `last_round` with `step`, which is `loop.step`.

    `first_record` is the index of the first recorded round that is not before `first_round`.
    """
    chex.assert_rank([first_round, last_round, first_record], 0)
    chex.assert_type([first_round, last_round, first_record], int)

    def run_one_round(round: jax.Array, carry: _Carry) -> _Carry:
        round = jnp.asarray(round, jnp.int32)
        noise = loop.draw_noise(state.keys, round)
        states, outputs, error_code = step(carry.states, round, noise)
        if loop.checks_learner:

            def check_state(code: jax.Array) -> jax.Array:
                has_nan = (code == 0) & conformance.contains_nan(states.learner)
                return jnp.where(has_nan, Check.STATE.error_code, code)

            is_due = (round % _ROUNDS_PER_NAN_CHECK == 0) | (round == last_round)
            error_code = when_any(is_due, check_state, error_code)
        has_failed = carry.error_code != 0
        return _Carry(
            states=states,
            totals={name: total.add(outputs[name]) for name, total in carry.totals.items()},
            latest={name: outputs[name] for name in carry.latest},
            error_code=jnp.where(has_failed, carry.error_code, error_code),
            error_round=jnp.where(has_failed, carry.error_round, round),
        )

    def run_segment(segment: _Segment) -> _Segment:
        start, index, carry, records = segment
        end = jnp.minimum(loop.recorded_rounds[index], last_round)
        carry = jax.lax.fori_loop(start, end + 1, run_one_round, carry)
        # If the call ends before the recorded round, the next call overwrites this row.
        values = carry.latest | {name: jnp.max(total.value) for name, total in carry.totals.items()}
        records = {name: rows.at[index].set(values[name]) for name, rows in records.items()}
        return _Segment(end + 1, index + 1, carry, records)

    latest = {
        name: jnp.zeros_like(rows[0])
        for name, rows in state.records.items()
        if name not in state.totals
    }
    carry = _Carry(
        states=state.states,
        totals=state.totals,
        latest=latest,
        error_code=state.error_code,
        error_round=state.error_round,
    )
    *_, carry, records = jax.lax.while_loop(
        lambda segment: segment.first_round <= last_round,
        run_segment,
        _Segment(first_round, first_record, carry, state.records),
    )
    return state._replace(
        states=carry.states,
        totals=carry.totals,
        records=records,
        error_code=carry.error_code,
        error_round=carry.error_round,
    )
