"""Counting the commands of whole logs, in one pass and in memory set by the number of distinct commands."""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

from pymiopen.logs.lines import Form, Mention, mentions, plain_logged_line
from pymiopen.logs.sift import Block
from pymiopen.logs.source import DamagedError, blocks
from pymiopen.ops.rnn.command import canonical, for_driver
from pymiopen.ops.rnn.problem import Problem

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


@dataclass
class _File:
    """What tells a program's output from a list that somebody wrote, and the lines whose meaning depends on that."""

    name: str
    prefixed: set[str] = field(default_factory=set)  # the texts of its `Command [...]` lines
    echoed: set[str] = field(default_factory=set)  # and of its whole bare lines in the library's form
    has_library_marks: bool = False
    has_written_lines: bool = False
    suspects: dict[str, _Suspect] = field(default_factory=dict)
    doubtful_calls: Counter[str] = field(default_factory=Counter)

    def is_cut(self, suspect: _Suspect, prefixed_anywhere: Iterable[str]) -> bool:
        reading = suspect.mention.reading
        if suspect.ends_file and (self.prefixed or (self.echoed and not self.has_written_lines)):
            return True
        if self.prefixed and self.echoed and len(reading.letters) >= 5:  # few people type five flags in that order
            return True
        start = reading.text.partition(" -L ")[0]
        wholes = chain(prefixed_anywhere if self.prefixed or self.echoed else (), self.echoed if self.is_log else ())
        return any(whole.startswith(start) for whole in wholes)

    @property
    def is_log(self) -> bool:
        return bool(self.prefixed) or self.has_library_marks


class _Scanner:
    def __init__(self, on_note: Callable[[Note], None]) -> None:
        self.log, self._on_note = Log(), on_note
        self._tallies: dict[str, _Tally] = {}
        self._files: list[_File] = []
        self._seen = 0

    def _note(self, line: int, message: str, invalid: bool = True) -> None:
        note = Note(self._file.name, line, message, invalid)
        self.log.invalid_lines += invalid
        if len(self.log.notes) < _KEPT_NOTES:
            self.log.notes.append(note)
        self._on_note(note)

    def scan(self, name: str, file: BinaryIO) -> None:
        self._file, self._first_line = _File(name), 1
        self._files.append(self._file)
        self._typed: str | None = None  # the command just typed, until its echo or another command comes
        try:
            for block in filter(None, blocks(file)):
                self._scan_block(block)
        except DamagedError as error:
            self._note(self._first_line, f"the compressed file is damaged or cut short here: {error}")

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
                # The driver's echo is never continued, so this one was typed.
                continued = mention.form is Form.ECHO and text.find(b"\n", start, end) >= 0
                self._take(mention._replace(form=Form.TYPED) if continued else mention, block, start, end == block.end)
        self._first_line += block.line_count

    def _take(self, mention: Mention, block: Block, position: int, ends_file: bool) -> None:
        form, reading, typed, file = mention.form, mention.reading, self._typed, self._file
        self._seen += 1
        self._typed = reading.key if form is Form.TYPED else None
        if reading.command is None:
            self._note(self._line_at(block, position), reading.error)
            return
        # MIOpenDriver echoes its arguments, and pymiopen its canonical command.
        if typed == reading.key and (form is Form.ECHO or (form is Form.BARE and reading.text == typed)):
            return
        if form is Form.LIBRARY:
            file.prefixed.add(reading.text)
        elif form is Form.BARE and reading.is_unfinished_echo:
            suspect = file.suspects.setdefault(reading.text, _Suspect(self._seen, mention))
            suspect.calls, suspect.ends_file = suspect.calls + mention.calls, ends_file
            if len(suspect.lines) < _KEPT_NOTES:
                suspect.lines.append(self._line_at(block, position))
            return
        elif form is Form.BARE and reading.is_logged:
            file.echoed.add(reading.text)
            file.has_library_marks = file.has_library_marks or reading.is_library_echo
        elif form is Form.BARE:
            file.has_written_lines = True
        if mention.doubtful_calls > 1:
            file.doubtful_calls[reading.key] += mention.doubtful_calls - 1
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

    def _settle(self, file: _File, prefixed_anywhere: set[str]) -> None:
        self._file = file
        for suspect in file.suspects.values():
            if file.is_cut(suspect, prefixed_anywhere):
                for line in suspect.lines:
                    self._note(line, "the line is cut short: it stops before the end of a logged command")
                continue
            command = suspect.mention.reading.command
            for warning in command.warnings if command else ():
                self._note(suspect.lines[0], warning, invalid=False)
            self._count(suspect.mention._replace(calls=suspect.calls), suspect.order)
        for key, calls in () if file.is_log else file.doubtful_calls.items():
            self._tallies[key].other += calls

    def finish(self) -> Log:
        # A job's stdout and stderr may be two files, so a line can be judged only once all are read.
        prefixed_anywhere = {text for file in self._files for text in file.prefixed}
        for file in self._files:
            self._settle(file, prefixed_anywhere)
        tallies = sorted(self._tallies.values(), key=lambda tally: tally.order)
        self.log.commands = [LoggedCommand(tally.problem, tally.library or tally.other) for tally in tallies]
        return self.log


def read_logs(sources: Source | Iterable[Source], on_note: Callable[[Note], None] = lambda note: None) -> Log:
    """The RNN commands of some logs: paths, "-" for standard input, or open binary files.

    `on_note` hears of every invalid line and warning. Nothing here needs a device.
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
                if not hasattr(file, "read") or isinstance(file.read(0), str):
                    raise TypeError(f"a log must be a path or a binary file, not {type(source).__name__}")
            try:
                scanner.scan(name, file)
            except ValueError as error:
                raise ValueError(f"cannot read {name}: {error}") from None
    return scanner.finish()
