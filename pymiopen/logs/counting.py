"""Deciding which mentions of a command count as calls. Memory grows with the number of distinct commands only.

One call can show several times: as the line that somebody typed, as the driver's echo of it, as the library's search
for a way to run it, as its `Command [...]` line on stderr, and as its bare copy of that on stdout.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from pymiopen.logs.context import Form
from pymiopen.logs.lines import Mention
from pymiopen.logs.notes import Note
from pymiopen.logs.patterns import Patterns
from pymiopen.logs.reading import Meaning
from pymiopen.logs.sift import Block
from pymiopen.ops import catalog
from pymiopen.ops.base import BaseProblem

_KEPT_LINE_NUMBERS = 1000  # for each suspect
_FLAGS_UNLIKELY_TO_BE_TYPED = 5  # few people type this many in exactly the library's order
_CUT_SHORT = "the line is cut short: it stops before the end of a logged command"
_ONLY_SEARCHED = "MIOpen searched for a solver here, but the log has no such call; each such problem counts as one call"


class Counted(NamedTuple):
    order: int  # of its first mention: it grows through the files and their lines
    problem: BaseProblem
    calls: int


@dataclass(slots=True)
class _Tally:
    """The calls of one distinct command."""

    order: int
    problem: BaseProblem  # with the seed of its first mention
    library_calls: int = 0  # from lines with the library's prefix
    other_calls: int = 0
    first_search: Note | None = None  # the warning to give if there are no calls


@dataclass
class _Held:
    """The mentions of one command that can be judged only when the whole log is read."""

    order: int
    mention: Mention  # the first
    lines: list[int] = field(default_factory=list)
    calls: int = 0
    ends_file: bool = False  # whether it is the file's last line, with no newline


@dataclass
class _File:
    """What tells a program's output from a list that somebody wrote, and the lines whose meaning depends on that."""

    name: str
    prefixed: set[str] = field(default_factory=set)  # the commands that have the library's prefix
    bare_logged: set[str] = field(default_factory=set)  # its whole bare commands in the library's form
    has_library_marks: bool = False  # whether one of those has what only the library writes
    has_written_lines: bool = False  # whether it has bare commands in another form
    mended: set[bool] = field(default_factory=set)  # what its lines show of their release
    # By their text: commands that stop early. In a list they are short commands, but in a log they are cut.
    suspects: dict[str, _Held] = field(default_factory=dict)
    # By their form and text: lines whose meaning depends on the release.
    undated: dict[tuple[Form, str], _Held] = field(default_factory=dict)
    doubtful_calls: Counter[str] = field(default_factory=Counter)  # by key: further calls, if the file is a list

    @property
    def is_log(self) -> bool:
        return bool(self.prefixed) or self.has_library_marks

    def is_cut(self, suspect: _Held, prefixed_in_any_file: set[str]) -> bool:
        reading = suspect.mention.reading
        if suspect.mention.form is Form.LIBRARY:
            is_whole_elsewhere = reading.text in self.prefixed
            return not is_whole_elsewhere and any(whole.startswith(reading.text) for whole in self.prefixed)
        if not self.prefixed and not self.bare_logged:
            return False
        if suspect.ends_file and (self.prefixed or not self.has_written_lines):
            return True
        if self.prefixed and self.bare_logged and len(reading.flags) >= _FLAGS_UNLIKELY_TO_BE_TYPED:
            return True
        start = reading.patterns.before_seed(reading.text)
        if any(whole.startswith(start) for whole in prefixed_in_any_file):
            return True
        return self.is_log and any(whole.startswith(start) for whole in self.bare_logged)


