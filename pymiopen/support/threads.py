"""Spreading NumPy's work over the cores. Only its matrix products do that by themselves."""

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import numpy as np

from pymiopen.support.system import available_bytes, cgroup_cpu_quota, usable_cpus

_Item = TypeVar("_Item")
_Prepared = TypeVar("_Prepared")
_Result = TypeVar("_Result")

MOST_ELEMENTWISE_THREADS = 8  # more would only wait for memory and for Python's lock
# A thread's stack, heap and BLAS buffer count towards `ulimit -v`, and OpenBLAS ends the process if it gets no buffer.
_BYTES_A_THREAD = 128 << 20
_BYTES_FOR_THE_WORK = 1 << 30


def usable_cores() -> int:
    cores = len(usable_cpus())
    return min(cores, cgroup_cpu_quota() or cores)


class _Job(Generic[_Item, _Result]):
    """The calls of one `map`. The first is the caller's, and each other is made by whichever thread is free."""

    def __init__(self, function: Callable[[_Item], _Result], items: Sequence[_Item]) -> None:
        self._function = function
        self._items = items
        self._waiting = deque(range(1, len(items)))
        self._results: dict[int, _Result] = {}
        self._endings: SimpleQueue[Exception | None] = SimpleQueue()
        self._error_settings = np.geterr()

    def _call(self, index: int) -> None:
        try:
            self._results[index] = self._function(self._items[index])
            self._endings.put(None)
        except Exception as error:
            self._endings.put(error)

    def work(self) -> None:
        with np.errstate(**self._error_settings), contextlib.suppress(IndexError):  # no call is left
            while True:
                self._call(self._waiting.popleft())

    def results(self) -> list[_Result]:
        """The caller works too, so a job ends even if no helper is free."""
        try:
            self._call(0)
            self.work()
            for _ in self._items:
                if error := self._endings.get():
                    raise error
        finally:
            self._waiting.clear()  # after a Ctrl-C, the helpers start nothing more
        return [self._results[index] for index in range(len(self._items))]


class Team:
    """`size` threads, the caller's included, until `close`. They treat floating-point errors as the caller does.

    `concurrent.futures` would refuse to work in a thread that outlives the main one, and would hang on nested calls.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._invitations: SimpleQueue[_Job[Any, Any] | None] = SimpleQueue()
        self._helpers: list[threading.Thread] = []
        if size > 1:
            affordable = (available_bytes() - _BYTES_FOR_THE_WORK) // _BYTES_A_THREAD
            self._start_helpers(min(size - 1, affordable))

    def _start_helpers(self, count: int) -> None:
        with contextlib.suppress(RuntimeError):  # the system has no room for another thread
            for _ in range(count):
                helper = threading.Thread(target=self._help, daemon=True)
                helper.start()
                self._helpers.append(helper)

    def _help(self) -> None:
        while job := self._invitations.get():
            job.work()
            del job  # or its arrays would stay until the next one comes

    def map(self, function: Callable[[_Item], _Result], items: Sequence[_Item], threads: int = 0) -> list[_Result]:
        """`threads` is the most that take part, if not all. `function` may call `map` too."""
        helpers = min(len(items) - 1, (threads or self.size) - 1, len(self._helpers))
        if helpers < 1:
            return [function(item) for item in items]
        job = _Job(function, items)
        for _ in range(helpers):
            self._invitations.put(job)
        return job.results()

    def close(self) -> None:
        for _ in self._helpers:
            self._invitations.put(None)
        for helper in self._helpers:
            helper.join()


def threaded_map(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """It starts threads of its own, so it pays only if each call takes milliseconds. The caller makes the first."""
    size = min(len(items), usable_cores(), MOST_ELEMENTWISE_THREADS) if len(items) > 1 else 1
    with contextlib.closing(Team(size)) as team:
        return team.map(function, items)


def call(task: Callable[[], _Result]) -> _Result:
    """For mapping over tasks of different kinds."""
    return task()


def pipeline(
    prepare: Callable[[_Item], _Prepared],
    finish: Callable[[_Item, _Prepared], _Result],
    items: Sequence[_Item],
    overlap: bool,
) -> Iterator[_Result]:
    """`finish(item, prepare(item))` for each item. With `overlap`, another thread finishes while the caller prepares.

    It is always the same thread, because `malloc` keeps freed memory for each. Nothing runs during a yield.
    """
    if not overlap or len(items) < 2:
        yield from (finish(item, prepare(item)) for item in items)
        return
    with contextlib.closing(Team(2)) as pair:
        prepared = prepare(items[0])
        for item, following in itertools.pairwise(items):
            tasks: list[Callable[[], Any]] = [partial(prepare, following), partial(finish, item, prepared)]
            prepared, result = pair.map(call, tasks)
            del tasks  # they hold the finished item's arrays
            yield result
    yield finish(items[-1], prepared)
