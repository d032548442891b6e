"""The limits of containers and Slurm jobs. Each test lays out a machine's /proc and /sys in a folder."""

import pytest

from pymiopen.support.system import available_bytes, cgroup_cpu_quota

MIB = 2**20
V1_NO_LIMIT = 9223372036854771712


@pytest.fixture
def machine(tmp_path):
    """Takes the text of /proc/self/cgroup, and the files under /sys/fs/cgroup. The machine has 900 MiB free."""

    def lay_out(membership, cgroup_files):
        files = {"proc/self/cgroup": membership, "proc/meminfo": f"MemAvailable:  {900 * 1024} kB"}
        files |= {f"sys/fs/cgroup/{name}": text for name, text in cgroup_files.items()}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return tmp_path

    return lay_out


def stat(**mebibytes):
    return "\n".join(f"{name} {size * MIB}" for name, size in mebibytes.items())


def test_what_a_container_uses_is_taken_off_its_limit_but_its_page_cache_is_not(machine):
    # `file` includes `shmem`, which cannot be dropped, and which the kernel lists with the anonymous pages.
    used = stat(anon=80, file=390, shmem=20, inactive_anon=70, active_anon=30, unevictable=5, active_file=370)
    root = machine("0::/", {"memory.max": 500 * MIB, "memory.current": 475 * MIB, "memory.stat": used})
    assert available_bytes(root) == 395 * MIB


def test_the_group_with_the_least_room_decides_even_if_its_limit_is_not_the_lowest(machine):
    files = {
        "job/memory.max": 800 * MIB,
        "job/memory.stat": stat(active_anon=700),
        "job/step/memory.max": 400 * MIB,
        "job/step/memory.stat": stat(active_anon=50),
        "job/step/task/memory.max": "max",
    }
    assert available_bytes(machine("0::/job/step/task", files)) == 100 * MIB


def test_version_1_counts_the_memory_of_the_groups_below(machine):
    files = {
        "memory/memory.limit_in_bytes": V1_NO_LIMIT,
        "memory/job/memory.limit_in_bytes": 500 * MIB,
        "memory/job/memory.stat": stat(active_anon=1, total_cache=300, total_active_anon=150, total_inactive_anon=50),
    }
    assert available_bytes(machine("5:cpu:/other\n4:memory:/job/step\n0::/", files)) == 300 * MIB


@pytest.mark.parametrize(
    ("files", "mebibytes"),
    [
        ({}, 900),
        ({"memory.max": 500 * MIB}, 500),
        ({"memory.max": 500 * MIB, "memory.stat": stat(active_anon=501)}, 0),
    ],
)
def test_no_limit_no_figures_and_no_room(machine, files, mebibytes):
    assert available_bytes(machine("0::/", files)) == mebibytes * MIB


@pytest.mark.parametrize(
    ("membership", "files", "cpus"),
    [
        pytest.param("0::/", {"cpu.max": "150000 100000"}, 2, id="a container"),
        pytest.param("0::/a", {"a/cpu.max": "max 100000"}, None, id="no quota"),
        pytest.param("0::/a/b", {"a/b/cpu.max": "300000 100000"}, 3, id="its own group"),
        pytest.param("0::/a/b", {"a/cpu.max": "100000 50000", "a/b/cpu.max": "800000 100000"}, 2, id="an ancestor"),
        pytest.param(
            "3:cpuset:/x\n2:cpu,cpuacct:/a\n0::/",
            {"cpu/a/cpu.cfs_quota_us": 400000, "cpu/a/cpu.cfs_period_us": 100000},
            4,
            id="version 1",
        ),
        pytest.param(
            "2:cpu,cpuacct:/docker/abc",
            {"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 100000},
            1,
            id="version 1, with the container's group mounted as the root",
        ),
        pytest.param(
            "1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, None, id="version 1, no quota"
        ),
    ],
)
def test_the_cpu_quota(machine, membership, files, cpus):
    assert cgroup_cpu_quota(machine(membership, files)) == cpus
