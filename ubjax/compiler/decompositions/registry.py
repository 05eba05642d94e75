"""The table of decompositions.

A decomposition takes a primitive's operands, and its parameters as keyword-only arguments. If the
primitive has another parameter, or the function raises NotImplementedError, the primitive is kept.
"""

from collections.abc import Callable
from typing import Any

type Decomposition = Callable[..., Any]

DECOMPOSITIONS: dict[str, Decomposition] = {}


def register_decomposition(primitive_name: str) -> Callable[[Decomposition], Decomposition]:
    def register(function: Decomposition) -> Decomposition:
        DECOMPOSITIONS[primitive_name] = function
        return function

    return register
