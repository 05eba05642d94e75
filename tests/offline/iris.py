"""A log of the iris table, in which the true value of any policy is known."""

import numpy as np
from sklearn import datasets

import ubjax as ub

IRIS = datasets.load_iris()


def make_iris_log(rng, row_count, greediness=0.7):
    """The logging policy mostly follows the sepal width, which is a weak predictor."""
    rows = rng.integers(150, size=row_count)
    greedy_actions = np.digitize(IRIS.data[rows, 1], [2.9, 3.2])
    probabilities = (1 - greediness) / 3 + greediness * np.eye(3)[greedy_actions]
    actions = np.sum(probabilities.cumsum(1)[:, :2] < rng.random((row_count, 1)), 1)
    return ub.Log(
        IRIS.data[rows],
        actions,
        actions == IRIS.target[rows],
        probabilities[range(row_count), actions],
    )
