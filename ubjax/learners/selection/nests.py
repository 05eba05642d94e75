"""Common lists of nested base learners, for `Arbe` and `ArbeGap`."""

import itertools
from collections.abc import Sequence
from typing import Any

from ubjax.core import validation
from ubjax.learners.selection.exp4 import Exp4
from ubjax.learners.selection.geometric_hedge import GeometricHedge
from ubjax.policies.family import Experts, Policy, check_policies

__all__ = ["by_depth", "by_dimension", "by_prefix"]


def by_dimension(dimensions: Sequence[int], **settings: Any) -> list[GeometricHedge]:
    """Builds linear learners on increasingly many leading coordinates of the action vectors.

    Args:
        dimensions: each learner's number of coordinates, strictly increasing.
        settings: further arguments of every `GeometricHedge`.

    Returns:
        One `GeometricHedge` per dimension.

    Example:
        >>> [learner.dimension for learner in ub.nests.by_dimension([2, 4, 8])]
        [2, 4, 8]
    """
    dimensions = _check_increasing("dimensions", dimensions, 1)
    return [GeometricHedge(dimension=dimension, **settings) for dimension in dimensions]


def by_prefix(
    policies: Sequence[Policy] | Experts,
    sizes: Sequence[int],
    *,
    experts: Experts | None = None,
    num_experts: int | None = None,
    **settings: Any,
) -> list[Exp4]:
    """Builds learners on increasingly long prefixes of a sequence of policies.

    Args:
        policies: a list of functions f(features) -> action, or one f(index, observation) -> action.
        sizes: each learner's prefix length, strictly increasing.
        experts: if `policies` is a list, a function f(index, observation) -> action whose policies
            every learner has after its prefix.
        num_experts: the number of policies of `experts`.
        settings: further arguments of every `Exp4`.

    Returns:
        One `Exp4` per size.

    Example:
        >>> learners = ub.nests.by_prefix(lambda index, observation: index % 2, [4, 16])
        >>> [learner.num_experts for learner in learners]
        [4, 16]
    """
    if callable(policies):
        if experts is not None or num_experts is not None:
            raise TypeError(
                "by_prefix takes experts and num_experts only if policies is a list, got the "
                f"function {policies!r}: omit them, or pass a list"
            )
        sizes = _check_increasing("sizes", sizes, 1)
        return [Exp4(experts=policies, num_experts=size, **settings) for size in sizes]
    policies = check_policies("policies", policies)
    sizes = _check_increasing("sizes", sizes, 1, len(policies))
    return [Exp4(policies[:size], experts, num_experts, **settings) for size in sizes]


def by_depth(depths: Sequence[int], **settings: Any) -> list[Exp4]:
    """Builds learners on the dense policies of increasingly fine partitions of the contexts.

    Args:
        depths: strictly increasing. A learner of depth j has the policies of up to 2^j cells.
        settings: further arguments of every `Exp4`.

    Returns:
        One `Exp4` per depth.

    Example:
        >>> problem = ub.Problem(ub.Finite(2), ub.Box.unit(1))
        >>> [learner.bind(problem).num_policies for learner in ub.nests.by_depth([0, 1, 2])]
        [2, 4, 16]
    """
    return [Exp4(depth=depth, **settings) for depth in _check_increasing("depths", depths, 0)]


def _check_increasing(name: str, values: Any, low: int, high: int = 2**31 - 1) -> list[int]:
    """Returns `values` as a list, if they are strictly increasing integers from `low` to `high`."""
    integers = validation.integers(name, values, low, high).tolist()
    if any(earlier >= later for earlier, later in itertools.pairwise(integers)):
        raise ValueError(f"{name} must increase, got {integers}: sort them and remove duplicates")
    return integers
