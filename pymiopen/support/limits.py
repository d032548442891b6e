"""Refusing what would not fit: in this process's memory, or in a C integer."""

import ctypes
import os
import re
import resource
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any


def system_file(path: str | Path) -> str:
    """What a file of /proc or /sys says; empty where this system lacks it."""
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""


def _numbers(path: str, pattern: str) -> list[int]:
    return list(map(int, re.findall(pattern, system_file(path), re.M)))


def _group_limits() -> Iterator[int]:
    """Those of this process's control group and its ancestors, as containers and Slurm set them."""
    for controller, group in re.findall(r"^\d+:(memory|):/(.*)", system_file("/proc/self/cgroup"), re.M):
        for folder in Path(group), *Path(group).parents:
            name = "memory.limit_in_bytes" if controller else "memory.max"
            yield from _numbers(f"/sys/fs/cgroup/{controller}/{folder}/{name}", r"\d+")


def available_bytes() -> int:
    """The most that this process could still get: by free memory and swap, its container's limit, and `ulimit -v`."""
    free = _numbers("/proc/meminfo", r"^(?:MemAvailable|SwapFree): *(\d+)")
    bounds = [1024 * sum(free) or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    bounds += _group_limits()
    if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        bounds.append(address_space - 1024 * sum(_numbers("/proc/self/status", r"^VmSize:\s*(\d+)")))
    return max(min(bounds), 0)


def in_words(nbytes: int) -> str:
    return f"{nbytes / 2**30:,.1f} GiB" if nbytes >= 2**30 else f"{nbytes / 2**20:,.0f} MiB"


@cache
def _checked(kind: Any) -> Any:
    bits, signed = 8 * ctypes.sizeof(kind), kind(-1).value < 0
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1)) if signed else (0, 2**bits)

    class Checked:
        @staticmethod
        def from_param(value: Any) -> Any:
            if hasattr(value, "__index__") and not low <= value.__index__() < high:
                raise OverflowError(f"{value} does not fit a {bits}-bit {'signed' if signed else 'unsigned'} integer")
            return kind.from_param(value)

    return Checked


def without_truncation(types: Iterable[Any]) -> tuple[Any, ...]:
    """Parameter types whose integers refuse a value that ctypes would silently cut down."""
    return tuple(_checked(kind) if getattr(kind, "_type_", None) in tuple("iIlLqQ") else kind for kind in types)
