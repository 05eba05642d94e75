"""Hashing of 32-bit words."""

import jax
import numpy as np


def mix_bits(word: jax.Array) -> jax.Array:
    """A bijection of 32-bit words in which each bit affects all others: MurmurHash3's finaliser."""
    word = (word ^ (word >> 16)) * np.uint32(0x85EBCA6B)
    word = (word ^ (word >> 13)) * np.uint32(0xC2B2AE35)
    return word ^ (word >> 16)
