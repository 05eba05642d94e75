"""`plot.regret`."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import ubjax as ub
from tests.analysis.results import FINAL_REGRETS, NAMES


def get_band(ax, index, round):
    outline = ax.collections[index].get_paths()[0].vertices
    return np.unique(outline[outline[:, 0] == round, 1])


def test_plot_draws_the_mean_in_its_interval(result):
    ax = ub.plot.regret(result)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[2, 0.75], [4, 3]])
    np.testing.assert_allclose(
        get_band(ax, 1, 4), stats.ttest_1samp(FINAL_REGRETS[1], 0).confidence_interval()
    )


def test_plot_draws_quantiles_per_round_on_log_axes(result):
    _, existing_ax = plt.subplots()
    ax = ub.plot.regret(result, quantiles=(0.25, 0.75), per_round=True, log="xy", ax=existing_ax)
    assert ax is existing_ax
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [0.25, 0.5])
    np.testing.assert_allclose(get_band(ax, 0, 4), [1.5 / 4, 4 / 4])
    assert (ax.get_xscale(), ax.get_yscale(), ax.get_ylabel()) == ("log", "log", "regret per round")


def test_plot_overlays_bounds_on_the_scale_of_the_curves(result):
    bounds = {"_squares": lambda rounds: rounds**2, "constant": lambda rounds: 8}
    for per_round, heights in ((False, [[4, 16], [8, 8]]), (True, [[2, 4], [4, 2]])):
        ax = ub.plot.regret(result, bounds=bounds, per_round=per_round)
        np.testing.assert_allclose([line.get_ydata() for line in ax.lines[2:]], heights)
        assert [text.get_text() for text in ax.get_legend().get_texts()] == [*NAMES, *bounds]


def test_names_are_shown_verbatim_also_when_two_results_share_a_plot(result):
    ax = ub.plot.regret(result)
    ub.plot.regret(result.assign_coords(learner=["c", "d"]), ax=ax)
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [*NAMES, "c", "d"]
    assert len({line.get_color() for line in ax.lines}) == 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: ub.plot.regret(result, quantiles=(10, 90)), "pair around 0.5"),
        (lambda result: ub.plot.regret(result, log=True), "one of x, y, xy"),
    ],
)
def test_an_error_names_the_bad_argument(result, call, message):
    with pytest.raises(ValueError, match=message):
        call(result)
