"""Telling a user how far a long verification has come."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str, float], None]  # takes what is being done, and the share of it that is done
ERASE_LINE = "\r\x1b[K"
_QUIET_SECONDS = 2  # most verifications end sooner, and show nothing
_SECONDS_ON_A_TERMINAL = 0.5
_SECONDS_IN_A_FILE = 10


def no_progress(task: str, share: float) -> None:
    pass


def throttled(report: Progress, seconds: float) -> Progress:
    """It passes one call on every so many seconds, after a quiet start."""
    due = time.monotonic() + _QUIET_SECONDS

    def on_progress(task: str, share: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + seconds
            report(task, share)

    return on_progress


@contextmanager
def progress_on_stderr() -> Iterator[Progress]:
    """A terminal gets one line that is overwritten, and erased at the end. A file gets a line now and then."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty()

    def show(task: str, share: float) -> None:
        text = f"{task}: {share:.0%}"
        sys.stderr.write(ERASE_LINE + text if on_terminal else text + "\n")
        sys.stderr.flush()

    try:
        yield throttled(show, _SECONDS_ON_A_TERMINAL if on_terminal else _SECONDS_IN_A_FILE)
    finally:
        if on_terminal:
            sys.stderr.write(ERASE_LINE)
            sys.stderr.flush()
