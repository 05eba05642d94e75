import gc
import os
import pathlib
from typing import NamedTuple

import hypothesis
import jax
import matplotlib
import pytest
import threadpoolctl

from ubjax.compiler import backends
from ubjax.engine import runner

# Each of pytest's workers would otherwise claim most of a GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# XLA's machine code then compiles over twice as fast. It fuses the same operations as by default.
is_unoptimized = os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1") == "1"
jax.config.update("jax_disable_most_optimizations", is_unoptimized)
jax.config.update("jax_traceback_in_locations_limit", 0)
gc.set_threshold(100_000, 20, 100)
matplotlib.use("agg")
jax.config.update("jax_numpy_rank_promotion", "raise")
hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40
)
hypothesis.settings.load_profile("seeded")


def pytest_sessionfinish():
    """pytest then runs several full collections, each of which takes seconds on JAX's caches."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _use_temporary_kernel_cache(tmp_path_factory):
    """One for all workers and subprocesses, so that the default cache is left alone."""
    directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        directory = directory.parent
    with pytest.MonkeyPatch.context() as patch:
        if "UBJAX_CACHE_DIR" not in os.environ:
            patch.setenv("UBJAX_CACHE_DIR", str(directory / "kernels"))
        yield


@pytest.fixture(autouse=True, scope="session")
def _use_one_blas_thread():
    """After each product, idle BLAS threads would spin on the other workers' cores."""
    with threadpoolctl.threadpool_limits(1, "blas"):
        yield


@pytest.fixture(autouse=True, scope="module")
def _clear_jax_caches():
    """JAX keeps what the tests compile for themselves, until Linux runs out of memory maps."""
    yield
    maps = pathlib.Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 30_000:
        jax.clear_caches()


@pytest.fixture
def on_cpu():
    """For millions of rounds of a few seeds, which a GPU runs far more slowly."""
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.fixture
def optimized_xla():
    """For a test of XLA's rounding, as only its optimiser makes fused multiply-adds."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", is_unoptimized)


class Launch(NamedTuple):
    seeds: list[int]
    first_round: int
    step_count: int


@pytest.fixture
def launches(monkeypatch):
    """A list that gains an entry for each launch of a kernel."""
    log, launch = [], runner.ActiveBatch.launch

    def logged_launch(active, round_count):
        before = active.batch.completed_rounds
        launch(active, round_count)
        seeds, after = active.batch.seeds.tolist(), active.batch.completed_rounds
        log.append(Launch(seeds, before + 1, (after - before) * len(seeds)))

    monkeypatch.setattr(runner.ActiveBatch, "launch", logged_launch)
    return log


@pytest.fixture
def compilations(monkeypatch):
    """A list that gains an entry for each kernel that is built, starting from none in memory."""
    log = []
    monkeypatch.setattr(
        backends, "_kernels", {name: backends.LruCache(99) for name in ("llvm", "xla")}
    )
    for name in ("CpuKernel", "CudaKernel", "XlaKernel"):
        build = getattr(backends, name)
        monkeypatch.setattr(backends, name, lambda *a, build=build: log.append(a) or build(*a))
    return log


@pytest.fixture
def data():
    """The directory of real tables, which are not part of the repository."""
    directory = pathlib.Path(
        os.environ.get("UBJAX_DATA", pathlib.Path(__file__).parents[2] / "shared/data")
    )
    if not directory.is_dir():
        pytest.skip("set UBJAX_DATA to a directory of the UCI and Open Bandit tables")
    return directory
