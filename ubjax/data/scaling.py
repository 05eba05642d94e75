"""Min-max scaling that outliers cannot flatten."""

import bisect
from typing import Any, NamedTuple, Self

import numpy as np

# In median absolute deviations. For a normal column that is 5.4 standard deviations.
_OUTLIER_THRESHOLD = 8
_MIN_TAIL_SCALE = 1 / 16  # as a fraction of the inliers' range


class RobustScaler(NamedTuple):
    """An increasing map onto [0, 1]: linear on the inliers, and doubly logarithmic outside them.

    Without outliers it is min-max scaling.
    """

    minimum: float
    maximum: float
    inlier_low: float
    inlier_high: float
    lower_tail_scale: float
    upper_tail_scale: float

    @classmethod
    def fit(cls, sorted_values: np.ndarray) -> Self:
        """Fits to finite values in ascending order, of which at least two differ."""
        median = compute_median(sorted_values)
        threshold = _OUTLIER_THRESHOLD * compute_median_deviation(sorted_values, median)
        start = bisect.bisect_left(sorted_values.data, -threshold, key=lambda value: value - median)
        stop = bisect.bisect_right(sorted_values.data, threshold, key=lambda value: value - median)
        minimum, low, high, maximum = sorted_values[[0, start, stop - 1, -1]].tolist()
        # A tail with many rows is a second mode, and stays well separated from the first.
        lower_scale, upper_scale = (
            (high - low) * (_MIN_TAIL_SCALE + 2 * (tail_count / len(sorted_values)))
            for tail_count in (start, len(sorted_values) - stop)
        )
        return cls(minimum, maximum, low, high, lower_scale, upper_scale)

    def transform(self, values: np.ndarray, output: np.ndarray | None = None) -> np.ndarray:
        """Maps `values` so that `minimum` becomes 0 and `maximum` becomes 1."""
        origin, span = self.compute_affine_part()
        scaled = values.clip(self.inlier_low, self.inlier_high, out=output)
        if len(rows := (scaled != values).nonzero()[0]):
            excess = values[rows] - scaled[rows]
            scale = np.where(excess < 0, -self.lower_tail_scale, self.upper_tail_scale)
            compressed = scaled[rows] + _compress_excess(excess, scale)
            scaled[rows] = compressed.clip(origin, self._compress_value(self.maximum))
        scaled -= origin
        scaled /= span
        return scaled

    def compute_affine_part(self) -> tuple[float, float]:
        """Returns the origin and span with which an inlier x becomes (x - origin) / span."""
        low, high = map(self._compress_value, (self.minimum, self.maximum))
        return low, high - low

    def _compress_value(self, value: float) -> float:
        is_inlier = self.inlier_low <= value <= self.inlier_high
        return value if is_inlier else self.compress_outlier(value)

    def compress_outlier(self, value: float) -> float:
        """Returns the number that replaces an outlier before the affine map, without an array."""
        if value < self.inlier_low:
            bound, scale = self.inlier_low, -self.lower_tail_scale
        else:
            bound, scale = self.inlier_high, self.upper_tail_scale
        return bound + float(_compress_excess(value - bound, scale))


def compute_median(sorted_values: np.ndarray) -> float:
    """Returns the median of values in ascending order."""
    return (
        float(sorted_values[(len(sorted_values) - 1) // 2] + sorted_values[len(sorted_values) // 2])
        / 2
    )


def compute_median_deviation(sorted_values: np.ndarray, centre: float) -> float:
    """Returns the median nonzero distance from `centre` of values in ascending order."""
    values: Any = (
        sorted_values.data
    )  # Its items are Python's floats, which are faster than NumPy's.

    def select_distance(rank: int) -> float:
        # The `rank` + 1 nearest values are adjacent, and the farthest of them is at an end.
        start = bisect.bisect_left(
            range(len(values) - rank - 1),
            True,
            key=lambda index: centre - values[index] <= values[index + rank + 1] - centre,
        )
        return max(centre - values[start], values[start + rank] - centre)

    # With the zeros, every nonzero entry of a sparse column would be an outlier.
    zero_count = bisect.bisect_right(values, centre) - bisect.bisect_left(values, centre)
    rank_sum = zero_count + len(values) - 1
    return (select_distance(rank_sum // 2) + select_distance((rank_sum + 1) // 2)) / 2


def _compress_excess(excess: Any, scale: Any) -> Any:
    # NumPy's logarithm also for a scalar, as that of `math` may round differently.
    return scale * np.log1p(np.log1p(excess / scale))
