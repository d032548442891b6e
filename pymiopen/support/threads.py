"""Spreading NumPy's elementwise work over the cores. Only its matrix products do that by themselves."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from pymiopen.support.system import cgroup_cpu_quota, usable_cpus

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MOST_THREADS = 8  # more would only wait for memory and for Python's lock


def threaded_map(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """It pays only if each call takes milliseconds. The threads treat floating-point errors as the caller does.

    `concurrent.futures` would refuse to work in a thread that outlives the main one.
    """
    count = min(len(items), len(usable_cpus()), cgroup_cpu_quota() or _MOST_THREADS, _MOST_THREADS)
    waiting = enumerate(items)
    results: dict[int, _Result] = {}
    error_settings = np.geterr()

    def work() -> None:
        # The caller repeats any call that failed, and so gets its exception.
        with np.errstate(**error_settings), contextlib.suppress(Exception):
            for index, item in waiting:
                results[index] = function(item)

    threads = []
    with contextlib.suppress(RuntimeError):  # the system has no room for another thread
        for _ in range(count):
            thread = threading.Thread(target=work, daemon=True)
            thread.start()
            threads.append(thread)
    for thread in threads:
        thread.join()
    return [results[index] if index in results else function(item) for index, item in enumerate(items)]
