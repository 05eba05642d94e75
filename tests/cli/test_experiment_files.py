"""`ubjax run`, `report` and `list`, and the registry of types that they use."""

import json
import re

import pandas as pd
import pytest
import xarray as xr

import ubjax as ub
from tests.cases import ENVIRONMENTS, LEARNERS
from tests.cli.commands import run_command
from ubjax import registry
from ubjax.engine.programs import is_built_in
from ubjax.storage.configuration import describe

FILE = """\ufeffhorizon = 200
seeds = 8
[env]
type = "Classification.from_file"
path = "table.csv"
label = "y"
order = "iid"
[learners.mine]
type = "PerContext"
learner = {type = "custom_learners:Greedy", exploration = {sweep = [0, 1]}}
"""


@pytest.fixture(autouse=True)
def study_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # so that it is restored
    (directory := tmp_path / "study").mkdir()
    (directory / "e.toml").write_text(FILE, "utf-8")
    (directory / "table.csv").write_text("x,y\n1,a\n2,b\n3,a\n")
    (directory / "custom_learners.py").write_text("import ubjax\nclass Greedy(ubjax.UCB1): pass\n")
    return directory


def test_the_file_chooses_the_backend_and_the_command_overrides_it(study_directory):
    (study_directory / "e.toml").write_text(
        'horizon = 9\nseeds = 2\nbackend = "xla"\nlearners.a = {type = "Uniform"}\n'
        'env = {type = "Bernoulli", means = [0, 1]}'
    )
    for options, expected in [("", "xla"), ("--backend llvm", "llvm")]:
        run_command(f"run study/e.toml --out {expected} {options}")
        assert ub.load(f"{expected}/result.nc").attrs["backend"] == expected


def test_a_run_writes_what_simulate_gives_and_takes_more_seeds(study_directory):
    assert re.search(
        r"2 run\(s\) .* 0.0 MiB for the result.* roughly 0:00:0",
        run_command("run study/e.toml --dry-run"),
    )
    run_command("run study/e.toml --out out")
    env = ub.envs.Classification.from_file(study_directory / "table.csv", "y", order="iid")
    expected = ub.simulate(
        {"mine": ub.PerContext(ub.UCB1(ub.Sweep([0, 1])))}, env, horizon=200, seeds=16, batch_size=4
    )
    assert ub.load("out/result.nc").equals(expected.isel(seed=slice(8)))

    run_command("run study/e.toml --out out --seeds 16")
    assert xr.load_dataset("out/result.nc").equals(expected)
    table = pd.read_csv("out/result.csv").set_index(["learner", "exploration", "seed", "round"])
    assert (table.to_xarray() == expected).to_dataarray().all()

    written = (study_directory.parent / "out/result.nc").read_bytes()
    assert "not removed" in run_command("run study/e.toml --out out", status=2)
    (study_directory / "table.csv").write_text("x,y\n1,a\n2,b\n3,b\n")
    assert "env.labels[2] was 0" in run_command("run study/e.toml --out out --seeds 16", status=2)
    assert (study_directory.parent / "out/result.nc").read_bytes() == written
    (study_directory.parent / "out/report.html").unlink()
    run_command("report out")
    assert "mine, exploration=1" in (study_directory.parent / "out/report.html").read_text("utf-8")


def test_a_result_that_belongs_to_another_run_is_never_overwritten(study_directory):
    (study_directory / "result.csv").write_text("mine")
    assert "already has a result.csv" in run_command("run study/e.toml --out study", status=2)
    assert (study_directory / "result.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("horizon", "horizn", "horizn: there is no key 'horizn'; the nearest is 'horizon'"),
        ("PerContext", "PerContxt", "learners.mine.type: .* the nearest is 'PerContext'"),
        ("exploration", "explore", "learners.mine.learner.explore: .* nearest is 'exploration'"),
        ("order", "ordre", "env.ordre: .* nearest is 'order'"),
        ("sweep", "swep", "exploration.swep: .* nearest is 'sweep'"),
        ('type = "Per', 'typ = "Per', "learners.mine.typ: .* nearest is 'type'"),
        ("[0, 1]", "[0, -1]", "exploration must be finite and at least 0"),
        (":Greedy", ":Gredy", "cannot import 'custom_learners:Gredy'"),
        ("seeds = 8", 'record = ["regrets"]', "cannot record 'regrets'"),
        ("seeds = 8", "seeds = 8 8", "not TOML .* line 2"),
        ("table.csv", "tables.csv", "env: .*No such file"),
    ],
)
def test_a_typo_is_named_before_any_work(study_directory, original, replacement, message):
    (study_directory / "e.toml").write_text(FILE.replace(original, replacement), "utf-8")
    assert re.search(message, run_command("run study/e.toml --out out", status=2))
    assert not (study_directory.parent / "out").exists()


@pytest.mark.parametrize(("key", "cases"), [("learner", LEARNERS), ("env", ENVIRONMENTS)])
def test_everything_can_be_built_from_its_description(key, cases):
    for case in filter(is_built_in, cases.values()):
        described = json.loads(json.dumps(describe(case, 10**6)))
        assert (
            json.loads(json.dumps(describe(registry.build_object(described, key), 10**6)))
            == described
        )


def test_list_shows_every_learner_and_its_reference():
    output = run_command("list")
    assert all(f" {name}(" in output for name in LEARNERS)
    assert "LinUCB(alpha=1.0, ridge=1.0)" in output
    assert "Reference: Li, Chu" in run_command("list LinUCB")
    assert "nearest is 'LinUCB'" in run_command("list linucb", status=2)
