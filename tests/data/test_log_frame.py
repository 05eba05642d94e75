"""`Log.to_frame` reads back with no options."""

import numpy as np
import pandas as pd
import pytest

import ubjax as ub


def make_log(names, **options):
    """Only the first two of `names` are logged. A table reader would change each feature."""
    rng = np.random.default_rng(0)
    features = np.c_[np.arange(40), np.ones(40), rng.choice([10115, 80331], 40), rng.random(40)]
    actions = [names[index] for index in rng.integers(2, size=40)]
    return ub.Log(features, actions, rng.random(40), np.full(40, 0.25), names=names, **options)


def read_back(frame, route, directory):
    if route == "frame":
        return ub.Log.from_frame(frame)
    frame.to_csv(directory / "log.csv", index=route != "csv")
    if route == "pandas":
        return ub.Log.from_frame(pd.read_csv(directory / "log.csv"))
    return ub.Log.from_file(directory / "log.csv")


def assert_logs_equal(log, expected):
    assert repr(log.names) == repr(expected.names)
    assert log.reward_range == expected.reward_range
    for field in ("features", "actions", "rewards", "propensities", "ids", "mask", "policy"):
        np.testing.assert_array_equal(getattr(log, field), getattr(expected, field), field)


MASK = np.c_[np.ones((40, 2)), np.arange(40) % 2]


@pytest.mark.parametrize("route", ["frame", "csv", "csv with index", "pandas"])
@pytest.mark.parametrize(
    ("names", "options"),
    [
        ([0, 1], {}),
        (["a", "b"], {"ids": np.arange(40) % 7, "reward_range": (-1, 5)}),
        (["007", "7", "never"], {"mask": MASK}),
        (["2", "1"], {}),
        (["NA", "Y", "y", ' a,"b" '], {}),
        ([1, 2, 3], {"policy": np.arange(40) % 3 + 1}),
        ([0.5, 1.0], {"ids": np.arange(40)}),
        ([False, True], {}),
    ],
)
def test_a_log_round_trips_through_its_table(tmp_path, names, options, route):
    log = make_log(names, **options)
    assert_logs_equal(read_back(log.to_frame(), route, tmp_path), log)


def test_features_with_reserved_names_round_trip(tmp_path):
    frame = pd.DataFrame(
        {"reward": [3, 9, 4], "id": [0.5, 2, 1], "item": [0, 1, 1], "y": [0, 1, 0]}
    )
    log = ub.Log.from_frame(frame.assign(propensity=0.5), action="item", reward="y")
    assert log.features.shape == (3, 2)
    assert_logs_equal(read_back(log.to_frame(), "csv", tmp_path), log)


def test_an_edited_table_retains_its_metadata():
    log = make_log(["b", "a", "c"], ids=np.arange(40) % 7, mask=MASK, reward_range=(0, 9))
    frame = log.to_frame()[30:9:-1].drop(columns=["x0", "x1", "x2"])
    edited = ub.Log.from_frame(frame.assign(cents=100 * frame.reward))
    assert (edited.names, edited.reward_range, edited.ids.max()) == (log.names, (0, 9), 6)
    np.testing.assert_array_equal(edited.features, log.features[30:9:-1, 3:])
    np.testing.assert_array_equal(edited.mask, log.mask[30:9:-1])


def test_available_columns_are_the_mask_in_any_table():
    frame = pd.DataFrame({"available_b": [1, 1, 0], "available_a": [0, 1, 1], "action": [*"bba"]})
    log = ub.Log.from_frame(frame.assign(reward=[0, 1, 1], propensity=[1, 0.5, 1]))
    assert log.mask.tolist() == [[0, 1], [1, 1], [1, 0]]
