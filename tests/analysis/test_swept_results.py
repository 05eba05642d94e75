"""The statistics, tables and plots of a result with sweeps."""

import csv
import html
import json
import re

import numpy as np
import pytest
import xarray as xr

import ubjax as ub
from tests.engine.sweeps import MARKUP_NAME, simulate_sweeps


@pytest.fixture
def swept():
    return simulate_sweeps()


def test_tables_have_a_row_for_each_setting_that_ran(swept, tmp_path):
    ub.save(swept, tmp_path / "swept.nc")
    table = ub.rank(ub.load(tmp_path / "swept.nc"))
    assert len(table) == 10
    row = table.loc["other, high=0.9, exploration=0.5"]
    assert (row["high_setting"], row["exploration"]) == (0.9, 0.5)
    final = swept.regret.sel(high=0.9, round=200).mean("seed")
    assert row["regret"] == pytest.approx(final.sel(learner="other", exploration=0.5).item())
    assert row["behind"] == pytest.approx(row["regret"] - final.min().item(), abs=1e-5)
    assert (ub.rank(swept, baseline=MARKUP_NAME)["behind"] <= 0).all()
    assert list(ub.summarize(swept.sel(high=0.4, learner="ucb")).exploration) == [0.1, 2]
    with pytest.raises(ValueError, match=r"result.sel\(high="):
        ub.plot.diagnostics(swept, "action")


@pytest.mark.usefixtures("_skip_rendering")
def test_a_renamed_or_narrowed_result_keeps_its_settings(swept, tmp_path):
    renamed = swept.assign_coords(learner=["a", "b", "c"]).sel(learner=["a", "b"])
    np.testing.assert_array_equal(ub.summarize(renamed), ub.summarize(swept)[:8])
    assert len(ub.summarize(swept[["regret"]])) == 10
    ub.report(swept.sel(learner="ucb", round=200), tmp_path / "report.html")
    assert "ucb, high=0.9, exploration=2" in (tmp_path / "report.html").read_text("utf-8")


def make_result(values, rounds=(1,), **sweeps):
    coordinates = {
        "learner": ["a"],
        **sweeps,
        "seed": range(values.shape[-2]),
        "round": list(rounds),
    }
    array = xr.DataArray(values[None], coordinates)
    attributes = {"sweeps": json.dumps({"environment": [], "learners": {"a": list(sweeps)}})}
    return xr.Dataset({"regret": array, "reward": array}, attrs=attributes)


def test_the_best_setting_is_reported_on_seeds_that_did_not_choose_it():
    result = make_result(np.array([[1.0, 1, 9, 7], [2, 2, 3, 3]])[..., None], rate=[0.1, 0.2])
    columns = ["rate", "regret", "tuning"]
    assert ub.tune(result)[columns].values.tolist() == [[0.1, 8, 1]]
    assert ub.tune(result, seeds=[2])[columns].values.tolist() == [[0.2, 7 / 3, 3]]
    assert ub.tune(result, "reward")[["rate", "reward"]].values.tolist() == [[0.2, 3]]
    assert ub.tune(result, seeds=3)[columns].values.tolist() == [[0.2, 3, 7 / 3]]
    with pytest.raises(ValueError, match="others to report"):
        ub.tune(result, seeds=range(4))


def test_tails_and_exponents_by_hand():
    rounds, scales = np.array([1, 100, 200, 700, 1000]), np.arange(1.0, 41)
    result = make_result(scales[:, None] * np.maximum(rounds, 100) ** 0.5 / 1000**0.5, rounds)
    np.testing.assert_allclose(ub.tails(result, quantiles=[0.5, 1]), [[20.5, 40, 39.5, 40]])
    np.testing.assert_allclose(ub.tails(result, "reward", quantiles=[0]), [[1, 1.5, 1]])
    np.testing.assert_allclose(ub.exponents(result), 0.5)
    assert ub.exponents(result, start=1)["exponent"].item() < 0.4
    steps = ub.plot.distribution(result).lines[0].get_xydata()
    np.testing.assert_allclose(steps, np.c_[scales[::-1], scales / 40])


def test_sweep_plots_show_the_means(swept):
    final = swept.regret.sel(learner="ucb", round=200).mean("seed").dropna("exploration")
    np.testing.assert_allclose(
        ub.plot.sweep(swept, learner="ucb").images[0].get_array(), final, 1e-6
    )
    line = ub.plot.sweep(swept.sel(high=0.9)).lines[0]
    np.testing.assert_allclose(line.get_xydata(), np.c_[[0.1, 2], final[1]], 1e-6)
    with pytest.raises(ValueError, match="give learner="):
        ub.plot.sweep(swept)


@pytest.mark.usefixtures("_skip_rendering")
def test_names_are_escaped_in_every_format(swept, tmp_path):
    ub.to_csv(swept, tmp_path / "result.csv")
    with open(tmp_path / "result.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 10 * 8 * 4
    assert (rows[-1]["learner"], rows[-1]["exploration"]) == (f"'{MARKUP_NAME}", "")
    coordinates = {key: float(rows[37][key]) for key in ("high", "exploration", "seed", "round")}
    assert np.float32(rows[37]["regret"]) == swept.regret.sel(
        learner=rows[37]["learner"], **coordinates
    )

    ub.report(swept, tmp_path / "report.html", title=MARKUP_NAME, parts=tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page
    assert f"<h1>{html.escape(MARKUP_NAME)}</h1>" in page
    assert {source[:5] for source in re.findall(r'(?:src|href)="([^"]*)"', page)} == {"data:"}
    assert (
        r"\<script\>alert(1)\</script\> \$a_b\$ \| 50% \& \*c\*"
        in (tmp_path / "ranking.md").read_text()
    )
    assert r"\$a\_b\$ \textbar{} 50\% \& *c*" in (tmp_path / "ranking.tex").read_text()


@pytest.mark.slow
def test_figures_with_markup_names_render_in_every_format(swept, tmp_path):
    ub.report(swept, tmp_path / "report.html", title=MARKUP_NAME, parts=tmp_path)
    for extension, start in {"png": b"\x89PNG", "pdf": b"%PDF", "svg": b"<?xml"}.items():
        assert (tmp_path / f"sweep-1.{extension}").read_bytes().startswith(start)
