"""Lines that say something about an earlier command: errors, and last flags that were torn off."""

import bisect
from collections.abc import Hashable
from functools import partial

import numpy as np

from pymiopen.logs import evidence
from pymiopen.logs.block import Block
from pymiopen.logs.context import Form
from pymiopen.logs.counters import Counters
from pymiopen.logs.evidence import Culprit, Evidence
from pymiopen.logs.history import History, Place
from pymiopen.logs.lines import NO_START, Mention
from pymiopen.logs.notes import Note
from pymiopen.logs.parsing import Line, line_at
from pymiopen.logs.patterns import OPERATIONS, Patterns
from pymiopen.ops import catalog
from pymiopen.ops.settings import Settings
from pymiopen.support.types import Array

_SEEDS = [(patterns, patterns.seed) for patterns in OPERATIONS if patterns.seed]
MARKS = (*(seed.mark for _, seed in _SEEDS), *evidence.MARKS)

_LONGEST_QUOTED_COMMAND = 400  # characters
_MAY_LACK_END = "the line may be torn: the last flags of such a command stand alone in line {}"


class Hindsight:
    """That of one file. The scanner fills in its two histories as it reads a block."""

    def __init__(self, name: str, counters: Counters, errors: Evidence) -> None:
        self.commands = History()
        self.copies = History()  # stdout is buffered, so these say little of what came before an error
        self._typed: dict[Hashable, list[tuple[int, Settings]]] = {}  # from which order on a command had which settings
        self._name = name
        self._counters = counters
        self._errors = errors

    def note_typed(self, mention: Mention, order: int) -> None:
        """Its echo, its logged lines and a notice of its crash do not repeat its settings."""
        key = mention.reading.meaning.key if mention.settings or self._typed else None
        if key and (mention.settings or key in self._typed):
            self._typed.setdefault(key, []).append((order, mention.settings))

    def _with_settings(self, mention: Mention, before: Place) -> Mention:
        typed = self._typed.get(mention.reading.meaning.key, [])
        index = bisect.bisect(typed, before.order, key=lambda pair: pair[0])
        return mention._replace(settings=typed[index - 1][1]) if index else mention

    def look(self, block: Block, found: list[Array], ends: set[int]) -> None:
        """`found` has the positions of each of `MARKS`, and `ends` those at which a line with commands ended."""
        for (patterns, _), positions in zip(_SEEDS, found, strict=False):
            self._find_lone_seeds(block, patterns, positions, ends)
        self._find_errors(block, np.concatenate(found[len(_SEEDS) :]))

    def _line_at(self, place: Place) -> Line:
        block, position = place
        return line_at(block, block.line_start(position, 0))[0]

    def _find_lone_seeds(self, block: Block, patterns: Patterns, positions: Array, ends: set[int]) -> None:
        """A logged command looks whole without its seed's flags. So where those stand alone, it must be taken back."""
        seed = patterns.seed
        assert seed is not None
        for position in positions[~block.has_text(positions - len(seed.before_mark), seed.before_mark)].tolist():
            start = block.line_start(position, 0)
            text = block.rest_of_line(start).removesuffix(b"\r")
            if start + len(text) in ends or not seed.lone_flags.fullmatch(text):
                continue
            number = block.line_number(position)
            if not self._take_back_unseeded(Place(block, position), patterns, _MAY_LACK_END.format(number)):
                self._counters.note(patterns, Note(self._name, number, NO_START))

    def _take_back_unseeded(self, end: Place, patterns: Patterns, reason: str) -> bool:
        places = [*self.commands.near(end), *self.copies.near(end)]
        for place in sorted(places, key=lambda place: -place.order):
            mentions = [each for each in self._line_at(place).mentions if each.reading.patterns is patterns]
            heads = [each for each in mentions if each.reading.text.endswith(patterns.dialect.ending)]
            if heads := [each for each in heads if each.reading.meaning.problem]:
                if counter := self._counters.of.get(patterns):
                    for head in heads:
                        counter.take_back(head, *place)
                self._counters.note(patterns, Note(self._name, place.block.line_number(place.position), reason))
                return True
        return False

    def _find_errors(self, block: Block, positions: Array) -> None:
        last_start = -1
        for position in np.sort(positions).tolist():
            start = block.line_start(position, 0)
            if start != last_start and (text := evidence.error_text(block.rest_of_line(start).partition(b"\r")[0])):
                error = Note(self._name, block.line_number(position), text)
                self._errors.add(error, self._culprit(Place(block, position)))
            last_start = start

    def _culprit(self, error: Place) -> Culprit | None:
        """A shell's notice of a crash names the command itself."""
        line = self._line_at(error)
        history = self.commands
        is_notice = any(command.form is Form.NOTICE for command in line.skipped)
        if not is_notice:
            place = history.before(error)
            if place is None:
                history = self.copies
                place = history.before(error)
            if place is None:
                return None
            line = self._line_at(place)

        def is_ambiguous() -> bool:
            return not is_notice and history.is_ambiguous(error)

        if not line.mentions:
            written = line.skipped[-1].text[:_LONGEST_QUOTED_COMMAND] if line.skipped else ""
            return Culprit(written, lambda: written, is_ambiguous) if written else None
        mention = self._with_settings(line.mentions[-1], error)
        key = mention.reading.meaning.key or mention.reading.text, mention.settings
        return Culprit(key, partial(self._canonical, mention, self._counters.file_number), is_ambiguous)

    def _canonical(self, mention: Mention, file_number: int) -> str:
        reading = mention.reading
        counter = self._counters.of.get(reading.patterns)
        if listed := counter and counter.canonical(mention, file_number):
            return listed
        problem = reading.meaning.problem
        return catalog.canonical(problem) if problem else reading.text[:_LONGEST_QUOTED_COMMAND] or "a torn line"
