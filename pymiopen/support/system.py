"""What this process may use of the machine: memory and CPUs, within its control group's limits."""

import math
import os
import re
import resource
from collections.abc import Iterator
from pathlib import Path

_ROOT = Path("/")  # where /proc and /sys are
# A line of /proc/self/cgroup: "4:cpu,cpuacct:/slurm/job_7" in version 1, or "0::/docker/abc" in version 2.
_MEMBERSHIP = re.compile(r"^\d+:([\w,]*):/(.*)", re.MULTILINE)
_UNRECLAIMABLE = ("active_anon", "inactive_anon", "unevictable")  # in memory.stat. They include shared memory.


def system_file(path: str | Path) -> str:
    """The text of a file in /proc or /sys; empty if this system lacks it."""
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""


def proc_bytes(path: str | Path, field: str) -> int:
    """A size such as "MemAvailable: 1024 kB" in a file of /proc; 0 if it is not there."""
    match = re.search(rf"^{field}:\s*(\d+)", system_file(path), re.MULTILINE)
    return 1024 * int(match[1]) if match else 0


def _cgroup_folders(root: Path, controller: str) -> Iterator[Path]:
    """This process's control groups and their ancestors, since the limits of each apply.

    Some may not exist: a container often has its own group mounted as the topmost one.
    """
    mounts = root / "sys/fs/cgroup"
    for controllers, group in _MEMBERSHIP.findall(system_file(root / "proc/self/cgroup")):
        if not controllers:  # version 2, which has one tree for all controllers
            tree = mounts
        elif controller in controllers.split(","):
            tree = mounts / controller
        else:
            continue
        yield from (tree / folder for folder in (Path(group), *Path(group).parents))


def _cgroup_bytes_in_use(folder: Path) -> int:
    """What the kernel cannot take back. A group's own total is no guide, since the page cache grows up to the limit."""
    sizes = dict(re.findall(r"^(\w+) (\d+)$", system_file(folder / "memory.stat"), re.MULTILINE))
    # In version 1, only the "total_" figures include the groups below.
    return sum(int(sizes.get(f"total_{name}") or sizes.get(name, 0)) for name in _UNRECLAIMABLE)


def _cgroup_free_bytes(root: Path) -> Iterator[int]:
    """The room under each memory limit, as containers and Slurm set them."""
    for folder in _cgroup_folders(root, "memory"):
        limit = system_file(folder / "memory.max") or system_file(folder / "memory.limit_in_bytes")
        if limit.isdecimal():
            yield int(limit) - _cgroup_bytes_in_use(folder)


def cgroup_cpu_quota(root: Path = _ROOT) -> int | None:
    """How many CPUs' worth of time this process may use, rounded up; None if it has no limit."""
    quotas = []
    for folder in _cgroup_folders(root, "cpu"):
        quota, _, period = system_file(folder / "cpu.max").partition(" ")
        if not quota:  # version 1
            quota = system_file(folder / "cpu.cfs_quota_us")
            period = system_file(folder / "cpu.cfs_period_us")
        if quota.isdecimal() and period.isdecimal():  # no limit is "max" or "-1"
            quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas, default=None)


def usable_cpus() -> frozenset[int]:
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


def available_bytes(root: Path = _ROOT) -> int:
    """The most that this process could still get: by free memory and swap, its container's limit, and `ulimit -v`."""
    meminfo = root / "proc/meminfo"
    free = proc_bytes(meminfo, "MemAvailable") + proc_bytes(meminfo, "SwapFree")
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    bounds = [free or installed, *_cgroup_free_bytes(root)]
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        bounds.append(address_space - proc_bytes(root / "proc/self/status", "VmSize"))
    return max(min(bounds), 0)


def size_text(nbytes: int) -> str:
    return f"{nbytes / 2**30:,.1f} GiB" if nbytes >= 2**30 else f"{nbytes / 2**20:,.0f} MiB"