class CallCounter:
    """Takes one operation's mentions, file by file. Those with the library's prefix may come in any order."""

    def __init__(self, patterns: Patterns, note: Callable[[Note], None]) -> None:
        self._dialect = patterns.dialect
        self._note = note
        self._tallies: dict[str, _Tally] = {}  # by the meaning's key
        self._files: list[_File] = []
        self._just_typed: str | None = None  # the key of the last mention, if that was typed

    @property
    def has_commands(self) -> bool:
        """Whether any is sure to be listed."""
        return bool(self._tallies)

    def start_file(self, name: str) -> None:
        self._files.append(_File(name))
        self._just_typed = None

    def add(self, mention: Mention, block: Block, position: int, ends_file: bool = False) -> None:
        """The position is in the mention's line. That line's number is looked up only if needed, since that is slow."""
        form = mention.form
        reading = mention.reading
        meaning = reading.meaning
        file = self._files[-1]
        is_echo = self._is_echo(mention)
        if meaning.problem is None:
            self._note(Note(file.name, block.line_number(position), meaning.error))
            return
        if is_echo:
            return

        if meaning.shows_mended is not None:
            file.mended.add(meaning.shows_mended)
        if form is Form.BARE:
            is_suspect = reading.may_be_cut_copy
        else:  # with no fixed ending, a logged line can be cut and still look whole
            is_suspect = ends_file and form is Form.LIBRARY and not self._dialect.ending
        order = block.offset + position
        if is_suspect:
            held = file.suspects.setdefault(reading.text, _Held(order, mention))
            held.ends_file = ends_file
            self._hold(held, mention, order, block.line_number(position))
            return

        if form is Form.LIBRARY:
            file.prefixed.add(reading.text)
        elif form is Form.BARE and reading.is_logged:
            file.bare_logged.add(reading.text)
            file.has_library_marks = file.has_library_marks or reading.only_library_writes
        elif form is Form.BARE:
            file.has_written_lines = True
        if meaning.depends_on_release:
            held = file.undated.setdefault((form, reading.text), _Held(order, mention))
            self._hold(held, mention, order, block.line_number(position))
            return
        if mention.doubtful_calls > 1:
            file.doubtful_calls[meaning.key] += mention.doubtful_calls - 1
        tally = self._count(mention, meaning, order)
        if meaning.warnings or (form is Form.SEARCH and tally.order == order):
            self._warn(tally, mention, meaning, file, block.line_number(position))

    def finish(self) -> list[Counted]:
        """Each distinct problem and its number of calls."""
        # A job's stdout and stderr may be two files, so what is held can be judged only once all are read.
        prefixed_in_any_file = {text for file in self._files for text in file.prefixed}
        mended_in_any_file = {mended for file in self._files for mended in file.mended}
        for file in self._files:
            signs = file.mended or mended_in_any_file
            mended = next(iter(signs)) if len(signs) == 1 else None
            for held in sorted(file.undated.values(), key=lambda held: held.order):
                self._release(held, file, mended)
            for held in file.suspects.values():
                if file.is_cut(held, prefixed_in_any_file):
                    for line in held.lines:
                        self._note(Note(file.name, line, _CUT_SHORT))
                else:
                    self._release(held, file, mended)
            if not file.is_log:
                for key, calls in file.doubtful_calls.items():
                    self._tallies[key].other_calls += calls
        # Where the library logged a command, its other mentions are copies of those lines.
        tallies = self._tallies.values()
        counted = [Counted(tally.order, tally.problem, tally.library_calls or tally.other_calls) for tally in tallies]
        return [each for each in counted if each.calls] + self._only_searched()

    def _is_echo(self, mention: Mention) -> bool:
        """MIOpenDriver echoes its arguments, and pymiopen prints the canonical command."""
        reading = mention.reading
        if reading.origin.function:
            return False  # these come out of order, so they must not affect the next mention
        key = reading.meaning.key
        typed_before = self._just_typed
        self._just_typed = key if mention.form is Form.TYPED else None
        if key != typed_before:
            return False
        return mention.form is Form.ECHO or (mention.form is Form.BARE and reading.text == key)

    def _hold(self, held: _Held, mention: Mention, order: int, line: int) -> None:
        held.calls += mention.calls
        held.order = min(held.order, order)
        if len(held.lines) < _KEPT_LINE_NUMBERS:
            held.lines.append(line)

    def _release(self, held: _Held, file: _File, mended: bool | None) -> None:
        mention = held.mention._replace(calls=held.calls)
        meaning = mention.reading.meaning_in_release(mended)
        if meaning.problem is None:
            self._note(Note(file.name, min(held.lines), meaning.error))
        else:
            self._warn(self._count(mention, meaning, held.order), mention, meaning, file, min(held.lines))

    def _warn(self, tally: _Tally, mention: Mention, meaning: Meaning, file: _File, line: int) -> None:
        for warning in meaning.warnings:
            self._note(Note(file.name, line, warning, invalid=False))
        if mention.form is Form.SEARCH:
            tally.first_search = Note(file.name, line, _ONLY_SEARCHED, invalid=False)

    def _seeded(self, mention: Mention, meaning: Meaning) -> BaseProblem:
        """The mention's problem, with its seed put back."""
        problem = meaning.problem
        assert problem is not None
        if catalog.operation_of(problem).random_seed(problem):  # this seed was never taken out
            return problem
        seeded: BaseProblem = self._dialect.with_seed(problem, mention.seed)
        return seeded

    def _count(self, mention: Mention, meaning: Meaning, order: int) -> _Tally:
        tally = self._tallies.get(meaning.key)
        if tally is None:
            tally = _Tally(order, self._seeded(mention, meaning))
            self._tallies[meaning.key] = tally
        elif order < tally.order:
            tally.order = order
            tally.problem = self._seeded(mention, meaning)
        if mention.form is Form.LIBRARY:
            tally.library_calls += mention.calls
        elif mention.form is not Form.SEARCH:
            tally.other_calls += mention.calls
        return tally

    def _only_searched(self) -> list[Counted]:
        """The problems that were searched for and never run, as when the program crashed in the search."""
        tallies = sorted(self._tallies.values(), key=lambda tally: tally.order)
        searched = [tally for tally in tallies if not tally.library_calls and not tally.other_calls]
        if not searched:
            return []
        called = {self._dialect.as_searched(tally.problem) for tally in tallies if tally.library_calls}
        lone = [tally for tally in searched if tally.problem not in called]
        if lone and lone[0].first_search:
            self._note(lone[0].first_search)
        return [Counted(tally.order, tally.problem, 1) for tally in lone]
