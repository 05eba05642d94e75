"""Quantities, identifiers, codes and times are distinguished."""

import datetime

import numpy as np
import pandas as pd
import pytest

import ubjax as ub

ROW_COUNT = 120
RNG = np.random.default_rng(0)
DISTINCT_INTEGERS = RNG.choice(5000, ROW_COUNT, replace=False)


def make_frame(name, values):
    column = pd.Series(values).iloc[np.arange(ROW_COUNT) % len(values)].reset_index(drop=True)
    return pd.DataFrame({name: column, "label": np.arange(ROW_COUNT) % 2})


def read_column(name, values, **options):
    return ub.envs.Classification.from_frame(make_frame(name, values), "label", **options)


QUANTITY_NAMES = (
    "paid PAID amount_paid valid grid humid bid uric_acid width idle_time idleTime rows_sold rows "
    "row_count identity_score price_index atomic_number number lines_of_code zip_population"
)
IDENTIFIER_NAMES = "id ID user_id customerID CustomerId customerid id_client order_no Invoice# sku"


@pytest.mark.parametrize("name", QUANTITY_NAMES.split())
def test_quantity_is_a_number_whatever_its_name_contains(name):
    for values in (DISTINCT_INTEGERS, np.sort(DISTINCT_INTEGERS), [3, 5, 9]):
        assert read_column(name, values).reading.features == (name,)


@pytest.mark.parametrize("name", [*IDENTIFIER_NAMES.split(), "index", "row", "level_0", "No."])
def test_unique_identifier_is_dropped_unless_kept(name):
    assert read_column(name, DISTINCT_INTEGERS).reading.features == ()
    assert read_column(name, DISTINCT_INTEGERS, keep=name).reading.features == (name,)


def test_ambiguous_name_is_an_identifier_if_the_values_are_consecutive():
    assert read_column("mouseid", 100 + RNG.permutation(ROW_COUNT)).reading.features == ()


@pytest.mark.parametrize(
    "name",
    [
        "zip",
        "ZIP5",
        "zipcode",
        "Postal Code",
        "postcode",
        "PLZ",
        "zip_cd",
        "store_id",
        "storeNumber",
    ],
)
def test_repeated_codes_are_categories(name):
    env = read_column(name, [94305, 10001, 60614])
    assert env.reading.features == tuple(f"{name}={code}" for code in (10001, 60614, 94305))
    assert env.features[:3].tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 0]]


def test_codes_with_missing_values_are_the_same_in_a_frame_and_a_file(tmp_path):
    frame = make_frame("zip", [94305, None, 10001])
    frame.to_csv(tmp_path / "table.csv", index=False)
    for env in (
        ub.envs.Classification.from_frame(frame, "label"),
        ub.envs.Classification.from_file(tmp_path / "table.csv", "label"),
    ):
        assert env.reading.features == ("zip is missing", "zip=10001", "zip=94305")


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("area", ["02138", "94305"], ("area=02138", "area=94305")),
        ("zip", ["02138-1234", "94305"], ("zip=02138-1234", "zip=94305")),
        ("area", ["0", "10", "0.5"], ("area",)),
        ("age", [f"{age:02}" for age in range(90)], ("age",)),
        ("error_code", ["0.25", "3"], ("error_code",)),
    ],
)
def test_leading_zeros_in_a_file_mark_codes(tmp_path, name, cells, expected):
    make_frame(name, cells).to_csv(tmp_path / "table.csv", index=False)
    env = ub.envs.Classification.from_file(tmp_path / "table.csv", "label")
    assert env.reading.features == expected


@pytest.mark.parametrize(
    "values",
    [
        ["08:00", "12:00", "18:00"],
        ["08:00-12:00", "12:00-18:00", "18:00-22:00"],
        ["01/03/2024", "02/03/2024", "03/03/2024"],
        [datetime.time(hour) for hour in (8, 12, 18)],
        pd.date_range("2024-03-01", periods=3),
        pd.date_range("2024-03-01", periods=3, tz="UTC"),
    ],
)
def test_few_repeated_times_are_categories(values):
    np.testing.assert_array_equal(read_column("slot", values).features[:3], np.eye(3))


@pytest.mark.parametrize("time_format", ["%H:%M", "%H:%M:%S", "%I:%M %p"])
def test_many_times_of_day_are_seconds_since_midnight(time_format):
    times = pd.date_range("2024-03-01", periods=96, freq="15min").strftime(time_format)
    env = read_column("slot", [*times, None], scale=False)
    assert env.reading.features == ("slot", "slot is missing")
    assert env.features[:96, 0].tolist() == list(range(0, 86400, 900))
