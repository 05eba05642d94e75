"""The spaces of actions and features.

Each has a dense sequence: `sequence(indices)` gives its points, counted from 0, as a NumPy array.
"""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core import validation
from ubjax.core.unit_cube import UnitCubeTransform

_MAX_NET_LEVEL = 25
MAX_NET_SIZE = 2 ** (_MAX_NET_LEVEL - 1)
# Beyond this ratio of magnitude to width, float32 has at most 4,096 values in an interval.
_MAX_OFFSET_RATIO = 2**12


def compute_offset(low: Any, high: Any) -> np.ndarray:
    """The midpoint of each interval that is too narrow for float32 to resolve, and otherwise 0."""
    low, high = np.where(np.isfinite(low) & np.isfinite(high), [low, high], 0.0)
    midpoint = (low + high) / 2
    return np.where((low < high) & (abs(midpoint) > _MAX_OFFSET_RATIO * (high - low)), midpoint, 0)


@dataclasses.dataclass(frozen=True)
class Finite:
    """The integers 0 to size - 1.

    Attributes:
        size: the number of actions.
    """

    size: int
    totally_bounded = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", validation.integer(1)("Finite: size", self.size))

    def contains(self, point: jax.Array) -> jax.Array:
        """Tests whether a point is in the space.

        Args:
            point: [] an integer.

        Returns:
            [] bool.
        """
        return (point >= 0) & (point < self.size)

    def sequence(self, indices: Any) -> np.ndarray:
        """Indexes the dense sequence, which cycles through the integers in order.

        Args:
            indices: positions in the sequence, counted from 0.

        Returns:
            `indices` modulo `size`, as int32.
        """
        return np.asarray(np.mod(indices, self.size), np.int32)


@dataclasses.dataclass(frozen=True)
class Countable:
    """The integers 0, 1, 2, and so on."""

    totally_bounded = False

    def contains(self, point: jax.Array) -> jax.Array:
        """Tests whether a point is in the space.

        Args:
            point: [] an integer.

        Returns:
            [] bool.
        """
        return point >= 0

    def sequence(self, indices: Any) -> np.ndarray:
        """Indexes the dense sequence, which is the integers in order.

        Args:
            indices: positions in the sequence, counted from 0.

        Returns:
            `indices`, as int32.
        """
        return np.asarray(indices, np.int32)


