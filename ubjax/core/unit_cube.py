"""The transform between a box and the unit cube."""

from typing import Any

import numpy as np

from ubjax.core.module import Module


class UnitCubeTransform(Module):
    """Maps a box onto the unit cube and back, keeping each coordinate's order.

    A bounded coordinate is scaled, and an unbounded one is squashed by x / (1 + |x|). Both maps
    take NumPy or JAX arrays.
    """

    origin: np.ndarray  # the midpoint of a bounded coordinate, the end of a half-line, or 0
    radius: np.ndarray  # half the width of a bounded coordinate, or 1
    squashed: np.ndarray  # 1 for an unbounded coordinate
    low: np.ndarray  # the ends of each coordinate, once scaled or squashed: -1, 0 or 1
    high: np.ndarray

    @classmethod
    def between(cls, low: Any, high: Any) -> UnitCubeTransform:
        """Creates the transform of the box with the corners `low` and `high`."""
        has_low, has_high = finite = np.isfinite([low, high])
        ends = np.where(finite, [low, high], 0)
        bounded = has_low & has_high
        return cls(
            origin=np.where(bounded, ends.mean(0), ends.sum(0)),
            radius=np.where(bounded, (ends[1] - ends[0]) / 2, 1),
            squashed=1.0 - bounded,
            low=np.where(has_low & ~has_high, 0.0, -1.0),
            high=np.where(has_high & ~has_low, 0.0, 1.0),
        )

    def to_unit(self, point: Any) -> Any:
        """Maps a point of the box to the unit cube."""
        offset = (point - self.origin) / (self.radius + (self.radius == 0))
        return (offset / (1 + self.squashed * abs(offset)) - self.low) / (self.high - self.low)

    def centre(self, point: Any) -> Any:
        """Maps a bounded coordinate to [-1/2, 1/2]. An unbounded one is only shifted."""
        return (point - self.origin) / (self.radius * (2 - self.squashed) + (self.radius == 0))

    def from_unit(self, position: Any) -> Any:
        """The inverse of `to_unit`."""
        offset = self.low + position * (self.high - self.low)
        return self.origin + self.radius * offset / (1 - self.squashed * abs(offset))
