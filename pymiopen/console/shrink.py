"""`pymiopen shrink`."""

from collections.abc import Sequence
from typing import Any

import click

from pymiopen.console.exits import tell, warn
from pymiopen.driver.shrink import shrink
from pymiopen.ops import catalog
from pymiopen.results.record import Record
from pymiopen.results.text import failure_lines, reproducer, shortened, where_lines


def _show_failure(record: Record) -> None:
    tell(f"{record.status}: {shortened(record.command)}")


def run_shrink(words: Sequence[str], as_json: bool, **options: Any) -> None:
    """`options` are those of `pymiopen.shrink`."""
    command = catalog.parse(" ".join(words))
    if command.dump:
        raise ValueError("shrink writes no dump files; give -o 1 to the command that it prints")
    for warning in command.warnings:
        warn(warning)
    record = shrink(command, on_failure=_show_failure, **options)
    failure = failure_lines(record, reproducer(record, options["device"], command.iterations))
    click.echo(record.to_json() if as_json else "\n".join([record.command, *where_lines(record), "", *failure]))
