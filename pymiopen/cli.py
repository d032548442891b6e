"""The command line: flags in, report out. Each command imports what it needs, so that help comes at once."""

from __future__ import annotations

import errno
import io
import json
import os
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

import pymiopen
from pymiopen.driver.progress import ERASE_LINE, progress_on_stderr
from pymiopen.errors import BackendUnavailableError, PymiopenError, UnsupportedError
from pymiopen.ops import catalog
from pymiopen.ops.syntax import Flag, Subcommand
from pymiopen.results.record import Status
from pymiopen.results.text import (
    failure_lines,
    printable,
    reproducer,
    shortened,
    timing_text,
    verdict_text,
    where_lines,
)

if TYPE_CHECKING:
    from pymiopen.ops.base import Command

# Exit statuses.
_FAILED = 1
_BAD_INPUT = 2
_UNAVAILABLE = 3
_INTERRUPTED = 130

_OUT_OF_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_STDOUT = Path("-")
_TIMEOUT = 600  # seconds
_OPERATION_NAMES = ", ".join(entry.name for entry in catalog.ENTRIES)
_F = TypeVar("_F", bound=Callable[..., Any])


def _warn(message: object, *_: object) -> None:
    erase = ERASE_LINE if sys.stderr.isatty() else ""  # a progress bar may be on the line
    click.echo(f"{erase}warning: {printable(str(message))}", err=True)


def _fail(message: object, status: int) -> NoReturn:
    click.echo(f"error: {printable(' '.join(str(message).split()))}", err=True)
    sys.exit(status)


def _discard_unwritten_output() -> None:
    """If stdout is broken, redirect it to /dev/null so that the flush at exit cannot fail."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Main(click.Group):
    """Turns every expected failure into one line and its exit status."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        kwargs["standalone_mode"] = False
        if sys.stdout is None:
            _fail("standard output is closed, so there is nowhere to put the results", _BAD_INPUT)
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _warn  # type: ignore[assignment]
                sys.exit(super().main(*args, **kwargs))
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(_BAD_INPUT)
        except click.ClickException as error:
            _fail(error.format_message(), _BAD_INPUT)
        except click.Abort:
            _fail("interrupted", _INTERRUPTED)
        except BackendUnavailableError as error:
            message = f"{error}; {error.hint}" if error.hint else error
            _fail(f"{message} (see `pymiopen info`)", _UNAVAILABLE)
        except UnsupportedError as error:
            _fail(error, _UNAVAILABLE)
        except (PymiopenError, MemoryError) as error:
            _fail(str(error) or "out of memory", _FAILED)
        except OSError as error:
            _discard_unwritten_output()
            cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
            _fail(cause, _FAILED if error.errno in _OUT_OF_ROOM else _BAD_INPUT)
        except ValueError as error:
            _fail(error, _BAD_INPUT)


_MAIN_HELP = f"""\
Run, time and verify MIOpenDriver's commands on MIOpen, an NVIDIA GPU or the CPU.

\b
Try: pymiopen {catalog.SMALL_EXAMPLE}

Exit status: 0 all well; 1 a mismatch or a failed run; 2 bad usage or input; 3 the back end is not available or
does not support the request.
"""


