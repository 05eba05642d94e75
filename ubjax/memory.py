"""How much memory is free, and rejecting work that would not fit in it."""

import contextlib
import functools
import math
import pathlib
from collections.abc import Iterator
from typing import Any

import jax

NEGLIGIBLE_BYTES = 2**24  # Reading the limits takes a millisecond, as does writing this much.
_PROCESS_DIRECTORY = pathlib.Path("/proc/self")
# By file system type: the files of the limit and the usage, and the prefix of the statistics that
# include descendants. See cgroup-v1/memory and cgroup-v2 in the Linux kernel's admin guide.
_CGROUP_FILES = {
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "cgroup2": ("memory.max", "memory.current", ""),
}


def count_bytes(shapes: Any) -> int:
    """The total size of a pytree of arrays or of `jax.ShapeDtypeStruct`."""
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))


def get_free_bytes(device: jax.Device | None = None) -> int:
    """Bytes that can still be allocated on an accelerator, or else on the host."""
    import psutil

    if device and (stats := device.memory_stats()) and "bytes_limit" in stats:
        return stats["bytes_limit"] - stats["bytes_in_use"]
    limits = [psutil.virtual_memory().available]
    if psutil.LINUX:
        for directory, file_system in _find_cgroups(_PROCESS_DIRECTORY):
            # A cgroup without a limit has no such file, or has "max" in it.
            with contextlib.suppress(OSError, ValueError):
                limits.append(_read_cgroup_free_bytes(directory, file_system))
        process = psutil.Process()
        usage = process.memory_info()
        for resource, used in ((psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data)):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                limits.append(limit - used)
    return max(min(limits), 0)


def require_free_bytes(
    subject: str, byte_count: int, remedy: str, device: jax.Device | None = None
) -> None:
    """Raises MemoryError, naming `subject` and `remedy`, unless `byte_count` bytes are free."""
    if byte_count > NEGLIGIBLE_BYTES and byte_count > (available := get_free_bytes(device)):
        raise MemoryError(
            f"{subject} would need {byte_count / 2**30:,.1f} GiB of memory, "
            f"but {available / 2**30:,.1f} GiB is free: {remedy}"
        )


def _read_cgroup_free_bytes(directory: pathlib.Path, file_system: str) -> int:
    """The usage counts every process of the cgroup. Its page cache can be reclaimed."""
    limit_file, usage_file, prefix = _CGROUP_FILES[file_system]
    limit = int((directory / limit_file).read_text())
    usage = int((directory / usage_file).read_text())
    stats = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
    # Version 1 also reports the least limit of the ancestors, which a container may not mount.
    limit = min(limit, int(stats.get("hierarchical_memory_limit", limit)))
    cache = sum(int(stats.get(prefix + name, 0)) for name in ("active_file", "inactive_file"))
    return limit - usage + cache


@functools.cache
def _find_cgroups(process_directory: pathlib.Path) -> list[tuple[pathlib.Path, str]]:
    """The process's memory cgroups and their mounted ancestors, each with its file system type."""
    try:
        memberships = (process_directory / "cgroup").read_text(errors="replace")
        mounts = (process_directory / "mountinfo").read_text(errors="replace")
    except OSError:
        return []
    return [
        (directory, file_system)
        for _, controllers, path in (line.split(":", 2) for line in memberships.splitlines())
        if not controllers or "memory" in controllers.split(",")
        for file_system in ["cgroup" if controllers else "cgroup2"]
        for directory in _list_ancestors(pathlib.PurePath(path), file_system, mounts)
    ]


def _list_ancestors(
    cgroup: pathlib.PurePath, file_system: str, mounts: str
) -> Iterator[pathlib.Path]:
    """The directories of `cgroup` and of its ancestors. `mounts` is as in proc_pid_mountinfo(5)."""
    for fields in map(str.split, mounts.splitlines()):
        root, mount_point = fields[3:5]
        mount_type = fields[fields.index("-") + 1]
        options = fields[-1].split(",")
        if mount_type == file_system and (mount_type == "cgroup2" or "memory" in options):
            # A container mounts a subtree, and the cgroup's path may still be the host's.
            relative = cgroup.relative_to(root if cgroup.is_relative_to(root) else cgroup)
            yield from (pathlib.Path(mount_point, path) for path in (relative, *relative.parents))
