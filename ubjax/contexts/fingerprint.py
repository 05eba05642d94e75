"""Fingerprints: three 32-bit words that identify a context."""

import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core.interfaces import Observation
from ubjax.numerics.hashing import mix_bits
from ubjax.numerics.packing import to_words

FINGERPRINT_WIDTH = 3


def _normalize_zeros(array: jax.Array) -> jax.Array:
    """Floats as their bits, with -0.0 as 0.0. `array == 0` would also match every subnormal."""
    if not jnp.issubdtype(array.dtype, jnp.floating):
        return array
    bits = jax.lax.bitcast_convert_type(array, f"uint{8 * array.dtype.itemsize}")
    return jnp.where(bits << 1 == 0, 0, bits)


def compute_fingerprint(observation: Observation) -> jax.Array:
    """Identifies the context by its id, or else by its features. The last word is never 0.

    Up to 64 bits are stored exactly. Longer contexts are hashed to 95 bits.
    """
    context = observation.features if observation.context_id is None else observation.context_id
    words = to_words(_normalize_zeros(jnp.asarray(context)))
    if len(words) < FINGERPRINT_WIDTH:
        return jnp.concatenate([words, jnp.ones(FINGERPRINT_WIDTH - len(words), jnp.uint32)])
    salts = np.random.SeedSequence(0).generate_state(2 * len(words) * FINGERPRINT_WIDTH)
    inner_salts, outer_salts = salts.reshape(2, len(words), FINGERPRINT_WIDTH)
    hashed = jnp.sum(
        mix_bits(mix_bits(words[:, None] ^ inner_salts) + outer_salts), 0, dtype=jnp.uint32
    )
    return hashed | np.array([0, 0, 1], np.uint32)
