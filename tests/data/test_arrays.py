"""Feature arrays that are sparse, or that float32 cannot hold as they are."""

import dataclasses

import numpy as np
import pytest
from scipy import sparse

import ubjax as ub
from ubjax.envs import Classification

ROW_COUNT = 600
RNG = np.random.default_rng(0)
FEATURES, FRACTIONS = RNG.random((ROW_COUNT, 2)), RNG.random(ROW_COUNT)
LABELS = 1 * (FEATURES[:, 0] > 0.5)


def record_actions(learner, env):
    options = {"seeds": 1, "record": ["action"], "rounds": "all"}
    return ub.simulate(learner, env, horizon=ROW_COUNT, **options).action.values.ravel()


def run_float64_linucb(features, first_action):
    """By QR factorisation, which needs no subtraction of large numbers."""
    factors, totals = [np.eye(3), np.eye(3)], np.zeros((2, 3))
    for round_index, (row, label) in enumerate(zip(features, LABELS, strict=True)):
        bounds = []
        for factor, total in zip(factors, totals, strict=True):
            whitened = np.linalg.solve(factor.T, row)
            bounds.append(whitened @ np.linalg.solve(factor.T, total) + np.linalg.norm(whitened))
        action = np.argmax(bounds) if round_index else first_action
        factors[action] = np.linalg.qr(np.vstack([factors[action], row]), mode="r")
        totals[action] += row * (action == label)
        yield action


@pytest.mark.parametrize(
    ("origin", "span"),
    [(1.7e9, 60), pytest.param(1.7e9, 3e7, marks=pytest.mark.slow), (1.7e18, 3e16)],
)
def test_linucb_with_a_timestamp_column_matches_float64(origin, span):
    features = np.c_[FEATURES, origin + span * FRACTIONS]
    actions = record_actions(ub.LinUCB(), Classification(features, LABELS, order="given"))
    assert actions.tolist() == list(run_float64_linucb(features, actions[0]))


def test_linucb_with_an_undeclared_timestamp_range_loses_few_rounds():
    class Unbounded(Classification):
        @property
        def problem(self):
            return dataclasses.replace(self.known_problem, features=ub.Box.unbounded(3))

    features = np.c_[FEATURES, 1.7e9 + 3e7 * FRACTIONS]
    actions = record_actions(ub.LinUCB(), Unbounded(features, LABELS, order="given"))
    expected = np.fromiter(run_float64_linucb(features, actions[0]), int)
    assert np.sum(actions != LABELS) <= np.sum(expected != LABELS) + 8


def test_signal_within_one_minute_survives_the_cast_to_float32():
    labels, seconds = FRACTIONS > 0.3, 60 * FRACTIONS[:, None]
    envs = [Classification(origin + seconds, labels, order="given") for origin in (0, 1.7e9)]
    expected, actual = (record_actions(ub.LogisticUCB(), env) for env in envs)
    np.testing.assert_array_equal(actual, expected)
    assert np.mean(actual == labels) > 0.9
    np.testing.assert_array_equal(envs[1].features, 1.7e9 + seconds)


def test_only_unresolvable_coordinates_are_recentred():
    ordinary = ub.Box([2023, 1, 0, 1e9], [2024, 1, 1e12, np.inf])
    assert ordinary.recentre() is ordinary
    box = ub.Box([0, -1.7e9 - 60], [1, -1.7e9]).recentre()
    assert box == box.recentre() == ub.Box([0, -30], [1, 30], offset=[0, -1.7e9 - 30])
    assert box.subtract_offset(np.array([0.5, -1.7e9 - 1])).tolist() == [0.5, 29]


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array, sparse.lil_array])
def test_sparse_matrix_equals_its_dense_form(kind):
    dense = [[0, 2], [1, 0], [0, 2]]
    for table in (
        Classification(kind(dense), [0, 1, 0]),
        ub.Log(kind(dense), [0, 1, 0], [1, 0, 1], [0.5] * 3),
    ):
        assert (table.features.tolist(), table.ids.tolist()) == (dense, [0, 1, 0])


def test_sparse_matrix_too_large_to_densify_is_rejected():
    with pytest.raises(MemoryError, match=r"dense form of features, of shape \[2, 1000000000000\]"):
        Classification(sparse.csr_array((2, 10**12)), [0, 1])
