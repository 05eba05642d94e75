"""A result that stores each run once behaves as the expanded one does."""

import json
import pickle

import numpy as np
import pytest
import xarray as xr

import ubjax as ub
from tests.engine.sweeps import OPTIONS, make_arms
from ubjax.storage.compact_array import CompactArray

VALUES = [0.1, 0.5, 2]


@pytest.fixture(scope="module")
def compact():
    """It has broadcast sweeps, gaps in "a", and a sweep of the environment."""
    learners = {
        "first": ub.UCB1(ub.Sweep([2, 0.1], name="a")),
        "second": ub.UCB1(ub.Sweep(VALUES, name="b")),
        "third": ub.UCB1(ub.Sweep([0.5, 0.1], name="a")),
        "fourth": ub.UCB1(ub.Sweep(VALUES, name="c")),
    }
    env = make_arms(ub.Sweep([0.4, 0.9], name="high"))
    return ub.simulate(learners, env, record="action", **OPTIONS)


@pytest.fixture(scope="module")
def large():
    """Its 22 x 8**22 cells overflow an int64, so any expansion of them fails."""
    learners = {
        f"ucb{index}": ub.UCB1(ub.Sweep(np.arange(8) / 4 + index, name=f"sweep{index}"))
        for index in range(22)
    }
    return ub.simulate(learners, make_arms(0.4), record="action", **OPTIONS)


def test_a_write_to_the_expanded_values_raises(compact):
    with pytest.raises(ValueError, match="read-only"):
        compact.regret.values[...] = 0
    assert compact.as_numpy().copy(deep=True).regret.values.flags.writeable


@pytest.mark.parametrize("name", ["scalars", "transpose", "one run"])
def test_a_write_to_a_selection_raises_until_it_is_copied(compact, name):
    selection = (COMPACT_OPERATIONS | EXPANDING_OPERATIONS)[name](compact).regret
    with pytest.raises(ValueError, match=r"\.copy\(\)"):
        selection[...] = -1
    copy = selection.copy()
    copy[...] = -1
    assert (copy == -1).all()
    assert not (compact.regret == -1).any()


def test_each_cell_is_the_run_alone(compact):
    assert compact.regret.dims == ("learner", "high", "a", "b", "c", "seed", "round")
    expanded = compact.as_numpy()
    for name, setting in [("first", {"a": 2}), ("third", {"a": 0.5}), ("fourth", {"c": 0.5})]:
        learner = ub.UCB1(*setting.values())
        expected = ub.simulate(learner, make_arms(0.9), record="action", **OPTIONS).regret[0]
        assert (expanded.regret.sel(learner=name, high=0.9, **setting) == expected).all()
    assert expanded.action.sel(learner="first", a=0.5).isnull().all()


def assign_one_cell(result):
    result = result.copy(deep=True)
    result.regret.loc[{"learner": "second", "a": 2, "seed": 3}] = -1
    result["reward"] /= 2
    return result


COMPACT_OPERATIONS = {
    "scalars": lambda result: result.sel(high=0.9, round=200),
    "one list": lambda result: result.sel(learner=["fourth", "first"]),
    "lists and slices": lambda result: result.isel(a=[2, 0, 0], seed=[5, 1], b=slice(None, 0, -1)),
    "pointwise": lambda result: result.sel(high=xr.DataArray([0.4, 0.9] * 2, dims="learner")),
    "one seed": lambda result: result.isel(seed=[2], high=[1]),
    "transpose": lambda result: result.transpose("round", "b", ..., "learner"),
    "expand_dims": lambda result: result.sel(seed=3).expand_dims("seed"),
    "arithmetic": lambda result: np.sqrt(result.astype(float) / result["round"] + result.reward),
    "where": lambda result: result.where(result.regret > 3).clip(0, 20).round(),
    "diff": lambda result: result.diff("round"),
    "concat": lambda result: xr.concat([result.isel(seed=[4]), result.isel(seed=[0, 1])], "seed"),
    "mean": lambda result: result.mean("seed"),
    "std": lambda result: result.std("seed", ddof=1, skipna=False),
    "sum": lambda result: result.sum(["seed", "round"]),
    "max": lambda result: result.max("round", skipna=False),
    "pickle": lambda result: pickle.loads(pickle.dumps(result)),
}
EXPANDING_OPERATIONS = {
    "one run": lambda result: result.sel(learner="second", a=2, b=0.5, c=2, high=0.4),
    "empty": lambda result: result.isel(a=[]),
    "pointwise seeds": lambda result: result.isel(seed=xr.DataArray([3, 1, 0], dims="b")),
    "mean over a sweep": lambda result: result.mean("a"),
    "max of a selection": lambda result: result.sel(learner=["second", "third"], high=0.4).max(),
    "min over sweeps": lambda result: result.sel(b=2).min(["learner", "high", "a", "c"]),
    "times a sweep": lambda result: result * result["b"],
    "reversed": lambda result: result.isel(b=[2, 1, 0]).drop_vars("b") - result.drop_vars("b"),
    "nonzero": lambda result: xr.Dataset({"i": ("i", np.where(result.regret.data > 3)[1])}),
    "quantile": lambda result: result.quantile([0.1, 0.9], "seed", skipna=False),
    "stack": lambda result: result.stack(cell=["a", "seed"]),
    "reindex": lambda result: result.reindex(seed=[1, 99]),
}


