"""The coordinator's address, and a shared directory. Name lookups and NFS are mocked."""

import socket
import types

import jax
import psutil
import pytest

import ubjax as ub
from ubjax.engine import checkpoints, cluster

ADDRESSES = {
    "debian-node": "127.0.1.1",
    "node": "10.0.0.5",
    "localhost": "127.0.0.1",
    "127.0.0.1": "127.0.0.1",
    "::1": "::1",
}


@pytest.fixture
def get_bind_address(monkeypatch):
    def resolve_name(host, port):
        if host not in ADDRESSES:
            raise socket.gaierror
        return [(None, None, None, "", (ADDRESSES[host], 0))]

    def get_address(coordinator):
        cluster.initialize_processes(coordinator, 2, 0)
        return options["coordinator_bind_address"]

    options = {}
    monkeypatch.setattr(socket, "getaddrinfo", resolve_name)
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **given: options.update(given))
    monkeypatch.setattr(jax.config, "update", lambda name, value: None)
    monkeypatch.delenv("JAX_COORDINATOR_ADDRESS", raising=False)
    monkeypatch.delenv("JAX_COORDINATOR_BIND_ADDRESS", raising=False)
    return get_address


@pytest.mark.parametrize("coordinator", ["node:77", "localhost:77", "127.0.0.1:77", "[::1]:77"])
def test_the_coordinator_listens_only_at_its_address(get_bind_address, coordinator):
    assert get_bind_address(coordinator) == coordinator


@pytest.mark.parametrize("coordinator", ["debian-node:77", "unresolved:77", None])
def test_an_address_that_other_hosts_cannot_reach_is_left_to_jax(get_bind_address, coordinator):
    assert get_bind_address(coordinator) is None


def test_the_environment_sets_the_bind_address(get_bind_address, monkeypatch):
    monkeypatch.setenv("JAX_COORDINATOR_ADDRESS", "localhost:77")
    assert get_bind_address(None) == "localhost:77"
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", "10.0.0.6:78")
    assert get_bind_address("node:77") == "10.0.0.6:78"


def test_a_coordinator_without_a_port_is_rejected(get_bind_address):
    with pytest.raises(ValueError, match="HOST:PORT, got 'node'"):
        get_bind_address("node")


@pytest.fixture
def clock(monkeypatch):
    """Simulated time, which passes only in `sleep`."""
    clock = types.SimpleNamespace(seconds=0.0, monotonic=lambda: clock.seconds)
    clock.sleep = lambda seconds: setattr(clock, "seconds", clock.seconds + 1)
    monkeypatch.setattr(cluster, "time", clock)
    return clock


def test_a_manifest_that_nfs_hides_for_a_minute_is_found(tmp_path, monkeypatch, clock):
    writer, reader = (checkpoints.Checkpoint(tmp_path, [0]) for _ in range(2))
    writer.write_manifest({})
    read = checkpoints._read_file

    def read_through_cache(path, **options):
        if clock.seconds < 60:
            raise FileNotFoundError(path)
        return read(path, **options)

    mount = types.SimpleNamespace(fstype="nfs4", mountpoint=str(tmp_path.resolve()))
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: [mount])
    monkeypatch.setattr(checkpoints, "_read_file", read_through_cache)
    reader.wait_for_manifest(writer.writer_id)
    assert clock.seconds == 60


def test_a_local_directory_is_rejected_even_with_an_older_manifest(tmp_path, monkeypatch, clock):
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: [])
    writer, reader = (checkpoints.Checkpoint(tmp_path / name, [0]) for name in "ab")
    writer.write_manifest({})
    for _ in range(2):
        with pytest.raises(ub.CheckpointError, match="all the processes share"):
            reader.wait_for_manifest(writer.writer_id)
        reader.write_manifest({})
    assert clock.seconds < 15
