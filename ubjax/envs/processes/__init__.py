"""Context processes, for `Contextual`. Each declares the smallest class that contains it."""

from ubjax.envs.processes.base import Function, Process
from ubjax.envs.processes.finite import FiniteSupport, Markov
from ubjax.envs.processes.scheduled import (
    Bursts,
    Counter,
    InverseSqrt,
    Outliers,
    Reciprocal,
    Rotation,
)
from ubjax.envs.processes.stochastic import IID, Autoregressive, CovariateShift, Sticky, Zipf

__all__ = [
    "IID",
    "Autoregressive",
    "Bursts",
    "Counter",
    "CovariateShift",
    "FiniteSupport",
    "Function",
    "InverseSqrt",
    "Markov",
    "Outliers",
    "Process",
    "Reciprocal",
    "Rotation",
    "Sticky",
    "Zipf",
]
