import numpy as np
import pytest

import ubjax as ub
from tests.harness import compute_proximity_reward, play


def test_discretised_tries_the_centre_of_each_cell_and_commits_to_the_nearest_to_the_peak():
    learner = ub.Discretised(ub.ExploreThenCommit(pulls=1), level=3)
    rows = np.tile([1, 1.2, -0.4], (20, 1))
    bound = learner.bind(ub.Problem(ub.Box([0, -1], [4, 1])))
    actions = play(bound, rows, pay=compute_proximity_reward, delay=1)["action"].tolist()
    grid = [[x, y] for x in (0.5, 1.5, 2.5, 3.5) for y in (-0.75, -0.25, 0.25, 0.75)]
    assert sorted(actions[:16]) == grid
    assert actions[17:] == [[1.5, -0.25]] * 3


@pytest.mark.parametrize(
    ("rounds", "dimension", "size"), [(1, 1, 1), (10**4, 1, 8), (10**6, 1, 32), (10**6, 2, 16**2)]
)
def test_the_default_net_grows_with_the_horizon(rounds, dimension, size):
    """(T / ln T)^(1 / (d + 2)) is 10.3, 41.7 and 16.4 for the last three."""
    bound = ub.Discretised().bind(ub.Problem(ub.Box.unit(dimension), max_rounds=rounds))
    assert bound.learner.problem.actions == ub.Finite(size)
