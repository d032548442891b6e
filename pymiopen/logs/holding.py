"""What is known of one file, and the mentions in it that can be judged only when all the files are read."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

from pymiopen.logs.context import Form
from pymiopen.logs.lines import Mention

_KEPT_LINE_NUMBERS = 1000  # for each held command
_KEPT_TEXTS = 1000
_FLAGS_UNLIKELY_TO_BE_TYPED = 5  # few people type this many in exactly the library's order


@dataclass
class Held:
    """The mentions of one command."""

    order: int
    mention: Mention  # the first
    lines: list[int] = field(default_factory=list)
    calls: int = 0
    ends_file: bool = False  # whether it is the file's last line, with no newline

    def add(self, mention: Mention, order: int, line: int) -> None:
        self.calls += mention.calls
        self.order = min(self.order, order)
        if len(self.lines) < _KEPT_LINE_NUMBERS:
            self.lines.append(line)

    def repeat(self, calls: int) -> None:
        self.calls += calls


class Texts(set[str]):
    """The first thousand whole commands. A log may have far more, and long ones."""

    @property
    def is_full(self) -> bool:
        return len(self) >= _KEPT_TEXTS

    def keep(self, text: str) -> None:
        if not self.is_full:
            self.add(text)

    def any_starts_with(self, start: str) -> bool:
        """If some were not kept, one of those may."""
        return self.is_full or any(whole.startswith(start) for whole in self)


@dataclass
class File:
    """What tells a program's output from a list that somebody wrote, and the lines whose meaning depends on that."""

    name: str
    prefixed: Texts = field(default_factory=Texts)  # the commands that have the library's prefix
    bare_logged: Texts = field(default_factory=Texts)  # its whole bare commands in the library's form
    has_library_marks: bool = False  # whether one of those has what only the library writes
    has_written_lines: bool = False  # whether it has bare commands in another form
    has_torn_lines: bool = False  # other than at its ends. Then several processes wrote to it at once
    mended: set[bool] = field(default_factory=set)  # what its lines show of their release
    # Commands that stop early. In a list they are short commands, but in a log they are cut.
    suspects: dict[Hashable, Held] = field(default_factory=dict)
    pieced: dict[Hashable, Held] = field(default_factory=dict)  # those that pieces of other lines could have formed
    undated: dict[Hashable, Held] = field(default_factory=dict)  # lines whose meaning depends on the release
    doubtful_calls: Counter[Hashable] = field(default_factory=Counter)  # further calls, if the file is a list

    @property
    def is_log(self) -> bool:
        return bool(self.prefixed) or self.has_library_marks

    def is_cut(self, suspect: Held, files: list["File"]) -> bool:
        reading = suspect.mention.reading
        if suspect.mention.form is Form.LIBRARY:
            return reading.text not in self.prefixed and any(whole.startswith(reading.text) for whole in self.prefixed)
        if not self.prefixed and not self.bare_logged:
            return False
        if suspect.ends_file and (self.prefixed or not self.has_written_lines):
            return True
        if self.prefixed and self.bare_logged and len(reading.flags) >= _FLAGS_UNLIKELY_TO_BE_TYPED:
            return True
        start = reading.patterns.before_seed(reading.text)
        if any(file.prefixed.any_starts_with(start) for file in files):
            return True
        return self.is_log and self.bare_logged.any_starts_with(start)
