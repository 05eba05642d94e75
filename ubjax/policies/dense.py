"""A countable dense family of policies, each computed from its index alone."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from ubjax.contexts.partitions import find_cell
from ubjax.core import validation
from ubjax.core.interfaces import Observation
from ubjax.core.module import Module
from ubjax.core.problem import Problem, UnsuitableProblemError
from ubjax.core.spaces import Finite, Space
from ubjax.core.unit_cube import UnitCubeTransform

MAX_INDEX = 2**31 - 1
MAX_POLICIES = 2**20  # in one `DensePolicies`


class DensePolicies(Module):
    """Some policies of the family that assigns actions, in every way, to ever finer cells.

    Depth n halves the feature space n times, into 2^n cells. A block of the family holds every
    assignment of the first m actions of the action space's dense sequence to the cells of one
    depth, in base-m counting order, with cell 0 as the least significant digit.

    With K actions, m is K and the depths are 0, 1, 2 and so on. With infinitely many, the blocks
    are in order of size, for m = 2, 4, 8 and so on, the shallower first among equals. A block of
    depth 0 then omits the constant policies of the previous such block.

    Attributes:
        chart: the transform of the features to the unit cube, in which the cells are defined.
        actions: [cells, policies, ...], the action of each policy in each cell.

    Example:
        >>> problem = ub.Problem(ub.Finite(2), features=ub.Box.unit(1))
        >>> ub.DensePolicies.for_problem(problem, 6).actions.T.tolist()
        [[0, 0], [1, 1], [0, 0], [1, 0], [0, 1], [1, 1]]
    """

    chart: UnitCubeTransform
    actions: np.ndarray

    @classmethod
    def for_problem(cls, problem: Problem, indices: Any) -> DensePolicies:
        """Selects policies of the family by index.

        Args:
            problem: gives the action space and the feature space.
            indices: up to 2^20 indices from 0 to 2^31 - 1, or a count n for the first n policies.

        Returns:
            Those policies, in the order given.
        """
        check_count = validation.integer(1, MAX_POLICIES)
        if np.ndim(indices) == 0:
            indices = range(check_count("the number of policies", indices))
        check_count("the number of policies", len(indices))
        indices = validation.integers("a policy's index", indices, 0, MAX_INDEX)
        action_indices = _compute_action_indices(problem.actions, indices)
        return cls(problem.features.unit_cube, problem.actions.sequence(action_indices))

    @classmethod
    def constants(cls, problem: Problem, count: int) -> DensePolicies:
        """Selects constant policies, which suffice where there is a single context.

        Args:
            problem: gives the action space and the feature space.
            count: the number of policies.

        Returns:
            One policy for each of the first `count` actions of the dense sequence.
        """
        return cls(problem.features.unit_cube, problem.actions.sequence(np.arange(count)[None]))

    @classmethod
    def distinct(cls, problem: Problem, depth: int) -> DensePolicies:
        """Selects each policy up to a depth, without duplicates.

        Args:
            problem: a problem with K actions.
            depth: the greatest depth.

        Returns:
            K^(2^depth) policies. Those of any smaller depth are a prefix of them.
        """
        action_count = problem.num_actions
        limit = MAX_POLICIES // 2  # The blocks of smaller depths add fewer than as many again.
        if action_count**2**depth > limit:
            raise UnsuitableProblemError(
                f"depth {depth} has {action_count:,}^{2**depth} dense policies, "
                f"but the limit is {limit:,}. Use a smaller depth."
            )
        family = cls.for_problem(problem, sum(action_count**2**n for n in range(depth + 1)))
        _, first_indices = np.unique(family.actions, axis=1, return_index=True)
        return cls(family.chart, family.actions[:, np.sort(first_indices)])

    @property
    def names(self) -> list[tuple[int, ...]]:
        """Each policy's actions at the least depth that represents it: equal for equal policies."""
        return [_merge_equal_cells(tuple(actions)) for actions in self.actions.T.tolist()]

    def __call__(self, number: jax.Array, observation: Observation) -> jax.Array:
        """Evaluates one policy.

        Args:
            number: the policy's index among those selected, counted from 0.
            observation: the context.

        Returns:
            The policy's action.
        """
        return jnp.asarray(self.actions)[self._find_cell(observation), number]

    def all(self, observation: Observation) -> jax.Array:
        """Evaluates every policy.

        Args:
            observation: the context.

        Returns:
            The action of each policy, [policies, ...].
        """
        return jnp.asarray(self.actions)[self._find_cell(observation)]

    def _find_cell(self, observation: Observation) -> jax.Array:
        chex.assert_rank(observation.features, 1)
        depth = len(self.actions).bit_length() - 1
        return find_cell(self.chart, observation, depth)


def _merge_equal_cells(actions: tuple[int, ...]) -> tuple[int, ...]:
    """Lowers the depth for as long as all sibling cells have equal actions."""
    while actions[::2] == actions[1::2]:
        actions = actions[::2]
    return actions


class _Block(NamedTuple):
    """The assignments of `base` actions to 2^depth cells, but for the first `omitted_count`."""

    depth: int
    base: int
    omitted_count: int = 0


def _generate_blocks(actions: Space) -> Iterator[_Block]:
    """Yields the family's blocks in order, without end."""
    if isinstance(actions, Finite):
        # A single action counts as two equal ones, or else each policy would need another depth.
        base = max(actions.size, 2)
        yield from (_Block(depth, base) for depth in itertools.count())
    for log_size in itertools.count(1):
        # The blocks with base^(2^depth) = 2^log_size, for which 2^depth must divide log_size.
        yield _Block(0, 2**log_size, omitted_count=2 ** (log_size - 1) if log_size > 1 else 0)
        for depth in range(1, log_size.bit_length()):
            if log_size % 2**depth == 0:
                yield _Block(depth, 2 ** (log_size >> depth))


def _compute_action_indices(actions: Space, indices: np.ndarray) -> np.ndarray:
    """The index in the dense sequence of each policy's action in each cell, [cells, policies]."""
    max_index = int(indices.max())
    blocks, block_starts = [], [0]
    for block in _generate_blocks(actions):
        if block_starts[-1] > max_index:
            break
        blocks.append(block)
        block_starts.append(block_starts[-1] + block.base**2**block.depth - block.omitted_count)
    starts = np.array(block_starts[:-1])
    block_indices = starts.searchsorted(indices, "right") - 1
    depths, bases, omitted_counts = np.array(blocks)[block_indices].T

    # The digits of a policy's offset in its block are its actions in the cells of its depth.
    quotients = indices - starts[block_indices] + omitted_counts
    digits = np.empty((2 ** depths.max(), len(indices)), np.int64)
    for cell in range(len(digits)):
        quotients, digits[cell] = divmod(quotients, bases)

    # A cell of the greatest depth takes the action of its ancestor at the policy's depth.
    ancestor_cells = np.arange(len(digits))[:, None] >> (depths.max() - depths)
    return np.take_along_axis(digits, ancestor_cells, 0)
