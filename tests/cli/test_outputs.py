"""No command overwrites a file of another job, and a failed write changes no file."""

import contextlib
import errno
import os
import pathlib
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

import ubjax as ub
from tests.cli.commands import run_command
from ubjax.analysis import report
from ubjax.cli.output import save_result_and_plot
from ubjax.storage import netcdf
from ubjax.storage.outputs import write_outputs


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def _skip_rendering(monkeypatch):
    """Rendering takes most of a report's time."""
    monkeypatch.setattr(report, "render_figure", lambda figure, format, dpi: format.encode())


def make_result(seed=0, seed_count=4):
    values = np.random.default_rng(seed).random((1, seed_count, 5)).cumsum(-1)
    coordinates = {"learner": ["a"], "seed": range(seed_count), "round": range(1, 6)}
    return xr.DataArray(values, coordinates).to_dataset(name="regret")


def read_files():
    """Each path, hidden ones too but not the lists of checksums, with its contents."""
    return {
        str(path): path.is_file() and path.read_bytes()
        for path in pathlib.Path().rglob("*")
        if path.suffix != ".outputs"
    }


@contextlib.contextmanager
def limit_file_size(byte_count):
    previous = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, previous[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous)


def test_compare_keeps_earlier_output_and_reuses_the_name_of_an_equal_job():
    for month, labels in (("jan", "ab"), ("feb", "abc")):
        os.mkdir(month)
        pathlib.Path(month, "data.csv").write_text("\n".join(["label", *labels * 5]))
    options = "--label label --learner ThompsonBeta --seeds 2"
    assert "ubjax-compare/data.nc" in run_command(f"compare jan/data.csv {options}")
    january = read_files()
    assert "ubjax-compare/data-2.nc" in run_command(f"compare feb/data.csv {options}")
    both = read_files()
    assert january.items() < both.items()
    assert ub.load("ubjax-compare/data-2.nc").horizon == 15
    assert "ubjax-compare/data.nc" in run_command(f"compare jan/data.csv {options}")
    assert read_files() == both


def test_any_unrelated_entry_makes_a_name_unavailable():
    pathlib.Path("data.png").write_text("a photograph")
    os.mkdir("data-2.nc")
    os.symlink("missing", "data-3.png")
    pathlib.Path("data-4.nc").touch()
    before = read_files()
    assert "data-5.nc and data-5.png" in save_result_and_plot(
        make_result(), "regret", pathlib.Path("data")
    )
    after = read_files()
    assert before.items() < after.items()
    assert after.keys() - before.keys() == {"data-5.nc", "data-5.png"}


def test_concurrent_jobs_get_distinct_names():
    barrier = threading.Barrier(8)

    def run_job(index):
        def write(stem):
            for suffix in (".a", ".b"):
                stem.with_suffix(suffix).write_text(str(index))
            barrier.wait(timeout=60)

        return write_outputs(pathlib.Path("job"), write)

    with ThreadPoolExecutor(8) as executor:
        stems = list(executor.map(run_job, range(8)))
    assert read_files() == {
        f"{stem}{suffix}": str(index).encode()
        for index, stem in enumerate(stems)
        for suffix in (".a", ".b")
    }


@pytest.mark.usefixtures("_skip_rendering")
def test_report_replaces_only_its_unedited_output_for_the_same_file():
    for seed, name in enumerate("ab"):
        ub.save(make_result(seed), f"{name}.nc")
    pathlib.Path("b.html").write_text("my page")
    assert run_command("report a.nc --parts") == "Wrote a.html and parts"
    before = read_files()
    assert run_command("report b.nc --parts") == "Wrote b-2.html and parts-2"
    assert before.items() < read_files().items()

    ub.save(make_result(seed_count=6), "a.nc")
    assert run_command("report a.nc --parts") == "Wrote a.html and parts"
    assert "6 seeds" in pathlib.Path("a.html").read_text("utf-8")
    pathlib.Path("parts/ranking.tex").write_text("edited")
    before = read_files()
    assert run_command("report a.nc --parts") == "Wrote a.html and parts-3"
    assert before.items() < read_files().items()


