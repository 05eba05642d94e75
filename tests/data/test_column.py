"""A column's operations on Arrow's buffers agree with Python's operations on strings."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ubjax as ub
from ubjax.data.arrow_strings import has_character, has_leading_zero
from ubjax.data.column import Column
from ubjax.data.columns import Columns


def test_buffer_scans_read_only_the_cells_of_a_slice():
    chunks = [["0.5", "7", None], [], ["", "0", "10"], ["", ""], ["01", "é,", ""]]
    text = pa.chunked_array(chunks, pa.large_string())
    for start in range(len(text)):
        for stop in range(start, len(text) + 1):
            cells = [cell or "" for cell in text.to_pylist()[start:stop]]
            # With `floats`, the cells are scanned, and otherwise the distinct values.
            for floats in (np.zeros(stop - start), None):
                column = Column(text[start:stop], floats)
                assert column.list_cells() == cells
                assert column.has_point == ("." in "".join(cells))
                assert has_character(column.strings, ",") == ("," in "".join(cells))
                assert has_leading_zero(column.strings) == any(c[:1] == "0" != c for c in cells)


@pytest.mark.parametrize(
    ("missing", "expected"),
    [(["NA", "?"], [np.nan, 1.5, np.nan, 2]), (["NA", "?", 2], [np.nan, 1.5, np.nan, np.nan])],
)
def test_the_option_missing_selects_the_markers_in_a_numeric_column(missing, expected):
    frame = pd.DataFrame({"x": ["NA", "1.5", "?", "2"], "other": "k"})
    np.testing.assert_array_equal(Columns(frame, missing=missing).read_typed("x"), expected)
    assert Columns(frame, missing=[]).read_typed("x").tolist() == frame["x"].tolist()


@pytest.mark.parametrize("scale", [True, False])
def test_feature_bounds_equal_the_minimum_and_maximum(scale):
    rng = np.random.default_rng(0)
    numbers = np.where(rng.random(200) < 0.1, np.nan, rng.standard_cauchy(200))
    frame = pd.DataFrame({"x": numbers, "c": rng.choice(["a", "b"], 200), "label": [0, 1] * 100})
    fitted = ub.envs.Classification.from_frame(frame, "label", scale=scale)
    for env in (
        fitted,
        ub.envs.Classification.from_frame(frame[:4], "label", encoder=fitted.encoder),
    ):
        assert env.problem.features.low == tuple(env.features.min(0))
        assert env.problem.features.high == tuple(env.features.max(0))


@pytest.mark.parametrize("dtype", [">f8", ">f4", ">i2"])
def test_big_endian_columns_are_read_as_native_ones(dtype):
    values = {"x": [3, 1, 3, 2], "zip": [7, 8, 7, 8], "constant": [5] * 4, "label": [0, 1, 1, 0]}
    frame = pd.DataFrame({name: np.array(cells, dtype) for name, cells in values.items()})
    env = ub.envs.Classification.from_frame(frame, "label")
    assert env.features.tolist() == [[1, 1, 0], [0, 0, 1], [1, 1, 0], [0.5, 0, 1]]
    assert env.ids.tolist() == [0, 1, 0, 2]
    assert env.labels.tolist() == values["label"]


@pytest.mark.filterwarnings("error")
def test_an_infinite_label_emits_no_warning():
    labels = Columns(pd.DataFrame({"label": ["1", "inf", "1"]})).read_labels("label")
    assert labels.tolist() == [1, np.inf, 1]
