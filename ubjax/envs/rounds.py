"""Validation and counting of the rounds in which an environment changes or ends."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core import validation

_MAX_ROUND = 2**31 - 1


def check_rounds(name: str, value: Any, minimum: int) -> np.ndarray:
    """Converts a round or a list of rounds, each at least `minimum`, to an int32 vector."""
    rounds = validation.integers(name, np.atleast_1d(value), minimum, _MAX_ROUND)
    return rounds.astype(np.int32)


def count_earlier_rounds(sorted_rounds: np.ndarray, round: jax.Array) -> jax.Array:
    """The number of entries of `sorted_rounds` that are less than `round`."""
    return jnp.searchsorted(sorted_rounds, round, method="scan_unrolled")


def check_horizon(name: str, row_count: int, horizon: int) -> None:
    """Raises ValueError if the array `name`, which has one row per round, ends before `horizon`."""
    if horizon > row_count:
        raise ValueError(
            f"{name} has {row_count:,} rounds, but the horizon is {horizon:,}. "
            "Add rows or lower the horizon."
        )
