"""Primitives that are rewritten as JAX functions of simpler ones, before any rule sees them."""

from ubjax.compiler.decompositions import (
    control,
    elementwise,
    linalg,
    random,
    reductions,
    shapes,
    sorting,
)
from ubjax.compiler.decompositions.registry import DECOMPOSITIONS

__all__ = [
    "DECOMPOSITIONS",
    "control",
    "elementwise",
    "linalg",
    "random",
    "reductions",
    "shapes",
    "sorting",
]
