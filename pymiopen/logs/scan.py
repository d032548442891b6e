"""Reading whole logs, in one pass."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from pymiopen.logs.block import Block
from pymiopen.logs.counters import Counters
from pymiopen.logs.evidence import Evidence, LoggedError
from pymiopen.logs.files.stream import DamagedError, Stream
from pymiopen.logs.files.walk import Source as Source
from pymiopen.logs.files.walk import logs_in
from pymiopen.logs.notes import Note as Note  # released pickles name it here
from pymiopen.logs.scanner import Scanner
from pymiopen.logs.source import blocks
from pymiopen.ops import catalog
from pymiopen.ops.base import BaseProblem
from pymiopen.ops.settings import Settings, for_driver


@dataclass(frozen=True)
class LoggedCommand:
    problem: BaseProblem
    count: int
    settings: Settings = ()  # the names and values of its `--set`

    @property
    def command(self) -> str:
        """The canonical command."""
        return catalog.canonical(self.problem, self.settings)

    @property
    def driver_command(self) -> str:
        """Arguments that MIOpenDriver itself runs rightly. With settings, it is a whole line for a shell."""
        return for_driver(self.settings, catalog.operation_of(self.problem).for_driver(self.problem))


@dataclass
class Log:
    commands: list[LoggedCommand] = field(default_factory=list)  # in first-seen order
    skipped: Counter[str] = field(default_factory=Counter)  # the commands that were not read, by subcommand
    notes: list[Note] = field(default_factory=list)  # the first thousand
    invalid_lines: int = 0
    errors: Sequence[LoggedError] = ()  # those that the log itself shows
    complete: bool = True  # False if the reading was stopped


class _Reader:
    def __init__(
        self, counters: Counters, on_progress: Callable[[str, float], None], must_stop: Callable[[int], bool]
    ) -> None:
        self._counters = counters
        self._on_progress = on_progress
        self._must_stop = must_stop
        self._evidence = Evidence(counters.notebook.add)
        self._offset = 0  # about the number of bytes read, in all the files
        self._is_complete = True

    def read(self, sources: Iterable[Source]) -> Log:
        counters = self._counters
        for source in sources:
            with closing(logs_in(source, counters.notebook.add)) as logs:
                while self._is_complete and (log := next(logs, None)):
                    self._read_file(*log)
        commands = [LoggedCommand(each.problem, each.calls, each.settings) for each in counters.finish()]
        notes = counters.notebook
        errors = tuple(self._evidence.errors())
        return Log(commands, counters.skipped(), notes.kept, notes.invalid_lines, errors, self._is_complete)

    def _read_file(self, name: str, file: Stream) -> None:
        scanner = Scanner(name, self._counters, self._evidence)
        line_number = 1
        try:
            for lines in filter(None, blocks(file)):
                if self._offset and self._must_stop(self._counters.distinct_commands):
                    self._is_complete = False
                    break
                block = Block(lines, line_number, self._offset)
                scanner.scan(block, is_first=line_number == 1)
                line_number += block.line_count
                self._offset += block.end
                self._on_progress(f"reading {name}: {self._offset // 10**6:,} MB so far", math.nan)
        except DamagedError as error:
            self._counters.notebook.add(Note(name, line_number, f"the file is damaged or cut short here: {error}"))
        scanner.finish()


def read_logs(
    sources: Source | Iterable[Source],
    on_note: Callable[[Note], None] = lambda note: None,
    *,
    operations: str | Iterable[str] = "rnn",
    on_progress: Callable[[str, float], None] = lambda task, share: None,
    must_stop: Callable[[int], bool] = lambda commands: False,
) -> Log:
    """The commands of some logs: files, folders or archives, "-" for standard input, or open binary files.

    `operations` is "all", a name, "conv,bnorm" or a list of names. The commands of any other are only counted, in
    `skipped`. "auto" means "rnn" if the logs have a valid RNN command, and "all" if not.

    `on_note` hears of every invalid line, and of each warning once. `on_progress` is as for `run`. `must_stop` is asked
    after each megabyte, with the number of distinct commands. If it stops the reading, the log is not `complete`.
    Nothing here needs a device.
    """
    if isinstance(operations, str) and operations == "auto":
        counters = Counters(on_note, catalog.chosen("all"), preferred=catalog.PREFERRED)
    else:
        counters = Counters(on_note, catalog.chosen(operations))
    is_one_source = isinstance(sources, str | os.PathLike) or hasattr(sources, "read")
    all_sources: Any = [sources] if is_one_source else sources
    return _Reader(counters, on_progress, must_stop).read(all_sources)
