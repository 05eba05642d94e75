import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import ubjax as ub
from tests import kernels
from tests.models.helpers import PROBLEM, fit, make_history
from ubjax import models


def list_points(index):
    """The points in a `NeighbourIndex`, [n, d]."""
    entries = np.swapaxes(index.pages, 1, 2)
    return entries[entries[..., -1] > 0][:, :-3]


def test_the_search_finds_most_nearest_neighbours_and_loses_few_rounds():
    x, *feedback = make_history(6200, dimension=4)
    bound = models.Neighbours().bind(ub.Problem(ub.Finite(3), ub.Box.unit(4)))
    index, _ = fit(bound, x[:6000], *(column[:6000] for column in feedback))
    points = list_points(index)
    queries = x[6000:] - 0.5
    assert len(np.unique(points, axis=0)) == len(points) == index.sizes.sum() > 5900

    def find_min_distance(index, point):
        pages = index.find_pages(point, jnp.ones(4), probe_count=12)
        return jnp.min(jnp.where(pages.is_filled, pages.compute_distances(jnp.ones(4)), jnp.inf))

    exact = cdist(queries, points, "sqeuclidean").min(1)
    distances = kernels.run_map(find_min_distance, (index,), (queries,))
    assert np.isclose(distances, exact, rtol=1e-4).mean() > 0.9


@pytest.mark.parametrize("stride", [1, 12], ids=["every round", "one round in twelve"])
def test_a_full_index_reuses_pages_when_the_contexts_move(stride):
    x, *feedback = make_history(6000)
    x[:3000] /= 4
    x[3000:] = 1 - x[3000:] / 4
    state, _ = fit(
        models.AdaptiveNeighbours(capacity=1024).bind(PROBLEM), x, *feedback, stride=stride
    )
    assert (list_points(state.memory) > 0).all(1).sum() > 800


def test_adaptive_neighbours_finds_the_features_that_matter():
    def compute_parity(x, action):
        return 0.1 + 0.8 * ((x[:, 1] > 0.5) ^ (x[:, 4] > 0.5))

    history = make_history(4000, compute_parity, dimension=6, action_count=1)
    bound = models.AdaptiveNeighbours().bind(ub.Problem(ub.Finite(1), ub.Box.unit(6)))
    relevance = np.exp(fit(bound, *history)[0].log_parameters[:6])
    assert relevance[[1, 4]].min() > 5 * relevance[[0, 2, 3, 5]].max()
