"""Factorisations and solvers, on well-conditioned matrices, against LAPACK."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.compiler.cases.base import Case, Input, uniform_floats


def add_diagonal(x):
    """Makes a matrix with elements in (-1, 1) diagonally dominant."""
    return x + (x.shape[-1] + 1) * jnp.broadcast_to(jnp.eye(x.shape[-1], dtype=x.dtype), x.shape)


def factorize_symmetric(x):
    matrices = add_diagonal(x)
    indefinite = matrices.at[..., 1, 1].set(-1)
    return (
        lax.linalg.cholesky(matrices, symmetrize_input=False),
        jnp.linalg.cholesky(indefinite),
        jax.scipy.linalg.solve(matrices[0] + matrices[0].T, x[1], assume_a="pos"),
    )


def solve_triangular(x, b):
    results = []
    for left, lower, transpose in itertools.product([False, True], repeat=3):
        options = {"left_side": left, "lower": lower, "transpose_a": transpose}
        matrix, right_side = add_diagonal(x) / 8, b if left else b.mT
        results += [
            lax.linalg.triangular_solve(matrix, right_side, unit_diagonal=left == lower, **options)
        ]
    return results


def invert(x, b):
    matrix = jnp.roll(add_diagonal(x), 3, 0) / len(x)  # The pivots are off the diagonal.
    return jnp.linalg.inv(matrix), jnp.linalg.solve(matrix, b), jnp.linalg.det(matrix)


def factorize_rectangular(x):
    return lax.linalg.lu(x), lax.linalg.lu(x[0].T), lax.linalg.lu(x[0].at[:, 1].set(0))


CASES = {
    "cholesky": Case(factorize_symmetric, uniform_floats(-1, 1, 2, 19, 19), rtol=1e-6, atol=1e-6),
    "triangular": Case(
        solve_triangular,
        uniform_floats(-1, 1, 2, 5, 5, dtype="float64"),
        uniform_floats(-1, 1, 2, 5, 3, dtype="float64"),
        x64=True,
        atol=1e-14,
    ),
    "inverse": Case(
        invert, uniform_floats(-1, 1, 33, 33), uniform_floats(-1, 1, 33), rtol=4e-6, atol=1e-6
    ),
    "lu": Case(
        factorize_rectangular, uniform_floats(-1, 1, 2, 6, 4, dtype="float64"), x64=True, atol=1e-12
    ),
    "singular": Case(
        lambda x: (jnp.linalg.cholesky(jnp.diag(x)), jnp.linalg.det(jnp.diag(x))),
        Input("float32", (4,), np.float32([0, 1, 4, 16])),
    ),
}
