"""What this process may use of the machine: memory and CPUs, within its control group's limits."""

import math
import os
import re
import resource
from collections.abc import Iterator
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
# A line of /proc/self/cgroup: "4:memory:/slurm/job_7" in version 1, or "0::/docker/abc" in version 2.
_MEMORY_GROUP = re.compile(r"^\d+:(memory|):/(.*)", re.MULTILINE)


def system_file(path: str | Path) -> str:
    """The text of a file in /proc or /sys; empty if this system lacks it."""
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""


def proc_bytes(path: str, field: str) -> int:
    """A size such as "MemAvailable: 1024 kB" in a file of /proc; 0 if it is not there."""
    match = re.search(rf"^{field}:\s*(\d+)", system_file(path), re.MULTILINE)
    return 1024 * int(match[1]) if match else 0


def _cgroup_memory_limits() -> Iterator[int]:
    """The limits of this process's control group and its ancestors, as containers and Slurm set them."""
    for controller, group in _MEMORY_GROUP.findall(system_file("/proc/self/cgroup")):
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for folder in Path(group), *Path(group).parents:
            limit = system_file(_CGROUPS / controller / folder / name)
            if limit.isdecimal():
                yield int(limit)


def cgroup_cpu_quota() -> int | None:
    """How many CPUs' worth of time the container may use, rounded up; None if it has no limit."""
    quota, _, period = system_file(_CGROUPS / "cpu.max").partition(" ")
    return math.ceil(int(quota) / int(period)) if quota.isdecimal() else None


def usable_cpus() -> frozenset[int]:
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


def available_bytes() -> int:
    """The most that this process could still get: by free memory and swap, its container's limit, and `ulimit -v`."""
    free = proc_bytes("/proc/meminfo", "MemAvailable") + proc_bytes("/proc/meminfo", "SwapFree")
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    bounds = [free or installed, *_cgroup_memory_limits()]
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        bounds.append(address_space - proc_bytes("/proc/self/status", "VmSize"))
    return max(min(bounds), 0)


def size_text(nbytes: int) -> str:
    return f"{nbytes / 2**30:,.1f} GiB" if nbytes >= 2**30 else f"{nbytes / 2**20:,.0f} MiB"
