"""`pymiopen replay`."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pymiopen.console import logs
from pymiopen.console.exits import FAILED, UNAVAILABLE, fail, tell, warn
from pymiopen.console.outputs import STDOUT, Outputs
from pymiopen.console.progress import ProgressLine
from pymiopen.driver.progress import Forecast
from pymiopen.driver.replay import replay
from pymiopen.driver.replaying.budget import checked_budget, reading_limit
from pymiopen.logs.scan import Log
from pymiopen.results.report import CSV_START, Report

# What a budget keeps back:
_PYTHON_SECONDS = 0.3  # for Python's own start and end
_PLOT_SECONDS = 1.5
_CSV_SECONDS_A_COMMAND = 5e-5
_NO_TIME = 1e-9  # a budget must be more than 0


def _check_files(output: Path | None, outputs: Outputs) -> None:
    if output == STDOUT:
        raise ValueError("--output needs a file to resume from; --json prints the records")
    if output and output.resolve() in [path.resolve() for path in (outputs.csv, outputs.plot) if path]:
        raise ValueError("--output and a report would write to the same place")
    outputs.check(CSV_START)


def _budget_left(deadline: float, log: Log, outputs: Outputs) -> float:
    seconds = deadline - time.monotonic() - _PYTHON_SECONDS
    if outputs.plot:
        seconds -= _PLOT_SECONDS
    if outputs.csv:
        seconds -= _CSV_SECONDS_A_COMMAND * len(log.commands)
    return max(seconds, _NO_TIME)


def _replay_with_progress(log: Log, budget: float | None, options: dict[str, Any]) -> Report:
    is_announced = budget is not None
    with ProgressLine() as progress:

        def on_forecast(forecast: Forecast) -> None:
            nonlocal is_announced
            if not is_announced:
                is_announced = True
                progress.announce(forecast)
            progress.on_forecast(forecast)

        return replay(log, budget=budget, on_progress=progress.on_progress, on_forecast=on_forecast, **options)


def run_replay(
    files: Sequence[str], operations: str, outputs: Outputs, budget: float | None, began: float, **options: Any
) -> int:
    """Returns the exit status. The budget counts from `began`, and `options` are those of `pymiopen.replay`."""
    seconds = math.inf if budget is None else checked_budget(budget)
    _check_files(options["output"], outputs)
    log = logs.read(files, operations, reading_limit(began, seconds))
    left = None if budget is None else _budget_left(began + seconds, log, outputs)
    report = _replay_with_progress(log, left, options)

    if report.reused:
        tell(f"{report.reused} of {len(report.records)} records were taken from {options['output']}, and not run again")
    outputs.write(report)
    if not outputs.shows_text:
        for line in *report.coverage_lines(), *report.error_lines():
            tell(line)
    if not report.records and report.not_run:
        warn("the budget ended before any command had been timed")
    elif not report.records and report.log.skipped != log.skipped:
        fail("no back end here can run any of these commands (see `pymiopen info`)", UNAVAILABLE)
    return FAILED if log.invalid_lines or report.failures else 0
