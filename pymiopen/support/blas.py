"""Keeping NumPy's BLAS to one thread while our own threads call it.

Its threads spin for a tenth of a second after each product, and would take the cores from ours.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from pymiopen.support import forks


@cache
@forks.postponed()
def _libraries() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


class _SharedLimit:
    """The limit holds for the whole process, so the first holder sets it and the last one lifts it."""

    def __init__(self) -> None:
        self._lock = forks.Lock()
        self._holders: set[object] = set()
        self._limit = ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        holder = object()
        try:
            with self._lock:
                if not self._holders:
                    self._limit.enter_context(_libraries().limit(limits=1))
                self._holders.add(holder)
            yield
        finally:
            with self._lock:
                self._holders.discard(holder)
                if not self._holders:
                    self._limit.close()


one_blas_thread = _SharedLimit().held


def limit_blas_threads(most: int) -> None:
    """For the rest of this process's life. A lower limit, as from OMP_NUM_THREADS, stays."""
    if any(library["num_threads"] > most for library in _libraries().info()):
        _libraries().limit(limits=most)


def replaceable_blas_threads() -> int:
    """How many threads BLAS may use, as by OMP_NUM_THREADS. It is 1 if `one_blas_thread` would not reach every thread.

    NumPy's wheels for Linux have OpenBLAS on pthreads. With OpenMP, each calling thread has a limit of its own.
    """
    libraries = _libraries().info()
    if not libraries or any(library.get("threading_layer") != "pthreads" for library in libraries):
        return 1
    return int(min(library["num_threads"] for library in libraries))
