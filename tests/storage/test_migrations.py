"""Checkpoints of format 1 resume. Each has seeds 0 to 3 finished, and seeds 4 to 6 at round 96."""

import shutil

import numpy as np
import pytest
import xarray as xr

import ubjax as ub
from tests.paths import STORED
from tests.storage import experiments
from tests.storage.experiments import EXPERIMENTS, OPTIONS
from ubjax.engine import checkpoints
from ubjax.storage import archive


@pytest.fixture
def copy_checkpoint(tmp_path):
    return lambda name: shutil.copytree(STORED / f"checkpoint-1-{name}", tmp_path / name)


def assert_equals_stored_result(result, directory):
    xr.testing.assert_allclose(result, ub.load(directory / "result.nc"), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "backend", "expected_backend"),
    [
        ("user", "auto", "llvm"),
        pytest.param("user", "xla", "xla", marks=pytest.mark.slow),
        ("final", "auto", "llvm"),
        pytest.param("hashed", "auto", "xla", marks=pytest.mark.slow),
    ],
)
@pytest.mark.usefixtures("on_cpu")
def test_only_the_remaining_rounds_run(copy_checkpoint, launches, name, backend, expected_backend):
    directory = copy_checkpoint(name)
    result = ub.simulate(**EXPERIMENTS[name], **OPTIONS, checkpoint=directory, backend=backend)
    assert_equals_stored_result(result, directory)
    assert result.attrs["backend"] == expected_backend
    resumed = [launch for launch in launches if launch.seeds[0] >= 4]
    assert min(launch.first_round for launch in resumed) == 97
    assert sum(launch.step_count for launch in resumed) == 3 * 104


def test_hashed_features_restart_on_another_backend(copy_checkpoint, launches):
    directory = copy_checkpoint("hashed")
    result = ub.simulate(**EXPERIMENTS["hashed"], **OPTIONS, checkpoint=directory, backend="llvm")
    assert_equals_stored_result(result, directory)
    assert sum(launch.step_count for launch in launches if launch.seeds[0] >= 4) == 3 * 200


def test_an_edited_learner_is_rejected_and_the_files_are_unchanged(copy_checkpoint, monkeypatch):
    directory = copy_checkpoint("user")
    contents = {path: path.read_bytes() for path in directory.iterdir()}
    monkeypatch.setattr(experiments, "EPSILON", 0.25)
    with pytest.raises(ub.CheckpointError, match="your own code"):
        ub.simulate(**EXPERIMENTS["user"], **OPTIONS, checkpoint=directory)
    assert {path: path.read_bytes() for path in contents} == contents


def test_an_edit_that_acts_late_is_rejected_after_an_upgrade(tmp_path, monkeypatch):
    class Committing(ub.Uniform):
        def act(self, state, observation, noise):
            return state, ub.Decision(action=2 * (observation.round > last_exploring_round))

    options = {"horizon": 2000, "seeds": 8, "checkpoint": tmp_path}
    last_exploring_round = 100
    ub.simulate(Committing(), experiments.ARMS, **options)
    monkeypatch.setattr(checkpoints, "hash_library", lambda: "upgraded")
    last_exploring_round = 1000
    with pytest.raises(ub.CheckpointError, match="your own code"):
        ub.simulate(Committing(), experiments.ARMS, **options)


def test_seeds_that_drift_apart_are_accepted_with_a_warning(tmp_path, monkeypatch):
    class Drifting(ub.Uniform):
        def act(self, state, observation, noise):
            state, decision = super().act(state, observation, noise)
            return state, ub.Decision(
                action=(decision.action + shift * (observation.round > 99)) % 3
            )

    options = {"horizon": 2000, "seeds": 32, "checkpoint": tmp_path}
    shift = 0
    expected = ub.simulate(Drifting(), experiments.ARMS, **options)
    monkeypatch.setattr(checkpoints, "hash_library", lambda: "upgraded")
    shift = 1
    with pytest.warns(UserWarning, match="on average"):
        assert ub.simulate(Drifting(), experiments.ARMS, **options).equals(expected)


def test_after_a_migration_even_a_tiny_edit_is_rejected(copy_checkpoint, monkeypatch):
    directory = copy_checkpoint("user")
    ub.simulate(**EXPERIMENTS["user"], **OPTIONS, checkpoint=directory)
    monkeypatch.setattr(experiments, "EPSILON", 0.125001)
    with pytest.raises(ub.CheckpointError, match="your own code"):
        ub.simulate(**EXPERIMENTS["user"], **OPTIONS, checkpoint=directory)


def test_each_array_gets_its_seeds_first():
    (path,) = (STORED / "checkpoint-1-user").glob("partial-*")
    old_header, old = archive.read(path, "checkpoint", 1)
    header, new = archive.read(path, "checkpoint", 2)

    def find_array(header, arrays, prefix, path):
        (index,) = (n for n, entry in enumerate(header["layout"]) if entry.startswith(path))
        return arrays[f"{prefix}{index}"]

    for path, seed_axis in [
        (".states.learner['history']", 0),
        (".states.learner['sums']", 1),
        (".states.learner['key']", 0),
        (".records['action']", 1),
    ]:
        expected = np.moveaxis(find_array(old_header, old, "progress", path), seed_axis, 0)[:3]
        np.testing.assert_array_equal(find_array(header, new, "state", path), expected, strict=True)
    assert new["state0"].tolist() == [4, 5, 6]
