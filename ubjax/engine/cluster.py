"""Joining a cluster's processes, and waiting for its shared file system."""

import contextlib
import ipaddress
import os
import pathlib
import socket
import time
from collections.abc import Callable

import jax

# By default an NFS client caches a directory's entries for up to 60 seconds: `acdirmax` in nfs(5).
NFS_TIMEOUT_SECONDS = 65.0
LOCAL_TIMEOUT_SECONDS = 5.0
_SECONDS_BETWEEN_LOOKUPS = 0.1
_HEARTBEAT_TIMEOUT_SECONDS = 60


def initialize_processes(
    coordinator: str | None, process_count: int | None, process_index: int | None
) -> None:
    """Call `jax.distributed.initialize`, which detects the arguments that are None."""
    jax.config.update("jax_enable_preemption_service", False)  # It would ignore SIGTERM.
    jax.distributed.initialize(
        coordinator,
        process_count,
        process_index,
        coordinator_bind_address=choose_bind_address(coordinator),
        heartbeat_timeout_seconds=_HEARTBEAT_TIMEOUT_SECONDS,
    )


def choose_bind_address(coordinator: str | None) -> str | None:
    """Return the address for the coordinator to bind. None is JAX's default, all interfaces."""
    if configured := os.environ.get("JAX_COORDINATOR_BIND_ADDRESS"):
        return configured
    if not (coordinator := coordinator or os.environ.get("JAX_COORDINATOR_ADDRESS")):
        return None
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdigit()):
        raise ValueError(f"coordinator must be HOST:PORT, got {coordinator!r}")
    host = host.strip("[]")
    try:
        addresses = {str(entry[4][0]) for entry in socket.getaddrinfo(host, None)}
    except socket.gaierror:  # Under Kubernetes, the name may resolve only later.
        return None
    if host == "localhost" or host in addresses:
        return coordinator
    # Debian maps a host's own name to 127.0.1.1, which the other hosts cannot reach.
    is_loopback = any(ipaddress.ip_address(address).is_loopback for address in addresses)
    return None if is_loopback else coordinator


def wait_until_visible(directory: pathlib.Path, is_visible: Callable[[], bool]) -> bool:
    """Poll `is_visible` for another host's write in `directory`. Return False on a timeout."""
    directory = directory.resolve()
    deadline = time.monotonic() + _choose_timeout(directory)
    while True:
        for path in reversed((directory, *directory.parents)):
            with contextlib.suppress(OSError):
                os.scandir(path).close()  # Opening it makes NFS revalidate its cached entries.
        with contextlib.suppress(OSError):  # not found, or a stale file handle
            if is_visible():
                return True
        if time.monotonic() > deadline:
            return False
        time.sleep(_SECONDS_BETWEEN_LOOKUPS)


def _choose_timeout(directory: pathlib.Path) -> float:
    import psutil

    is_on_nfs = any(
        mount.fstype.startswith("nfs") and directory.is_relative_to(mount.mountpoint)
        for mount in psutil.disk_partitions(all=True)
    )
    return NFS_TIMEOUT_SECONDS if is_on_nfs else LOCAL_TIMEOUT_SECONDS
