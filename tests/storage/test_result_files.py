"""`save` and `load`."""

import numpy as np
import pytest
import xarray as xr

import ubjax as ub
from tests.paths import STORED


class Reporting(ub.Uniform):
    def diagnostics(self, state, decision):
        return {"choice": decision.action}


@pytest.fixture(scope="module")
def simulated():
    """It has integers, a vector, and a diagnostic that is NaN for one learner."""
    env = ub.envs.Contextual(ub.envs.processes.FiniteSupport(3), ub.envs.mechanisms.RandomBest())
    learners = {"naïve, 名": ub.Uniform(), "reporting": Reporting()}
    record = ["features", "action", "choice"]
    return ub.simulate(learners, env, horizon=60, seeds=[3, 9], seed=2**70, record=record)


def test_a_saved_result_loads_identically(simulated, tmp_path):
    path = tmp_path / "new directory" / "résultat.nc"
    ub.save(simulated, path)
    xr.testing.assert_identical(ub.load(path), simulated)
    xr.testing.assert_identical(xr.load_dataset(path), simulated)
    assert int(ub.load(path).attrs["root_seed"]) == 2**70


def test_a_loaded_result_can_be_changed_and_saved_to_the_same_path(simulated, tmp_path):
    ub.save(simulated, tmp_path / "r.nc")
    changed = ub.load(tmp_path / "r.nc").reindex(seed=[3, 4])  # Integers become NaN.
    ub.save(changed, tmp_path / "r.nc")
    xr.testing.assert_identical(ub.load(tmp_path / "r.nc"), changed)


def test_a_failed_save_keeps_the_old_file(simulated, tmp_path):
    ub.save(simulated, tmp_path / "r.nc")
    with pytest.raises((TypeError, ValueError)):
        ub.save(simulated.assign(unsavable=("seed", [{}, print])), tmp_path / "r.nc")
    xr.testing.assert_identical(ub.load(tmp_path / "r.nc"), simulated)
    assert [path.name for path in tmp_path.iterdir()] == ["r.nc"]


def test_other_files_are_rejected_with_the_cause(simulated, tmp_path):
    path = tmp_path / "r.nc"
    with pytest.raises(FileNotFoundError, match=r"r\.nc"):
        ub.load(path)
    simulated.assign_attrs(format_version=99).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match=r"format version 99.*upgrade"):
        ub.load(path)
    simulated.drop_attrs().to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="not a ubjax result"):
        ub.load(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match="not a whole NetCDF-4 file"):
        ub.load(path)


def test_format_1_still_opens():
    """The file is `Uniform` for 10 rounds and 2 seeds, on two arms that always pay 1."""
    result = ub.load(STORED / "format-1.nc")
    assert result.attrs["format_version"] == 1
    assert list(result["learner"]) == ["Uniform"]
    np.testing.assert_array_equal(result["reward"], [[range(1, 11)] * 2])
    assert ub.summarize(result)["regret"].item() == 0
