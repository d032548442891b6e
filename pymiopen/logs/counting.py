"""Deciding which mentions of a command count as calls. Memory grows with the number of distinct commands only.

One call can show several times: as the line that somebody typed, as the driver's echo of it, as the library's
`Command [...]` line on stderr, and as the library's bare copy of that on stdout.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Protocol

from pymiopen.logs.lines import Form, Mention
from pymiopen.logs.sift import Block
from pymiopen.ops import catalog
from pymiopen.ops.base import BaseProblem

_KEPT_LINE_NUMBERS = 1000  # for each suspect
_FLAGS_UNLIKELY_TO_BE_TYPED = 5  # few people type this many in exactly the library's order


class NoteTaker(Protocol):
    def __call__(self, file: str, line: int, message: str, invalid: bool = True) -> None: ...


@dataclass
class _Tally:
    """The calls of one distinct command."""

    order: int  # of its first mention, among all mentions
    problem: BaseProblem  # with the seed of that mention
    library_calls: int = 0  # from `Command [...]` lines
    other_calls: int = 0


@dataclass
class _Suspect:
    """A bare command in the library's flag order that stops early: a short command in a list, but a cut in a log."""

    order: int
    mention: Mention  # the first
    lines: list[int] = field(default_factory=list)
    calls: int = 0
    ends_file: bool = False  # whether it is the file's last line, with no newline


@dataclass
class _File:
    """What tells a program's output from a list that somebody wrote, and the lines whose meaning depends on that."""

    name: str
    prefixed: set[str] = field(default_factory=set)  # the commands of its `Command [...]` lines
    bare_logged: set[str] = field(default_factory=set)  # its whole bare commands in the library's form
    has_library_marks: bool = False  # whether one of those has what only the library writes
    has_written_lines: bool = False  # whether it has bare commands in another form
    suspects: dict[str, _Suspect] = field(default_factory=dict)  # by their text
    doubtful_calls: Counter[str] = field(default_factory=Counter)  # by key: further calls, if the file is a list

    @property
    def is_log(self) -> bool:
        return bool(self.prefixed) or self.has_library_marks

    def is_cut(self, suspect: _Suspect, prefixed_in_any_file: set[str]) -> bool:
        if not self.prefixed and not self.bare_logged:
            return False
        if suspect.ends_file and (self.prefixed or not self.has_written_lines):
            return True
        reading = suspect.mention.reading
        if self.prefixed and self.bare_logged and len(reading.letters) >= _FLAGS_UNLIKELY_TO_BE_TYPED:
            return True
        start = reading.patterns.before_seed(reading.text)
        if any(whole.startswith(start) for whole in prefixed_in_any_file):
            return True
        return self.is_log and any(whole.startswith(start) for whole in self.bare_logged)


def _problem_of(mention: Mention) -> BaseProblem:
    """The mention's problem, with its seed put back."""
    reading = mention.reading
    assert reading.command is not None
    problem = reading.command.problem
    if catalog.operation_of(problem).random_seed(problem):  # this seed was never taken out
        return problem
    seeded: BaseProblem = reading.patterns.dialect.with_seed(problem, mention.seed)
    return seeded


class CallCounter:
    """Takes the mentions of one file after another, in their order."""

    def __init__(self, note: NoteTaker) -> None:
        self._note = note
        self._tallies: dict[str, _Tally] = {}  # by the reading's key
        self._files: list[_File] = []
        self._mentions_seen = 0
        self._just_typed: str | None = None  # the key of the last mention, if that was typed

    def start_file(self, name: str) -> None:
        self._files.append(_File(name))
        self._just_typed = None

    def add(self, mention: Mention, block: Block, position: int, ends_file: bool = False) -> None:
        """The mention's line starts at that position. Its number is looked up only if needed, since that is slow."""
        form = mention.form
        reading = mention.reading
        file = self._files[-1]
        self._mentions_seen += 1
        typed_before = self._just_typed
        self._just_typed = reading.key if form is Form.TYPED else None
        if reading.command is None:
            self._note(file.name, block.line_number(position), reading.error)
            return
        if reading.key == typed_before:
            # MIOpenDriver echoes its arguments, and pymiopen prints the canonical command.
            is_echo = form is Form.ECHO or (form is Form.BARE and reading.text == reading.key)
            if is_echo:
                return

        if form is Form.LIBRARY:
            file.prefixed.add(reading.text)
        elif form is Form.BARE:
            if reading.is_start_of_logged:
                self._add_suspect(mention, block, position, ends_file)
                return
            if reading.is_logged:
                file.bare_logged.add(reading.text)
                file.has_library_marks = file.has_library_marks or reading.only_library_writes
            else:
                file.has_written_lines = True
        if mention.doubtful_calls > 1:
            file.doubtful_calls[reading.key] += mention.doubtful_calls - 1
        if reading.key not in self._tallies and reading.command.warnings:
            self._warn(file, block.line_number(position), mention)
        self._count(mention, self._mentions_seen)

    def finish(self) -> list[tuple[BaseProblem, int]]:
        """Each distinct problem and its number of calls, in first-seen order."""
        # A job's stdout and stderr may be two files, so a suspect can be judged only once all are read.
        prefixed_in_any_file = {text for file in self._files for text in file.prefixed}
        for file in self._files:
            self._judge_suspects(file, prefixed_in_any_file)
            if not file.is_log:
                for key, calls in file.doubtful_calls.items():
                    self._tallies[key].other_calls += calls
        tallies = sorted(self._tallies.values(), key=lambda tally: tally.order)
        # Where the library logged a command, its other mentions are copies of those lines.
        return [(tally.problem, tally.library_calls or tally.other_calls) for tally in tallies]

    def _add_suspect(self, mention: Mention, block: Block, position: int, ends_file: bool) -> None:
        suspects = self._files[-1].suspects
        suspect = suspects.setdefault(mention.reading.text, _Suspect(self._mentions_seen, mention))
        suspect.calls += mention.calls
        suspect.ends_file = ends_file
        if len(suspect.lines) < _KEPT_LINE_NUMBERS:
            suspect.lines.append(block.line_number(position))

    def _judge_suspects(self, file: _File, prefixed_in_any_file: set[str]) -> None:
        for suspect in file.suspects.values():
            if file.is_cut(suspect, prefixed_in_any_file):
                for line in suspect.lines:
                    self._note(file.name, line, "the line is cut short: it stops before the end of a logged command")
            else:
                self._warn(file, suspect.lines[0], suspect.mention)
                self._count(suspect.mention._replace(calls=suspect.calls), suspect.order)

    def _warn(self, file: _File, line: int, mention: Mention) -> None:
        assert mention.reading.command is not None
        for warning in mention.reading.command.warnings:
            self._note(file.name, line, warning, invalid=False)

    def _count(self, mention: Mention, order: int) -> None:
        tally = self._tallies.get(mention.reading.key)
        if tally is None:
            tally = _Tally(order, _problem_of(mention))
            self._tallies[mention.reading.key] = tally
        elif order < tally.order:  # a suspect is counted last, but may have come first
            tally.order = order
            tally.problem = _problem_of(mention)
        if mention.form is Form.LIBRARY:
            tally.library_calls += 1
        else:
            tally.other_calls += mention.calls