@pytest.mark.parametrize("name", [*COMPACT_OPERATIONS, *EXPANDING_OPERATIONS, "assignment"])
def test_an_operation_gives_what_it_does_on_the_expanded_result(compact, name):
    operation = (COMPACT_OPERATIONS | EXPANDING_OPERATIONS).get(name, assign_one_cell)
    actual = operation(compact)
    if name in COMPACT_OPERATIONS:
        assert isinstance(actual.regret.data, CompactArray)
    expected = operation(compact.as_numpy())
    xr.testing.assert_allclose(actual.as_numpy(), expected)
    assert actual.dtypes == expected.dtypes


@pytest.mark.parametrize("name", ["lists and slices", "one list", "one seed", "transpose"])
def test_a_selection_is_saved_and_loaded(compact, name, tmp_path):
    selection = COMPACT_OPERATIONS[name](compact).rename(action="an/action")
    selection = selection.assign_coords(error=selection.regret.mean("seed"))
    ub.save(selection, tmp_path / "result.nc")
    xr.testing.assert_identical(ub.load(tmp_path / "result.nc").as_numpy(), selection.as_numpy())


def test_a_file_holds_only_the_selected_runs(compact, tmp_path):
    ub.save(compact.sel(learner=["second", "fourth"], high=0.9), tmp_path / "result.nc")
    stored = xr.load_dataset(tmp_path / "result.nc")
    runs = sum(stored[name] for name in stored if name.startswith("offset."))
    assert stored.regret.shape == (6, 8, 4)
    np.testing.assert_array_equal(
        stored.regret.sel({"regret.run": runs.sel(learner="fourth", a=2, b=2)}),
        compact.regret.sel(learner="fourth", high=0.9, a=2, b=2),
    )


def test_sweeps_add_up_in_memory_and_on_disk(large, tmp_path):
    run_count = 22 * 8
    assert large.regret.data.runs.size == run_count * 8 * 4
    assert large.nbytes < 2**18
    assert "sweep21" in repr(large)
    ub.save(large, tmp_path / "result.nc")
    assert (tmp_path / "result.nc").stat().st_size < 2**19
    assert ub.load(tmp_path / "result.nc").identical(large)
    assert not (large + 1).equals(large)
    ub.to_csv(large.isel(learner=[0, 21]), tmp_path / "result.csv")
    assert len((tmp_path / "result.csv").read_text().splitlines()) == 1 + 16 * 8 * 4
    with pytest.raises(MemoryError, match=r"first select a learner with \.sel"):
        _ = large.regret.values


@pytest.mark.slow
def test_a_large_sweep_is_reported(large, tmp_path, monkeypatch):
    monkeypatch.setattr("ubjax.analysis.report.render_figure", lambda *_, **__: b"")
    expected = ub.simulate(ub.UCB1(21.5), make_arms(0.4), record="action", **OPTIONS)
    selection = large.isel(learner=[0, 21])
    row = ub.summarize(selection).loc["ucb21, sweep21=21.5"]
    assert row["regret"] == ub.summarize(expected)["regret"].item()
    ub.report(selection, tmp_path / "report.html")
    assert "Sweep of ucb21" in (tmp_path / "report.html").read_text("utf-8")


def test_one_name_with_different_values_adds_up():
    learners = {f"ucb{index}": ub.UCB1(ub.Sweep([index, index + 0.5])) for index in range(6)}
    result = ub.simulate(learners, make_arms(0.4), record="action", **OPTIONS)
    assert result.regret.shape == (6, 12, 8, 4)
    assert result.regret.data.runs.shape[-1] == 12 + 1  # The last is NaN.
    assert len(ub.summarize(result)) == len(json.loads(result.backends)) == 12
