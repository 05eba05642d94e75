"""An interrupted run resumes to the result of an uninterrupted one."""

import errno
import functools
import random
import shutil
import sys

import numpy as np
import pytest

import ubjax as ub
from tests.paths import STORED
from ubjax.compiler import backends
from ubjax.core.sweep import SweepTemplate
from ubjax.engine import checkpoint_writer, checkpoints, runner
from ubjax.storage import archive

ENV = ub.envs.Contextual(ub.envs.processes.FiniteSupport(5), ub.envs.mechanisms.RandomBest(3))
LEARNERS = {"table": ub.PerContext(ub.Exp3(ub.Sweep([0.5, 2])))}
OPTIONS = {"horizon": 500, "seeds": 10, "batch_size": 4}
SIGN = 1


def simulate(directory, learners=LEARNERS, env=ENV, **changes):
    return ub.simulate(learners, env, checkpoint=directory, **OPTIONS | changes)


@pytest.fixture(scope="module")
def expected():
    return simulate(None)


@pytest.fixture
def short_launches(monkeypatch, launches):
    """The log of launches, which run 16 rounds and are all saved."""
    monkeypatch.setattr(runner, "SECONDS_PER_LAUNCH", 0)
    monkeypatch.setattr(checkpoint_writer, "SECONDS_BETWEEN_SAVES", 1e-9)
    return launches


def test_repeated_write_failures_lose_few_steps(tmp_path, monkeypatch, expected, short_launches):
    savez, rng, failure_count = np.savez, random.Random(0), 0

    def save_or_fail(file, **arrays):
        if rng.random() < 0.05:
            file.write(b"PK half")
            raise OSError(errno.ENOSPC, "No space left on device")
        savez(file, **arrays)

    monkeypatch.setattr(np, "savez", save_or_fail)
    while failure_count < 100:
        try:
            assert simulate(tmp_path).identical(expected)
            break
        except OSError:
            failure_count += 1
    assert 3 < failure_count < 100
    repeated_steps = sum(launch.step_count for launch in short_launches) - 2 * 10 * 500
    assert 0 <= repeated_steps <= failure_count * 3 * 4 * 16
    assert {path.name[:5] for path in tmp_path.iterdir()} <= {"done-", "exper", ".lock"}


