"""A random order of n rows per seed, in constant time and memory."""

import math

import jax
import jax.numpy as jnp

from ubjax.numerics.control import any_seed
from ubjax.numerics.hashing import mix_bits

SHUFFLE_KEY_COUNT = 12
_MIN_SIDE = 4  # On a smaller grid the Feistel network mixes poorly.


def shuffle_index(keys: jax.Array, position: jax.Array, size: int) -> jax.Array:
    """The row at `position` in a permutation of 0 to size - 1.

    `keys` holds SHUFFLE_KEY_COUNT uint32 words, which determine the permutation. A Feistel network
    permutes a square grid, and is applied until the result is below `size` (cycle walking).
    """
    side = max(math.isqrt(size - 1) + 1, _MIN_SIDE)

    def permute(index: jax.Array) -> jax.Array:
        left, right = index // side, index % side
        for key in keys:
            total = left + ((mix_bits(right ^ key) >> 16) * side >> 16)
            left, right = right, jnp.where(total >= side, total - side, total)
        return left * side + right

    return jax.lax.while_loop(
        lambda index: any_seed(index >= size),
        lambda index: jnp.where(index >= size, permute(index), index),
        permute(position.astype(jnp.uint32)),
    ).astype(jnp.int32)
