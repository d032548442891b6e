"""Deciding which mentions of a command count as calls. Memory grows with the number of distinct commands only.

One call can show several times: as the line that somebody typed, as the driver's echo of it, as the library's search
for a way to run it, as its `Command [...]` line on stderr, and as its bare copy of that on stdout.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pymiopen.logs.block import Block
from pymiopen.logs.context import Form
from pymiopen.logs.echoes import Echoes
from pymiopen.logs.holding import File, Held
from pymiopen.logs.lines import Mention
from pymiopen.logs.notes import Note
from pymiopen.logs.patterns import Patterns
from pymiopen.logs.reading import Meaning
from pymiopen.logs.templates import Variant
from pymiopen.ops import catalog
from pymiopen.ops.base import BaseProblem
from pymiopen.ops.settings import Settings

_CUT_SHORT = "the line is cut short: it stops before the end of a logged command"
_MAY_BE_PIECES = "the line may be made of pieces of others: the log has torn lines, and no sure call of this command"
_ONLY_SEARCHED = "MIOpen searched for a solver here, but the log has no such call; each such problem counts as one call"


class Counted(NamedTuple):
    order: int  # of its first mention: it grows through the files and their lines
    problem: BaseProblem
    calls: int
    settings: Settings


@dataclass(slots=True)
class Tally:
    """The calls of one distinct command."""

    order: int  # of its first mention, which the next three are from
    problem: BaseProblem
    seed: int  # that was taken out of the problem
    settings: Settings
    library_calls: int = 0  # from lines with the library's prefix
    other_calls: int = 0
    was_typed: bool = False
    first_search: Note | None = None  # the warning to give if there are no calls
    first_copy: tuple[File, int] | None = None  # with its line, while all its mentions may be the library's bare copies

    @property
    def calls(self) -> int:
        """Where the library logged a command, its other mentions are copies of those lines."""
        return self.library_calls if self.library_calls > 0 else max(self.other_calls, 0)

    def repeat(self, calls: int) -> None:
        self.library_calls += calls


def _key(meaning: Meaning, settings: Settings) -> Hashable:
    return (meaning.key, settings) if settings else meaning.key


class CallCounter:
    """Takes one operation's mentions, file by file. Those with the library's prefix may come in any order."""

    def __init__(self, patterns: Patterns, note: Callable[[Note], None]) -> None:
        self._dialect = patterns.dialect
        self._note = note
        self._tallies: dict[Hashable, Tally] = {}
        self._files: list[File] = []
        self._echoes = Echoes()

    @property
    def distinct_commands(self) -> int:
        """Those that are sure to be listed."""
        return len(self._tallies)

    def start_file(self, name: str) -> None:
        self._files.append(File(name))
        self._echoes = Echoes()

    def add(self, mention: Mention, block: Block, position: int, ends_file: bool = False) -> Tally | Held | None:
        """The position is in the mention's line. Returns what takes the repeats of a logged call."""
        form = mention.form
        reading = mention.reading
        meaning = reading.meaning
        file = self._files[-1]
        if meaning.problem is None:
            line = block.line_number(position)
            self._note(Note(file.name, line, meaning.error))
            is_logged = reading.origin.function or (form is Form.BARE and self._dialect.has_bare_copy)
            if is_logged and reading.name and not ends_file:
                file.has_torn_lines = True
            return None
        if self._is_repeat(mention):
            return None
        if meaning.shows_mended is not None:
            file.mended.add(meaning.shows_mended)

        order = block.offset + position
        waiting = self._waiting_room(mention, file, ends_file)
        if waiting is not None:
            held = waiting.setdefault((form, reading.text, mention.settings), Held(order, mention))
            held.ends_file = ends_file
            held.add(mention, order, block.line_number(position))
            return None if form is Form.SEARCH else held

        if mention.doubtful_calls > 1:
            file.doubtful_calls[_key(meaning, mention.settings)] += mention.doubtful_calls - 1
        tally = self._count(mention, meaning, order)
        is_first = tally.order == order
        if form is not Form.BARE or not self._dialect.has_bare_copy or not reading.is_logged:
            tally.first_copy = None
        elif is_first and not tally.library_calls:
            tally.first_copy = file, block.line_number(position)
        if meaning.warnings or (form is Form.SEARCH and is_first):
            self._warn(tally, mention, meaning, file, block.line_number(position))
        return None if form is Form.SEARCH else tally

    def has_enough_texts(self, form: Form) -> bool:
        """Whether this file has shown so many commands of that form that further ones tell nothing new about it."""
        file = self._files[-1]
        return (file.bare_logged if form is Form.BARE else file.prefixed).is_full

    def add_variant(self, variant: Variant, block: Block, position: int) -> Tally:
        """Like `add`, once there are enough texts. It is the library's line of a call, or its bare copy."""
        order = block.offset + position
        first = Tally(order, variant.problem, variant.seed, ())
        tally = self._tallies.setdefault(variant.problem, first)
        if order < tally.order:
            tally.order, tally.problem, tally.seed = order, variant.problem, variant.seed
        if variant.template.form is Form.LIBRARY:
            tally.library_calls += 1
            tally.first_copy = None
        else:
            tally.other_calls += 1
            if tally is first:
                tally.first_copy = self._files[-1], block.line_number(position)
        return tally

    def take_back(self, mention: Mention, block: Block, position: int) -> None:
        """Undo `add`, for a mention that has turned out to be torn."""
        self.add(mention._replace(calls=-1), block, position)
        self._files[-1].has_torn_lines = True

    def _is_repeat(self, mention: Mention) -> bool:
        reading = mention.reading
        if reading.origin.function:
            return False  # these come out of order, so they must not affect the next mention
        key = reading.meaning.key
        # pymiopen's own echo is the canonical command.
        is_our_echo = mention.form is Form.BARE and self._echoes.awaits(key) and reading.is_canonical
        return self._echoes.is_repeat(Form.ECHO if is_our_echo else mention.form, key)

    def _waiting_room(self, mention: Mention, file: File, ends_file: bool) -> dict[Hashable, Held] | None:
        """Where the mention must wait for the end of the log, if it must. One that is whole tells about its file."""
        form, reading = mention.form, mention.reading
        if form is Form.BARE and reading.may_be_cut_copy:
            return file.suspects
        if form is Form.LIBRARY and ends_file and not self._dialect.ending:
            return file.suspects  # with no fixed ending, a logged line can be cut and still look whole
        if mention.is_pieced or (form is Form.BARE and reading.may_be_spliced_copy):
            return file.pieced
        if form is Form.LIBRARY:
            file.prefixed.keep(reading.text)
        elif form is Form.BARE and reading.is_logged:
            file.bare_logged.keep(reading.text)
            file.has_library_marks = file.has_library_marks or reading.only_library_writes
        elif form is Form.BARE:
            file.has_written_lines = True
        return file.undated if reading.meaning.depends_on_release else None

    def finish(self) -> Iterator[Counted]:
        """Each distinct problem and its number of calls."""
        # A job's stdout and stderr may be two files, so what is held can be judged only once all are read.
        for file in self._files:
            for held in sorted(file.undated.values(), key=lambda held: held.order):
                self._release(held, file)
            self._judge_suspects(file)
        self._drop_doubtful_copies()
        for file in self._files:
            self._judge_pieced(file)
            if not file.is_log:
                for key, calls in file.doubtful_calls.items():
                    self._tallies[key].other_calls += calls
        self._drop_calls_of_typed_commands()
        for tally in [*self._called(), *self._only_searched()]:
            yield Counted(tally.order, self._seeded(tally.problem, tally.seed), tally.calls or 1, tally.settings)

    def canonical(self, mention: Mention, file_number: int) -> str | None:
        """After `finish`, the listed command that a mention in that file stands for, if any."""
        meaning = mention.reading.meaning_in_release(self._mended(self._files[file_number]))
        tally = self._tallies.get(_key(meaning, mention.settings))
        return catalog.canonical(self._seeded(tally.problem, tally.seed), tally.settings) if tally else None

    def _mended(self, file: File) -> bool | None:
        signs = file.mended or {mended for other in self._files for mended in other.mended}
        return next(iter(signs)) if len(signs) == 1 else None

    def _refuse(self, held: Held, file: File, reason: str) -> None:
        for line in held.lines:
            self._note(Note(file.name, line, reason))

    def _judge_suspects(self, file: File) -> None:
        for held in file.suspects.values():
            if file.is_cut(held, self._files):
                self._refuse(held, file, _CUT_SHORT)
                file.has_torn_lines = file.has_torn_lines or not held.ends_file
            else:
                self._release(held, file)

    def _judge_pieced(self, file: File) -> None:
        sure = {key for key, tally in self._tallies.items() if tally.calls} if file.pieced else set()
        for held in file.pieced.values():
            mention = held.mention
            reading = mention.reading
            is_spliced = mention.form is Form.BARE and reading.may_be_spliced_copy
            if is_spliced and (file.prefixed or len(set(reading.flags)) < len(reading.flags)):
                self._refuse(held, file, "the line is torn: it has parts of two commands")
            elif file.has_torn_lines and _key(reading.meaning, mention.settings) not in sure:
                self._refuse(held, file, _MAY_BE_PIECES)
            else:
                self._release(held, file)

    def _drop_doubtful_copies(self) -> None:
        """Stdout is buffered, so its lines tear most. Where stderr is there too, each true copy has its original."""
        if not any(tally.library_calls and tally.other_calls for tally in self._tallies.values()):
            return
        for key, tally in list(self._tallies.items()):
            if tally.first_copy and tally.first_copy[0].has_torn_lines and not tally.library_calls:
                file, line = tally.first_copy
                self._note(Note(file.name, line, _MAY_BE_PIECES))
                file.doubtful_calls.pop(key, None)
                tally.other_calls = 0

    def _drop_calls_of_typed_commands(self) -> None:
        """If a command was typed only with settings, then its logged lines are from those runs."""
        variants: dict[Hashable, list[Tally]] = {}
        for key, tally in self._tallies.items():
            if isinstance(key, tuple) and tally.was_typed:
                variants.setdefault(key[0], []).append(tally)
        for key, typed in variants.items():
            plain = self._tallies.get(key)
            if plain and not plain.was_typed and plain.library_calls:
                if len(typed) == 1:
                    typed[0].library_calls = plain.library_calls
                del self._tallies[key]

    def _release(self, held: Held, file: File) -> None:
        mention = held.mention._replace(calls=held.calls)
        meaning = mention.reading.meaning_in_release(self._mended(file))
        if meaning.problem is None:
            self._note(Note(file.name, min(held.lines), meaning.error))
        else:
            self._warn(self._count(mention, meaning, held.order), mention, meaning, file, min(held.lines))

    def _warn(self, tally: Tally, mention: Mention, meaning: Meaning, file: File, line: int) -> None:
        for warning in meaning.warnings:
            self._note(Note(file.name, line, warning, invalid=False))
        if mention.form is Form.SEARCH:
            tally.first_search = Note(file.name, line, _ONLY_SEARCHED, invalid=False)

    def _seeded(self, problem: BaseProblem, seed: int) -> BaseProblem:
        """With its seed put back, if that was taken out."""
        seeded: BaseProblem = self._dialect.with_seed(problem, seed) if seed else problem
        return seeded

    def _count(self, mention: Mention, meaning: Meaning, order: int) -> Tally:
        assert meaning.problem is not None
        first = Tally(order, meaning.problem, mention.seed, mention.settings)
        tally = self._tallies.setdefault(_key(meaning, mention.settings), first)
        if order < tally.order:
            tally.order, tally.problem, tally.seed = order, meaning.problem, mention.seed
        if mention.form is Form.LIBRARY:
            tally.library_calls += mention.calls
        elif mention.form is not Form.SEARCH:
            tally.other_calls += mention.calls
            tally.was_typed = tally.was_typed or mention.form is not Form.BARE
        return tally

    def _called(self) -> list[Tally]:
        return [tally for tally in self._tallies.values() if tally.calls]

    def _only_searched(self) -> list[Tally]:
        """The problems that were searched for and never run, as when the program crashed in the search."""
        tallies = self._tallies.values()
        searched = [tally for tally in tallies if tally.first_search and not tally.calls]
        if not searched:
            return []
        called = {self._dialect.as_searched(tally.problem) for tally in tallies if tally.library_calls}
        lone = sorted((tally for tally in searched if tally.problem not in called), key=lambda tally: tally.order)
        if lone and lone[0].first_search:
            self._note(lone[0].first_search)
        return lone
