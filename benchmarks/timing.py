"""What the benchmarks share: timing calls and processes, summarising the times, and printing tables.

A shared machine changes speed from second to second. So whatever is to be compared is measured in alternation, for
several rounds, and the median counts.
"""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import click

from pymiopen.results.text import table

ROUNDS = 9
_FIRST_WARM_UP_CALLS = 4  # for plans, tuning and graphs; a side's later turns warm up with one call

Call = Callable[[], object]
Sampler = Callable[[], list[float]]  # takes one turn, and returns the values that it measured
Name = TypeVar("Name", bound=Hashable)


def medians_in_turn(samplers: Mapping[Name, Sampler], rounds: int = ROUNDS) -> dict[Name, float]:
    """Give each sampler one turn a round, and return the median of all that it measured."""
    samples: dict[Name, list[float]] = {name: [] for name in samplers}
    for _ in range(rounds):
        for name, sampler in samplers.items():
            samples[name] += sampler()
    return {name: statistics.median(values) for name, values in samples.items()}


class SteadyCalls:
    """A Sampler that repeats a call for some seconds, and measures each call's milliseconds until the device is idle.

    A turn starts when the threads of the turn before have gone quiet, and after an untimed warm-up.
    """

    def __init__(self, call: Call, synchronize: Call, seconds: float) -> None:
        self._call = call
        self._synchronize = synchronize
        self._seconds = seconds
        self._warm_up_calls = _FIRST_WARM_UP_CALLS

    def __call__(self) -> list[float]:
        # Imported here to keep NumPy out of logs.py: Linux counts a parent's memory in its child's peak.
        from pymiopen.driver.run import wait_for_quiet

        call = self._call
        synchronize = self._synchronize
        wait_for_quiet()
        for _ in range(self._warm_up_calls):
            call()
        self._warm_up_calls = 1
        synchronize()

        milliseconds = []
        deadline = time.perf_counter() + self._seconds
        while True:
            started = time.perf_counter()
            call()
            synchronize()
            finished = time.perf_counter()
            milliseconds.append((finished - started) * 1e3)
            if finished >= deadline:
                return milliseconds


def _one_call(call: Call) -> list[float]:
    started = time.perf_counter()
    call()
    finished = time.perf_counter()
    return [finished - started]


def median_seconds(calls: Mapping[Name, Call], rounds: int) -> dict[Name, float]:
    """The median time of each call, when each is made once a round."""
    return medians_in_turn({name: partial(_one_call, call) for name, call in calls.items()}, rounds)


def mean_milliseconds(call: Call, seconds: float = 0.04) -> float:
    """Repeat a call for that long, after one warm-up call. Unlike a median, the mean counts rare long stalls."""
    call()
    calls = 0
    started = time.perf_counter()
    while time.perf_counter() - started < seconds:
        call()
        calls += 1
    return (time.perf_counter() - started) / calls * 1e3


def time_ratio(baseline: Call, other: Call) -> float:
    """The mean time of `other` over that of `baseline`, as the median of several rounds."""
    ratios = []
    for _ in range(ROUNDS):
        baseline_time = mean_milliseconds(baseline)
        ratios.append(mean_milliseconds(other) / baseline_time)
    return statistics.median(ratios)


class ProcessRun(NamedTuple):
    seconds: float
    peak_megabytes: float
    stdout: str


def run_process(command: Sequence[str], folder: Path | None = None) -> ProcessRun:
    """Time a whole process. If it fails, the benchmark ends with its stderr."""
    with tempfile.TemporaryFile("w+") as stderr:
        started = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=stderr, text=True) as child:
            stdout = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        if status != 0:
            stderr.seek(0)
            raise click.ClickException(f"{' '.join(command)} failed in {folder or Path.cwd()}:\n{stderr.read()}")
    return ProcessRun(seconds, usage.ru_maxrss / 1000, stdout)


def median_run(runs: Iterable[ProcessRun]) -> ProcessRun:
    """The run whose time is the median."""
    by_time = sorted(runs)
    return by_time[len(by_time) // 2]


def geometric_mean(ratios: Iterable[float]) -> float:
    """The mean for ratios: twice as fast and half as fast cancel."""
    return statistics.geometric_mean(ratios)


def read_shapes(path: Path) -> list[str]:
    """The driver commands in a file, one a line. Blank lines and lines that start with # are left out."""
    lines = (line.strip() for line in path.read_text().splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def print_table(rows: Sequence[Sequence[str]], label_columns: int = 1) -> None:
    """The first row holds the titles. The label columns come first and are aligned left, and the figures right."""
    figure_columns = len(rows[0]) - label_columns
    for line in table(rows, "<" * label_columns + ">" * figure_columns):
        click.echo(line)
