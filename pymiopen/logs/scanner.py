"""Leading each block of a file to the counters, by the quickest way that its lines allow."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice

import numpy as np

from pymiopen.logs import context, evidence, numbering, switches
from pymiopen.logs.block import Block, Finder
from pymiopen.logs.context import Form
from pymiopen.logs.counters import Counters
from pymiopen.logs.counting import Tally
from pymiopen.logs.evidence import Culprit, Evidence
from pymiopen.logs.history import History, Place
from pymiopen.logs.holding import Held
from pymiopen.logs.lines import NO_START, Mention, plain_copy, torn_first_line
from pymiopen.logs.notes import Note
from pymiopen.logs.parsing import Line, parsed
from pymiopen.logs.patterns import OPERATIONS, PATTERNS_OF_NAME, Patterns
from pymiopen.logs.sift import sift
from pymiopen.logs.skipping import skipped
from pymiopen.logs.wrapping import has_loose_end, may_go_on, whole_line
from pymiopen.ops import catalog
from pymiopen.support.types import Array

_LONGEST_PLAIN_LINE = 8192  # bytes. A longer line is not tried in a quick way
_MOST_KNOWN_LINES = 2**17
_LONGEST_QUOTED_COMMAND = 400  # characters
_LONGEST_NAME = max(map(len, PATTERNS_OF_NAME))
_WITH_BARE_COPIES = [patterns for patterns in OPERATIONS if patterns.dialect.has_bare_copy]
_SEEDS = [(patterns, patterns.seed) for patterns in OPERATIONS if patterns.seed]
_FINDER = Finder([switches.MARK, *(seed.mark for _, seed in _SEEDS), *evidence.MARKS])
_BEFORE_VARIABLE = list(b" \t\r\n:`'\"")
_MAY_LACK_END = "the line may be torn: the last flags of such a command stand alone in line {}"


class Scanner:
    """Reads one file."""

    def __init__(self, name: str, counters: Counters, errors: Evidence) -> None:
        counters.start_file(name)
        self._name = name
        self._counters = counters
        self._errors = errors
        self._switches = switches.Switches(self._warn)
        self._history = History()
        self._copies = History()  # stdout is buffered, so these say little of what came before an error
        self._settled: dict[int, tuple[Mention, ...]] = {}  # the mentions of lines that have settings, by their order
        # The lines that are read in bulk, by their hash: how often each came again, and what takes those calls.
        self._repeats = Counter[int]()
        self._takers: dict[int, Tally | Held] = {}

    def scan(self, block: Block, is_first: bool) -> None:
        if is_first and (torn := torn_first_line(block.text, block.start)):
            self._count(torn, block, block.start)
        logged, candidates = sift(block)
        variables, *found = _FINDER.find(block)
        variables = variables[np.isin(block.array.take(variables - 1), _BEFORE_VARIABLE)]
        counts = numbering.uniq_counts(block, np.concatenate([logged.positions, np.array(candidates, np.intp)]))
        if counts:
            is_counted = np.isin(block.line_starts(logged.positions), list(counts))
            candidates += logged.positions[is_counted].tolist()
            logged = logged.where(~is_counted)
        elif is_first and numbering.may_be_counts(block, logged.positions):
            self._warn(block.line_number(logged.positions[0]), numbering.MAY_BE_COUNTS)

        starts, ends = self._scan_candidates(
            block, sorted([*candidates, *variables.tolist()]), counts, logged.positions
        )
        logged = logged.outside(starts, ends)
        self._counters.skips.logged += logged.calls()
        for patterns in OPERATIONS:
            self._counters.settle()
            if patterns in self._counters.of:
                self._scan_in_bulk(block, patterns, logged.of(patterns))

        for (patterns, _), positions in zip(_SEEDS, found, strict=False):
            self._find_lone_seeds(block, patterns, positions, ends=set(ends))
        self._find_errors(block, np.concatenate(found[len(_SEEDS) :]))
        self._counters.pass_on_notes()

    def finish(self) -> None:
        self._count_repeats()
        self._switches.finish()
        self._counters.pass_on_notes()

    def _warn(self, line: int, message: str) -> None:
        self._counters.note(None, Note(self._name, line, message, invalid=False))

    def _count(self, mention: Mention, block: Block, position: int, ends_file: bool = False) -> Tally | Held | None:
        counter = self._counters.of.get(mention.reading.patterns)
        return counter and counter.add(mention, block, position, ends_file)

    def _scan_candidates(
        self, block: Block, candidates: list[int], counts: dict[int, int], logged: Array
    ) -> tuple[list[int], list[int]]:
        """Returns the starts and ends of the lines that were read in full, with any `logged` ones among them."""
        starts, ends = [], []
        commands, copies = [], []
        end = 0  # of the last line that was read
        for position in candidates:
            if position < end:
                continue
            start = block.line_start(position, end)
            end = block.text.find(b"\n", position, position + _LONGEST_PLAIN_LINE)
            if end != -1 and start not in counts and self._scan_plain_copy(block, start, position, end):
                copies.append(position)
                continue
            line, end = self._scan_line(block, start, counts.get(start, 1))
            starts.append(start)
            ends.append(end)
            if line.skipped:
                commands.append(position)
        self._history.add(block, np.union1d(logged, np.array(commands, np.intp)) if commands else logged)
        self._copies.add(block, np.array(copies, np.intp))
        return starts, ends

    def _scan_plain_copy(self, block: Block, start: int, name_end: int, end: int) -> bool:
        """Read a line that is just the library's bare copy of a command. False if it is not."""
        text = block.text
        for patterns in _WITH_BARE_COPIES:
            name = text.rfind(patterns.stem, max(start, name_end - _LONGEST_NAME), name_end)
            if name == -1 or may_go_on(text, end):
                continue
            if mention := plain_copy(patterns, text[start:name], text[name:end]):
                if counter := self._counters.of.get(patterns):
                    counter.add(mention, block, start)
                else:
                    self._counters.skips.add(skipped(mention))
                return True
        return False

    def _scan_line(self, block: Block, start: int, calls: int = 1, counts_skipped: bool = True) -> tuple[Line, int]:
        """Read a line of any form, with those that continue it. Returns them, and where they end."""
        text, end = whole_line(block.text, start, block.end)
        line = parsed(text, is_wrapped=block.text.find(b"\n", start, end) != -1)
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
                follows_torn = follows_torn or (len(line.mentions) > 1 and mention.reading.is_unfinished)
            self._count(mention, block, start + index, ends_file=end == block.end)
            mentions.append(mention)
        if any(mention.settings for mention in mentions):
            self._settled[block.offset + start] = tuple(mentions)
        if switches.MARK in text:
            self._switches.read_line(context.cleaned(text.decode(errors="replace")), block.line_number(start))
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
            groups.append((group, lines, keys))
        if new_count := len(self._repeats) - known:
            in_order = sorted(each for group, *texts in groups for each in zip(group.tolist(), *texts, strict=True))
            self._read_new_lines(block, in_order, new_keys=set(islice(reversed(self._repeats), new_count)))
        if len(self._repeats) > _MOST_KNOWN_LINES:
            self._count_repeats()

    def _read_new_lines(self, block: Block, lines: Iterable[tuple[int, bytes, int]], new_keys: set[int]) -> None:
        """A line that is anything but one valid command is not counted in bulk, but read wherever it stands."""
        unusual = set()
        for position, line, key in lines:
            if key in new_keys:
                new_keys.remove(key)
                found = parsed(line).mentions
                if len(found) == 1 and found[0].reading.meaning.problem and not line.rstrip().endswith((b"\\", b"^")):
                    if taker := self._count(found[0], block, position):
                        self._takers[key] = taker
                    self._repeats[key] -= 1
                else:
                    unusual.add(key)
                    del self._repeats[key]
            if key in unusual:
                self._scan_line(block, position, counts_skipped=False)

    def _count_repeats(self) -> None:
        for key, taker in self._takers.items():
            taker.repeat(self._repeats[key])
        self._repeats.clear()
        self._takers.clear()

    def _line_at(self, place: Place) -> Line:
        block, position = place
        start = block.line_start(position, 0)
        text, end = whole_line(block.text, start, block.end)
        line = parsed(text, is_wrapped=block.text.find(b"\n", start, end) != -1)
        return line._replace(mentions=self._settled.get(block.offset + start, line.mentions))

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
        places = [*self._history.near(end), *self._copies.near(end)]
        for place in sorted(places, key=lambda place: -place.order):
            mentions = [each for each in self._line_at(place).mentions if each.reading.patterns is patterns]
            heads = [each for each in mentions if each.reading.text.endswith(patterns.dialect.ending)]
            if heads := [each for each in heads if each.reading.meaning.problem]:
                for head in heads:
                    self._count(head._replace(calls=-1), *place)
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
        history = self._history
        is_ambiguous: Callable[[], bool] = bool
        if not any(command.form is Form.NOTICE for command in line.skipped):
            place = history.before(error)
            if place is None:
                history = self._copies
                place = history.before(error)
            if place is None:
                return None
            line = self._line_at(place)
            is_ambiguous = partial(history.is_ambiguous, error)
        if not line.mentions:
            written = line.skipped[-1].text[:_LONGEST_QUOTED_COMMAND] if line.skipped else ""
            return Culprit(written, lambda: written, is_ambiguous) if written else None
        mention = line.mentions[-1]
        key = mention.reading.meaning.key or mention.reading.text, mention.settings
        return Culprit(key, partial(self._canonical, mention, self._counters.file_number), is_ambiguous)

    def _canonical(self, mention: Mention, file_number: int) -> str:
        reading = mention.reading
        counter = self._counters.of.get(reading.patterns)
        if listed := counter and counter.canonical(mention, file_number):
            return listed
        problem = reading.meaning.problem
        return catalog.canonical(problem) if problem else reading.text[:_LONGEST_QUOTED_COMMAND] or "a torn line"
