"""Numbers at the start of lines: the counts of `uniq -c`, which must be told from process ids and line numbers."""

import itertools
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pymiopen.logs import context
from pymiopen.logs.block import Block
from pymiopen.support.types import Array

_ADVICE = "if they are counts, write each with a tab and then the command alone"
_TAKEN_FOR_IDS = f"the numbers before these lines are taken for process ids, since `uniq -c` pads its own; {_ADVICE}"
_TAKEN_FOR_LINE_NUMBERS = f"the numbers before these lines rise with them, and are taken for line numbers; {_ADVICE}"

_GNU_WIDTH = 7  # to which `uniq -c` pads a count. A process id is not padded
_BSD_WIDTH = 4
_INDENT = 4  # of code in Markdown
# A number and one blank, after any quotation mark or CI's time stamp
_NUMBER = re.compile(r"(?:> ?|\S+\dZ\s)?(?P<padding>[ \xa0]*)(?P<number>[1-9]\d{0,11})[ \xa0](?!\s)")
_START_BYTES = 96  # of a line, in which it is sought
_SAMPLE = 64  # lines of a block that show whether it has counts
_MOST_SUSPECTS = 1000


class _Number(NamedTuple):
    start: int  # of its line
    value: int
    padding: int  # the blanks before it

    @property
    def is_padded(self) -> bool:
        width = self.padding + len(str(self.value))
        is_indented = self.padding > _INDENT and width == _INDENT + _GNU_WIDTH
        return is_indented or (self.padding > 0 and width in (_GNU_WIDTH, _BSD_WIDTH))


def _numbers(block: Block, starts: Array) -> list[_Number]:
    numbers = []
    for start in starts.tolist():
        text = context.without_escapes(block.text[start : start + _START_BYTES].decode(errors="replace"))
        if match := _NUMBER.match(text):
            numbers.append(_Number(start, int(match["number"]), len(match["padding"])))
    return numbers


class Numbering:
    """That of one file. The first block that has a padded number before a command decides what such numbers are.

    `warn` takes a line's number and a message.
    """

    def __init__(self, warn: Callable[[int, str], None]) -> None:
        self._warn = warn
        self._are_counts: bool | None = None
        self._has_seen_commands = False

    def counts(self, block: Block, positions: Array) -> dict[int, int]:
        """For each line that has one of the positions and a count, that count, by the line's start."""
        if self._are_counts is False or not positions.size:
            return {}
        is_first, self._has_seen_commands = not self._has_seen_commands, True
        sample = block.line_starts(positions[:: len(positions) // _SAMPLE + 1])
        if not self._are_counts and not any(number.is_padded for number in _numbers(block, sample)):
            if is_first and len(positions) <= _MOST_SUSPECTS:
                self._warn_of_unpadded(block, np.unique(block.line_starts(positions)))
            return {}
        # A very large count fills its column, and a paste often loses the first line's blanks.
        numbers = _numbers(block, np.unique(block.line_starts(positions)))
        counts = {number.start: number.value for number in numbers if number.is_padded or not number.padding}
        if self._are_counts is None:
            self._are_counts = self._decide(block, counts)
        return counts if self._are_counts else {}

    def _decide(self, block: Block, numbers: dict[int, int]) -> bool:
        if any(first == second for first, second in itertools.pairwise(map(block.rest_of_line, numbers))):
            return False  # they are padded process ids, since `uniq` would have joined these lines
        distances = {number - block.line_number(start) for start, number in numbers.items()}
        if len(numbers) > 1 and len(distances) == 1:
            self._warn(block.line_number(min(numbers)), _TAKEN_FOR_LINE_NUMBERS)
            return False
        return True

    def _warn_of_unpadded(self, block: Block, starts: Array) -> None:
        """If the lines look like what `uniq -c` prints, but for its blanks."""
        commands = {block.rest_of_line(number.start).partition(b"Driver")[2] for number in _numbers(block, starts)}
        if len(commands) == len(starts) > 1 and all(commands):
            self._warn(block.line_number(starts[0]), _TAKEN_FOR_IDS)
