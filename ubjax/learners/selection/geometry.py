"""The linear algebra of Geometric Hedge, on a few subsets of one list of action vectors."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from ubjax.core.module import Module
from ubjax.learners.selection.design import (
    DEFAULT_TOLERANCE,
    compute_optimal_design,
    project_on_span,
)
from ubjax.numerics.sums import dot

# If subsets * actions * rank^2 exceeds this, all designs but the first use `_COARSE_TOLERANCE`.
_MAX_PRECISE_COST = 2**24
_COARSE_TOLERANCE = 1e-2
# A larger table of products would not stay in a second-level cache.
_MAX_PRODUCT_COUNT = 2**16


class Geometry(Module):
    """Each subset's optimal design, and its vectors whitened by that design's covariance.

    However ill-conditioned the original vectors are, a distribution that gives weight gamma to the
    design then has a covariance with eigenvalues from gamma to d. Every field has a leading axis of
    subsets, which `get_subset` removes.
    """

    vectors: np.ndarray  # [N, d]; 0 for actions outside the subset and coordinates beyond its rank
    design: np.ndarray  # [N]
    rank: np.ndarray  # [] float
    products: np.ndarray | None  # [d (d + 1) / 2, N]: the upper triangle of each a a^T
    coordinates: np.ndarray | None  # [d, N]: `vectors` transposed, if there are `products`

    @classmethod
    def for_subsets(cls, vectors: np.ndarray, subsets: Sequence[np.ndarray]) -> Geometry:
        """Takes `vectors` [N, d] and masks [N]. The first mask's design initialises the others."""
        projections = [project_on_span(vectors[subset]) for subset in subsets]
        ranks = np.array([projection.shape[1] for projection in projections])
        whitened = np.zeros((len(subsets), len(vectors), max(ranks.max(), 1)))
        designs = np.zeros(whitened.shape[:2])
        is_expensive = whitened.size * ranks.max() > _MAX_PRECISE_COST
        tolerance = _COARSE_TOLERANCE if is_expensive else DEFAULT_TOLERANCE
        for index, (subset, projection) in enumerate(zip(subsets, projections, strict=True)):
            if index == 0:
                design = _compute_first_design(projection.tobytes(), projection.shape)
            else:
                design = compute_optimal_design(projection, designs[0, subset], tolerance)
            designs[index, subset] = design
            factor = np.linalg.cholesky((projection.T * design) @ projection)
            whitened[index, subset, : ranks[index]] = np.linalg.solve(factor, projection.T).T
        products = _tabulate_products(whitened)
        coordinates = None if products is None else np.ascontiguousarray(whitened.mT)
        return cls(whitened, designs, ranks * 1.0, products, coordinates)

    def get_subset(self, index: Any) -> Geometry:
        """Returns the geometry of subset `index`, without the leading axis."""
        return jax.tree.map(lambda values: jnp.asarray(values)[index], self)

    def compute_quadratic_forms(
        self, probabilities: jax.Array, action: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Returns a^T S^-1 a and a^T S^-1 b for every vector a of one subset.

        S is the covariance under `probabilities`, and b is the vector of `action`.
        """
        chex.assert_rank([self.vectors, probabilities, action], [2, 1, 0])
        # Ones on the diagonal beyond the rank make S invertible, and multiply only zeros.
        is_padding = jnp.arange(self.vectors.shape[1], dtype=jnp.int32) >= self.rank
        padding = jnp.diag(is_padding).astype(float)
        if self.products is None:
            covariance = dot(self.vectors.T, probabilities[:, None] * self.vectors)
            inverse = _invert_positive_definite(covariance + padding)
            leverages = jnp.sum(dot(self.vectors, inverse) * self.vectors, 1)
            return leverages, dot(self.vectors, dot(inverse, self.vectors[action]))
        # Both sums are linear in the products, of which symmetry leaves half.
        covariance = _unpack_symmetric(dot(self.products, probabilities), len(padding))
        inverse = _invert_positive_definite(covariance + padding)
        leverages = dot(_pack_quadratic_form(inverse), self.products)
        return leverages, dot(dot(self.vectors[action], inverse), self.coordinates)


@functools.lru_cache(maxsize=8)
def _compute_first_design(vector_bytes: bytes, shape: tuple[int, int]) -> np.ndarray:
    """Cached, as each `simulate` binds its learners again, and this can take longer than a run."""
    return compute_optimal_design(np.frombuffer(vector_bytes).reshape(shape))


def _tabulate_products(vectors: np.ndarray) -> np.ndarray | None:
    """None if the table is large, or if there are subsets, as each seed would gather its own."""
    subset_count, action_count, dimension = vectors.shape
    if subset_count > 1 or action_count * math.comb(dimension + 1, 2) > _MAX_PRODUCT_COUNT:
        return None
    rows, columns = np.triu_indices(dimension)
    left: np.ndarray = vectors.mT[:, rows]
    right: np.ndarray = vectors.mT[:, columns]
    products = left * right
    return np.ascontiguousarray(products)


def _unpack_symmetric(triangle: jax.Array, size: int) -> jax.Array:
    """The symmetric matrix whose upper triangle, row by row, is `triangle`."""
    indices = np.zeros((size, size), np.int32)
    indices[np.triu_indices(size)] = np.arange(len(triangle))
    return triangle[np.maximum(indices, indices.T)]


def _pack_quadratic_form(matrix: jax.Array) -> jax.Array:
    """The coefficient of a[i] a[j] in a^T `matrix` a, for each i <= j."""
    rows, columns = np.triu_indices(len(matrix))
    coefficients = jnp.where(np.eye(len(matrix), dtype=bool), matrix, matrix + matrix.T)
    return coefficients.ravel()[rows * len(matrix) + columns]


def _invert_positive_definite(matrix: jax.Array) -> jax.Array:
    """Gauss-Jordan elimination, which needs no pivoting for a positive definite matrix."""
    indices = jnp.arange(len(matrix))

    def eliminate_column(pivot: jax.Array, matrix: jax.Array) -> jax.Array:
        row = matrix[pivot]
        unit = (indices == pivot).astype(matrix.dtype)
        # The matrix stays symmetric, except for the sign between eliminated and remaining indices.
        column = jnp.where(indices < pivot, -row, row)
        return matrix - jnp.outer(column - unit, (row + unit) / matrix[pivot, pivot])

    return jax.lax.fori_loop(0, len(matrix), eliminate_column, matrix)
