"""Telling a caller how far a long task has come."""

import time
from collections.abc import Callable
from typing import NamedTuple

Progress = Callable[[str, float], None]  # takes what is being done, and the share of it that is done: NaN if unknown
QUIET_SECONDS = 2  # most tasks end sooner, and show nothing


class Forecast(NamedTuple):
    """Where a replay stands. `seconds_left` is a rough guess at first, and gets better as commands finish."""

    done: int  # commands, with those taken from an earlier run
    total: int
    seconds_left: float


def no_progress(task: str, share: float) -> None:
    pass


def throttled(report: Progress, seconds: float) -> Progress:
    """It passes one call on every so many seconds, after a quiet start."""
    due = time.monotonic() + QUIET_SECONDS

    def on_progress(task: str, share: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + seconds
            report(task, share)

    return on_progress
