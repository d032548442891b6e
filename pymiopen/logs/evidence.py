"""The errors that a log itself shows."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

from pymiopen.logs import context
from pymiopen.logs.notes import Note

_MOST_KEPT = 10_000
_LONGEST_TEXT = 400  # characters

# "MIOpen: " or "MIOpen(HIP): ", with any elapsed time and date before the colon
_PREFIX = r"MIOpen(?:\(\w+\))?[ \d.]*(?:\([^()]*\))?: "
# Each kind of error has a part of its text that `Block.find` can search for, and a pattern for its start.
_KINDS = {
    b"n Error": r"MIOpen Error:",
    b"Error [": rf"{_PREFIX}Error \[",  # as for a kernel that fails to build
    b"Fatal [": rf"{_PREFIX}Fatal \[",
    b"penStat": r"\w*Error: miopenStatus\w",  # PyTorch's "RuntimeError: miopenStatusInternalError"
    b"IP erro": r"\w*Error: HIP error: ",  # and its "RuntimeError: HIP error: an illegal memory access"
    b" nans=1": r"(?:MIOpen\b.{0,80})?\b(?:INPUT|OUTPUT) ptr=\S+ zeros=\d nans=1",  # MIOPEN_CHECK_NUMERICS
    b" infs=1": r"(?:MIOpen\b.{0,80})?\b(?:INPUT|OUTPUT) ptr=\S+ zeros=\d nans=\d infs=1",
    b"s fault": r"Memory access fault\b",
    b"HW Exce": r"HW Exception by GPU",
    b"S_ERROR": r"HSA_STATUS_ERROR[_:]",
    b"n fault": r"(?<![a-z] )[Ss]egmentation fault",
    b"e dumpe": r"(?:[A-Z][a-z]+ )?(?:[a-z]+ )?\(core dumped\)",
}
MARKS = tuple(_KINDS)
_ERROR = re.compile("|".join([*_KINDS.values(), r"(?<= )nans=1\b"]))
_END_IN_JSON = '\\n"'
_NUMBER = re.compile(r"0x[0-9a-f]+|\d+")


@dataclass(frozen=True)
class LoggedError:
    """A line that tells of a failure. Later lines that differ only in numbers, after the same command, are counted."""

    file: str
    line: int
    text: str
    command: str | None  # the last before it from the same process: canonical, if it is one that pymiopen runs
    count: int = 1
    may_be_other_process: bool = False  # whether several processes logged commands, and this line names none of them


def error_text(line: bytes) -> str | None:
    """The error in a line, without what precedes it."""
    text = context.cleaned(line.decode(errors="replace"))
    match = _ERROR.search(text)
    if match is None:
        return None
    return text[match.start() :].partition(_END_IN_JSON)[0][:_LONGEST_TEXT]


class Culprit(NamedTuple):
    """The command before an error."""

    key: Hashable  # equal for equal commands
    text: Callable[[], str]  # it is known only when all is read, since the log's first seed and its release count
    is_ambiguous: Callable[[], bool]


@dataclass
class _Kept:
    first: Note
    command: Callable[[], str] | None
    may_be_other_process: bool
    count: int = 1


class Evidence:
    def __init__(self, warn: Callable[[Note], None]) -> None:
        self._warn = warn
        self._kept: dict[Hashable, _Kept] = {}

    def add(self, error: Note, culprit: Culprit | None) -> None:
        key = _NUMBER.sub("", error.message), culprit and culprit.key
        if key in self._kept:
            self._kept[key].count += 1
        elif len(self._kept) >= _MOST_KEPT:
            self._warn(error._replace(message=f"only the first {_MOST_KEPT:,} errors are reported", invalid=False))
        elif culprit is None:
            self._kept[key] = _Kept(error, None, False)
        else:
            self._kept[key] = _Kept(error, culprit.text, culprit.is_ambiguous())

    def errors(self) -> list[LoggedError]:
        errors = []
        for kept in self._kept.values():
            file, line, text, _ = kept.first
            command = kept.command() if kept.command else None
            errors.append(LoggedError(file, line, text, command, kept.count, kept.may_be_other_process))
        return errors
