"""Reward mechanisms, for `Contextual`: the mean of each action in each context."""

from ubjax.envs.mechanisms.base import Mechanism, Pointwise
from ubjax.envs.mechanisms.finite import (
    Function,
    HeavyTailed,
    Piecewise,
    RandomBest,
    Smooth,
    Threshold,
)
from ubjax.envs.mechanisms.infinite import ActionFunction, Peak

__all__ = [
    "ActionFunction",
    "Function",
    "HeavyTailed",
    "Mechanism",
    "Peak",
    "Piecewise",
    "Pointwise",
    "RandomBest",
    "Smooth",
    "Threshold",
]