@pytest.mark.usefixtures("_skip_rendering")
def test_report_reuses_the_name_of_the_page_that_run_wrote():
    pathlib.Path("e.toml").write_text(
        'horizon = 9\nseeds = 2\nlearners.a = {type = "Uniform"}\n'
        'env = {type = "Bernoulli", means = [0, 1]}'
    )
    run_command("run e.toml --out out")
    assert run_command("report out") == "Wrote out/report.html"


# More than HDF5's metadata cache holds, so that it reads back what it could not write.
LONG_NAMES = xr.Dataset(coords={"learner": [f"{index:0200}" for index in range(20_000)]})
WRITERS = {
    "save long names": lambda: ub.save(LONG_NAMES, "old"),
    "save": lambda: ub.save(make_result(seed_count=3000), "old"),
    "to_csv": lambda: ub.to_csv(make_result(seed_count=3000), "old"),
    "report": lambda: ub.report(make_result(), "old"),
    "compare": lambda: save_result_and_plot(make_result(), "regret", pathlib.Path("old")),
}


@pytest.mark.parametrize(
    "write",
    [
        pytest.param(write, id=name, marks=pytest.mark.slow if name == "report" else ())
        for name, write in WRITERS.items()
    ],
)
def test_a_full_disk_is_an_os_error_that_changes_no_file(write):
    write()
    before = read_files()
    size = max(map(len, before.values()))
    for byte_count in (0, size // 2, size - 1):
        with pytest.raises(OSError, match="old") as raised, limit_file_size(byte_count):
            write()
        assert raised.value.errno == errno.EFBIG
        assert read_files() == before


def test_a_full_disk_keeps_an_agent_and_its_file():
    agent = ub.Agent(ub.UCB1(), ub.Problem(ub.Finite(2)))
    agent.save("agent.npz")
    before = read_files()
    agent.act()
    for byte_count in range(0, len(before["agent.npz"]), 97):
        with pytest.raises(OSError, match=r"agent\.npz"), limit_file_size(byte_count):
            agent.save("agent.npz")
        assert read_files() == before
    agent.save("agent.npz")
    assert ub.Agent.load("agent.npz").pending == [1]


def test_ctrl_c_during_a_save_keeps_the_old_file(monkeypatch):
    ub.save(make_result(), "old")
    before = read_files()
    write = netcdf._DeferredErrorFile.write
    signals = [signal.SIGINT]

    def interrupt_and_write(file, data):
        if signals:
            signal.pthread_kill(threading.main_thread().ident, signals.pop())
        return write(file, data)

    monkeypatch.setattr(netcdf._DeferredErrorFile, "write", interrupt_and_write)
    with pytest.raises(KeyboardInterrupt):
        ub.save(make_result(1), "old")
    assert read_files() == before


def test_a_pipe_is_written_and_not_replaced():
    os.mkfifo("pipe")
    descriptor = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    with open(descriptor, "rb") as reader:
        ub.to_csv(make_result(), "pipe")
        assert len(reader.read().splitlines()) == 21
    assert pathlib.Path("pipe").is_fifo()


def test_names_with_a_slash_survive_saving():
    class Reporting(ub.UCB1):
        def diagnostics(self, state, decision):
            return {"train/loss": 0.5, "train/pulls": state.pulls}

    env, record = ub.envs.Bernoulli([0, 1]), ["train/loss", "train/pulls"]
    result = ub.simulate(Reporting(), env, horizon=3, seeds=2, record=record)
    ub.save(result, "result.nc")
    loaded = ub.load("result.nc")
    xr.testing.assert_equal(loaded, result)
    assert loaded.attrs.keys() == result.attrs.keys()
