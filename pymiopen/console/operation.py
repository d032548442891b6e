"""`pymiopen OPERATION`: run one command, judge its recorded outputs, or try all its solvers."""

import math
from dataclasses import dataclass
from pathlib import Path

import click

import pymiopen
from pymiopen import backends
from pymiopen.console.exits import FAILED, UNAVAILABLE, fail, warn
from pymiopen.console.progress import ProgressLine
from pymiopen.driver.judge import judge_recording
from pymiopen.driver.run import measure, without_verdict
from pymiopen.driver.stdout import native_stdout_diverted
from pymiopen.ops import catalog
from pymiopen.ops.base import Command
from pymiopen.ops.casefile import load_case, load_recording, save_recording
from pymiopen.results.record import Record, Status
from pymiopen.results.text import timing_text, verdict_text


@dataclass(frozen=True)
class Options:
    """The flags that are ours and not MIOpenDriver's."""

    backend: str | None
    device: int
    seed: int
    as_json: bool
    load: Path | None
    save: Path | None
    judge: bool
    solvers: bool | None = None  # None where the subcommand has no such flag
    timeout: float = math.inf  # only for `solvers`


def _show_command(command: Command, options: Options) -> None:
    if not options.as_json:
        click.echo(catalog.canonical(command.problem, command.settings))


def _show_verdict(record: Record, options: Options) -> None:
    click.echo(record.to_json() if options.as_json else verdict_text(record))


def _run(command: Command, options: Options) -> Record:
    """The timings are shown before verification, so that they are not lost if that is cut short."""
    backend = backends.requested_name(options.backend)
    inputs = load_case(options.load, command.problem) if options.load else {}
    _show_command(command, options)
    with native_stdout_diverted():
        measurement = measure(command, backend, options.device, options.seed, inputs)
    if not options.as_json:
        click.echo(timing_text(measurement.record))
    try:
        with ProgressLine() as progress:
            measurement.verify(progress.on_progress)
    except KeyboardInterrupt:
        _show_verdict(without_verdict(measurement.record, "interrupted"), options)
        raise
    else:
        _show_verdict(measurement.record, options)
    finally:
        if options.save and measurement.inputs:
            save_recording(options.save, command.problem, measurement.recording, command.settings)
    return measurement.record


def _judge(command: Command, options: Options) -> Record:
    if options.load is None:
        raise ValueError("--judge needs --load, with the file whose outputs it is to verify")
    if options.save or command.dump or not command.verify:
        raise ValueError("--judge only verifies, so it cannot go with --save, -o 1 or -V 0")
    recording = load_recording(options.load, command.problem)
    _show_command(command, options)
    with ProgressLine() as progress:
        record = judge_recording(command, recording, progress.on_progress)
    _show_verdict(record, options)
    return record


def _compare_solvers(command: Command, options: Options) -> int:
    if options.load or options.save or options.judge:
        raise ValueError("--solvers makes many runs, so it cannot go with --load, --save or --judge")
    _show_command(command, options)
    where = options.backend, options.device, options.seed
    with native_stdout_diverted(), ProgressLine() as progress:
        report = pymiopen.compare_solvers(command, *where, timeout=options.timeout, on_progress=progress.on_progress)
    click.echo(report.to_json() if options.as_json else report.text())
    for warning in report.warnings:
        warn(warning)
    return FAILED if report.failures else 0


def run_operation(command: Command, options: Options) -> int:
    """Returns the exit status."""
    for warning in command.warnings:
        warn(warning)
    if options.solvers:
        return _compare_solvers(command, options)
    record = _judge(command, options) if options.judge else _run(command, options)
    if record.status is Status.MISMATCH and options.solvers is not None and record.backend == "miopen":
        warn("--solvers tries the other solvers, and gives the setting that avoids a wrong one")
    if record.failed:
        fail(record.message, UNAVAILABLE if record.status is Status.UNSUPPORTED else FAILED)
    return 0
