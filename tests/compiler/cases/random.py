"""`jax.random`, whose streams must equal those on XLA."""

import jax
import jax.numpy as jnp
from jax import lax, random
from jax.extend.random import threefry_2x32

from tests.compiler.cases.base import (
    Case,
    any_indices,
    any_values,
    key_words,
    uniform_floats,
)


def generate_bits(words, seed):
    key, keys = random.wrap_key_data(words[0]), random.wrap_key_data(words)
    return {
        "widths": [random.bits(key, (3, 7), f"uint{width}") for width in (8, 16, 32, 64)],
        "scalar": random.bits(key, (), jnp.uint32),
        "split": random.split(key, (2, 3)),
        "fold_in": (random.fold_in(key, seed), jax.vmap(random.fold_in, (None, 0))(key, words[1])),
        "batched": jax.vmap(lambda k: (random.bits(k, (3,)), random.split(k, 1)))(keys),
    }


def use_key_arrays(words, seed, indices):
    keys = random.wrap_key_data(words)
    return {
        "seed": [random.key(seed.astype(dtype)) for dtype in ("int64", "int32", "uint32", "int8")],
        "hash": threefry_2x32(words[0], words[1]),
        "read": (keys[indices[0]], keys.at[indices].get(mode="fill"), keys[::-1]),
        "write": keys.at[indices[0]].set(random.key(7)),
        "select": (jnp.where(seed > 0, keys[0], keys[1]), keys[0] == keys[indices[1]]),
        "join": jnp.concatenate([keys, random.clone(keys)]).reshape(2, -1).T,
        "scan": lax.scan(lambda previous, key: (key, previous), keys[1], keys),
    }


def sample_discrete(words, rate):
    key = random.wrap_key_data(words)
    return {
        "uniform": random.uniform(key, (3,)),
        "randint": random.randint(key, (3,), -5, 1000),
        "categorical": random.categorical(key, jnp.log(rate)),
        "permutation": random.permutation(key, 10),
        "choice": random.choice(key, 3, (2,), p=rate / rate.sum()),
        # One rate for each key. In JAX 0.10, a rate below 10 makes the samples for the other rates
        # depend on the rounding of lgamma(1e5).
        "poisson": jax.vmap(random.poisson)(random.split(key, 3), rate),
    }


def sample_continuous(words, alpha):
    key = random.wrap_key_data(words)
    return random.normal(key, (3,)), random.gamma(key, alpha), random.dirichlet(key, alpha)


CASES = {
    **{
        f"bits-{name}": Case(
            jax.threefry_partitionable(flag)(generate_bits),
            key_words(2),
            any_values("uint32"),
            x64=True,
        )
        for name, flag in {"partitionable": True, "original": False}.items()
    },
    "keys": Case(use_key_arrays, key_words(3), any_values("int64"), any_indices(3, 2), x64=True),
    "discrete": Case(sample_discrete, key_words(), uniform_floats(0.1, 20, 3)),
    # The tolerance is that of XLA's erf_inv, magnified by the cube in the gamma sampler.
    "continuous": Case(sample_continuous, key_words(), uniform_floats(0.3, 5, 3), rtol=1e-4),
}
