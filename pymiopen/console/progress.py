"""Progress on stderr. A terminal gets one line that is overwritten, and a file gets lines ever more rarely."""

import math
import shutil
import sys
import time
from collections.abc import Callable
from typing import TextIO

from pymiopen.console.exits import ERASE_LINE
from pymiopen.driver.progress import QUIET_SECONDS, Forecast
from pymiopen.results.text import counted, printable

_SECONDS_ON_A_TERMINAL = 0.2
_FIRST_SECONDS_IN_A_FILE = 10
_LAST_SECONDS_IN_A_FILE = 600
_GROWTH = 1.5  # of the time between two lines in a file
_LONG_REPLAY_SECONDS = 10  # a shorter one is not announced
# A replay of fewer commands is slow only while kernels compile, so a file hears of it much later.
_FEW_COMMANDS = 10
_QUIET_SECONDS_FOR_FEW = 300


def duration_text(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.1f} h"


class ProgressLine:
    """As a context manager, it leaves nothing on a terminal."""

    def __init__(self, file: TextIO | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        self._file = file or sys.stderr
        self._clock = clock
        self._on_terminal = self._file is not None and self._file.isatty()
        self._began = clock()
        self._due = self._began
        self._interval = _SECONDS_ON_A_TERMINAL if self._on_terminal else _FIRST_SECONDS_IN_A_FILE
        self._replay = ""  # where a replay stands
        self._task = ""  # and the verification within it
        self._task_shown_until = self._began

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        if self._on_terminal:
            self._write(ERASE_LINE)

    def _write(self, text: str) -> None:
        if self._file is not None:  # stderr may be closed
            self._file.write(text)
            self._file.flush()

    def _show(self, quiet_seconds: float) -> None:
        now = self._clock()
        if now < max(self._due, self._began + quiet_seconds):
            return
        self._due = now + self._interval
        task = self._task if now <= self._task_shown_until else ""
        text = printable("; ".join(filter(None, [self._replay, task])))
        if self._on_terminal:
            self._write(ERASE_LINE + text[: shutil.get_terminal_size().columns - 1])  # a wrapped line cannot be erased
        else:
            self._write(text + "\n")
            self._interval = min(_GROWTH * self._interval, _LAST_SECONDS_IN_A_FILE)

    def on_progress(self, task: str, share: float) -> None:
        self._task = task if math.isnan(share) else f"{task}: {share:.0%}"
        self._task_shown_until = self._clock() + QUIET_SECONDS
        self._show(QUIET_SECONDS)

    def announce(self, forecast: Forecast) -> None:
        """Say how long a replay will take, unless it is short."""
        if forecast.seconds_left >= _LONG_REPLAY_SECONDS:
            commands = forecast.total - forecast.done
            duration = duration_text(forecast.seconds_left)
            self._write(
                f"running {counted(commands, 'command')} will take roughly {duration}, more if kernels compile; "
                "--budget SECONDS runs a sample, and estimates the rest\n"
            )

    def on_forecast(self, forecast: Forecast) -> None:
        self._replay = f"replaying: {forecast.done}/{forecast.total}"
        if forecast.done < forecast.total:
            self._replay += f", about {duration_text(forecast.seconds_left)} left"
        if self._on_terminal:
            if forecast.done == forecast.total:
                self._due = self._began
            self._show(0)
        elif forecast.done < forecast.total:
            self._show(_FIRST_SECONDS_IN_A_FILE if forecast.total >= _FEW_COMMANDS else _QUIET_SECONDS_FOR_FEW)
