"""Reading whole logs, in one pass."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

from pymiopen.logs.counting import CallCounter
from pymiopen.logs.lines import Form, mentions, plain_logged_line
from pymiopen.logs.patterns import OPERATIONS, STEM
from pymiopen.logs.sift import Block
from pymiopen.logs.source import DamagedError, blocks
from pymiopen.logs.wrapping import whole_line
from pymiopen.ops import catalog
from pymiopen.ops.base import BaseProblem

Source = str | os.PathLike[str] | BinaryIO

_KEPT_NOTES = 1000
_LONGEST_PLAIN_LINE = 8192  # bytes. A longer line is not tried the quick way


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
    skipped: Counter[str] = field(default_factory=Counter)  # the commands of other operations, by name
    notes: list[Note] = field(default_factory=list)  # the first thousand
    invalid_lines: int = 0


def _starts_inside_command(lines: bytes) -> bool:
    """Whether the first line is a logged command without its start, as after `tail -c` or a log's rotation."""
    for patterns in OPERATIONS:
        match = patterns.without_start.match(lines)
        if match and not STEM.search(match[0].decode(errors="replace")):
            return True
    return False


class _Scanner:
    def __init__(self, on_note: Callable[[Note], None]) -> None:
        self._log = Log()
        self._on_note = on_note
        self._counter = CallCounter(self._note)

    def _note(self, file: str, line: int, message: str, invalid: bool = True) -> None:
        note = Note(file, line, message, invalid)
        if invalid:
            self._log.invalid_lines += 1
        if len(self._log.notes) < _KEPT_NOTES:
            self._log.notes.append(note)
        self._on_note(note)

    def scan(self, name: str, file: BinaryIO) -> None:
        self._counter.start_file(name)
        line_number = 1
        try:
            for lines in blocks(file):
                if not lines:
                    continue
                if line_number == 1 and _starts_inside_command(lines):
                    self._note(name, 1, "the line is torn: its start is missing")
                block = Block(lines, line_number)
                self._scan_block(block)
                line_number += block.line_count
        except DamagedError as error:
            self._note(name, line_number, f"the compressed file is damaged or cut short here: {error}")

    def _scan_block(self, block: Block) -> None:
        self._log.skipped += block.other_operations()
        text = block.text
        end = 0  # of the last line that was read
        candidates = block.candidates()
        for position in sorted(candidates):
            if position < end:
                continue
            patterns = candidates[position]
            start = block.line_start(position, end)
            end = text.find(b"\n", position, position + _LONGEST_PLAIN_LINE)
            if end != -1 and (mention := plain_logged_line(patterns, text[start:position], text[position:end])):
                self._counter.add(mention, block, start)
            else:
                end = self._scan_line(block, start)

    def _scan_line(self, block: Block, start: int) -> int:
        """Read a line of any form, with those that continue it. Returns where they end."""
        line, end = whole_line(block.text, start, block.end)
        for mention in mentions(line.decode(errors="replace")):
            # The driver's echo never takes several lines, so such a command was typed.
            if mention.form is Form.ECHO and block.text.find(b"\n", start, end) != -1:
                mention = mention._replace(form=Form.TYPED)
            self._counter.add(mention, block, start, ends_file=end == block.end)
        return end

    def finish(self) -> Log:
        self._log.commands = [LoggedCommand(problem, calls) for problem, calls in self._counter.finish()]
        return self._log


@contextmanager
def _opened(source: Source) -> Iterator[tuple[str, BinaryIO]]:
    """A source's name and its binary file. A file that the caller opened stays open."""
    if isinstance(source, str | os.PathLike) and source != "-":
        with open(source, "rb") as opened:
            yield os.fspath(source), opened
        return
    file: Any = sys.stdin.buffer if source == "-" else getattr(source, "buffer", source)
    if not hasattr(file, "read") or isinstance(file.read(0), str):
        raise TypeError(f"a log must be a path or a binary file, not {type(source).__name__}")
    yield str(getattr(file, "name", "<stream>")), file


def read_logs(
    sources: Source | Iterable[Source],
    on_note: Callable[[Note], None] = lambda note: None,
    *,
    operations: str | Iterable[str] = "rnn",
) -> Log:
    """The commands of some logs: paths, "-" for standard input, or open binary files.

    `on_note` hears of every invalid line and warning. Nothing here needs a device.
    """
    if operations != "auto":
        catalog.chosen(operations)
    is_one_source = isinstance(sources, str | os.PathLike) or hasattr(sources, "read")
    all_sources: Any = [sources] if is_one_source else sources
    scanner = _Scanner(on_note)
    for source in all_sources:
        with _opened(source) as (name, file):
            try:
                scanner.scan(name, file)
            except ValueError as error:
                raise ValueError(f"cannot read {name}: {error}") from None
    return scanner.finish()
