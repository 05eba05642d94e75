"""Deterministic processes. Only the start of `Rotation` may be random."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core import validation
from ubjax.core.interfaces import Observation
from ubjax.core.module import parameter, static
from ubjax.core.process_class import ProcessClass
from ubjax.core.spaces import Box
from ubjax.envs.processes.base import Process
from ubjax.numerics.integers import floor_log2
from ubjax.numerics.noise import Bits, draw, to_uniform

# The golden ratio's fractional part times 2^32. It is odd, so its multiples mod 2^32 are distinct.
_GOLDEN_RATIO_STEP = np.uint32(0x9E3779B9)
_ROUND_LIMIT = 2**31  # Rounds are int32.


class _Scheduled(Process):
    """A process with one feature and no noise."""

    space = Box.unit(1)
    noise = None


def _make_observation(round: jax.Array, feature: jax.Array, context_id: jax.Array) -> Observation:
    return Observation(round=round, features=feature.astype(float)[None], context_id=context_id)


def _rotate_point(step_count: jax.Array, start: Any = 0) -> jax.Array:
    """(start / 2^32 + step_count * golden ratio) mod 1, in exact fixed-point arithmetic."""
    return to_uniform(start + step_count.astype(jnp.uint32) * _GOLDEN_RATIO_STEP)


class Outliers(_Scheduled):
    """X_t = 0, except that X_t = 1/t in rounds t = 2, 4, 8, ..., whose context id is log2 t."""

    process_class = ProcessClass.C1

    def num_ids(self, horizon: int | None) -> int:
        return 31  # 0, and log2 t for each power of two below 2^31

    def step(self, state: None, round: jax.Array, noise: None) -> tuple[None, Observation]:
        # round & (round - 1) is 0 exactly for the powers of two.
        context_id = jnp.where(round & (round - 1), 0, floor_log2(round))
        feature = jnp.where(context_id, 1 / round.astype(float), 0)
        return state, _make_observation(round, feature, context_id)


class InverseSqrt(_Scheduled):
    """X_t = 1 / ceil(sqrt t): infinitely many contexts, of which the k-th lasts 2k - 1 rounds."""

    process_class = ProcessClass.C2

    def num_ids(self, horizon: int | None) -> int:
        return math.isqrt((horizon or _ROUND_LIMIT) - 1) + 1

    def step(self, state: None, round: jax.Array, noise: None) -> tuple[None, Observation]:
        # The nearest integer to a float32 root is the floor or the ceiling of the true root.
        nearest = jnp.round(jnp.sqrt(round.astype(float))).astype(jnp.int32)
        root = jnp.where(nearest * nearest < round, nearest + 1, nearest)
        return state, _make_observation(round, 1 / root.astype(float), root - 1)


class Bursts(_Scheduled):
    """Burst k = 1, 2, ... lasts k^power rounds, at the point k times the golden ratio, modulo 1.

    Attributes:
        power: the exponent of a burst's length, from 1 to 8.
    """

    power: int = static(2, check=validation.integer(1, 8))
    process_class = ProcessClass.C2

    def num_ids(self, horizon: int | None) -> int:
        # The first k bursts last more than k^(power + 1) / (power + 1) rounds.
        return math.ceil(((self.power + 1) * (horizon or _ROUND_LIMIT)) ** (1 / (self.power + 1)))

    def init(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The state is the current burst k, and the number of its rounds that remain."""
        return jnp.int32(0), jnp.int32(0)

    def step(self, state: Any, round: jax.Array, noise: None) -> tuple[Any, Observation]:
        burst, remaining_rounds = state
        has_ended = remaining_rounds == 0
        burst = burst + has_ended
        remaining_rounds = jnp.where(has_ended, burst**self.power, remaining_rounds) - 1
        return (burst, remaining_rounds), _make_observation(round, _rotate_point(burst), burst - 1)


class Rotation(_Scheduled):
    """X_t = start + t times the golden ratio, modulo 1.

    From a uniform random start, the default, it is stationary and so in C1. From a given start it
    is a fixed sequence of distinct points, outside C2. No single run distinguishes the two.

    Attributes:
        start: in [0, 1), or None for a uniform random start.
    """

    start: float | None = parameter(
        None, check=validation.optional(validation.real(0, 1, below=True))
    )
    repeats = False

    @property
    def process_class(self) -> ProcessClass:
        return ProcessClass.C1 if self.start is None else ProcessClass.ALL

    def init(self, key: jax.Array) -> jax.Array:
        """The state is the start, times 2^32."""
        return draw(Bits(), key) if self.start is None else jnp.uint32(self.start * 2.0**32)

    def step(self, state: jax.Array, round: jax.Array, noise: None) -> tuple[Any, Observation]:
        return state, _make_observation(round, _rotate_point(round, state), round)


class Counter(_Scheduled):
    """X_t = t."""

    space = Box((1,), (math.inf,))
    process_class = ProcessClass.ALL
    repeats = False

    def step(self, state: None, round: jax.Array, noise: None) -> tuple[None, Observation]:
        return state, _make_observation(round, round, round)


class Reciprocal(_Scheduled):
    """X_t = 1 / t."""

    process_class = ProcessClass.ALL
    repeats = False

    def step(self, state: None, round: jax.Array, noise: None) -> tuple[None, Observation]:
        return state, _make_observation(round, 1 / round.astype(float), round)
