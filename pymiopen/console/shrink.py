"""`pymiopen shrink`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from pymiopen.console.exits import tell, warn
from pymiopen.driver.shrink import shrink
from pymiopen.ops import catalog
from pymiopen.ops.casefile import load_case
from pymiopen.results.record import Record
from pymiopen.results.text import failure_lines, reproducer, shortened, where_lines


def _show_failure(record: Record) -> None:
    tell(f"{record.status}: {shortened(record.command)}")


def run_shrink(words: Sequence[str], as_json: bool, load: Path | None, saves: Sequence[str], **options: Any) -> None:
    """`options` are those of `pymiopen.shrink`."""
    # MIOpenDriver's batch norm has a `--save 0|1` of its own.
    switches = [word for value in saves if value in ("0", "1") for word in ("--save", value)]
    save = next((Path(value) for value in reversed(saves) if value not in ("0", "1")), None)
    command = catalog.parse(" ".join([*words, *switches]))
    if command.dump:
        raise ValueError("shrink writes no dump files; give -o 1 to the command that it prints")
    for warning in command.warnings:
        warn(warning)
    inputs = load_case(load, command.problem) if load else None
    if load and save is None:
        save = load.with_suffix(".shrunk.npz")
    if load and save and save.resolve() == load.resolve():
        raise ValueError("--save would replace the file that --load names with a part of it")
    record = shrink(command, inputs=inputs, save=save, on_failure=_show_failure, **options)
    line = reproducer(record, options["device"], command.iterations)
    if load:
        line += f" --load {shlex.quote(str(save))}"
        tell(f"its data is in {save}")
    failure = failure_lines(record, line)
    click.echo(record.to_json() if as_json else "\n".join([record.command, *where_lines(record), "", *failure]))
