"""Surviving a fork. The child has only the thread that forked, so a lock that another thread held would never be freed.

Use this module's `Lock`, `RLock` and `cached_property` in place of the standard ones. They are the same objects, so a
call costs no more: all the work is done at the fork.
"""

import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from pymiopen.errors import BackendUnavailableError

_T = TypeVar("_T")

_locks: weakref.WeakSet[Any] = weakref.WeakSet()
_refused: dict[type, tuple[str, ...]] = {}
_postponing: list[int] = []  # the threads that are inside `postponed`
_postponing_changed = threading.Condition()


def Lock() -> threading.Lock:
    """It is free in a child. What it guards must stay usable if the holder stops at any line, as for a Ctrl-C."""
    lock = threading.Lock()
    _locks.add(lock)
    return lock


def RLock() -> "threading.RLock":
    lock = threading.RLock()
    _locks.add(lock)
    return lock


class cached_property(functools.cached_property[_T]):
    def __init__(self, function: Callable[[Any], _T]) -> None:
        super().__init__(function)
        self.lock = RLock()  # before Python 3.12 it holds this lock, which all instances share, while it computes


@contextmanager
def postponed() -> Iterator[None]:
    """A fork in another thread waits for this block to end. Several threads may be inside at once.

    It is for set-up that takes locks which are not ours. A late import is one: Python locks a module while it loads.
    """
    thread = threading.get_ident()
    with _postponing_changed:
        _postponing.append(thread)
    try:
        yield
    finally:
        with _postponing_changed:
            _postponing.remove(thread)
            _postponing_changed.notify_all()


def refuse_in_child(device_class: type, *methods: str) -> None:
    """In a child, those methods raise. A GPU's runtime has its own locks and threads, and does not survive a fork."""
    _refused[device_class] = methods


def _refuse(*arguments: object) -> NoReturn:
    raise BackendUnavailableError(
        "the GPU cannot be used in a process that was forked after its parent opened it: "
        "start the process with multiprocessing's spawn method, or use the cpu back end",
        broken=True,
    )


def _before_fork() -> None:
    _postponing_changed.acquire()  # held until after the fork, so that no thread enters `postponed` meanwhile
    _postponing_changed.wait_for(lambda: set(_postponing) <= {threading.get_ident()})


def _in_child() -> None:
    for lock in _locks:
        # The standard library's own way. `release` fails on an RLock, or if a thread was just taking the lock.
        lock._at_fork_reinit()  # noqa: SLF001
    for device_class, methods in _refused.items():
        for name in methods:
            setattr(device_class, name, _refuse)
    _postponing_changed._at_fork_reinit()  # type: ignore[attr-defined]  # noqa: SLF001


os.register_at_fork(before=_before_fork, after_in_parent=_postponing_changed.release, after_in_child=_in_child)
