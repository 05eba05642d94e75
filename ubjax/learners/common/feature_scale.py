"""Online estimates of the windows that map features of any scale to about [0, 1]."""

import chex
import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core.spaces import Box
from ubjax.numerics.control import select, when_any
from ubjax.numerics.records import state_class

_SAMPLE_SIZE = 32
_MIN_SAMPLE_SIZE = 8  # With fewer values, a window extends to any finite declared bound.

# Distances from a window's midpoint, in widths of the window.
_LINEAR_LIMIT = 0.75  # The transform is linear up to here, and doubly logarithmic beyond.
_TAIL_LIMIT = 3  # Beyond this, the transform keeps too little of a value's resolution.
_MAX_EXCESS = 1e4  # This far beyond `_LINEAR_LIMIT`, the transform becomes constant.
_COMPRESSION = 4  # the rate at which the transform flattens beyond `_LINEAR_LIMIT`

# Distances from a sample's outer deciles, in interdecile ranges.
_MAX_GAP_TO_BOUND = 3  # A window extends to a declared bound that is at most this far.
_MARGIN = 0.4  # Otherwise it extends this far.

# A widened window extends to a declared bound that is at most this many widths away.
_MAX_WIDENING = 1024


@state_class
class FeatureScale:
    """Each feature's window: its declared range, unless its values cover too little of that.

    The window is fitted to the deciles of the feature's first 32 values that differ from their
    predecessors, so it is robust to rare flags and to outliers. It widens if most later values are
    far outside it, as a timestamp's are. It changes only when the round is a power of two.
    """

    sample: jax.Array  # [d, 33] infinite where unfilled; the last column takes discarded values
    sizes: jax.Array  # [d] int32: values in the sample
    previous: jax.Array  # [d] the previous round's features
    tail_counts: jax.Array  # [d] int32: values far outside the window, since the last power of two
    window: jax.Array  # [2, d] the lower bounds and the widths
    widened: jax.Array  # [d] bool

    @classmethod
    def create(cls, dimension: int) -> FeatureScale:
        return cls(
            sample=jnp.full((dimension, _SAMPLE_SIZE + 1), jnp.inf),
            sizes=jnp.zeros(dimension, jnp.int32),
            previous=jnp.zeros(dimension),
            tail_counts=jnp.zeros(dimension, jnp.int32),
            window=jnp.ones((2, dimension)),
            widened=jnp.zeros(dimension, bool),
        )

    def observe(self, features: jax.Array, count: jax.Array, box: Box) -> FeatureScale:
        """Updates the estimates with the `count`-th vector of features, declared to be in `box`."""
        chex.assert_equal_shape([features, self.previous])
        is_full = self.sizes == _SAMPLE_SIZE
        should_store = ((features != self.previous) | (self.sizes == 0)) & ~is_full
        columns = jnp.where(should_store, self.sizes, _SAMPLE_SIZE)
        sample = self.sample.at[jnp.arange(len(features)), columns].set(features)
        sizes = self.sizes + should_store
        # A feature that has drifted once is likely to drift again, so its limit is tighter.
        limit = jnp.where(self.widened, _LINEAR_LIMIT, _TAIL_LIMIT)
        tail_counts = self.tail_counts + (is_full & (abs(self._compute_offsets(features)) > limit))
        is_due = count & (count - 1) == 0

        def update_windows(old: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            window, widened = old
            has_drifted = tail_counts > count // 4  # half the values since the last power of two
            refitted = jnp.where(widened[None], window, _fit_window(sample, sizes, box))
            window = jnp.where(has_drifted[None], _widen_window(window, features, box), refitted)
            return select(is_due, (window, widened | has_drifted), old)

        window, widened = when_any(is_due, update_windows, (self.window, self.widened))
        return FeatureScale(
            sample=sample,
            sizes=sizes,
            previous=features,
            tail_counts=jnp.where(is_due, 0, tail_counts),
            window=window,
            widened=widened,
        )

    def transform(self, features: jax.Array) -> jax.Array:
        """Maps each window to [0, 1], and compresses outliers so that they cannot dominate fits."""
        offsets = self._compute_offsets(features)
        excess = jnp.clip(abs(offsets) - _LINEAR_LIMIT, 0, _MAX_EXCESS)
        compressed_excess = jnp.log1p(jnp.log1p(_COMPRESSION * excess)) / _COMPRESSION
        magnitudes = jnp.minimum(abs(offsets), _LINEAR_LIMIT) + compressed_excess
        return 0.5 + jnp.sign(offsets) * magnitudes

    def _compute_offsets(self, features: jax.Array) -> jax.Array:
        """The signed distances from the windows' midpoints, in widths."""
        low, width = self.window
        return (features - low) / width - 0.5


def _widen_window(window: jax.Array, features: jax.Array, box: Box) -> jax.Array:
    """Extends a window until `features` is its midpoint, or to a declared bound near that."""
    low, width = window
    high = low + width
    low, high = jnp.minimum(low, 2 * features - high), jnp.maximum(high, 2 * features - low)
    max_gap = _MAX_WIDENING * (high - low)
    low, high = (
        jnp.where(abs(declared - bound) <= max_gap, declared, bound)
        for declared, bound in zip(np.array([box.low, box.high]), (low, high), strict=True)
    )
    return jnp.stack([low, high - low])


def _fit_window(sample: jax.Array, sizes: jax.Array, box: Box) -> jax.Array:
    """The window around each sample's outer deciles. It has the width 1 if it would be empty."""
    values = sample[:, :_SAMPLE_SIZE]
    ranks = jnp.sum(values[:, None] < values[:, :, None], 2)  # faster than sorting
    decile_rank = sizes[:, None] // 10
    first_decile, last_decile = (
        jnp.max(jnp.where(ranks <= rank, values, -jnp.inf), 1)
        for rank in (decile_rank, sizes[:, None] - 1 - decile_rank)
    )
    spread = last_decile - first_decile

    def choose_bound(decile: jax.Array, declared: np.ndarray, margin: float) -> jax.Array:
        is_near = abs(declared - decile) <= _MAX_GAP_TO_BOUND * spread
        is_provisional = (sizes < _MIN_SAMPLE_SIZE) & np.isfinite(declared)
        return jnp.where(is_near | is_provisional, declared, decile + margin * spread)

    low = choose_bound(first_decile, np.array(box.low), -_MARGIN)
    width = choose_bound(last_decile, np.array(box.high), _MARGIN) - low
    unit_window = jnp.stack([first_decile - 0.5, jnp.ones_like(first_decile)])
    return jnp.where((width > 0)[None], jnp.stack([low, width]), unit_window)
