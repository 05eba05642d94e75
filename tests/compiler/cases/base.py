"""A test case, and Hypothesis strategies for its inputs."""

import contextlib
import dataclasses
import functools

import jax
import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import from_dtype

SEED_COUNT = 16


class Case:
    """`tolerance` is for `compile_comparison`. By default even the signs of zeros must match."""

    def __init__(self, function, *inputs, x64=False, **tolerance):
        self.function = function
        self.inputs = inputs
        self.tolerance = tolerance or {"signed_zeros": True}
        self._x64 = x64

    @contextlib.contextmanager
    def configure_jax(self):
        with jax.enable_x64(self._x64):
            yield

    def make_examples(self):
        return [np.zeros((1, *array.shape), array.dtype) for array in self.inputs]

    def make_strategy(self):
        return st.tuples(*(array.make_strategy() for array in self.inputs))


@dataclasses.dataclass
class Input:
    """An array for each seed. Its elements are sampled from `values`, and from a few drawn ones."""

    dtype: str
    shape: tuple
    values: object
    drawn: st.SearchStrategy | None = None

    def make_strategy(self):
        extras = st.just([]) if self.drawn is None else st.lists(self.drawn, min_size=2, max_size=8)
        return st.builds(self.sample, st.integers(0, 2**32), extras)

    def sample(self, seed, extras):
        pool = np.concatenate([np.array(part, self.dtype) for part in (self.values, extras)])
        return np.random.default_rng(seed).choice(pool, (SEED_COUNT, *self.shape))


@functools.cache
def list_special_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return [False, True]
    if dtype.kind == "f":
        limits = [2.0**bits for bits in (7, 8, 15, 16, 31, 32, 63, 64)]
        magnitudes = [0.0, 0.5, 1, 1.5, 2.5, *limits, np.finfo(dtype).max, np.inf, np.nan]
        return [*magnitudes, *(-magnitude for magnitude in magnitudes)]
    limits, bits = np.iinfo(dtype), 8 * dtype.itemsize
    values = [limits.min, limits.min + 1, -2, -1, 0, 1, 2, 3, bits - 1, bits, bits + 1, limits.max]
    return [value for value in values if value >= limits.min]


def any_values(dtype, *shape):
    """Special values and arbitrary ones. Subnormals are left out, as XLA flushes only some."""
    drawn = from_dtype(np.dtype(dtype), allow_subnormal=False, allow_nan=False)
    return Input(dtype, shape, list_special_values(dtype), drawn)


def small_integers(dtype, *shape):
    """Their sums and products are exact in any order."""
    return Input(dtype, shape, range(0 if np.dtype(dtype).kind in "ub" else -4, 5))


def uniform_floats(low, high, *shape, dtype="float32"):
    return Input(dtype, shape, np.random.default_rng(0).uniform(low, high, 1000))


def any_indices(size, *shape, dtype="int32"):
    """Mostly near [0, size). Some are at the type's limits, or in range only when truncated."""
    limits = np.iinfo(dtype)
    values = [*range(size), *range(-size - 1, size + 2), limits.min, limits.max, 2**31, 2**32 + 1]
    return Input(dtype, shape, [value for value in values if limits.min <= value <= limits.max])


def key_words(*shape):
    return any_values("uint32", *shape, 2)
