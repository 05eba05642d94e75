"""Declared randomness: a learner or environment declares the draws that it needs per round.

Every number is Threefry-2x32 with 20 rounds (Salmon et al., 2011), JAX's default generator, of a
key and the counter (round, position). So no draw depends on how rounds or seeds are grouped.
"""

import abc
import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Words = tuple[jax.Array, jax.Array]
UNIFORM_VALUES = 2**23
_KEY_PARITY = np.uint32(0x1BD11BDA)
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
# Least-squares fits at Chebyshev nodes, highest power first, in the form of Giles (2011),
# "Approximating the erfinv function".
_CENTRE_COEFFICIENTS = (
    *(3.29311571e-08, 4.84403299e-07, -4.89792526e-06, -6.19939125e-06, 0.000308789168),
    *(-0.00177306829, -0.00590772125, 0.348802705, 2.12331348),
)
_TAIL_COEFFICIENTS = (
    *(-0.000325754385, 0.000142551638, 0.00196753728, -0.00519092732, 0.00809147544),
    *(-0.0107824217, 0.0133519419, 1.41658141, 4.00643432),
)


@jax.jit
def threefry(key: jax.Array, first: Any, second: Any) -> Words:
    """Encrypts the counter (first, second) under the two words of `key`."""
    schedule = (key[0], key[1], key[0] ^ key[1] ^ _KEY_PARITY)
    left = jnp.asarray(first, jnp.uint32) + schedule[0]
    right = jnp.asarray(second, jnp.uint32) + schedule[1]
    for group in range(1, 6):
        for rotation in _ROTATIONS[(group - 1) % 2]:
            left = left + right
            right = ((right << rotation) | (right >> (32 - rotation))) ^ left
        left = left + schedule[group % 3]
        right = right + (schedule[(group + 1) % 3] + group)
    return left, right


def to_uniform(bits: jax.Array) -> jax.Array:
    """The midpoint of one of 2^23 equal cells of (0, 1), so never 0 or 1."""
    return ((bits >> 9).astype(jnp.int32).astype(float) + 0.5) * (1 / UNIFORM_VALUES)


def to_normal(bits: jax.Array) -> jax.Array:
    """The normal quantile of `to_uniform`, to within 2e-6."""
    uniform = to_uniform(bits)
    w = -jnp.log(4 * uniform * (1 - uniform))  # w, and the constants below, are as in Giles.
    centre = _evaluate_polynomial(_CENTRE_COEFFICIENTS, w - 2.5)
    tails = _evaluate_polynomial(_TAIL_COEFFICIENTS, jnp.sqrt(w) - 3)
    return (2 * uniform - 1) * jnp.where(w < 5, centre, tails)


def _evaluate_polynomial(coefficients: tuple[Any, ...], x: jax.Array) -> jax.Array:
    return functools.reduce(lambda total, term: total * x + term, coefficients)


@dataclasses.dataclass(frozen=True, init=False)
class Noise(abc.ABC):
    """Declares an array of independent draws.

    Args:
        *shape: the size of each axis; none for a scalar.
    """

    shape: tuple[int, ...]

    def __init__(self, *shape: int) -> None:
        object.__setattr__(self, "shape", shape)

    @abc.abstractmethod
    def from_words(self, left: jax.Array, right: jax.Array) -> Any:
        """Converts the two uint32 arrays that Threefry returns to draws of the same shape."""


class Bits(Noise):
    """Declares uniform 32-bit unsigned integers.

    Args:
        *shape: the size of each axis; none for a scalar.
    """

    def from_words(self, left: jax.Array, right: jax.Array) -> jax.Array:
        return left ^ right


class Uniforms(Noise):
    """Declares uniform numbers strictly between 0 and 1.

    Args:
        *shape: the size of each axis; none for a scalar.
    """

    def from_words(self, left: jax.Array, right: jax.Array) -> jax.Array:
        return to_uniform(left ^ right)


class Normals(Noise):
    """Declares standard normal numbers.

    Args:
        *shape: the size of each axis; none for a scalar.
    """

    def from_words(self, left: jax.Array, right: jax.Array) -> jax.Array:
        return to_normal(left ^ right)


class Keys(Noise):
    """Declares JAX keys, for use with `jax.random`.

    Args:
        *shape: the size of each axis; none for a scalar.
    """

    def from_words(self, left: jax.Array, right: jax.Array) -> jax.Array:
        return jax.random.wrap_key_data(jnp.stack([left, right], -1), impl="threefry2x32")


def draw(declared: Any, key: jax.Array, round: Any = 0) -> Any:
    """Draws the arrays that a pytree of `Noise` declares.

    Args:
        declared: a pytree of `Uniforms`, `Normals`, `Bits` and `Keys`, such as `learner.noise`.
        key: a JAX key.
        round: an integer. With one key, different rounds give independent draws.

    Returns:
        A pytree with the structure of `declared`, and an array for each declaration.

    Example:
        >>> ub.draw(ub.Uniforms(3), jax.random.key(0), round=1).shape
        (3,)
    """
    words = jax.random.key_data(key)
    leaves, structure = jax.tree.flatten(declared)
    arrays = []
    start = 0
    for leaf in leaves:
        size = math.prod(leaf.shape)
        positions = start + jnp.arange(size, dtype=jnp.uint32).reshape(leaf.shape)
        arrays.append(leaf.from_words(*threefry(words, jnp.asarray(round, jnp.uint32), positions)))
        start += size
    return jax.tree.unflatten(structure, arrays)
