import numpy as np
import pytest

import ubjax as ub
from tests.reference.hedge import compute_max_leverage
from ubjax.learners.selection.design import compute_optimal_design, project_on_span


def sample_normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


# Degenerate or ill-conditioned sets of vectors, each with its rank.
DEGENERATE = {
    "duplicates": (np.repeat(sample_normal(5, 3), 4, 0), 3),
    "near duplicates": (np.repeat(sample_normal(8, 3), 4, 0) + 1e-3 * sample_normal(32, 3), 3),
    "some zeros": (np.vstack([np.zeros((3, 3)), sample_normal(6, 3)]), 3),
    "only zeros": (np.zeros((3, 2)), 0),
    "one dimension": (np.array([[1.0], [-3.0], [3.0], [0.0]]), 1),
    "one action": (np.array([[1.0, 2.0]]), 1),
    "a plane": (sample_normal(12, 2) @ sample_normal(2, 5), 2),
    "nearly collinear": (1 + 1e-4 * sample_normal(20, 4), 4),
    "different scales": (sample_normal(20, 3) * [1e-4, 1, 1e4], 3),
    "powers": (np.vander(np.linspace(-1, 1, 33), 5), 5),
}


@pytest.mark.parametrize(
    ("vectors", "rank"),
    [*DEGENERATE.values(), (sample_normal(2000, 30), 30)],
    ids=[*DEGENERATE, "large"],
)
def test_the_design_meets_the_kiefer_wolfowitz_condition(vectors, rank):
    design = compute_optimal_design(project_on_span(vectors))
    assert design.min() >= 0
    assert design.sum() == pytest.approx(1)
    assert compute_max_leverage(vectors, design) == pytest.approx(rank, rel=1e-4)


def test_the_design_for_a_quadratic_is_uniform_on_the_endpoints_and_the_midpoint():
    design = compute_optimal_design(np.vander(np.linspace(-1, 1, 9), 3))
    np.testing.assert_allclose(design, np.array([1, 0, 0, 0, 1, 0, 0, 0, 1]) / 3, atol=1e-3)


def test_float32_rounding_adds_no_dimension():
    plane = (sample_normal(12, 2) @ sample_normal(2, 5)).astype(np.float32).astype(float)
    assert project_on_span(plane).shape == (12, 2)


def bind_droppable(vectors):
    problem = ub.Problem(ub.Finite(len(vectors)))
    return ub.GeometricHedge(vectors).extended(1, droppable=True).bind(problem)


def assert_optimal_without(action, learner, vectors, tolerance):
    subset = learner.subset_without[action]
    remaining = np.delete(vectors, action, 0)
    design = learner.geometry.design[subset]
    rank = learner.geometry.rank[subset]
    assert design[action] == 0
    assert design.sum() == pytest.approx(min(len(remaining), 1))
    if len(remaining):
        assert compute_max_leverage(remaining, np.delete(design, action)) == pytest.approx(
            rank, tolerance
        )


@pytest.mark.parametrize("vectors", [vectors for vectors, _ in DEGENERATE.values()], ids=DEGENERATE)
def test_the_condition_holds_without_any_one_action(vectors):
    learner = bind_droppable(vectors)
    for action in range(len(vectors)):
        assert_optimal_without(action, learner, vectors, 1e-4)


def test_a_large_droppable_set_uses_a_coarser_tolerance():
    vectors = sample_normal(300, 24)
    learner = bind_droppable(vectors)
    assert compute_max_leverage(vectors, learner.geometry.design[0]) == pytest.approx(24, 1e-4)
    for action in np.argsort(learner.geometry.design[0])[-5:]:
        assert_optimal_without(action, learner, vectors, 1e-2)


def test_a_droppable_set_over_the_memory_limit_is_rejected(monkeypatch):
    monkeypatch.setattr("ubjax.learners.selection.geometric_hedge.MAX_STORED_ELEMENTS", 100)
    with pytest.raises(ub.UnsuitableProblemError, match="5 actions of rank 5 need 125"):
        bind_droppable(np.eye(5))
