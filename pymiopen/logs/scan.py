"""Reading whole logs, in one pass."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from pymiopen.logs.files.walk import Source as Source
from pymiopen.logs.files.walk import logs_in
from pymiopen.logs.notes import Note as Note  # released pickles name it here
from pymiopen.logs.scanner import Scanner
from pymiopen.ops import catalog
from pymiopen.ops.base import BaseProblem


@dataclass(frozen=True)
class LoggedCommand:
    problem: BaseProblem
    count: int

    @property
    def command(self) -> str:
        """The canonical command."""
        return catalog.canonical(self.problem)

    @property
    def driver_command(self) -> str:
        """Arguments that MIOpenDriver itself runs rightly."""
        return catalog.operation_of(self.problem).for_driver(self.problem)


@dataclass
class Log:
    commands: list[LoggedCommand] = field(default_factory=list)  # in first-seen order
    skipped: Counter[str] = field(default_factory=Counter)  # the commands that were not read, by subcommand
    notes: list[Note] = field(default_factory=list)  # the first thousand
    invalid_lines: int = 0


def read_logs(
    sources: Source | Iterable[Source],
    on_note: Callable[[Note], None] = lambda note: None,
    *,
    operations: str | Iterable[str] = "rnn",
) -> Log:
    """The commands of some logs: files, folders or archives, "-" for standard input, or open binary files.

    `operations` is "all", a name, "conv,bnorm" or a list of names. The commands of any other are only counted, in
    `skipped`. "auto" means "rnn" if the logs have a valid RNN command, and "all" if not.

    `on_note` hears of every invalid line, and of each warning once. Nothing here needs a device.
    """
    if isinstance(operations, str) and operations == "auto":
        scanner = Scanner(on_note, catalog.chosen("all"), preferred=catalog.PREFERRED)
    else:
        scanner = Scanner(on_note, catalog.chosen(operations))
    is_one_source = isinstance(sources, str | os.PathLike) or hasattr(sources, "read")
    all_sources: Any = [sources] if is_one_source else sources
    for source in all_sources:
        with closing(logs_in(source, scanner.notebook.add)) as logs:
            for name, file in logs:
                scanner.scan(name, file)
    commands = [LoggedCommand(counted.problem, counted.calls) for counted in scanner.finish()]
    return Log(commands, scanner.skipped(), scanner.notebook.kept, scanner.notebook.invalid_lines)
