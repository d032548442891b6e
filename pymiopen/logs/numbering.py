"""Numbers at the start of lines: the counts of `uniq -c`, which must be told from process ids and line numbers."""

import re

from pymiopen.logs.block import Block
from pymiopen.support.types import Array

MAY_BE_COUNTS = (
    "the numbers before these lines are taken for process ids; "
    "if they are counts, keep the blanks that `uniq -c` puts before them"
)

_WIDTHS = (7, 4)  # to which GNU's `uniq -c` and BSD's pad a count. A process id is not padded
_NUMBER = re.compile(rb"(?P<padding> *)(?P<number>[1-9]\d{0,11}) ")
_FEWEST_LINE_NUMBERS = 3  # fewer counts may rise with their lines by chance
_MOST_SUSPECTS = 1000
_LEAST_PROCESS_ID = 100


def _is_padded(match: re.Match[bytes]) -> bool:
    return bool(match["padding"]) and len(match["padding"] + match["number"]) in _WIDTHS


def _may_be_padded(block: Block, starts: Array, width: int) -> bool:
    """A quick test of many lines: whether any starts with a blank, and has a number that ends at that width."""
    ends = starts[block.array.take(starts) == ord(" ")] + width
    last_digits = block.array.take(ends[block.array.take(ends) == ord(" ")] - 1)
    return bool(((last_digits >= ord("0")) & (last_digits <= ord("9"))).any())


class Numbering:
    """That of one file. The first block that has a padded number before a command decides what such numbers are."""

    def __init__(self) -> None:
        self._are_counts: bool | None = None

    def counts(self, block: Block, positions: Array) -> dict[int, int]:
        """For each line that has one of the positions and a count, that count, by the line's start."""
        starts = block.line_starts(positions)
        is_worth_a_look = self._are_counts or any(_may_be_padded(block, starts, width) for width in _WIDTHS)
        if self._are_counts is False or not is_worth_a_look:
            return {}
        matches = [match for start in sorted(set(starts.tolist())) if (match := _NUMBER.match(block.text, start))]
        # A very large count fills its column, and a paste often loses the first line's blanks.
        counts = {match.start(): int(match["number"]) for match in matches if _is_padded(match) or not match["padding"]}
        if self._are_counts is None and any(map(_is_padded, matches)):
            distances = {count - block.line_number(start) for start, count in counts.items()}
            self._are_counts = len(counts) < _FEWEST_LINE_NUMBERS or len(distances) > 1
        return counts if self._are_counts else {}


def may_be_counts(block: Block, positions: Array) -> bool:
    """Whether these lines look like what `uniq -c` prints, but for its blanks."""
    if not 0 < len(positions) <= _MOST_SUSPECTS:
        return False
    matches = [_NUMBER.match(block.text, start) for start in block.line_starts(positions).tolist()]
    numbers = [int(match["number"]) for match in matches if match]
    lines = [line for _, group in block.rests_of_lines(positions) for line in group]
    return len(numbers) == len(set(lines)) == len(positions) and min(numbers) < _LEAST_PROCESS_ID
