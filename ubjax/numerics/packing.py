"""Arrays of any type as 32-bit words, so that a pytree can be one row of a matrix."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def pack(tree: Any) -> jax.Array:
    """Concatenates the bits of all leaves into one uint32 vector."""
    return jnp.concatenate([to_words(jnp.asarray(leaf)) for leaf in jax.tree.leaves(tree)])


def unpack(words: jax.Array, template: Any) -> Any:
    """The inverse of `pack`, for a pytree with the shapes and types of `template`."""
    template_leaves, structure = jax.tree.flatten(jax.tree.map(jnp.asarray, template))
    ends = np.cumsum([len(to_words(leaf)) for leaf in template_leaves]).tolist()
    leaves = [
        from_words(words[start:end], leaf)
        for start, end, leaf in zip([0, *ends], ends, template_leaves, strict=False)
    ]
    return jax.tree.unflatten(structure, leaves)


def to_words(array: jax.Array) -> jax.Array:
    """A vector of 32-bit words that holds all of an array's bits."""
    if jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
        return jax.random.key_data(array).ravel()
    return jax.lax.bitcast_convert_type(array.astype(widen_dtype(array.dtype)), jnp.uint32).ravel()


def from_words(words: jax.Array, template: jax.Array) -> jax.Array:
    """The inverse of `to_words`, for an array with the shape and type of `template`."""
    if jnp.issubdtype(template.dtype, jax.dtypes.prng_key):
        data = words.reshape(jax.random.key_data(template).shape)
        return jax.random.wrap_key_data(data, impl=jax.random.key_impl(template))
    shape = (*template.shape, 2) if template.dtype.itemsize == 8 else template.shape
    widened = jax.lax.bitcast_convert_type(words.reshape(shape), widen_dtype(template.dtype))
    return widened.astype(template.dtype)


def widen_dtype(dtype: np.dtype) -> np.dtype:
    """float32 or int32 for a type narrower than 32 bits, and otherwise the type itself."""
    if dtype.itemsize >= 4:
        return dtype
    return np.dtype(np.float32 if jnp.issubdtype(dtype, jnp.floating) else np.int32)
