"""Free memory under cgroups, on a mock file system."""

import psutil
import pytest

from ubjax import memory

V1_UNLIMITED = 9223372036854771712


def make_v1_files(limit, usage, cache=0, hierarchical_limit=V1_UNLIMITED):
    return {
        "memory.limit_in_bytes": limit,
        "memory.usage_in_bytes": usage,
        "memory.stat": f"inactive_file 1\nhierarchical_memory_limit {hierarchical_limit}\n"
        f"total_inactive_file {cache}\ntotal_active_file 0",
    }


def make_v2_files(limit, usage, cache=0):
    stats = f"anon 5\nactive_file {cache}\ninactive_file {cache}"
    return {"memory.max": limit, "memory.current": usage, "memory.stat": stats}


V1_MOUNT, V2_MOUNT = "cgroup cgroup rw,memory", "cgroup2 cgroup2 rw"
# The line of /proc/self/cgroup, the mount's root and type, the files, and the free bytes.
LAYOUTS = {
    "v2 container": ("0::/", "/", V2_MOUNT, {"": make_v2_files(9000, 1000, 100)}, 8200),
    "v2 Slurm job": (
        "0::/slurm/job_7/step_0",
        "/",
        V2_MOUNT,
        {
            "slurm": make_v2_files(90_000, 5000),
            "slurm/job_7": make_v2_files(9000, 4000),
            "slurm/job_7/step_0": make_v2_files("max", 1000),
            "slurm/job_8": make_v2_files(10, 0),
        },
        5000,
    ),
    "v1 Slurm job": (
        "4:memory:/slurm/job_7/task_0",
        "/",
        V1_MOUNT,
        {
            "slurm/job_7": make_v1_files(9000, 4000, 300),
            "slurm/job_7/task_0": make_v1_files(V1_UNLIMITED, 1000),
        },
        5300,
    ),
    "v1 container": ("4:memory:/d/abc", "/d/abc", V1_MOUNT, {"": make_v1_files(9000, 1000)}, 8000),
    "v1 hidden ancestor": (
        "4:cpu,memory:/d/abc",
        "/d/abc",
        V1_MOUNT,
        {"": make_v1_files(V1_UNLIMITED, 1000, hierarchical_limit=7000)},
        6000,
    ),
}


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux has cgroups")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_ancestors_limit_counts(layout, tmp_path, monkeypatch):
    membership, root, mount_type, cgroups, expected = LAYOUTS[layout]
    (tmp_path / "cgroup").write_text(f"3:cpuset:/other\n{membership}\n")
    (tmp_path / "mountinfo").write_text(
        "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"40 36 0:36 {root} {tmp_path}/mount rw shared:9 - {mount_type}\n"
    )
    for path, contents in cgroups.items():
        (directory := tmp_path / "mount" / path).mkdir(parents=True, exist_ok=True)
        for name, text in contents.items():
            (directory / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_PROCESS_DIRECTORY", tmp_path)
    assert memory.get_free_bytes() == expected
