"""Leading each block of a file to the counters, by the quickest way that its lines allow."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice

import numpy as np

from pymiopen.logs import context, hindsight, numbering, switches
from pymiopen.logs.block import Block, Finder
from pymiopen.logs.context import Form
from pymiopen.logs.counters import Counters
from pymiopen.logs.counting import Tally
from pymiopen.logs.evidence import Evidence
from pymiopen.logs.holding import Held
from pymiopen.logs.lines import Mention, is_plain_prefix, plain_copy, torn_first_line
from pymiopen.logs.notes import Note
from pymiopen.logs.parsing import Line, line_at, parsed
from pymiopen.logs.patterns import OPERATIONS, PATTERNS_OF_NAME, Patterns
from pymiopen.logs.sift import sift
from pymiopen.logs.skipping import skipped
from pymiopen.logs.templates import Templates
from pymiopen.logs.wrapping import has_loose_end, may_go_on
from pymiopen.support.types import Array

_LONGEST_PLAIN_LINE = 8192  # bytes. A longer line is not tried in a quick way
_MOST_KNOWN_LINES = 2**17
_LONGEST_NAME = max(map(len, PATTERNS_OF_NAME))
_WITH_BARE_COPIES = [patterns for patterns in OPERATIONS if patterns.dialect.has_bare_copy]
_FINDER = Finder([switches.MARK, *hindsight.MARKS])
_BEFORE_VARIABLE = list(b" \t\r\n:`'\"")


class Scanner:
    """Reads one file."""

    def __init__(self, name: str, counters: Counters, errors: Evidence) -> None:
        counters.start_file(name)
        self._name = name
        self._counters = counters
        self._switches = switches.Switches(self._warn)
        self._templates = {patterns: Templates(patterns) for patterns in OPERATIONS}
        self._has_logged_calls = False
        self._numbering = numbering.Numbering(self._warn)
        self._hindsight = hindsight.Hindsight(name, counters, errors)
        # The lines that are read in bulk, by their hash: how often each came again, and what takes those calls.
        self._repeats = Counter[int]()
        self._takers: dict[int, Tally | Held] = {}

    def scan(self, block: Block, is_first: bool) -> None:
        if is_first and (torn := torn_first_line(block.text, block.start)):
            self._count(torn, block, block.start)
        logged, candidates = sift(block)
        variables, *found = _FINDER.find(block)
        variables = variables[np.isin(block.array.take(variables - 1), _BEFORE_VARIABLE)]
        self._has_logged_calls = self._has_logged_calls or bool(logged.positions.size)
        counts = self._numbering.counts(block, np.concatenate([logged.positions, np.array(candidates, np.intp)]))
        if counts:
            is_counted = np.isin(block.line_starts(logged.positions), list(counts))
            candidates += logged.positions[is_counted].tolist()
            logged = logged.where(~is_counted)

        candidates = sorted([*candidates, *variables.tolist()])
        starts, ends = self._scan_candidates(block, candidates, counts, logged.positions)
        logged = logged.outside(starts, ends)
        self._counters.skips.logged += logged.calls()
        for patterns in OPERATIONS:
            self._counters.settle()
            if patterns in self._counters.of:
                self._scan_in_bulk(block, patterns, logged.of(patterns))

        self._hindsight.look(block, found, set(ends))
        self._counters.pass_on_notes()

    def finish(self) -> None:
        self._count_repeats()
        self._switches.finish(self._has_logged_calls)
        self._counters.pass_on_notes()

    def _warn(self, line: int, message: str) -> None:
        self._counters.note(None, Note(self._name, line, message, invalid=False))

    def _count(self, mention: Mention, block: Block, position: int, ends_file: bool = False) -> Tally | Held | None:
        counter = self._counters.of.get(mention.reading.patterns)
        return counter.add(mention, block, position, ends_file) if counter else None

    def _count_variant(self, patterns: Patterns, form: Form, line: bytes, block: Block, position: int) -> Tally | None:
        """None if the line must be parsed."""
        counter = self._counters.of.get(patterns)
        if counter and counter.has_enough_texts(form) and (variant := self._templates[patterns].variant(line)):
            return counter.add_variant(variant, block, position)
        return None

    def _count_and_learn(self, mention: Mention, line: bytes, block: Block, position: int) -> Tally | Held | None:
        patterns = mention.reading.patterns
        counter = self._counters.of.get(patterns)
        if counter and mention.form is not Form.SEARCH and counter.has_enough_texts(mention.form):
            self._templates[patterns].learn(line, mention)
        return self._count(mention, block, position)

    def _scan_candidates(
        self, block: Block, candidates: list[int], counts: dict[int, int], logged: Array
    ) -> tuple[list[int], list[int]]:
        """Returns the starts and ends of the lines that were read in full, with any `logged` ones among them."""
        starts, ends = [], []
        commands, copies = [], []
        originals = self._originals(block, logged) if candidates else set()
        end = 0  # of the last line that was read
        for position in candidates:
            if position < end:
                continue
            start = block.line_start(position, end)
            end = block.text.find(b"\n", position, position + _LONGEST_PLAIN_LINE)
            if end != -1 and start not in counts and self._scan_plain_copy(block, start, position, end, originals):
                copies.append(position)
                continue
            line, end = self._scan_line(block, start, counts.get(start, 1))
            starts.append(start)
            ends.append(end)
            if line.skipped:
                commands.append(position)
        self._hindsight.commands.add(block, np.union1d(logged, np.array(commands, np.intp)) if commands else logged)
        self._hindsight.copies.add(block, np.array(copies, np.intp))
        return starts, ends

    def _originals(self, block: Block, logged: Array) -> set[bytes]:
        """The commands whose bare copies tell nothing: the block has their logged lines, and the file many copies."""
        counters = [self._counters.of[patterns] for patterns in _WITH_BARE_COPIES if patterns in self._counters.of]
        if not any(counter.has_enough_texts(Form.BARE) for counter in counters):
            return set()
        return {line.partition(b"Driver ")[2] for _, lines in block.rests_of_lines(logged) for line in lines}

    def _scan_plain_copy(self, block: Block, start: int, name_end: int, end: int, originals: set[bytes]) -> bool:
        """Read a line that is just the library's bare copy of a command. False if it is not."""
        text = block.text
        for patterns in _WITH_BARE_COPIES:
            name = text.rfind(patterns.stem, max(start, name_end - _LONGEST_NAME), name_end)
            if name == -1 or may_go_on(text, end) or not is_plain_prefix(text[start:name]):
                continue
            line = text[name:end]
            if line in originals or self._count_variant(patterns, Form.BARE, line, block, start):
                return True
            if mention := plain_copy(patterns, line):
                if patterns in self._counters.of:
                    self._count_and_learn(mention, line, block, start)
                else:
                    self._counters.skips.add(skipped(mention))
                return True
        return False

    def _scan_line(self, block: Block, start: int, calls: int = 1, counts_skipped: bool = True) -> tuple[Line, int]:
        """Read a line of any form, with those that continue it. Returns them, and where they end."""
        line, text, end = line_at(block, start)
        mentions = []
        follows_torn = False
        for index, mention in enumerate(line.mentions):
            if calls > 1:
                mention = mention._replace(calls=calls, doubtful_calls=1)
            if follows_torn and has_loose_end(text, block.text, end):
                mention = mention._replace(is_pieced=True)
            if mention.reading.patterns in self._counters.of:
                if self._switches.matter_to(mention):
                    mention = mention._replace(settings=self._switches.settings_of(mention, block.line_number(start)))
                follows_torn = follows_torn or (len(line.mentions) > 1 and mention.reading.may_be_unfinished)
            self._count(mention, block, start + index, ends_file=end == block.end)
            mentions.append(mention)
            if mention.settings or mention.form is Form.TYPED:
                self._hindsight.note_typed(mention, block.offset + start)
        if switches.MARK in text:
            applied = [switch for mention in mentions for switch in mention.settings]
            self._switches.read_line(context.cleaned(text.decode(errors="replace")), block.line_number(start), applied)
        for command in line.skipped if counts_skipped else ():
            self._counters.skips.add(command._replace(calls=calls) if calls > 1 else command)
        return line, end

    def _scan_in_bulk(self, block: Block, patterns: Patterns, positions: Array) -> None:
        """Count equal lines first, and read each once. They are taken from `Command [` on; no command precedes that."""
        if not positions.size:
            return
        known = len(self._repeats)
        groups = []
        for group, lines in block.rests_of_lines(positions):
            keys = list(map(hash, patterns.seed.each_zeroed(lines) if patterns.seed else lines))
            self._repeats.update(keys)
            groups.append(zip(group.tolist(), lines, keys, strict=True))
        if new_count := len(self._repeats) - known:
            in_order = sorted(chain.from_iterable(groups))
            self._read_new_lines(block, patterns, in_order, new_keys=set(islice(reversed(self._repeats), new_count)))
        if len(self._repeats) > _MOST_KNOWN_LINES:
            self._count_repeats()

    def _read_new_line(self, patterns: Patterns, line: bytes, key: int, block: Block, position: int) -> bool:
        """False if it is anything but one valid command."""
        taker: Tally | Held | None = self._count_variant(patterns, Form.LIBRARY, line, block, position)
        if taker is None:
            found = parsed(line).mentions
            if len(found) != 1 or not found[0].reading.meaning.problem or line.rstrip().endswith((b"\\", b"^")):
                return False
            taker = self._count_and_learn(found[0], line, block, position)
        if taker:
            self._takers[key] = taker
        self._repeats[key] -= 1
        return True

    def _read_new_lines(
        self, block: Block, patterns: Patterns, lines: Iterable[tuple[int, bytes, int]], new_keys: set[int]
    ) -> None:
        """A line that is anything but one valid command is not counted in bulk, but read wherever it stands."""
        unusual = set()
        for position, line, key in lines:
            if key in new_keys:
                new_keys.remove(key)
                if not self._read_new_line(patterns, line, key, block, position):
                    unusual.add(key)
                    del self._repeats[key]
            if key in unusual:
                self._scan_line(block, position, counts_skipped=False)

    def _count_repeats(self) -> None:
        for key, taker in self._takers.items():
            taker.repeat(self._repeats[key])
        self._repeats.clear()
        self._takers.clear()
