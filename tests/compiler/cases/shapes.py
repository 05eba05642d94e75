"""Primitives that rearrange elements or leave them as they are."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from tests.compiler.cases.base import Case, any_indices, any_values, small_integers


def rearrange(x):
    fill = x[0, 0, 0]
    return {
        "transpose": (x.transpose(2, 0, 1), x.T.ravel()),
        "reverse": (x[::-1], jnp.flip(x, (0, 2))),
        "slice": (x[1:, ::2, 1::3], x[1, 2], lax.squeeze(x[:1], [0])),
        "reshape": (x.reshape(6, -1), lax.reshape(x, (x.size,), (1, 2, 0))),
        "broadcast": jnp.broadcast_to(x[:, :1], (2, *x.shape)),
        "concatenate": (jnp.concatenate([x, x[:, :1]], 1), jnp.append(x[0, 0], fill)),
        "stack": (jnp.stack([x[0], x[1]], -1), jnp.unstack(x, axis=1), jnp.split(x, [1], 2)),
        "tile": jnp.tile(x[0], (2, 2)),
        "pad": lax.pad(x, fill, [(0, 0, 0), (1, 2, 1), (2, 0, 0)]),
        "negative pad": lax.pad(x, fill, [(-1, 1, 0), (1, -2, 1), (-1, -1, 0)]),
    }


def reinterpret_bits(x):
    narrow = lax.bitcast_convert_type(x, jnp.uint8)
    return (
        narrow,
        lax.bitcast_convert_type(narrow[:, ::-1], jnp.int32),
        lax.bitcast_convert_type(x.reshape(-1, 2), jnp.float64),
        lax.bitcast_convert_type(x, jnp.float32),
        lax.bitcast_convert_type(x[0], jnp.int16),
    )


def make_constants(x):
    return (
        lax.broadcasted_iota(jnp.float32, (3, 19), 1) + x,
        lax.broadcasted_iota(jnp.uint8, (19, 3), 0),
        np.arange(300, dtype=np.float32) * x,
        jnp.where(np.arange(5) % 2 == 0, x, np.float32([1, np.inf, 2, np.nan, 3])),
        lax.empty((3,), jnp.float32).at[:].set(x),
    )


def apply_identities(x):
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), "device")
    return (
        jax.device_put(x),
        lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P())),
        checkpoint_name(x, "x"),
        jax.checkpoint(jnp.negative)(x),
        lax.optimization_barrier(x),
        lax.stop_gradient(x),
        jnp.copy(x),
    )


def use_empty_arrays(empty, x, index):
    indices = jnp.zeros(0, jnp.int32)
    return {
        "elementwise": (empty + 1, empty.T, x[:0], empty.reshape(-1)),
        "reduce": (empty.sum(0), empty.sum(), empty.prod(0), (empty > 0).all(), empty.cumsum(0)),
        "dot": (empty.T @ empty, empty @ x),
        "concatenate": (jnp.concatenate([empty, x[None]]), jnp.pad(empty, 1)),
        "index": (x[indices], x.at[indices].add(1), lax.dynamic_update_slice(x, x[:0], [index])),
        "sort": (jnp.sort(empty, 0), jnp.sort(empty, 1), lax.top_k(x, 0)),
        "scan": lax.scan(lambda total, row: (total + row, total), x, empty),
        "carry": lax.fori_loop(0, index & 3, lambda _, c: (c[0] * 2, c[1] + 1), (empty, x)),
    }


CASES = {
    "float32": Case(rearrange, any_values("float32", 2, 3, 19)),
    "bool": Case(rearrange, any_values("bool", 2, 3, 4)),
    "int8": Case(rearrange, any_values("int8", 2, 3, 50)),
    "bitcast": Case(reinterpret_bits, any_values("uint32", 18), x64=True),
    "constants": Case(make_constants, small_integers("float32")),
    "identities": Case(apply_identities, any_values("float32", 3)),
    "empty": Case(
        use_empty_arrays,
        small_integers("float32", 0, 3),
        small_integers("float32", 3),
        any_indices(3),
    ),
}
