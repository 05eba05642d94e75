"""The rounds of `Classification`. Reading its tables is tested in tests/data."""

import math

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import ubjax as ub
from tests.envs.assertions import SAMPLE_SIZE, assert_frequencies
from tests.envs.sampling import sample_rounds
from ubjax.envs import Classification


def sample_row_indices(row_count, order, rounds, seed_count):
    env = Classification(np.arange(row_count)[:, None], np.zeros(row_count), order)
    return sample_rounds(env, rounds, seed_count)[0].features[..., 0].astype(int)


@pytest.mark.parametrize(
    "size", [1, 2, 17, *(pytest.param(count, marks=pytest.mark.slow) for count in (1024, 70_001))]
)
def test_a_shuffle_visits_each_row_once(size):
    rows = sample_row_indices(size, "shuffle", size, seed_count=3)
    np.testing.assert_array_equal(np.sort(rows), [np.arange(size)] * 3)


def test_every_order_of_a_few_rows_is_equally_likely():
    orders, order_indices = np.unique(
        sample_row_indices(5, "shuffle", 5, SAMPLE_SIZE), axis=0, return_inverse=True
    )
    assert len(orders) == math.factorial(5)
    assert_frequencies(order_indices, [1] * len(orders))


def test_consecutive_rows_of_a_long_shuffle_are_uniform_and_independent():
    first, second = sample_row_indices(1000, "shuffle", 2, SAMPLE_SIZE).T
    assert_frequencies(first, [1] * 1000)
    assert_frequencies((second - first) % 1000 - 1, [1] * 999)


def test_iid_order_draws_rows_with_replacement():
    rows = sample_row_indices(3, "iid", SAMPLE_SIZE, seed_count=1).reshape(-1, 2)
    assert_frequencies(3 * rows[:, 0] + rows[:, 1], [1] * 9)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical])
def test_action_a_is_the_label_with_index_a_in_sorted_order(container):
    env = Classification([[0], [1], [2], [3]], container(["pear", "fig", "apple", "fig"]), "given")
    _, (means,), (rewards,) = sample_rounds(env, 4)
    assert env.classes == ("apple", "fig", "pear")
    np.testing.assert_array_equal([means, rewards], [np.eye(3)[[2, 1, 0, 1]]] * 2)


def test_a_data_frame_keeps_its_row_order_and_its_exact_columns():
    frame = pd.DataFrame(
        {"user": [2**60, 2**60 + 1, 2**60], "price": 0.5, "new": True, "label": list("bab")},
        index=[5, 5, 1],
    )
    env = Classification(frame.drop(columns="label"), frame.label, "given")
    observation, (means,), _ = sample_rounds(env, 3)
    np.testing.assert_array_equal(observation.features[0], [[2.0**60, 0.5, 1]] * 3)
    np.testing.assert_array_equal(observation.context_id[0], [0, 1, 0])
    np.testing.assert_array_equal(means.argmax(1), [1, 0, 1])


def test_a_simulated_shuffle_keeps_rows_with_their_labels_and_counts_mistakes():
    env = Classification(np.arange(30)[:, None], np.arange(30) % 3)
    options = {"record": ["features", "action"], "rounds": "all"}
    result = ub.simulate(ub.Uniform(), env, horizon=30, seeds=5, **options).squeeze()
    rows = result.features.values
    np.testing.assert_array_equal(np.sort(rows), [np.arange(30)] * 5)
    assert len(np.unique(rows, axis=0)) == 5
    np.testing.assert_array_equal(result.regret, (result.action != rows % 3).cumsum("round"))


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16, ">f8", ">i4", bool])
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_equal_rows_are_found_in_any_numeric_type(dtype, container):
    features = container(np.array([[0, 1], [1, 1], [-0.0, 1]]).astype(dtype))
    assert list(ub.envs.Classification(features, [0, 1, 0]).ids) == [0, 1, 0]
