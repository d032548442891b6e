"""Counting the commands that are not read: those of operations that were not asked for, or that we do not have."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pymiopen.logs import context
from pymiopen.logs.context import Form
from pymiopen.logs.echoes import Echoes
from pymiopen.logs.lines import Mention
from pymiopen.logs.patterns import ALL_STEMS, FOREIGN_STEMS, PATTERNS_OF_NAME, TYPE_SUFFIXES, any_of

_STEM = any_of(ALL_STEMS)
_SUFFIX = any_of(TYPE_SUFFIXES)
# "gemm", "catfp16", or a type of one of ours that we lack
_SURE_NAME = re.compile(rf"{any_of(FOREIGN_STEMS)}|{_STEM}{_SUFFIX}+")
_KNOWN_NAME = re.compile(rf"{_STEM}{_SUFFIX}*")
# A word that may be a command's name, and any flags with their values: "gemm -m 4 --long 2x3". "???" is pooling's.
_COMMAND = re.compile(
    r"(?<![^ `])(?P<name>[A-Za-z]\w{1,23}|\?\?\?)(?P<flags>(?: --?[A-Za-z]\w*[ =][^ `]+)+| -[-A-Za-z]|$)"
)
# What a list has before a command: marks, or a count; or the quote that opens it in a sentence
_BARE_START = re.compile(rf"{context.LIST_MARKS.pattern}|\W*\d+ $|.*`$")


class Skipped(NamedTuple):
    """A command that is only counted."""

    form: Form
    name: str
    text: str
    calls: int = 1
    may_be_copy: bool = False  # of a line with the library's prefix


def skipped(mention: Mention) -> Skipped:
    reading = mention.reading
    may_be_copy = reading.patterns.dialect.has_bare_copy and mention.form is Form.BARE and reading.is_logged
    return Skipped(mention.form, reading.name, reading.text, mention.calls, may_be_copy)


def _is_command(name: str, flags: str, prefix: str, form: Form) -> bool:
    if form is Form.LIBRARY:
        return bool(flags)
    if form is Form.BARE:
        has_number = re.search(r"[ =]-?\d", flags)
        is_in_place = _BARE_START.match(prefix) and not context.COMMENT.search(prefix)
        return bool(has_number and is_in_place)
    if _KNOWN_NAME.fullmatch(name):
        return bool(flags) or context.runs_program(prefix)
    # "pymiopen replay --list" and "run MIOpenDriver with -t 1" are no operations.
    return bool(flags) and context.runs_program(prefix) and "pymiopen" not in prefix


def foreign_commands(raw_line: str) -> Iterator[Skipped]:
    """A line's commands of operations that are not in the catalog."""
    line = context.cleaned(raw_line)
    for match in _COMMAND.finditer(line):
        name = match["name"]
        if name in PATTERNS_OF_NAME:
            continue
        prefix = line[max(match.start() - context.LONGEST_PREFIX, 0) : match.start()]
        if not context.ends_in_program(prefix) and not _SURE_NAME.fullmatch(name):
            continue
        form = context.origin_of(prefix).form
        if _is_command(name, match["flags"], prefix, form):
            yield Skipped(form, name, match[0], context.sure_count(prefix, raw_line) or 1)


class SkipCounter:
    """Counts commands by name. As for those that are read, searches, echoes and bare copies are not calls."""

    def __init__(self) -> None:
        self.logged = Counter[str]()
        self._copies = Counter[str]()
        self._written = Counter[str]()
        self._echoes = Echoes()

    def start_file(self) -> None:
        self._echoes = Echoes()

    def add(self, command: Skipped) -> None:
        if not command.name or command.form is Form.SEARCH:
            return
        if command.form is Form.LIBRARY:
            self.logged[command.name] += command.calls
            return
        is_repeat = self._echoes.is_repeat(command.form, command.text)
        if command.may_be_copy:
            self._copies[command.name] += command.calls
        elif not is_repeat:
            self._written[command.name] += command.calls

    def total(self) -> Counter[str]:
        lone_copies = Counter({name: calls for name, calls in self._copies.items() if name not in self.logged})
        return self.logged + lone_copies + self._written
