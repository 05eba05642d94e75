"""`ubjax demo`."""

import dataclasses

import matplotlib.image
import pytest

import ubjax as ub
from tests.cli.commands import run_command
from ubjax.cli import demo


def test_demo_runs_each_study_and_writes_its_files(tmp_path, monkeypatch):
    studies = [
        dataclasses.replace(study, learners=[ub.Uniform()], horizon=10, seed_count=2)
        for study in demo.build_studies()
    ]
    monkeypatch.setattr(demo, "build_studies", lambda: studies)
    monkeypatch.chdir(tmp_path)
    output = run_command("demo")
    for name in ("digits", "returning-users"):
        assert f"Wrote ubjax-demo/{name}.nc and ubjax-demo/{name}.png" in output
        assert ub.load(f"ubjax-demo/{name}.nc").horizon == 10


@pytest.mark.slow
def test_demo_writes_what_it_prints_and_its_conclusions_hold(tmp_path, monkeypatch):
    # Fewer seeds are quicker, and only widen the intervals that must not overlap.
    studies = [dataclasses.replace(study, seed_count=16) for study in demo.build_studies()]
    monkeypatch.setattr(demo, "build_studies", lambda: studies)
    monkeypatch.chdir(tmp_path)
    output = run_command("demo --out out")
    tables = {}
    for name in ("digits", "returning-users"):
        result = ub.load(tmp_path / "out" / f"{name}.nc")
        assert result.attrs["backend"] == "llvm" or result.attrs["device"] != "cpu"
        tables[name] = ub.summarize(result)
        assert f"{tables[name].loc['UniversalRule', 'regret']:.1f}" in output
        assert matplotlib.image.imread(tmp_path / "out" / f"{name}.png").std() > 0

    digits, users = tables.values()
    assert digits.loc["UniversalMixture", "high"] < digits.loc["LinUCB", "low"] / 2
    assert users.loc["UniversalMixture", "high"] < users.loc["PerContext(Exp3)", "low"]
    assert digits.loc["LinUCB", "per_round"] < 0.3
    assert abs(digits.loc["UniversalRule", "per_round"] - 0.9) < 0.01
    assert users.loc["PerContext(Exp3)", "high"] < users.loc["UniversalRule", "low"]
    assert users.loc["UniversalRule", "high"] < users.loc[["LinUCB", "UCB1"], "low"].min()


def test_demo_rejects_a_file_as_its_output_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "existing").write_text("kept")
    for path in ("existing", "existing/below"):
        run_command(f"demo --out {path}", status=2)
    assert (tmp_path / "existing").read_text() == "kept"
