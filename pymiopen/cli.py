"""The command line's flags. `console/` does the work, and each command imports its part, so that help comes at once."""

import dataclasses
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

import pymiopen
from pymiopen.console.exits import one_line_messages
from pymiopen.ops import catalog, settings
from pymiopen.ops.syntax import Flag, Subcommand
from pymiopen.results.text import read_threshold

_TIMEOUT = 600  # seconds
_OPERATION_NAMES = ", ".join(entry.name for entry in catalog.ENTRIES)
_F = TypeVar("_F", bound=Callable[..., Any])


class _Main(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        kwargs["standalone_mode"] = False  # so that a command's return value is the exit status
        with one_line_messages():
            sys.exit(super().main(*args, **kwargs))


_MAIN_HELP = f"""\
Run, time and verify MIOpenDriver's commands on MIOpen, an NVIDIA GPU or the CPU.

\b
Try: pymiopen {catalog.SMALL_EXAMPLE}

Exit status: 0 all well; 1 a mismatch, a failed run or an invalid line in a log; 2 bad usage or input; 3 the back end is
not available or does not support the request.
"""


@click.group(
    cls=_Main, help=_MAIN_HELP, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(pymiopen.__version__, prog_name="pymiopen")
def main() -> None:
    pass


_BACKEND = click.option(
    "--backend",
    metavar="NAME",
    help="miopen, cuda, cudnn, cpu, torch or reference. Default: PYMIOPEN_BACKEND, or the first usable.",
)
_DEVICE = click.option(
    "--device", type=click.IntRange(0), default=0, metavar="N", help="Which of the back end's devices to use."
)
_SEED = click.option(
    "--seed", type=click.IntRange(0, 2**64 - 1), default=0, metavar="N", help="Seed of the generated data."
)


def _where_to_run(command: _F) -> _F:
    return _BACKEND(_DEVICE(_SEED(command)))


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


def _add_subcommand(subcommand: Subcommand) -> None:
    options: list[click.Parameter] = [_option_for(flag) for flag in subcommand.flags]
    letters = {option.name: flag.letter for option, flag in zip(options, subcommand.flags, strict=True)}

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
    @click.option(
        settings.FLAG,
        "assignments",
        multiple=True,
        metavar="NAME=VALUE",
        help="Run in a process that has this MIOPEN_ variable. It becomes part of the command.",
    )
    def run(saves: tuple[str, ...], assignments: tuple[str, ...], **values: Any) -> int:
        from pymiopen.console.operation import Options, run_operation

        flags = {letter: values.pop(str(name)) for name, letter in letters.items()}
        given = {letter: value for letter, value in flags.items() if value is not None}
        save = _split_save(subcommand, saves, given)
        command = catalog.from_flags(subcommand.name, given)
        command = dataclasses.replace(command, settings=settings.from_user(assignments))
        return run_operation(command, Options(save=save, **values))

    if "--solution" in subcommand.letters:
        click.option("--solvers", is_flag=True, help="Time and verify every solver that applies.")(run)
        _timeout("each solver's run, with --solvers")(run)


for _subcommand in catalog.SUBCOMMANDS.values():
    _add_subcommand(_subcommand)


def _shard(context: click.Context, parameter: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if match:
        index, count = int(match[1]), int(match[2])
        if count > 0 and index <= count:
            return index, count
    raise click.BadParameter(f"it must be I/N with I at most N, such as 2/4, not {text!r}")


def _devices(context: click.Context, parameter: click.Parameter, text: str) -> list[int] | str:
    if text == "all":
        return text
    if not re.fullmatch(r"[0-9]{1,9}(,[0-9]{1,9})*", text):
        raise click.BadParameter(f"it must be a number, numbers with commas such as 0,1, or all, not {text!r}")
    return [int(number) for number in text.split(",")]


def _report_files(command: _F) -> _F:
    command = click.option(
        "--plot", type=_OUTPUT_FILE, callback=_writable, help="Draw the table as .png, .svg or .pdf."
    )(command)
    return click.option(
        "--csv", type=_OUTPUT_FILE, callback=_writable, help="Write the table as CSV; - is standard output."
    )(command)


@main.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(exists=True, allow_dash=True))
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
@_BACKEND
@click.option(
    "--device",
    type=str,
    default=0,
    callback=_devices,
    metavar="N[,N...]|all",
    help="Which of the back end's devices to use. Each gets a worker.",
)
@_SEED
@click.option("-V", "--verify", type=click.IntRange(0, 1), default=1, metavar="N", help="0 only times the commands.")
@click.option("-i", "--iter", "iterations", type=click.IntRange(1), metavar="N", help="Timed calls of each command.")
@_timeout("running one command")
@click.option(
    "--budget",
    type=float,
    metavar="SECONDS",
    help="End within this time: run a sample of each layer's commands, and estimate the rest.",
)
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
) -> int:
    """Run, verify and rank the commands in logs.

    Each FILE is a log written with MIOPEN_ENABLE_LOGGING_CMD=1, a list of commands or a pasted bug report, or a folder
    or an archive of those, compressed or not; - is standard input. Each distinct command runs once.
    """
    began = time.monotonic()
    if list_only or for_driver:
        from pymiopen.console.logs import list_commands

        if as_json or csv or plot or options["output"] or options["budget"] is not None:
            raise ValueError("--list runs nothing, so it cannot go with --json, --output, --csv, --plot or --budget")
        return list_commands(files, operations, options["shard"], for_driver)

    from pymiopen.console.outputs import Outputs
    from pymiopen.console.replay import run_replay

    return run_replay(files, operations, Outputs(as_json, csv, plot), began=began, **options)


class _WithProgram(click.Command):
    """click forgets where `--` stood, so what follows it is taken off first."""

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        context.meta["program"] = args[end + 1 :] if end < len(args) else None
        return super().parse_args(context, args[:end])

    def collect_usage_pieces(self, context: click.Context) -> list[str]:
        return ["[OPTIONS]", "LOG... | -- PROGRAM [ARGUMENTS]..."]


@main.command(cls=_WithProgram)
@click.argument("logs", nargs=-1, type=click.Path(exists=True, allow_dash=True))
@click.option(
    "--report",
    type=click.Path(file_okay=False, path_type=Path),
    default="pymiopen-report",
    show_default=True,
    metavar="DIR",
    help="The folder for report.md and its files. An earlier diagnosis there is resumed.",
)
@click.option(
    "--budget",
    type=float,
    default=300,
    show_default=True,
    metavar="SECONDS",
    help="End within this time, not counting the program's own run.",
)
@click.option("--backend", metavar="NAME", help="Replay on this back end. Default: PYMIOPEN_BACKEND, or miopen.")
@_DEVICE
@_SEED
@click.option(
    "--timeout", type=float, metavar="S", help="Seconds after which a command counts as hung. Default: budget / 8."
)
@click.pass_context
def diagnose(context: click.Context, /, **options: Any) -> int:
    """From a failing or slow program to a bug report.

    \b
    pymiopen diagnose -- python train.py
    pymiopen diagnose train.log

    It replays the program's calls of MIOpen, looks into each failure and into the slowest layers, and writes
    report.md. A LOG is anything that `replay` takes, or a folder from pymiopen.torch.capture. It exits 1 if it finds a
    fault, in the log or in the replay.
    """
    from pymiopen.console.diagnose import run_diagnose

    return run_diagnose(program=context.meta["program"], **options)


def _ratio(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    try:
        return None if text is None else read_threshold(text)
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
@click.option(
    "--first-call-threshold",
    type=float,
    metavar="RATIO",
    help="Exit 1 also if a command's first call, with Find and compilation, takes this many times as long in B, "
    "beyond noise.",
)
@click.option("--backend-a", metavar="NAME", help="Take only this back end's records from A.")
@click.option("--backend-b", metavar="NAME", help="Take only this back end's records from B.")
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as one line of JSON.")
@_report_files
def compare(as_json: bool, csv: Path | None, plot: Path | None, **options: Any) -> None:
    """Set two result files side by side.

    A and B come from `replay --output` or `--json`. Each ratio is B's time over A's, so above 1 B is slower.
    """
    from pymiopen.console.compare import run_compare
    from pymiopen.console.outputs import Outputs

    run_compare(Outputs(as_json, csv, plot), **options)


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
@click.option(
    "--load", type=_INPUT_FILE, help="Take the inputs from this .npz file, and cut them down with the shapes."
)
@click.option(
    "--save",
    "saves",
    multiple=True,
    metavar="FILE",
    help="Write the smallest command's arrays to this .npz file. With --load F.npz, the default is F.shrunk.npz.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the smallest command's record alone.")
def shrink(words: tuple[str, ...], as_json: bool, **options: Any) -> None:
    from pymiopen.console.shrink import run_shrink

    run_shrink(words, as_json, **options)


@main.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--check", is_flag=True, help="Also run a few small commands on each back end, and verify them.")
def info(as_json: bool, check: bool) -> None:
    """Show each back end's device and libraries, or why it cannot start."""
    from pymiopen.console.info import run_info

    run_info(as_json, check)
