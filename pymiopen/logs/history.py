"""Finding the command that came before a line, from the same process.

Most logs never need this. So it only keeps the latest blocks, and looks into them when it is asked.
"""

import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from pymiopen.logs import context
from pymiopen.logs.block import Block
from pymiopen.support.types import Array

Marks = frozenset[tuple[str, str]]  # each kind of mark in a line's prefix, with its value

_KEPT_BLOCKS = 16  # of those that have commands
_MOST_PROCESSES = 4096
_NEIGHBOURS = 64  # commands that tell whether several processes write to the log
_LONGEST_PREFIX = 300  # bytes

# What launchers and log collectors put before a process's lines.
_MARKS = {
    "rank": re.compile(r"(?i)\brank[ =:_]?(\d+)|\[[a-z_]+(\d+)\]:"),  # torchrun: "[rank3]:", "[default3]:"
    "mpi": re.compile(r"\[(\d+(?:,\d+)*)\](?:<std|:)|^\[(\d+)\] "),  # "[1,3]<stderr>:", "python[42]:", "[3] "
    # srun and pdsh: "3: ", "node07.local: ", "10.0.0.7: "
    "label": re.compile(r"(?:^|(?<=[Z\]] ))(\d{1,6}|[A-Za-z][A-Za-z_.-]*\d[\w.-]*|\d+(?:\.\d+){3}): "),
    "container": re.compile(r"^([A-Za-z][\w.-]*) \| |^\[(pod/[^\]]+)\]"),  # "web-1 | ", "[pod/train-0/main]"
    "pid": re.compile(r"\bpid[ =:]?(\d+)"),  # Ray: "(Worker pid=4242)"
    "thread": re.compile(r"(?<!\S)(\d{1,7}) MIOpen\b"),  # MIOPEN_ENABLE_LOGGING_MPMT: "4242 MIOpen(HIP):"
}


def marks_before(block: Block, position: int) -> Marks:
    start = int(block.line_starts(np.array([position]))[0])
    prefix = block.text[start : min(position + len(b"MIOpen"), start + _LONGEST_PREFIX)]
    text = context.cleaned(prefix.decode(errors="replace"))
    found = ((kind, pattern.search(text)) for kind, pattern in _MARKS.items())
    return frozenset((kind, match[match.lastindex or 0]) for kind, match in found if match)


def _may_be_one_process(first: Marks, second: Marks) -> bool:
    """Not every line has every mark: Python's tracebacks have the rank, and MIOpen's own lines its thread."""
    values = dict(first)
    return all(values.get(kind, value) == value for kind, value in second)


class Place(NamedTuple):
    block: Block
    position: int

    @property
    def order(self) -> int:
        return self.block.offset + self.position


class History:
    """The places of one file's commands."""

    def __init__(self) -> None:
        self._blocks: deque[tuple[Block, Array]] = deque(maxlen=_KEPT_BLOCKS)
        self._latest: dict[Marks, Place] = {}  # of each process, up to `_indexed`
        self._indexed = -1

    def add(self, block: Block, positions: Array) -> None:
        """The positions must rise."""
        if positions.size:
            self._blocks.append((block, positions))
            oldest = self._blocks[0][0].offset
            self._latest = {marks: place for marks, place in self._latest.items() if place.block.offset >= oldest}

    def _backwards(self, order: int) -> Iterator[Place]:
        for block, positions in reversed(self._blocks):
            for index in reversed(range(positions.searchsorted(order - block.offset))):
                yield Place(block, int(positions[index]))

    def _index_up_to(self, order: int) -> None:
        newest: dict[Marks, Place] = {}
        for place in self._backwards(order):
            if place.order <= self._indexed or len(newest) >= _MOST_PROCESSES:
                break
            newest.setdefault(marks_before(*place), place)
        self._latest |= newest
        self._indexed = max((place.order for place in newest.values()), default=self._indexed)

    def near(self, line: Place) -> list[Place]:
        """The last few commands before a place that may be from its process, the latest first."""
        marks = marks_before(*line)
        places = islice(self._backwards(line.order), _NEIGHBOURS)
        return [place for place in places if _may_be_one_process(marks, marks_before(*place))]

    def before(self, line: Place) -> Place | None:
        """The last command before a place that may be from its process. The places must be asked for in order."""
        marks = marks_before(*line)
        last = next(self._backwards(line.order), None)
        if last is None or _may_be_one_process(marks, marks_before(*last)):
            return last
        self._index_up_to(line.order)
        places = [place for others, place in self._latest.items() if _may_be_one_process(marks, others)]
        return max(places, key=lambda place: place.order, default=None)

    def is_ambiguous(self, line: Place) -> bool:
        """Whether the line could be from any of several processes that logged commands."""
        marks = [marks_before(*place) for place in self.near(line)]
        return not all(_may_be_one_process(marks[0], others) for others in marks)
