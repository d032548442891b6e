"""Naming what a source holds that is not read, in few lines however much it is."""

from collections import Counter, defaultdict
from collections.abc import Callable
from enum import Enum

from pymiopen.logs.notes import Note

_SINGLY_NAMED_FAILURES = 20
_EXAMPLES = 3


class Reason(Enum):
    NO_LOG = "no log"
    SPECIAL = "a pipe, socket or device"
    LINK = "a link inside an archive"
    REPEATED = "a link back, or a second name for what is read already"
    FAILED = "unreadable too"


class Omissions:
    """Those of one source. A failure may hide commands, so it counts as invalid. The rest are warnings."""

    def __init__(self, source: str, on_note: Callable[[Note], None]) -> None:
        self._source = source
        self._on_note = on_note
        self._failures = 0
        self._counts: Counter[Reason] = Counter()
        self._examples: defaultdict[Reason, list[str]] = defaultdict(list)

    def fail(self, name: str, message: str) -> None:
        self._failures += 1
        if self._failures <= _SINGLY_NAMED_FAILURES:
            self._on_note(Note(name, 0, message))
        else:
            self.leave_out(name, Reason.FAILED)

    def leave_out(self, name: str, reason: Reason) -> None:
        self._counts[reason] += 1
        if len(self._examples[reason]) < _EXAMPLES:
            self._examples[reason].append(name)

    def finish(self, found_log: bool) -> None:
        """Give one note for each reason. Each message has its names, since equal warnings are shown only once."""
        for reason, count in self._counts.items():
            names = ", ".join(self._examples[reason])
            if count > _EXAMPLES:
                names += f" and {count - _EXAMPLES} more"
            message = f"left out as {reason.value}: {names}"
            self._on_note(Note(self._source, 0, message, invalid=reason is Reason.FAILED))
        if not (found_log or self._counts or self._failures):
            self._on_note(Note(self._source, 0, f"there is no file in {self._source}", invalid=False))
