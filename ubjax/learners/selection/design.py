"""John's exploration of a finite set of vectors, computed as the G-optimal design."""

import numpy as np

DEFAULT_TOLERANCE = 1e-4
# After each coordinate is scaled, a direction with a smaller relative singular value is treated as
# float32 rounding. Omitting it changes a mean reward by about this much times its coefficient.
_MIN_RELATIVE_SINGULAR_VALUE = 1e-6
# The total weight that is added to a basis, so that the initial covariance is invertible.
_INITIAL_BASIS_WEIGHT = 1e-3


def project_on_span(vectors: np.ndarray) -> np.ndarray:
    """Returns `vectors` [n, d] in a basis of their span: [n, rank], with orthonormal columns."""
    scales = abs(vectors).max(0, initial=0)
    scaled = vectors[:, scales > 0] / scales[scales > 0]
    basis, singular_values, _ = np.linalg.svd(scaled, full_matrices=False)
    threshold = _MIN_RELATIVE_SINGULAR_VALUE * singular_values.max(initial=0)
    return basis[:, singular_values > threshold]


def compute_optimal_design(
    vectors: np.ndarray,
    initial_design: np.ndarray | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
) -> np.ndarray:
    """Computes a G-optimal design, by the Frank-Wolfe method with away steps.

    The leverage of a vector a under a design p is a^T E_p[a a^T]^-1 a. By Kiefer and Wolfowitz's
    theorem, the largest leverage is at least d. Each step moves weight to the vector with the
    largest leverage, or away from the vector in the support with the smallest.

    Args:
        vectors: [n, d], of rank d.
        initial_design: [n] weights to start from.
        tolerance: the relative amount by which a leverage may exceed d.

    Returns:
        [n] probabilities, under which no leverage exceeds d (1 + tolerance).
    """
    from scipy import linalg

    count, dimension = vectors.shape
    if dimension == 0:
        return np.ones(count) / count
    if dimension == 1:
        return (np.arange(count) == abs(vectors).argmax()) * 1.0
    design = np.zeros(count) if initial_design is None else initial_design.copy()
    _, pivots = linalg.qr(vectors.T, mode="r", pivoting=True)
    design[pivots[:dimension]] += _INITIAL_BASIS_WEIGHT / dimension
    design /= design.sum()
    inverse = np.linalg.inv((vectors.T * design) @ vectors)
    leverages = np.sum(vectors @ inverse * vectors, 1)
    while True:
        largest = leverages.argmax()
        smallest = np.where(design > 0, leverages, np.inf).argmin()
        excess = leverages[largest] - dimension
        if excess <= tolerance * dimension:
            return design
        index = largest if excess >= dimension - leverages[smallest] else smallest
        leverage = leverages[index]
        min_step = -design[index] / (1 - design[index])  # sets its weight to 0
        best_step = (leverage / dimension - 1) / (leverage - 1) if leverage > 1 else min_step
        step = max(best_step, min_step)
        design *= 1 - step
        design[index] = design[index] + step if step > min_step else 0
        # Sherman and Morrison's formula for the rank-one update.
        direction = inverse @ vectors[index]
        coefficient = step / (1 - step + step * leverage)
        inverse = (inverse - coefficient * np.outer(direction, direction)) / (1 - step)
        leverages = (leverages - coefficient * (vectors @ direction) ** 2) / (1 - step)