@pytest.mark.skipif(sys.platform != "linux", reason="it needs RLIMIT_FSIZE")
def test_a_truncated_write_leaves_the_checkpoint_valid(
    tmp_path, monkeypatch, expected, short_launches, compilations
):
    import resource

    directory = tmp_path / "checkpoint"
    simulate(directory, seeds=4)
    stored = {path: path.read_bytes() for path in directory.glob("done-*")}
    backends._kernels["llvm"] = backends.LruCache(99)
    monkeypatch.setenv("UBJAX_CACHE_DIR", str(tmp_path / "kernels"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    manifest_size = (directory / "experiment.npz").stat().st_size
    try:
        for size in (0, manifest_size + 100):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
            with pytest.raises(OSError, match="resumes from the last save"):
                simulate(directory)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in directory.glob("[dp]*")} == stored
    assert not list(tmp_path.rglob(f"{archive.TEMPORARY_PREFIX}*"))
    assert simulate(directory).equals(expected)


def test_names_that_the_engine_also_uses_can_be_stored(tmp_path):
    names = ["callbacks", "debug_callback", "file", "header", "0.seeds", "type", "vector_0"]

    class Reporting(ub.UCB1):
        def diagnostics(self, state, decision):
            return {name: 1.0 * n for n, name in enumerate(names)} | {"vector": state.pulls}

    learners = {"type": Reporting(ub.Sweep([1, 2], name="vector_0_")), "code": Reporting()}
    options = {"env": ub.envs.Bernoulli([0.1, 0.9]), "record": [*names, "vector"], "horizon": 5}
    result = simulate(tmp_path, learners, **options)
    assert [np.unique(result[name]).item() for name in names] == list(range(len(names)))
    assert (result["vector"].sum("vector_0__") == result["round"]).all()
    assert simulate(tmp_path, learners, **options).identical(result)


def test_seeds_can_be_added_and_only_they_are_executed(tmp_path, expected, short_launches):
    simulate(tmp_path, seeds=[7, 2, 3, 4])
    assert simulate(tmp_path).equals(expected)
    assert simulate(tmp_path).equals(expected)
    assert sum(launch.step_count for launch in short_launches) == 2 * 10 * 500


def test_another_experiment_is_rejected_and_nothing_is_lost(tmp_path, expected):
    simulate(tmp_path)
    other_env = ub.envs.Contextual(ENV.process, ub.envs.mechanisms.RandomBest(3, high=0.9))
    for changes, message in [
        ({"horizon": 501}, "horizon was 500, and is now 501"),
        ({"seed": 1}, "seed was 0"),
        ({"seeds": 9}, "holds seed 9"),
        ({"record": "action"}, "record was"),
        ({"env": other_env}, "env.rewards.high was 0.8, and is now 0.9"),
        ({"learners": {"table": ub.PerContext(ub.Exp3(ub.Sweep([0.5, 3])))}}, r"sweep\[1\] was 2"),
    ]:
        with pytest.raises(ub.CheckpointError, match=message):
            simulate(tmp_path, **changes)
    with (
        checkpoints.lock_directory(tmp_path),
        pytest.raises(ub.CheckpointError, match="another run"),
    ):
        simulate(tmp_path)
    assert simulate(tmp_path).identical(expected)


def test_an_edit_to_a_global_that_the_users_code_reads_is_rejected(tmp_path, monkeypatch):
    class Custom(ub.UCB1):
        def indices(self, state):
            return SIGN * super().indices(state)

    simulate_custom = functools.partial(simulate, tmp_path, Custom(), ub.envs.Bernoulli([0.1, 0.9]))
    assert simulate_custom().identical(simulate_custom())
    monkeypatch.setitem(globals(), "SIGN", -1)
    with pytest.raises(ub.CheckpointError, match="your own code"):
        simulate_custom()


def test_an_edit_to_what_the_users_code_computes_is_rejected(tmp_path, monkeypatch):
    class Custom(ub.UCB1):
        def bind(self, problem):
            return super().bind(problem).replace_unchecked(exploration=2.0 + SIGN)

    def make_learner(factor):
        return ub.UCB1(factor**SIGN)

    env = ub.envs.Bernoulli([0.1, 0.9])
    cases = {"bound": Custom(), "swept": SweepTemplate(make_learner, ub.Sweep([1.0, 2.0]))}
    for name, learner in cases.items():
        simulate(tmp_path / name, learner, env)
    monkeypatch.setitem(globals(), "SIGN", -1)
    for name, learner in cases.items():
        with pytest.raises(ub.CheckpointError, match=r"your own code|exploration was 2"):
            simulate(tmp_path / name, learner, env)


def test_a_mistyped_seed_count_can_be_corrected(tmp_path, expected, monkeypatch):
    def raise_interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.Checkpoint, "mark_complete", raise_interrupt)
        with pytest.raises(KeyboardInterrupt):
            simulate(tmp_path, seeds=20)
    assert simulate(tmp_path).equals(expected)


def test_a_checkpoint_of_format_1_resumes(tmp_path, expected):
    shutil.copytree(STORED / "checkpoint-1", tmp_path / "old")
    assert len(list(tmp_path.glob("old/partial-*"))) == len(list(tmp_path.glob("old/done-*"))) == 1
    np.testing.assert_allclose(simulate(tmp_path / "old").regret, expected.regret, rtol=1e-5)


def test_an_error_while_collecting_the_records_still_saves_them(
    tmp_path, expected, launches, monkeypatch
):
    def collect_one_batch(job, types, batches):
        next(batches)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("ubjax.engine.simulate.collect_records", collect_one_batch)
        with pytest.raises(KeyboardInterrupt):
            simulate(tmp_path, progress=True)
    assert simulate(tmp_path).identical(expected)
    assert sum(launch.step_count for launch in launches) == 2 * 10 * 500
