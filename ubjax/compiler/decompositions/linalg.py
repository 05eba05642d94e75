"""Factorisations and solvers. Each inner loop updates one contiguous row, so it vectorises."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core

from ubjax.compiler.decompositions.common import get_row, map_batch, set_row
from ubjax.compiler.decompositions.registry import register_decomposition


def _subtract_rows(
    row: jax.Array, weights: jax.Array, matrix: jax.Array, start: Any, stop: Any
) -> jax.Array:
    """`row - weights[start:stop] @ matrix[start:stop]`, for bounds known only at run time."""
    return lax.fori_loop(
        start, stop, lambda i, row: row - get_row(weights, i) * get_row(matrix, i), row
    )


@register_decomposition("cholesky")
def decompose_cholesky(matrices: jax.Array) -> jax.Array:
    """Reads the lower triangle. As on XLA, all is NaN unless the matrix is positive definite."""
    size = matrices.shape[-1]

    def factorize(matrix: jax.Array) -> jax.Array:
        def add_row(index: jax.Array, upper: jax.Array) -> jax.Array:
            row = _subtract_rows(get_row(upper, index), get_row(upper, index, 1), upper, 0, index)
            pivot = get_row(row, index)
            root = jnp.sqrt(jnp.where(pivot > 0, pivot, jnp.nan))
            columns = jnp.arange(size)
            row = jnp.where(columns > index, row / root, jnp.where(columns == index, root, 0))
            return set_row(upper, index, row)

        upper = lax.fori_loop(0, size, add_row, matrix.T)
        # A NaN in any pivot propagates to the last one.
        return jnp.where(jnp.isnan(upper[-1, -1]), jnp.nan, upper.T)

    return map_batch(factorize, matrices.shape[:-2], matrices) if size else matrices


@register_decomposition("triangular_solve")
def decompose_triangular_solve(
    a: jax.Array,
    b: jax.Array,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> jax.Array:
    size = a.shape[-1]
    if transpose_a == left_side:  # x @ a = b is a.T @ x.T = b.T.
        a, lower = a.mT, not lower

    def solve(matrix: jax.Array, right_side: jax.Array) -> jax.Array:
        def substitute(count: jax.Array, solution: jax.Array) -> jax.Array:
            index = count if lower else size - 1 - count
            bounds = (0, index) if lower else (index + 1, size)
            weights = get_row(matrix, index)
            row = _subtract_rows(get_row(solution, index), weights, solution, *bounds)
            return set_row(solution, index, row if unit_diagonal else row / get_row(weights, index))

        return lax.fori_loop(0, size, substitute, right_side)

    if not b.size:
        return b
    solution = map_batch(solve, a.shape[:-2], a, b if left_side else b.mT)
    return solution if left_side else solution.mT


def _swap_rows(x: jax.Array, first: jax.Array, second: jax.Array) -> jax.Array:
    return set_row(set_row(x, first, get_row(x, second)), second, get_row(x, first))


@register_decomposition("lu")
def decompose_lu(matrices: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Gaussian elimination with partial pivoting."""
    *batch_shape, row_count, column_count = matrices.shape

    def eliminate_column(matrix: jax.Array, index: jax.Array) -> tuple[jax.Array, jax.Array]:
        magnitudes = jnp.where(jnp.arange(row_count) >= index, abs(get_row(matrix, index, 1)), -1)
        pivot_index = lax.argmax(magnitudes, 0, jnp.int32)
        matrix = _swap_rows(matrix, index, pivot_index)
        pivot_row = get_row(matrix, index)
        pivot = get_row(pivot_row, index)

        def reduce_row(row_index: jax.Array, matrix: jax.Array) -> jax.Array:
            row, columns = get_row(matrix, row_index), jnp.arange(column_count, dtype=jnp.int32)
            factor = get_row(row, index) / jnp.where(pivot == 0, 1, pivot)
            row = jnp.where(columns > index, row - factor * pivot_row, row)
            return set_row(matrix, row_index, jnp.where(columns == index, factor, row))

        return lax.fori_loop(index + 1, row_count, reduce_row, matrix), pivot_index

    def factorize(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
        indices = jnp.arange(min(row_count, column_count), dtype=jnp.int32)
        return lax.scan(eliminate_column, matrix, indices) if matrix.size else (matrix, indices)

    factors, pivots = map_batch(factorize, batch_shape, matrices)
    return factors, pivots, lax.linalg.lu_pivots_to_permutation(pivots, row_count)


@register_decomposition("lu_pivots_to_permutation")
def decompose_pivots_to_permutation(pivots: jax.Array, *, permutation_size: int) -> jax.Array:
    def permute(swaps: jax.Array) -> jax.Array:
        def swap(index: jax.Array, order: jax.Array) -> jax.Array:
            return _swap_rows(order, index, get_row(swaps, index))

        identity = jnp.arange(permutation_size, dtype=jnp.int32)
        return lax.fori_loop(0, len(swaps), swap, identity) if len(swaps) else identity

    return map_batch(permute, pivots.shape[:-1], pivots)


@register_decomposition("custom_linear_solve")
def decompose_linear_solve(*operands: jax.Array, const_lengths: Any, jaxprs: Any) -> Any:
    """The operands are the constants of four functions, of which the third solves, and then b."""
    _, start, stop, end = itertools.accumulate(const_lengths)
    return core.jaxpr_as_fun(jaxprs.solve)(*operands[start:stop], *operands[end:])
