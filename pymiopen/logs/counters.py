"""Handing each mention to its operation's counter, and settling which operations are read."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

from pymiopen.logs.counting import CallCounter, Counted
from pymiopen.logs.notes import Note, Notebook
from pymiopen.logs.patterns import OPERATIONS, PATTERNS_OF_NAME, Patterns
from pymiopen.logs.skipping import SkipCounter


class Counters:
    """Those of all the files. If the `preferred` operation turns up in any, the others are dropped."""

    def __init__(self, on_note: Callable[[Note], None], operations: Iterable[str], preferred: str | None = None):
        self.notebook = Notebook(on_note)
        self.of = {
            patterns: CallCounter(patterns, partial(self.note, patterns))
            for patterns in OPERATIONS
            if patterns.operation in operations
        }
        self.skips = SkipCounter()
        self.file_number = -1
        # This is None once it is settled which operations are read. Until then the notes on the others wait.
        self._preferred = next((patterns for patterns in OPERATIONS if patterns.operation == preferred), None)
        self._waiting_notes = Notebook()
        self._new_notes: list[tuple[Patterns | None, Note]] = []

    @property
    def distinct_commands(self) -> int:
        return sum(counter.distinct_commands for counter in self.of.values())

    def start_file(self, name: str) -> None:
        self.file_number += 1
        self.skips.start_file()
        for counter in self.of.values():
            counter.start_file(name)

    def note(self, patterns: Patterns | None, note: Note) -> None:
        """About a command of that operation, or of none. It waits for `pass_on_notes`."""
        self._new_notes.append((patterns, note))

    def pass_on_notes(self, in_order: bool = True) -> None:
        if in_order:
            self._new_notes.sort(key=lambda pair: pair[1].line)
        for patterns, note in self._new_notes:
            if patterns is None:
                self.notebook.add(note)
            elif patterns in self.of:
                must_wait = self._preferred not in (None, patterns)
                (self._waiting_notes if must_wait else self.notebook).add(note)
        self._new_notes.clear()

    def settle(self) -> None:
        """Drop the other operations if the preferred one has turned up."""
        if self._preferred and self.of[self._preferred].distinct_commands:
            self.of = {self._preferred: self.of[self._preferred]}
            self._preferred = None
            self._waiting_notes = Notebook()

    def finish(self) -> list[Counted]:
        """The commands, in first-seen order."""
        counted: list[Counted] = []
        if self._preferred:
            counted += self.of[self._preferred].finish()
        done = self._preferred
        self.settle()
        self.pass_on_notes(in_order=False)
        self._preferred = None
        self.notebook.take(self._waiting_notes)
        for patterns, counter in self.of.items():
            if patterns is not done:
                counted += counter.finish()
        self.pass_on_notes(in_order=False)
        return sorted(counted, key=lambda each: each.order)

    def skipped(self) -> Counter[str]:
        counts = sorted(self.skips.total().items())
        return Counter({name: count for name, count in counts if PATTERNS_OF_NAME.get(name) not in self.of})