@dataclasses.dataclass(frozen=True)
class Box:
    """The vectors between two corners, which may be infinite.

    Attributes:
        low: the lower corner.
        high: the upper corner.
        offset: what `recentre` has subtracted from each coordinate; empty if nothing.

    Example:
        >>> ub.Box([0], [8]).net(level=2).tolist()
        [[2.0], [6.0]]
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    offset: tuple[float, ...] = dataclasses.field(default=(), kw_only=True, repr=False)

    def __post_init__(self) -> None:
        low, high = np.asarray(self.low, float), np.asarray(self.high, float)
        if low.ndim != 1 or low.shape != high.shape or not (low <= high).all():
            raise ValueError(f"Box needs two vectors with low <= high, got {low} and {high}")
        object.__setattr__(self, "low", tuple(low.tolist()))
        object.__setattr__(self, "high", tuple(high.tolist()))
        object.__setattr__(self, "offset", tuple(map(float, self.offset)))
        if self.offset and len(self.offset) != len(low):
            raise ValueError(f"Box: offset must have {len(low)} entries, got {self.offset}")

    @classmethod
    def unit(cls, dimension: int) -> Box:
        """Creates the unit cube.

        Args:
            dimension: the number of coordinates.

        Returns:
            [0, 1]^dimension.
        """
        return cls((0.0,) * dimension, (1.0,) * dimension)

    @classmethod
    def unbounded(cls, dimension: int) -> Box:
        """Creates a box without bounds.

        Args:
            dimension: the number of coordinates.

        Returns:
            R^dimension.
        """
        return cls((-math.inf,) * dimension, (math.inf,) * dimension)

    @classmethod
    def around(cls, points: np.ndarray) -> Box:
        """Creates the bounding box of some points.

        Args:
            points: [n, dimension] one point per row.

        Returns:
            The smallest box that contains them.
        """
        return cls(tuple(points.min(0)), tuple(points.max(0)))

    def recentre(self) -> Box:
        """Centres on 0 each coordinate whose interval float32 cannot resolve.

        Returns:
            The shifted box, with the shift in `offset`; or this box, if no shift is needed.
        """
        offset = compute_offset(self.low, self.high)
        if self.offset or not offset.any():
            return self
        return Box(tuple(self.low - offset), tuple(self.high - offset), offset=tuple(offset))

    def subtract_offset(self, points: np.ndarray) -> np.ndarray:
        """Converts points from their original coordinates to this box's.

        Args:
            points: [..., dimension] a NumPy array.

        Returns:
            points - offset, in float64; or `points`, if there is no offset.
        """
        return points - np.array(self.offset) if self.offset else points

    def add_offset(self, points: jax.Array) -> jax.Array:
        """Converts points from this box's coordinates to their original ones.

        Args:
            points: [..., dimension] a NumPy or JAX array.

        Returns:
            points + offset, in the precision of `points`.
        """
        if not self.offset:
            return points
        # The offset is added in two terms, so that its own rounding does not move the points.
        rounded = np.array(self.offset, np.float32)
        return points + (self.offset - rounded.astype(float)) + rounded

    @property
    def dimension(self) -> int:
        """The number of coordinates."""
        return len(self.low)

    @property
    def totally_bounded(self) -> bool:
        """Whether both corners are finite."""
        return all(map(math.isfinite, self.low + self.high))

    @property
    def unit_cube(self) -> UnitCubeTransform:
        """The transform between this box and the unit cube."""
        return UnitCubeTransform.between(self.low, self.high)

    def contains(self, point: jax.Array) -> jax.Array:
        """Tests whether a point is in the space.

        Args:
            point: [dimension] coordinates. A point with an infinite or NaN one is outside.

        Returns:
            [] bool.
        """
        inside = (point >= jnp.asarray(self.low)) & (point <= jnp.asarray(self.high))
        return jnp.all(inside & jnp.isfinite(point))

    def at(self, position: jax.Array) -> jax.Array:
        """Maps a position in the unit cube to the box.

        Args:
            position: [dimension] coordinates in [0, 1].

        Returns:
            [dimension] the point, clipped so that rounding cannot move it outside the box.
        """
        return jnp.clip(self.unit_cube.from_unit(position), np.array(self.low), np.array(self.high))

    def sequence(self, indices: Any) -> np.ndarray:
        """Indexes the dense sequence: the midpoints of the box, its halves, theirs, and so on.

        Coordinates are halved cyclically, and the bits of index + 1 choose the halves, lowest bit
        first. On [0, 1] that is van der Corput's sequence: 1/2, 1/4, 3/4, 1/8, 5/8, ...

        Args:
            indices: positions in the sequence, counted from 0.

        Returns:
            [*indices.shape, dimension] the points.
        """
        path = np.asarray(indices, np.int64) + 1
        position = np.full((*path.shape, self.dimension), 0.5)
        for halving in range(int(path.max()).bit_length() - 1):
            earlier_halvings, axis = divmod(halving, self.dimension)
            step = (2 * (path >> halving & 1) - 1) / 2 ** (earlier_halvings + 2)
            position[..., axis] += np.where(path >> halving > 1, step, 0)
        return self.unit_cube.from_unit(position)

    def net_size(self, level: int) -> int:
        """Counts the points of a net.

        Args:
            level: as in `net`.

        Returns:
            2^((level - 1) * dimension).
        """
        return 2 ** ((level - 1) * self.dimension)

    def net(self, level: int) -> np.ndarray:
        """Computes the smallest set of points within distance 2^-level of every point of the box.

        The distance is the maximum over coordinates, each as a fraction of the box's side.

        Args:
            level: from 1 to 25. The net may have at most 2^24 points.

        Returns:
            [net_size(level), dimension] the points.
        """
        if not self.totally_bounded:
            raise ValueError(f"{self} is not totally bounded, so it has no net: use finite corners")
        size = self.net_size(validation.integer(1, _MAX_NET_LEVEL)("level", level))
        if size > MAX_NET_SIZE:
            raise ValueError(
                f"a net has at most {MAX_NET_SIZE:,} points, but level {level} in {self.dimension} "
                f"dimensions needs 2^{size.bit_length() - 1}: use a lower level"
            )
        return self.sequence(np.arange(size - 1, 2 * size - 1))


Space = Finite | Countable | Box


def check_space(name: str, value: Any) -> Space:
    """Validates an action space."""
    if not isinstance(value, Space):
        raise TypeError(f"{name} must be Finite, Countable or Box, got {value!r}")
    if isinstance(value, Box) and not value.dimension:
        raise ValueError(f"{name} must have at least one dimension, got {value}")
    return value
