"""`plot.timeline` and `plot.diagnostics`."""

import json

import numpy as np
import pytest
import xarray as xr

import ubjax as ub

ROUNDS = [10, 20, 30]
NAN = np.nan
GAP_LABELS = ["learner 0", "learner 1", "copy", "candidate"]
PHASES = ["estimating", "exploiting", "fallen back"]
LABELS = {
    "corral": {"rho": ["learner 0", "learner 1", "learner 2"]},
    "arbe": dict.fromkeys(["rho", "active"], GAP_LABELS[:2]),
    "both": {"rho": GAP_LABELS, "active": GAP_LABELS[:2], "phase": PHASES},
}


@pytest.fixture
def result():
    """As `simulate` lays it out, with NaN for what a learner lacks. Seed 7 has twice the gap."""
    runs = {
        "plain": {},
        "corral": {"rho": [[0.5, 0.25, 0.25, NAN]] * 3},
        "arbe": {"rho": [[0.75, 0.25, NAN, NAN]] * 3, "active": [[1, 1]] * 3},
        "both": {
            "phase": [0, 1, 2],
            "active": [[1, 1], [0, 1], [0, 1]],
            "rho": [[0.5, 0.25, 0.25, 0], [0, 0, 0.125, 0.875], [0, 1, 0, 0]],
            "candidate": [0, 5, 5],
            "gap": [0, 0.25, 0.25],
        },
    }
    variables = {}
    for name, template in runs["both"].items():
        values = np.array(
            [[run.get(name, np.multiply(template, NAN))] * 2 for run in runs.values()]
        )
        variables[name] = ("learner", "seed", "round", f"{name}_0")[: values.ndim], values
    variables["gap"][1][:, 1] *= 2
    attributes = {"diagnostic_labels": json.dumps(LABELS)}
    coordinates = {"learner": list(runs), "seed": [3, 7], "round": ROUNDS}
    return xr.Dataset(variables, coordinates, attributes)


def get_tick_labels(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


def read_panels(axes):
    """Each panel's line, or the labels of its bands."""
    return {
        ax.get_ylabel(): [band.get_label() for band in ax.collections]
        or ax.lines[0].get_ydata().tolist()
        for ax in axes
    }


ARBE_GAP = {
    "phase": [0, 1, 2],
    "active learners": [2, 1, 1],
    "rho": GAP_LABELS,
    "candidate": [0, 5, 5],
    "gap estimate": [0, 0.5, 0.5],
}
PANELS = {
    "both": ARBE_GAP,
    "arbe": {"active learners": [2, 2, 2], "rho": ["learner 0", "learner 1"]},
    "corral": {"rho": ["learner 0", "learner 1", "learner 2"]},
}


@pytest.mark.parametrize("learner", PANELS)
def test_each_selector_gets_its_own_panels_even_after_saving_or_selecting(
    result, learner, tmp_path
):
    ub.save(result, tmp_path / "result.nc")
    for axes in (
        ub.plot.timeline(ub.load(tmp_path / "result.nc"), learner=learner, seed=7),
        ub.plot.timeline(result.sel(learner=learner, seed=7)),
    ):
        assert read_panels(axes) == PANELS[learner]
        assert axes[0].get_title() == f"{learner}, seed 7"


def test_by_default_it_draws_the_first_learner_with_the_most_diagnostics(result):
    assert ub.plot.timeline(result)[0].get_title() == "both, seed 3"
    assert ub.plot.timeline(result.drop_sel(learner="both"))[0].get_title() == "arbe, seed 3"


def test_labels_come_from_the_result_whatever_else_was_recorded(result):
    assert read_panels(ub.plot.timeline(result[["rho"]], learner="both")) == {"rho": GAP_LABELS}
    assert get_tick_labels(ub.plot.timeline(result)[0]) == PHASES


def test_a_result_without_labels_gets_numbers(result):
    phase, _, rho, *_ = ub.plot.timeline(result.drop_attrs())
    assert read_panels([rho]) == {"rho": ["0", "1", "2", "3"]}
    assert {"0", "1", "2"} <= set(get_tick_labels(phase))


def test_a_single_round_can_be_drawn(result):
    assert read_panels(ub.plot.timeline(result.sel(round=20)))["candidate"] == [5]


def test_an_error_names_what_is_missing(result):
    with pytest.raises(ValueError, match="the learner 'plain' has none of"):
        ub.plot.timeline(result, learner="plain")
    with pytest.raises(ValueError, match="has no seed 0"):
        ub.plot.timeline(result, seed=0)
    with pytest.raises(ValueError, match=r"holds none of .* see simulate\(record"):
        ub.plot.timeline(result[[]])


def test_diagnostics_finds_the_learner_that_has_them_and_labels_their_values():
    env = ub.envs.Contextual(ub.envs.processes.FiniteSupport(3), ub.envs.mechanisms.RandomBest())
    learners = {"uniform": ub.Uniform(), "rule": ub.UniversalRule.preset()}
    names = ["category", "period", "purpose", "strategy"]
    result = ub.simulate(learners, env, horizon=60, seeds=[3, 9], record=names)
    axes = ub.plot.diagnostics(result, seed=9)
    assert axes[0].get_title() == "rule, seed 9"
    for ax, name in zip(axes, names, strict=True):
        assert ax.get_ylabel() == name
        np.testing.assert_array_equal(ax.lines[0].get_ydata(), result[name][1, 1])
    labels = json.loads(result.diagnostic_labels)["rule"]["purpose"]
    assert get_tick_labels(axes[2])[-3:] == labels
    warm_up = result.assign(purpose=result["purpose"] * 0 - 1)
    assert get_tick_labels(ub.plot.diagnostics(warm_up, "purpose")[0]) == ["-1", *labels]
    with pytest.raises(ValueError, match="no seed 4"):
        ub.plot.diagnostics(result, seed=4)
