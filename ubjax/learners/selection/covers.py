"""Nested grids that cover a box of actions, for Geometric Hedge."""

import itertools

import numpy as np

from ubjax.core.problem import UnsuitableProblemError
from ubjax.core.spaces import Box

_MAX_LEVEL = 16
MAX_COVER = 2**_MAX_LEVEL


def build_covers(box: Box, max_cover: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Builds the grids of 2^j + 1 points per side, for j = 0, 1, ..., up to `max_cover` points.

    Returns:
        The N points of the finest grid, and for each j a mask [N] of the points in grid j.
    """
    levels = [j for j in range(_MAX_LEVEL + 1) if (2**j + 1) ** box.dimension <= max_cover]
    if not levels:
        raise UnsuitableProblemError(
            f"GeometricHedge needs max_cover to be at least 2^{box.dimension}, for the corners of "
            f"the box, got {max_cover:,}: increase it, or use a box of fewer dimensions"
        )
    interval_count = 2 ** levels[-1]
    indices = np.array(list(itertools.product(range(interval_count + 1), repeat=box.dimension)))
    points = np.clip(box.unit_cube.from_unit(indices / interval_count), box.low, box.high)
    return points, [(indices % (interval_count >> level) == 0).all(1) for level in levels]
