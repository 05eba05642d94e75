"""Processes on a finite set of points."""

import math
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from ubjax.contexts.ids import assign_dense_ids
from ubjax.core import validation
from ubjax.core.interfaces import Observation
from ubjax.core.module import derived, parameter
from ubjax.core.process_class import ProcessClass
from ubjax.core.spaces import Box
from ubjax.envs.processes.base import Process
from ubjax.numerics.noise import Bits, draw

_MAX_POINT_COUNT = 2**23  # Float32 cannot represent the midpoints of more cells of [0, 1].
_ROW_SUM_TOLERANCE = 0.001


def _compute_thresholds(weights: np.ndarray) -> np.ndarray:
    """The CDF along the last axis, without its final 1, scaled to 2^31.

    A random outcome is the number of thresholds that are at most a uniform 31-bit integer.
    """
    cdf = np.cumsum(weights, -1)[..., :-1] / weights.sum(-1, keepdims=True)
    return np.round(cdf * 2**31).astype(np.uint32)


class FiniteSupport(Process):
    """Independent draws from a finite set of points.

    Attributes:
        points: an array [n, d], or a count n for the midpoints of n equal cells of [0, 1].
        weights: each point's relative frequency; equal by default.

    Example:
        >>> ub.envs.processes.FiniteSupport(2).points.tolist()
        [[0.25], [0.75]]
    """

    points: Any
    weights: Any = parameter(None, check=validation.optional(validation.array("points")))
    ids: np.ndarray | None = derived()  # each point's context id; None if all points are distinct
    thresholds: np.ndarray | None = derived()  # None if there are no weights
    box: Box = derived(static=True)
    process_class = ProcessClass.C3
    noise = Bits()

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.ndim(self.points) == 0:
            count = validation.integer(1, _MAX_POINT_COUNT)("FiniteSupport: points", self.points)
            self.set_fields(points=(np.arange(count)[:, None] + 0.5) / count, box=Box.unit(1))
        else:
            points = validation.array("points", "features")("FiniteSupport: points", self.points)
            ids = assign_dense_ids(self.points)
            self.set_fields(points=points, box=Box.around(points))
            self.set_fields(ids=ids if ids.max() + 1 < len(ids) else None)
        if self.weights is not None:
            validation.require_within("FiniteSupport: weights", self.weights, 0, math.inf)
            if len(self.weights) != len(self.points) or not self.weights.any():
                raise ValueError(
                    f"FiniteSupport: weights must be {len(self.points)} numbers, one per point "
                    f"and not all zero, got {len(self.weights)} that sum to {self.weights.sum():g}"
                )
            self.set_fields(thresholds=_compute_thresholds(self.weights))

    @property
    def space(self) -> Box:
        return self.box

    def num_ids(self, horizon: int | None) -> int:
        return len(self.points)

    def step(self, state: None, round: jax.Array, noise: jax.Array) -> tuple[None, Observation]:
        if self.thresholds is None:
            index = (noise % len(self.points)).astype(jnp.int32)
        else:
            index = jnp.searchsorted(self.thresholds, noise >> 1, side="right")
        return state, self.show(index, round)

    def show(self, index: jax.Array, round: jax.Array) -> Observation:
        """Builds the observation of one point.

        Args:
            index: the point's row in `points`.
            round: the current round.

        Returns:
            The observation, in which equal points have the same context id.
        """
        chex.assert_rank(index, 0)
        context_id = index if self.ids is None else jnp.asarray(self.ids)[index]
        features = jnp.asarray(self.points)[index]
        return Observation(round=round, features=features, context_id=context_id)


class Markov(Process):
    """A Markov chain on n points, from a uniform start.

    Attributes:
        transitions: [n, n]; row i holds the probabilities of the successors of point i.
        points: [n, d]; by default the midpoints of n equal cells of [0, 1].
    """

    transitions: np.ndarray = parameter(check=validation.array("points", "points"))
    points: Any = None
    support: FiniteSupport = derived()
    thresholds: np.ndarray = derived()
    process_class = ProcessClass.C3
    noise = Bits()

    def __post_init__(self) -> None:
        super().__post_init__()
        support = FiniteSupport(len(self.transitions) if self.points is None else self.points)
        point_count = len(support.points)
        if self.transitions.shape != (point_count, point_count):
            raise ValueError(
                f"Markov: transitions must have shape [{point_count}, {point_count}], "
                f"a row and a column per point, got {list(self.transitions.shape)}"
            )
        validation.require_within("Markov: transitions", self.transitions, 0, 1)
        low, high = 1 - _ROW_SUM_TOLERANCE, 1 + _ROW_SUM_TOLERANCE
        row_sums = self.transitions.sum(1)
        validation.require_within("Markov: transitions: each row", row_sums, low, high, "sum to 1")
        self.set_fields(
            points=support.points, support=support, thresholds=_compute_thresholds(self.transitions)
        )

    @property
    def space(self) -> Box:
        return self.support.space

    def num_ids(self, horizon: int | None) -> int:
        return len(self.transitions)

    def init(self, key: jax.Array) -> jax.Array:
        """The state is the index of the point for the coming round."""
        return (draw(Bits(), key) % len(self.transitions)).astype(jnp.int32)

    def step(self, state: jax.Array, round: jax.Array, noise: jax.Array) -> tuple[Any, Observation]:
        next_index = _search_row(self.thresholds, state, noise >> 1)
        return next_index, self.support.show(state, round)


def _search_row(thresholds: np.ndarray, row: jax.Array, value: jax.Array) -> jax.Array:
    """Counts the entries of thresholds[row] that are at most `value`, by binary search.

    `jnp.searchsorted` would copy the whole row.
    """
    column_count = thresholds.shape[1]
    count = jnp.int32(0)
    for bit in reversed(range(column_count.bit_length())):
        candidate = jnp.minimum(count + (1 << bit), column_count)
        count = jnp.where(jnp.asarray(thresholds)[row, candidate - 1] <= value, candidate, count)
    return count
