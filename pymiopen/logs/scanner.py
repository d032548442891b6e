"""Leading each block of a log to the counters, by the quickest way that its lines allow."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import islice
from typing import NamedTuple

from pymiopen.logs.context import Form
from pymiopen.logs.counting import CallCounter, Counted
from pymiopen.logs.files.stream import DamagedError, Stream
from pymiopen.logs.lines import Mention, mentions, plain_copy, torn_first_line
from pymiopen.logs.notes import Note, Notebook
from pymiopen.logs.patterns import OPERATIONS, PATTERNS_OF_NAME, Patterns
from pymiopen.logs.sift import Block
from pymiopen.logs.skipping import SkipCounter, Skipped, foreign_commands, skipped
from pymiopen.logs.source import blocks
from pymiopen.logs.wrapping import whole_line
from pymiopen.support.types import Array

_LONGEST_PLAIN_LINE = 8192  # bytes. A longer line is not tried in a quick way
_LONGEST_CACHED_LINE = 1024  # bytes
_CACHED_LINES = 2**15
_LONGEST_NAME = max(map(len, PATTERNS_OF_NAME))
_WITH_BARE_COPIES = [patterns for patterns in OPERATIONS if patterns.dialect.has_bare_copy]


class _Line(NamedTuple):
    mentions: tuple[Mention, ...]
    skipped: tuple[Skipped, ...]  # every command in it, for the case that its operation is not read


def _parse_line(line: bytes) -> _Line:
    text = line.decode(errors="replace")
    found = tuple(mentions(text))
    return _Line(found, (*map(skipped, found), *foreign_commands(text)))


class Scanner:
    """Reads one file after another. If the `preferred` operation turns up in any, the others are dropped."""

    def __init__(self, on_note: Callable[[Note], None], operations: Iterable[str], preferred: str | None = None):
        self.notebook = Notebook(on_note)
        self._counters = {
            patterns: CallCounter(patterns, partial(self._note, patterns))
            for patterns in OPERATIONS
            if patterns.operation in operations
        }
        self._skips = SkipCounter()
        # This is None once it is settled which operations are read. Until then the notes on the others wait.
        self._preferred = next((patterns for patterns in OPERATIONS if patterns.operation == preferred), None)
        self._waiting_notes = Notebook()
        self._block_notes: list[tuple[Patterns, Note]] = []
        self._repeats = Counter[bytes]()  # of the lines that are read in bulk: how often each came again
        self._offset = 0
        self._parse_short_line = lru_cache(_CACHED_LINES)(_parse_line)

    def scan(self, name: str, file: Stream) -> None:
        for counter in self._counters.values():
            counter.start_file(name)
        line_number = 1
        block = None
        try:
            for lines in blocks(file):
                if not lines:
                    continue
                block = Block(lines, line_number, self._offset)
                if line_number == 1 and (torn := torn_first_line(block.text, block.start)):
                    self._count(torn, block, block.start)
                self._scan_block(block)
                self._pass_on_notes()
                line_number += block.line_count
                self._offset += block.end
        except DamagedError as error:
            self.notebook.add(Note(name, line_number, f"the file is damaged or cut short here: {error}"))
        if block:
            self._count_repeats(block)

    def finish(self) -> list[Counted]:
        """The commands, in first-seen order."""
        counted = []
        if self._preferred:
            counted += self._counters[self._preferred].finish()
        done = self._preferred
        self._settle()
        self._pass_on_notes(in_order=False)
        self._preferred = None
        self.notebook.take(self._waiting_notes)
        for patterns, counter in self._counters.items():
            if patterns is not done:
                counted += counter.finish()
        self._pass_on_notes(in_order=False)
        return sorted(counted, key=lambda each: each.order)

    def skipped(self) -> Counter[str]:
        counts = sorted(self._skips.total().items())
        return Counter({name: count for name, count in counts if PATTERNS_OF_NAME.get(name) not in self._counters})

    def _note(self, patterns: Patterns, note: Note) -> None:
        self._block_notes.append((patterns, note))

    def _pass_on_notes(self, in_order: bool = True) -> None:
        if in_order:
            self._block_notes.sort(key=lambda pair: pair[1].line)
        for patterns, note in self._block_notes:
            if patterns in self._counters:
                must_wait = self._preferred not in (None, patterns)
                (self._waiting_notes if must_wait else self.notebook).add(note)
        self._block_notes.clear()

    def _settle(self) -> None:
        """Drop the other operations if the preferred one has turned up."""
        if self._preferred and self._counters[self._preferred].has_commands:
            self._counters = {self._preferred: self._counters[self._preferred]}
            self._preferred = None
            self._waiting_notes = Notebook()

    def _count(self, mention: Mention, block: Block, position: int, ends_file: bool = False) -> None:
        if counter := self._counters.get(mention.reading.patterns):
            counter.add(mention, block, position, ends_file)

    def _scan_block(self, block: Block) -> None:
        logged, candidates = block.sift()
        starts, ends = [], []  # of the lines that were read in full, with any `logged` ones among them
        end = 0  # of the last line that was read
        for position in candidates:
            if position < end:
                continue
            start = block.line_start(position, end)
            end = block.text.find(b"\n", position, position + _LONGEST_PLAIN_LINE)
            if end == -1 or not self._scan_plain_copy(block, start, position, end):
                end = self._scan_line(block, start)
                starts.append(start)
                ends.append(end)
        logged = logged.outside(starts, ends)
        self._skips.logged += logged.calls()
        for patterns in OPERATIONS:
            self._settle()
            if patterns in self._counters:
                self._scan_in_bulk(block, patterns, logged.of(patterns))

    def _scan_plain_copy(self, block: Block, start: int, name_end: int, end: int) -> bool:
        """Read a line that is just the library's bare copy of a command. False if it is not."""
        text = block.text
        for patterns in _WITH_BARE_COPIES:
            name = text.rfind(patterns.stem, max(start, name_end - _LONGEST_NAME), name_end)
            if name != -1 and (mention := plain_copy(patterns, text[start:name], text[name:end])):
                if counter := self._counters.get(patterns):
                    counter.add(mention, block, start)
                else:
                    self._skips.add(skipped(mention))
                return True
        return False

    def _parsed(self, line: bytes) -> _Line:
        return self._parse_short_line(line) if len(line) <= _LONGEST_CACHED_LINE else _parse_line(line)

    def _scan_line(self, block: Block, start: int, counts_skipped: bool = True) -> int:
        """Read a line of any form, with those that continue it. Returns where they end."""
        line, end = whole_line(block.text, start, block.end)
        parsed = self._parsed(line)
        # The driver's echo never takes several lines, so such a command was typed.
        is_wrapped = block.text.find(b"\n", start, end) != -1
        for index, mention in enumerate(parsed.mentions):
            if is_wrapped and mention.form is Form.ECHO:
                mention = mention._replace(form=Form.TYPED)
            self._count(mention, block, start + index, ends_file=end == block.end)
        for command in parsed.skipped if counts_skipped else ():
            if is_wrapped and command.form is Form.ECHO:
                command = command._replace(form=Form.TYPED)
            self._skips.add(command)
        return end

    def _scan_in_bulk(self, block: Block, patterns: Patterns, positions: Array) -> None:
        """Count equal lines first, and read each once. They are taken from `Command [` on; no command precedes that."""
        if not positions.size:
            return
        known = len(self._repeats)
        groups = []
        for group, lines in block.rests_of_lines(positions):
            keys = patterns.seed.each_zeroed(lines) if patterns.seed else lines
            self._repeats.update(keys)
            groups.append((group, lines, keys))
        if new_count := len(self._repeats) - known:
            in_order = sorted(each for group, *texts in groups for each in zip(group.tolist(), *texts, strict=True))
            self._read_new_lines(block, in_order, new_keys=set(islice(reversed(self._repeats), new_count)))
        if len(self._repeats) > _CACHED_LINES:
            self._count_repeats(block)

    def _read_new_lines(self, block: Block, lines: Iterable[tuple[int, bytes, bytes]], new_keys: set[bytes]) -> None:
        """A line that is anything but one valid command is not counted in bulk, but read wherever it stands."""
        unusual = set()
        for position, line, key in lines:
            if key in new_keys:
                new_keys.remove(key)
                found = self._parsed(line).mentions
                if len(found) == 1 and found[0].reading.meaning.problem and not line.rstrip().endswith((b"\\", b"^")):
                    self._count(found[0], block, position)
                    self._repeats[key] -= 1
                else:
                    unusual.add(key)
                    del self._repeats[key]
            if key in unusual:
                self._scan_line(block, position, counts_skipped=False)

    def _count_repeats(self, block: Block) -> None:
        for line, calls in self._repeats.items():
            if calls:
                self._count(self._parsed(line).mentions[0]._replace(calls=calls), block, block.end)
        self._repeats.clear()
