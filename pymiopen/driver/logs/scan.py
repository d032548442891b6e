"""Counting the commands of whole logs, in one pass and in memory set by the number of distinct commands."""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

from pymiopen.command import canonical, for_driver
from pymiopen.driver.logs.lines import Form, Mention, mentions, plain_logged_line
from pymiopen.driver.logs.sift import Block
from pymiopen.driver.logs.source import DamagedError, blocks
from pymiopen.problem import Problem

Source = str | os.PathLike[str] | BinaryIO

_KEPT_NOTES = 1000
_LONGEST_PLAIN_LINE = 8192
_HEADLESS = re.compile(rb"[-\w, ]* -m (?:relu|tanh|lstm|gru) -p [01] -r [01] [-\w, ]* -t 1 -w 1")


class Note(NamedTuple):
    """Something wrong with one line. An `invalid` line is not run; any other is, after a warning."""

    file: str
    line: int
    message: str
    invalid: bool = True

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


@dataclass(frozen=True)
class LoggedCommand:
    problem: Problem
    count: int

    @property
    def command(self) -> str:
        """The canonical command."""
        return canonical(self.problem)

    @property
    def driver_command(self) -> str:
        """Arguments that MIOpenDriver itself runs rightly."""
        return for_driver(self.problem)


@dataclass
class Log:
    commands: list[LoggedCommand] = field(default_factory=list)  # in first-seen order
    skipped: Counter[str] = field(default_factory=Counter)  # the commands of other operations, by name
    notes: list[Note] = field(default_factory=list)  # the first thousand
    invalid_lines: int = 0


@dataclass
class _Tally:
    order: int
    problem: Problem
    library: int = 0
    other: int = 0


@dataclass
class _Suspect:
    """A bare command in the library's flag order that stops early: a short command in a list, but a cut in a log."""

    order: int
    mention: Mention
    lines: list[int] = field(default_factory=list)
    calls: int = 0
    ends_file: bool = False


class _Scanner:
    def __init__(self, on_note: Callable[[Note], None]) -> None:
        self.log, self._on_note = Log(), on_note
        self._tallies: dict[str, _Tally] = {}
        self._seen = 0

    def _note(self, line: int, message: str, invalid: bool = True) -> None:
        note = Note(self._name, line, message, invalid)
        self.log.invalid_lines += invalid
        if len(self.log.notes) < _KEPT_NOTES:
            self.log.notes.append(note)
        self._on_note(note)

    def scan(self, name: str, file: BinaryIO) -> None:
        self._name, self._first_line = name, 1
        self._has_library_lines = False
        self._typed: str | None = None  # the command just typed, until its echo or another command comes
        self._suspects: dict[str, _Suspect] = {}
        try:
            for block in filter(None, blocks(file)):
                self._scan_block(block)
        except DamagedError as error:
            self._note(self._first_line, f"the compressed file is damaged or cut short here: {error}")
        self._judge_suspects()

    def _line_at(self, block: Block, position: int) -> int:
        return self._first_line + block.lines_before(position)

    def _scan_block(self, lines: bytes) -> None:
        if self._first_line == 1 and (headless := _HEADLESS.match(lines)) and b"rnn" not in headless[0]:
            self._note(1, "the line is torn: its start is missing")
        block, end = Block(lines), 0
        text = block.text
        self.log.skipped += block.other_operations()
        for position in block.candidates():
            if position < end:
                continue
            start, end = block.line_start(position, end), text.find(b"\n", position, position + _LONGEST_PLAIN_LINE)
            if end > 0 and (plain := plain_logged_line(text[start:position], text[position:end])):
                self._take(plain, block, start, False)
                continue
            line, end = block.whole_line(start, position)
            for mention in mentions(line.decode(errors="replace")):
                self._take(mention, block, start, ends_file=end == block.end)
        self._first_line += block.line_count

    def _take(self, mention: Mention, block: Block, position: int, ends_file: bool) -> None:
        form, reading, typed = mention.form, mention.reading, self._typed
        self._seen += 1
        self._typed = reading.key if form is Form.TYPED else None
        self._has_library_lines = self._has_library_lines or form is Form.LIBRARY
        if reading.command is None:
            self._note(self._line_at(block, position), reading.error)
            return
        # MIOpenDriver echoes its arguments, and pymiopen its canonical command.
        if typed == reading.key and (form is Form.ECHO or (form is Form.BARE and reading.text == typed)):
            return
        if form is Form.BARE:
            self._has_library_lines = self._has_library_lines or reading.is_library_echo
            if reading.is_unfinished_echo:
                suspect = self._suspects.setdefault(reading.text, _Suspect(self._seen, mention))
                suspect.calls, suspect.ends_file = suspect.calls + mention.calls, ends_file
                if len(suspect.lines) < _KEPT_NOTES:
                    suspect.lines.append(self._line_at(block, position))
                return
        if reading.key not in self._tallies:
            for warning in reading.command.warnings:
                self._note(self._line_at(block, position), warning, invalid=False)
        self._count(mention, self._seen)

    def _count(self, mention: Mention, order: int) -> None:
        reading, tally = mention.reading, self._tallies.get(mention.reading.key)
        if tally is None or order < tally.order:
            assert reading.command is not None
            counts = (tally.library, tally.other) if tally else ()
            problem = reading.command.problem.with_dropout_seed(mention.dropout_seed)
            tally = self._tallies[reading.key] = _Tally(order, problem, *counts)
        if mention.form is Form.LIBRARY:
            tally.library += 1
        else:
            tally.other += mention.calls

    def _judge_suspects(self) -> None:
        whole = list(self._tallies)
        for text, suspect in self._suspects.items():
            reading = suspect.mention.reading
            # Few people type the first five flags in the library's order.
            if self._has_library_lines and (
                len(reading.letters) >= 5 or suspect.ends_file or any(key.startswith(text) for key in whole)
            ):
                for line in suspect.lines:
                    self._note(line, "the line is cut short: it stops before the end of a logged command")
                continue
            for warning in reading.command.warnings if reading.command else ():
                self._note(suspect.lines[0], warning, invalid=False)
            self._count(suspect.mention._replace(calls=suspect.calls), suspect.order)

    def finish(self) -> Log:
        tallies = sorted(self._tallies.values(), key=lambda tally: tally.order)
        self.log.commands = [LoggedCommand(tally.problem, tally.library or tally.other) for tally in tallies]
        return self.log


def read_logs(sources: Source | Iterable[Source], on_note: Callable[[Note], None] = lambda note: None) -> Log:
    """The RNN commands of some logs: paths, "-" for standard input, or open binary files.

    `on_note` hears of every invalid line and warning as it is found. Nothing here needs a device.
    """
    scanner = _Scanner(on_note)
    many: Any = [sources] if isinstance(sources, str | os.PathLike) or hasattr(sources, "read") else sources
    for source in many:
        with ExitStack() as stack:
            file: Any
            if isinstance(source, str | os.PathLike) and source != "-":
                name, file = os.fspath(source), stack.enter_context(open(source, "rb"))
            else:
                file = sys.stdin.buffer if source == "-" else getattr(source, "buffer", source)
                name = str(getattr(file, "name", "<stream>"))
            try:
                scanner.scan(name, file)
            except ValueError as error:
                raise ValueError(f"cannot read {name}: {error}") from None
    return scanner.finish()
