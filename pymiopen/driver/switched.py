"""Calling functions under a command's `--set`. It takes a new process, since MIOpen reads each variable only once.

Arguments, results, exceptions and warnings travel as pickles. The child shares our stderr.
"""

import math
import os
import pickle
import select
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, ParamSpec, TypeVar

from pymiopen.driver.process import Process, death_text, tie_to
from pymiopen.driver.stdout import native_stdout_diverted
from pymiopen.errors import PymiopenError
from pymiopen.ops.settings import Settings

_P = ParamSpec("_P")
_R = TypeVar("_R")


class ChildDiedError(PymiopenError):
    def __init__(self, code: int) -> None:
        super().__init__(death_text(code))
        self.code = code


class Caller:
    """Calls a function in this process."""

    def call(self, function: Callable[_P, _R], *args: _P.args, **kwargs: _P.kwargs) -> _R:
        return function(*args, **kwargs)


class _ChildCaller(Caller):
    def __init__(self, child: Process, deadline: float) -> None:
        self._child = child
        self._deadline = deadline

    def _wait_for_reply(self) -> None:
        if self._deadline < math.inf:
            ready, _, _ = select.select([self._child.replies], [], [], max(self._deadline - time.monotonic(), 0))
            if not ready:
                raise TimeoutError("the deadline has passed")

    def call(self, function: Callable[_P, _R], *args: _P.args, **kwargs: _P.kwargs) -> _R:
        result: _R
        try:
            pickle.dump((function, args, kwargs), self._child.requests, pickle.HIGHEST_PROTOCOL)
            self._child.requests.flush()
            self._wait_for_reply()
            result, error, messages = pickle.load(self._child.replies)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise ChildDiedError(self._child.exit_code()) from None
        for message in messages:
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        if error is not None:
            raise error
        return result


@contextmanager
def in_child(settings: Settings, deadline: float = math.inf) -> Iterator[Caller]:
    """A caller whose process has had those variables from its start. It raises TimeoutError at the deadline."""
    child = Process(__name__, [], os.environ | dict(settings))
    try:
        yield _ChildCaller(child, deadline)
    finally:
        child.kill()


def under(settings: Settings) -> AbstractContextManager[Caller]:
    """Like `in_child`, but without any settings it calls in this process."""
    return in_child(settings) if settings else nullcontext(Caller())


def _outcome(function: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, Exception | None, list[str]]:
    result = None
    error = None
    with warnings.catch_warnings(record=True) as caught, native_stdout_diverted():
        try:
            result = function(*args, **kwargs)
        except Exception as raised:
            error = raised
    return result, error, [str(warning.message) for warning in caught]


def serve(parent: str) -> None:
    """The child's side."""
    tie_to(int(parent))
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the libraries print must not get into the replies
    while True:
        try:
            request = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        pickle.dump(_outcome(*request), replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()