@click.group(
    cls=_Main, help=_MAIN_HELP, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(pymiopen.__version__, prog_name="pymiopen")
def main() -> None:
    pass


def _where_to_run(command: _F) -> _F:
    command = click.option(
        "--seed", type=click.IntRange(0, 2**64 - 1), default=0, metavar="N", help="Seed of the generated data."
    )(command)
    command = click.option(
        "--device", type=click.IntRange(0), default=0, metavar="N", help="Which of the back end's devices to use."
    )(command)
    return click.option(
        "--backend",
        metavar="NAME",
        help="miopen, cuda, cudnn, cpu, torch or reference. Default: PYMIOPEN_BACKEND, or the first usable.",
    )(command)


def _writable(context: click.Context | None, parameter: click.Parameter | None, path: Path | None) -> Path | None:
    """Fail now, not after a long run."""
    if path is not None and not path.exists() and not os.access(path.parent, os.W_OK | os.X_OK):
        raise click.BadParameter(f"cannot write to the folder {path.parent}")
    return path


def _timeout(limited: str) -> Callable[[_F], _F]:
    help_text = f"Seconds allowed for {limited}. Verification has no limit."
    return click.option("--timeout", type=float, default=_TIMEOUT, show_default=True, metavar="S", help=help_text)


_INPUT_FILE = click.Path(dir_okay=False, path_type=Path)
_OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


def _option_for(flag: Flag) -> click.Option:
    """Its value stays text. The operation reads it, as it does for a command from a log."""
    help_text = f"{flag.help}  [default: {flag.default}]" if flag.default else flag.help
    if "save" in flag.names:
        help_text += "  Also spelled --save 0 or --save 1."
    spellings = [spelling for spelling in flag.spellings if spelling != "--save"]  # `_split_save` reads that one
    return click.Option([*spellings, f"flag_{flag.names[0]}"], metavar=flag.metavar, help=help_text)


def _split_save(subcommand: Subcommand, values: tuple[str, ...], given: dict[str, str]) -> Path | None:
    """The file to save to. MIOpenDriver has a `--save 0|1` of its own for some commands, which goes into `given`."""
    path = None
    for value in values:
        if "--save" in subcommand.letters and value in ("0", "1"):
            given[subcommand.letters["--save"]] = value
        else:
            path = _writable(None, None, Path(_OUTPUT_FILE(value)))
    return path


def _show_verdict(record: pymiopen.Record, as_json: bool) -> None:
    click.echo(record.to_json() if as_json else verdict_text(record))


def _run(
    command: Command, backend: str | None, device: int, seed: int, as_json: bool, load: Path | None, save: Path | None
) -> pymiopen.Record:
    """The timings are shown before verification, so that they are not lost if that is cut short."""
    from pymiopen import backends
    from pymiopen.driver.run import measure, without_verdict
    from pymiopen.driver.stdout import native_stdout_diverted
    from pymiopen.ops.casefile import load_case, save_recording

    backend = backends.requested_name(backend)
    inputs = load_case(load, command.problem) if load else {}
    if not as_json:
        click.echo(catalog.canonical(command.problem))
    with native_stdout_diverted():
        measurement = measure(command, backend, device, seed, inputs)
    if not as_json:
        click.echo(timing_text(measurement.record))
    try:
        with progress_on_stderr() as on_progress:
            measurement.verify(on_progress)
    except KeyboardInterrupt:
        _show_verdict(without_verdict(measurement.record, "interrupted"), as_json)
        raise
    else:
        _show_verdict(measurement.record, as_json)
    finally:
        if save and measurement.inputs:
            save_recording(save, command.problem, measurement.recording)
    return measurement.record


def _judge(command: Command, as_json: bool, load: Path | None, save: Path | None) -> pymiopen.Record:
    from pymiopen.driver.judge import judge_recording
    from pymiopen.ops.casefile import load_recording

    if load is None:
        raise ValueError("--judge needs --load, with the file whose outputs it is to verify")
    if save or command.dump or not command.verify:
        raise ValueError("--judge only verifies, so it cannot go with --save, -o 1 or -V 0")
    recording = load_recording(load, command.problem)
    if not as_json:
        click.echo(catalog.canonical(command.problem))
    with progress_on_stderr() as on_progress:
        record = judge_recording(command, recording, on_progress)
    _show_verdict(record, as_json)
    return record


def _compare_solvers(
    command: Command, backend: str | None, device: int, seed: int, as_json: bool, timeout: float
) -> NoReturn:
    from pymiopen.driver.stdout import native_stdout_diverted

    if not as_json:
        click.echo(catalog.canonical(command.problem))
    with native_stdout_diverted(), progress_on_stderr() as on_progress:
        report = pymiopen.compare_solvers(command, backend, device, seed, timeout=timeout, on_progress=on_progress)
    click.echo(report.to_json() if as_json else report.text())
    for warning in report.warnings:
        _warn(warning)
    sys.exit(_FAILED if report.failures else 0)


def _add_subcommand(subcommand: Subcommand) -> None:
    options: list[click.Parameter] = [_option_for(flag) for flag in subcommand.flags]
    letters = {option.name: flag.letter for option, flag in zip(options, subcommand.flags, strict=True)}
    has_solvers = "--solution" in subcommand.letters

    @main.command(subcommand.name, params=options, help=subcommand.help)
    @_where_to_run
    @click.option("--json", "as_json", is_flag=True, help="Print the result record alone, as one line of JSON.")
    @click.option("--load", type=_INPUT_FILE, help=f"Take any of {' '.join(subcommand.inputs)} from this .npz file.")
    @click.option(
        "--save", "saves", multiple=True, metavar="FILE", help="Write all inputs and outputs to this .npz file."
    )
    @click.option(
        "--judge", is_flag=True, help="Run nothing, and verify the outputs in --load's file. Needs no device."
    )
    def run_operation(
        backend: str | None,
        device: int,
        seed: int,
        as_json: bool,
        load: Path | None,
        saves: tuple[str, ...],
        judge: bool,
        solvers: bool = False,
        timeout: float = _TIMEOUT,
        **flags: Any,
    ) -> None:
        given = {letters[name]: value for name, value in flags.items() if value is not None}
        save = _split_save(subcommand, saves, given)
        command = catalog.from_flags(subcommand.name, given)
        for warning in command.warnings:
            _warn(warning)
        if solvers:
            if load or save or judge:
                raise ValueError("--solvers makes many runs, so it cannot go with --load, --save or --judge")
            _compare_solvers(command, backend, device, seed, as_json, timeout)
        if judge:
            record = _judge(command, as_json, load, save)
        else:
            record = _run(command, backend, device, seed, as_json, load, save)
        if record.status is Status.MISMATCH and has_solvers and record.backend == "miopen":
            _warn("--solvers tries the other solvers, and gives the setting that avoids a wrong one")
        if record.failed:
            _fail(record.message, _UNAVAILABLE if record.status is Status.UNSUPPORTED else _FAILED)

    if has_solvers:
        click.option("--solvers", is_flag=True, help="Time and verify every solver that applies.")(run_operation)
        _timeout("each solver's run, with --solvers")(run_operation)


for _subcommand in catalog.SUBCOMMANDS.values():
    _add_subcommand(_subcommand)


def _shard(context: click.Context, parameter: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if match:
        index, count = int(match[1]), int(match[2])
        if count > 0 and index <= count:
            return index, count
    raise click.BadParameter(f"it must be I/N with I at most N, such as 2/4, not {text!r}")


def _show_note(note: pymiopen.Note) -> None:
    if note.invalid:
        click.echo(f"invalid: {printable(str(note))}", err=True)
    else:
        _warn(note)


def _read(files: tuple[str, ...], operations: str) -> pymiopen.Log:
    log = pymiopen.read_logs(files, _show_note, operations=operations)
    if log.skipped:
        kinds = ", ".join(f"{count} {kind}" for kind, count in log.skipped.most_common())
        click.echo(f"skipped commands of other operations: {kinds}", err=True)
    if left_out := [name for name in catalog.SUBCOMMANDS if name in log.skipped]:
        click.echo(f"--ops all also takes {', '.join(left_out)}", err=True)
    if log.commands:
        return log
    if log.invalid_lines:
        _fail("found no valid command", _FAILED)
    if left_out:
        _fail(f"found no command for --ops {operations}", _BAD_INPUT)
    if log.skipped:
        _fail(f"found no command of an operation that pymiopen runs: {_OPERATION_NAMES}", _BAD_INPUT)
    _fail("found no command; to log them, run: MIOPEN_ENABLE_LOGGING_CMD=1 your-program > train.log 2>&1", _BAD_INPUT)


def _report_files(command: _F) -> _F:
    command = click.option(
        "--plot", type=_OUTPUT_FILE, callback=_writable, help="Draw the table as .png, .svg or .pdf."
    )(command)
    return click.option(
        "--csv", type=_OUTPUT_FILE, callback=_writable, help="Write the table as CSV; - is standard output."
    )(command)


def _check_report_files(as_json: bool, csv: Path | None, plot: Path | None, csv_start: bytes) -> None:
    from pymiopen.results.file import check_replaceable
    from pymiopen.results.plot import check_can_plot

    if (as_json and csv == _STDOUT) or (csv and plot and csv.resolve() == plot.resolve()):
        raise ValueError("two of --json, --csv and --plot would write to the same place")
    if csv and csv != _STDOUT:
        check_replaceable(csv, csv_start, "CSV report")
    if plot:
        check_can_plot(plot)


def _show_report(
    report: pymiopen.Report | pymiopen.Comparison, as_json: bool, csv: Path | None, plot: Path | None
) -> None:
    from pymiopen.support.files import replacing

    if csv == _STDOUT:
        report.write_csv(sys.stdout)
        sys.stdout.flush()
    else:
        text = report.to_json() if as_json else report.text()
        if text:
            click.echo(text)
    if csv and csv != _STDOUT:
        rows = io.StringIO(newline="")
        report.write_csv(rows)
        with replacing(csv) as file:
            file.write(rows.getvalue().encode())
    if plot:
        report.plot(plot)


def _list(commands: list[pymiopen.LoggedCommand], for_driver: bool) -> None:
    if for_driver:
        caveats = []
        for entry in commands:
            caveats += catalog.operation_of(entry.problem).driver_caveats(entry.problem)
        for caveat in dict.fromkeys(caveats):  # each once
            _warn(caveat)
    for entry in commands:
        click.echo(f"{entry.count}\t{entry.driver_command if for_driver else entry.command}")


@main.command()
@click.argument(
    "files", nargs=-1, required=True, metavar="FILE...", type=click.Path(exists=True, dir_okay=False, allow_dash=True)
)
@click.option(
    "--ops",
    "operations",
    default="auto",
    metavar="NAMES",
    help=f"all, or some of {_OPERATION_NAMES}, with commas. Default: the RNNs if there are any, else all.",
)
@click.option(
    "--list", "list_only", is_flag=True, help="Only list the commands, each after its count. Needs no device."
)
@click.option("--for-driver", is_flag=True, help="List them as arguments that MIOpenDriver itself runs rightly.")
@_where_to_run
@click.option("-V", "--verify", type=click.IntRange(0, 1), default=1, metavar="N", help="0 only times the commands.")
@click.option("-i", "--iter", "iterations", type=click.IntRange(1), metavar="N", help="Timed calls of each command.")
@_timeout("running one command")
@click.option(
    "--shard",
    default="1/1",
    callback=_shard,
    metavar="I/N",
    help="Take the Ith of N even shares. Count I from 1 or from 0.",
)
@click.option(
    "--output",
    type=_OUTPUT_FILE,
    callback=_writable,
    help="Append each record to this .jsonl file, and resume from it.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the ranked records, one line of JSON each.")
@_report_files
def replay(
    files: tuple[str, ...],
    operations: str,
    list_only: bool,
    for_driver: bool,
    as_json: bool,
    csv: Path | None,
    plot: Path | None,
    **options: Any,
) -> None:
    """Run, verify and rank the commands in logs.

    Each FILE is a log written with MIOPEN_ENABLE_LOGGING_CMD=1, a list of commands or a pasted bug report, compressed
    or not; - is standard input. Each distinct command runs once.
    """
    from pymiopen.driver.replay import take_shard
    from pymiopen.results.report import CSV_START

    outputs = [path.resolve() for path in (options["output"], csv, plot) if path]
    if (list_only or for_driver) and (as_json or outputs):
        raise ValueError("--list runs nothing, so it cannot go with --json, --output, --csv or --plot")
    if options["output"] == _STDOUT:
        raise ValueError("--output needs a file to resume from; --json prints the records")
    if options["output"] and outputs[0] in outputs[1:]:
        raise ValueError("--output and a report would write to the same place")
    _check_report_files(as_json, csv, plot, CSV_START)
    log = _read(files, operations)
    commands = take_shard(log.commands, *options["shard"])
    failed = bool(log.invalid_lines)
    if list_only or for_driver:
        _list(commands, for_driver)
    else:
        hidden = not sys.stderr.isatty()
        with (
            click.progressbar(
                length=len(commands), label="replaying", show_pos=True, file=sys.stderr, hidden=hidden
            ) as bar,
            progress_on_stderr() as on_progress,
        ):
            report = pymiopen.replay(log, on_record=lambda record: bar.update(1), on_progress=on_progress, **options)
        if report.reused:
            taken = f"{report.reused} of {len(report.records)} records were taken from {options['output']}"
            click.echo(printable(f"{taken}, and not run again"), err=True)
        _show_report(report, as_json, csv, plot)
        if commands and not report.records:
            _fail("no back end here can run any of these commands (see `pymiopen info`)", _UNAVAILABLE)
        failed = failed or bool(report.failures)
    sys.exit(_FAILED if failed else 0)


def _ratio(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        return 1 + float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise click.BadParameter(f"it must be a ratio such as 1.1, or a percentage such as 10%, not {text!r}") from None


@main.command()
@click.argument("a", type=_INPUT_FILE)
@click.argument("b", type=_INPUT_FILE)
@click.option(
    "--threshold",
    callback=_ratio,
    metavar="RATIO",
    help="Exit 1 if a command fails in B alone, or its B/A is above this: 1.1, or 10%, allows a tenth more time.",
)
@click.option("--backend-a", metavar="NAME", help="Take only this back end's records from A.")
@click.option("--backend-b", metavar="NAME", help="Take only this back end's records from B.")
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as one line of JSON.")
@_report_files
def compare(as_json: bool, csv: Path | None, plot: Path | None, **options: Any) -> None:
    """Set two result files side by side.

    A and B come from `replay --output` or `--json`. Each ratio is B's time over A's, so above 1 B is slower.
    """
    from pymiopen.results.compare import CSV_START

    _check_report_files(as_json, csv, plot, CSV_START)
    comparison = pymiopen.compare(**options)
    _show_report(comparison, as_json, csv, plot)
    if comparison.threshold and comparison.only_a:
        _warn(f"B lacks {len(comparison.only_a)} of A's commands, so the threshold says nothing about those")
    if comparison.regressions:
        _fail(f"{len(comparison.regressions)} of {len(comparison.pairs)} commands regressed", _FAILED)


_SHRINK_HELP = f"""Reduce a failing command to a smallest one that fails the same way.

\b
For example: pymiopen shrink {catalog.LARGE_EXAMPLE}

The operation and its mode stay. Each smaller failure goes to stderr as it is found. A command that does not fail
is bad input.
"""


@main.command(help=_SHRINK_HELP, context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, required=True, type=click.UNPROCESSED, metavar="OPERATION [FLAGS]")
@_where_to_run
@_timeout("running one command")
@click.option("--json", "as_json", is_flag=True, help="Print the smallest command's record alone.")
def shrink(words: tuple[str, ...], as_json: bool, **options: Any) -> None:
    command = catalog.parse(" ".join(words))
    if command.dump:
        raise ValueError("shrink writes no dump files; give -o 1 to the command that it prints")
    for warning in command.warnings:
        _warn(warning)

    def show_progress(record: pymiopen.Record) -> None:
        click.echo(f"{record.status}: {shortened(record.command)}", err=True)

    record = pymiopen.shrink(command, on_failure=show_progress, **options)
    failure = failure_lines(record, reproducer(record, options["device"], command.iterations))
    click.echo(record.to_json() if as_json else "\n".join([record.command, *where_lines(record), "", *failure]))


@main.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--check", is_flag=True, help="Also run a few small commands on each back end, and verify them.")
def info(as_json: bool, check: bool) -> None:
    """Show each back end's device and libraries, or why it cannot start."""
    from pymiopen.driver import info as system
    from pymiopen.driver.stdout import native_stdout_diverted

    with native_stdout_diverted():
        report = system.info(check)
    click.echo(json.dumps(report) if as_json else system.info_text(report))
    if failed := [name for name, entry in report["backends"].items() if entry.get("failures")]:
        _fail(f"the self-test failed on {', '.join(failed)}", _FAILED)
