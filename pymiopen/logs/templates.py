"""A quick way to read a logged command that differs from an earlier one only in its sizes.

A job with variable lengths logs a new command at every step. Parsing each would take several times as long.
"""

import re
from typing import NamedTuple

from pymiopen.logs.lines import Mention
from pymiopen.logs.patterns import Patterns
from pymiopen.ops.base import BaseProblem

_MOST_TEMPLATES = 4096


class Variant(NamedTuple):
    template: Mention  # of the earlier line
    problem: BaseProblem  # with seed 0
    seed: int


class Templates:
    """Those of one operation. A line is taken from `Command [` on, or from its name on if it is a bare copy."""

    def __init__(self, patterns: Patterns) -> None:
        self._patterns = patterns
        flags = patterns.dialect.size_flags
        self._sizes = re.compile(rf" ({'|'.join(flags)}) ([0-9,]+)(?= )") if flags else None
        self._known: dict[tuple[str, ...], Mention] = {}  # by all of the line but its sizes and its seed

    def _split(self, line: bytes) -> tuple[tuple[str, ...], dict[str, str], int]:
        """The rest of the line, its sizes by flag, and its seed."""
        assert self._sizes is not None
        parts = self._sizes.split(line.decode(errors="replace"))
        seed = 0
        if self._patterns.seed:
            parts[-1], seed = self._patterns.seed.zeroed(parts[-1])
        sizes = dict(zip(parts[1::3], parts[2::3], strict=True))
        del parts[2::3]
        return tuple(parts), sizes, seed

    def learn(self, line: bytes, mention: Mention) -> None:
        """The mention must be all that the line holds."""
        reading = mention.reading
        meaning = reading.meaning
        is_plain = reading.is_logged and meaning.problem and not meaning.warnings and not meaning.depends_on_release
        if self._sizes and is_plain and len(self._known) < _MOST_TEMPLATES:
            rest, _, seed = self._split(line)
            if seed == mention.seed and meaning.problem == meaning.key:
                self._known.setdefault(rest, mention)

    def variant(self, line: bytes) -> Variant | None:
        """None if the line must be parsed."""
        if not self._known:
            return None
        rest, sizes, seed = self._split(line)
        template = self._known.get(rest)
        if template is None:
            return None
        try:
            problem = self._patterns.dialect.resized(template.reading.meaning.problem, sizes)
        except ValueError:
            return None
        return problem and Variant(template, problem, seed)
