"""`plot.mixture`."""

import json

import numpy as np
import pytest
import xarray as xr

import ubjax as ub

LABELS = {"model_weights": ["_linear", "$tree_{"], "personalisation": ["few", "some", "many"]}


@pytest.fixture
def result():
    """The learner "plain" has no diagnostics, and NaN pads the mixture's two model weights."""
    weights, personalisation = np.full((2, 2, 2, 3, 3), np.nan)
    weights[1, ..., :2] = [0.25, 0.75]
    personalisation[1, ..., 1] = [[0.25], [0.75]]
    coordinates = {"learner": ["plain", "mixture"], "seed": [3, 7], "round": [1, 2, 3]}
    variables = {
        "model_weights": ([*coordinates, "model_weights_0"], weights),
        "personalisation": ([*coordinates, "personalisation_0"], personalisation),
    }
    return xr.Dataset(
        variables, coordinates, {"diagnostic_labels": json.dumps({"mixture": LABELS})}
    )


def read_legends(axes):
    return [[text.get_text() for text in ax.get_legend().get_texts()] for ax in axes]


def test_labels_are_shown_verbatim_and_seeds_are_averaged(result):
    upper, lower = ub.plot.mixture(result)
    upper.figure.canvas.draw()
    assert upper.get_title() == "mixture, mean of 2 seeds"
    assert read_legends([upper, lower]) == [["$tree_{", "_linear"], ["some"]]
    np.testing.assert_array_equal(lower.lines[0].get_ydata(), 0.5)
    np.testing.assert_array_equal(ub.plot.mixture(result, seed=7)[1].lines[0].get_ydata(), 0.75)


def test_a_result_without_labels_gets_numbers(result):
    assert read_legends(ub.plot.mixture(result.drop_attrs())) == [["1", "0"], ["1"]]


def test_a_learner_without_weights_is_rejected(result):
    with pytest.raises(ValueError, match="'plain' has no model_weights"):
        ub.plot.mixture(result, learner="plain")
