"""The command line: flags in, report out."""

import json
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click

from pymiopen import __version__, backends, casefile
from pymiopen.command import FLAGS, OPERATIONS, canonical, from_flags
from pymiopen.driver import info as system
from pymiopen.driver.run import run
from pymiopen.driver.stdout import native_stdout_diverted
from pymiopen.driver.text import result_text
from pymiopen.errors import BackendUnavailableError, PymiopenError, UnsupportedError

_FAILED, _BAD_INPUT, _UNAVAILABLE, _INTERRUPTED = 1, 2, 3, 130
_F = TypeVar("_F", bound=Callable[..., Any])


def _warn(message: object, *_: object) -> None:
    click.echo(f"warning: {message}", err=True)


def _fail(message: object, status: int) -> NoReturn:
    click.echo(f"error: {' '.join(str(message).split())}", err=True)
    sys.exit(status)


class _Main(click.Group):
    """Turns every expected failure into one line and its exit status."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        kwargs["standalone_mode"] = False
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
            _fail(f"{error}{f'; {error.hint}' if error.hint else ''} (see `pymiopen info`)", _UNAVAILABLE)
        except (PymiopenError, MemoryError) as error:
            _fail(str(error) or "out of memory", _UNAVAILABLE if isinstance(error, UnsupportedError) else _FAILED)
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}" if error.filename else error, _BAD_INPUT)
        except ValueError as error:
            _fail(error, _BAD_INPUT)


@click.group(cls=_Main, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="pymiopen")
def main() -> None:
    """Run, time and verify RNNs on MIOpen, cuDNN or the CPU, with MIOpenDriver's commands.

    \b
    Try: pymiopen rnn -n 4 -W 8 -H 16 -m lstm

    Exit status: 0 all well; 1 a mismatch or a failed run; 2 bad usage or input; 3 the back end is not available or
    does not support the request.
    """


def _where_to_run(command: _F) -> _F:
    names = ", ".join(backends.NAMES)
    command = click.option(
        "--seed", type=click.IntRange(0, 2**64 - 1), default=0, metavar="N", help="Seed of the generated data."
    )(command)
    command = click.option(
        "--device", type=click.IntRange(0), default=0, metavar="N", help="Which of the back end's devices to use."
    )(command)
    return click.option(
        "--backend", metavar="NAME", help=f"auto, {names}. The default is PYMIOPEN_BACKEND, or else the first usable."
    )(command)


def _writable(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    """Fail now, not after a long run."""
    if path is not None and not path.exists() and not os.access(path.parent, os.W_OK | os.X_OK):
        raise click.BadParameter(f"cannot write to the folder {path.parent}")
    return path


_INPUT_FILE = click.Path(dir_okay=False, path_type=Path)
_OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


def _add_operation(operation: str) -> None:
    sequence_api, dtype = OPERATIONS[operation]
    batch = "a length for each sequence" if sequence_api else "a batch size for each step"
    options: list[click.Parameter] = [
        click.Option(
            [f"-{flag.letter}", *(f"--{name}" for name in flag.names)],
            metavar={"m": "CELL", "P": "RATE", "K": "N,..."}.get(flag.letter, "N"),
            help=flag.help + (f"  [default: {flag.default}]" if flag.default else ""),
        )
        for flag in FLAGS[operation]
    ]
    letters = {option.name: flag.letter for option, flag in zip(options, FLAGS[operation], strict=True)}

    @main.command(operation, params=options, help=f"Run one {dtype} RNN, with {batch}.")
    @_where_to_run
    @click.option("--json", "as_json", is_flag=True, help="Print the result record alone, as one line of JSON.")
    @click.option("--load", type=_INPUT_FILE, help="Take any of x w hx cx dy dhy dcy from this .npz file.")
    @click.option(
        "--save", type=_OUTPUT_FILE, callback=_writable, help="Write all inputs and outputs to this .npz file."
    )
    def run_operation(
        backend: str | None, device: int, seed: int, as_json: bool, load: Path | None, save: Path | None, **flags: Any
    ) -> None:
        command = from_flags(operation, {letters[name]: value for name, value in flags.items() if value is not None})
        backend, inputs = backends.requested_name(backend), casefile.load_case(load, command.problem) if load else {}
        for warning in command.warnings:
            _warn(warning)
        if not as_json:
            click.echo(canonical(command.problem))
        with native_stdout_diverted():
            result = run(command, backend, device, seed, inputs)
        click.echo(result.record.to_json() if as_json else result_text(result))
        if save and result.arrays:
            casefile.save_case(save, result.arrays)
        if result.record.failed:
            _fail(result.record.message, _UNAVAILABLE if result.record.status == "unsupported" else _FAILED)


for _operation in OPERATIONS:
    _add_operation(_operation)


@main.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def info(as_json: bool) -> None:
    """Show each back end's device and libraries, or why it cannot start."""
    with native_stdout_diverted():
        report = system.info()
    click.echo(json.dumps(report) if as_json else system.info_text(report))
