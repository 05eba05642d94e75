"""Wrappers that delay or batch the learner's feedback."""

import dataclasses
from typing import Any

import numpy as np

from ubjax.core import validation
from ubjax.core.module import static
from ubjax.core.problem import Problem
from ubjax.core.timing import MAX_DELAY
from ubjax.envs.wrappers import Wrapper

_MAX_DELAY_COUNT = 4096


def _check_delays(name: str, value: Any) -> tuple[int, ...]:
    delays = validation.integers(name, np.atleast_1d(value), 0, MAX_DELAY)
    validation.integer(1, _MAX_DELAY_COUNT)(f"{name}: the length of the list", len(delays))
    return tuple(delays.tolist())


def _normalize_weights(name: str, value: Any) -> tuple[float, ...]:
    weights = validation.array("delays")(name, value)
    validation.require_within(name, weights, 0, validation.FLOAT32_MAX, "not be negative")
    total = validation.positive(f"{name}: their sum", weights.sum())
    return tuple((weights / total).tolist())


class Delayed(Wrapper):
    """`env`, but the learner receives each reward only after `delay` more decisions.

    Regret and the other metrics are not delayed.

    Attributes:
        env: an environment that has no delay yet.
        delay: a number of rounds, or a list from which each round draws its delay.
        chances: the relative probability of each entry of that list; by default equal.

    Example:
        >>> env = ub.envs.Delayed(ub.envs.Bernoulli([0.3, 0.6]), delay=[0, 50], chances=[3, 1])
        >>> env.chances
        (0.75, 0.25)
    """

    delay: Any = static(check=_check_delays)
    chances: Any = static(None, check=validation.optional(_normalize_weights))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.chances and len(self.chances) != len(self.delay):
            raise ValueError(
                f"Delayed: chances must have one entry per delay, "
                f"got {len(self.chances):,} chances for {len(self.delay):,} delays"
            )
        if self.env.problem.timing.delays != (0,):
            raise ValueError(
                "Delayed: env is delayed already. Give the total delay to one Delayed."
            )

    def _adapt_problem(self, problem: Problem) -> Problem:
        weights = self.chances or (1.0,) * len(self.delay)
        timing = dataclasses.replace(problem.timing, delays=self.delay, chances=weights)
        return dataclasses.replace(problem, timing=timing)


class Batched(Wrapper):
    """`env`, but the learner receives the rewards together, in order, after every `size` rounds.

    Attributes:
        env: an environment that is not batched yet.
        size: the number of rounds in a batch.
    """

    size: int = static(check=validation.integer(1, MAX_DELAY))

    def __post_init__(self) -> None:
        super().__post_init__()
        if (size := self.env.problem.timing.batch) > 1:
            raise ValueError(
                f"Batched: env is batched already, with size {size:,}. Use one Batched only."
            )

    def _adapt_problem(self, problem: Problem) -> Problem:
        timing = dataclasses.replace(problem.timing, batch=self.size)
        return dataclasses.replace(problem, timing=timing)
