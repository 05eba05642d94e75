"""Elementwise primitives that are too rare to deserve a rule."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ubjax.compiler.decompositions.common import import_private
from ubjax.compiler.decompositions.registry import register_decomposition


@register_decomposition("mulhi")
def decompose_multiply_high(x: jax.Array, y: jax.Array) -> jax.Array:
    """Long multiplication with half-words, as no wider type may exist."""
    shift = 4 * x.dtype.itemsize
    mask = (1 << shift) - 1
    low_product = (x & mask) * (y & mask)
    middle = (x >> shift) * (y & mask) + ((low_product >> shift) & mask)
    carry = ((x & mask) * (y >> shift) + (middle & mask)) >> shift
    return (x >> shift) * (y >> shift) + (middle >> shift) + carry


@register_decomposition("reduce_precision")
def decompose_reduce_precision(
    x: jax.Array, *, exponent_bits: int, mantissa_bits: int
) -> jax.Array:
    """Rounds to nearest even. The narrower format has no subnormal numbers."""
    limits, rounded = np.finfo(x.dtype), x
    if (shift := limits.nmant - mantissa_bits) > 0:
        bits = lax.bitcast_convert_type(x, np.dtype(f"i{x.dtype.itemsize}"))
        bits += (bits >> shift & 1) + ((1 << shift - 1) - 1)
        rounded = lax.bitcast_convert_type(bits >> shift << shift, x.dtype)
    if exponent_bits < limits.nexp:
        bias = 2 ** (exponent_bits - 1) - 1
        magnitude = jnp.where(abs(rounded) >= 2.0 ** (bias + 1), np.inf, abs(rounded))
        rounded = jnp.copysign(jnp.where(magnitude < 2.0 ** (1 - bias), 0, magnitude), x)
    return jnp.where(x != x, x, rounded)


def decompose_incomplete_function(primitive_name: str, *operands: jax.Array) -> jax.Array:
    function = import_private("lax.special", f"{primitive_name}_impl")
    return function(*jnp.broadcast_arrays(*operands), dtype=operands[0].dtype)


def decompose_bessel(primitive_name: str, x: jax.Array) -> jax.Array:
    return import_private("lax.special", f"{primitive_name}_impl")(x)


for _name in ("igamma", "igammac", "regularized_incomplete_beta"):
    register_decomposition(_name)(functools.partial(decompose_incomplete_function, _name))
for _name in ("bessel_i0e", "bessel_i1e"):
    register_decomposition(_name)(functools.partial(decompose_bessel, _name))
