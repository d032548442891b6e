"""The sequences of one RNN call, and where their rows lie."""

from __future__ import annotations

import enum
import itertools
import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pymiopen.support import forks
from pymiopen.support.checks import checked_int, checked_ints
from pymiopen.support.types import Array, Shape

LARGEST_SIZE = 2**24  # of a width, a batch or a number of steps

_LONGEST_QUICK_LIST = 2**16  # characters
_EQUAL_ITEMS = re.compile(r"(\d+,)\1*")  # "7,7,7,"
_LEADING_ZERO = re.compile(r",0\d")


class Layout(enum.IntEnum):
    """How `x` and `y` lie in memory. The values are those of the `-I` flag."""

    PACKED = 1  # [rows, width]: step after step, without padding
    PADDED = 2  # [steps, batch, width]
    BATCH_FIRST = 3  # [batch, steps, width]


@lru_cache(2**14)
def _run(length: int, count: int) -> tuple[int, int]:
    """A log's batches have millions of runs, but few that differ. Equal ones share a tuple."""
    return length, count


def _never_rise(values: Sequence[int]) -> bool:
    return all(map(operator.ge, values, values[1:]))


@dataclass(frozen=True)
class Batch:
    """The sequences of one call. Build it with `uniform`, `from_lengths` or `from_batch_sizes`.

    `runs` holds (length, how many neighbouring sequences have it), so that a large regular batch is a small value.
    """

    runs: tuple[tuple[int, int], ...]
    steps: int
    layout: Layout = Layout.PACKED

    def __post_init__(self) -> None:
        object.__setattr__(self, "steps", checked_int("the number of steps", self.steps, 1, LARGEST_SIZE))
        object.__setattr__(self, "layout", Layout(self.layout))
        lengths, counts = zip(*self.runs, strict=True) if self.runs else ((), ())
        checked_ints("a sequence's length", lengths, 0, self.steps)
        checked_int("the batch size", sum(counts), 1, LARGEST_SIZE)
        if self.layout is Layout.PACKED and not _never_rise(lengths):
            raise ValueError("the packed layout needs lengths that never rise; sort them, or use a padded layout")

    @classmethod
    def uniform(cls, size: int, steps: int, layout: Layout = Layout.PACKED) -> Batch:
        return cls(((steps, checked_int("the batch size", size)),), steps, layout)

    @classmethod
    def from_lengths(cls, lengths: Iterable[int], steps: int, layout: Layout = Layout.PACKED) -> Batch:
        """From the length of each sequence."""
        values = checked_ints("a sequence's length", lengths, 0)
        return cls(tuple([_run(length, len(list(run))) for length, run in itertools.groupby(values)]), steps, layout)

    @classmethod
    def from_batch_sizes(cls, sizes: Sequence[int], steps: int, layout: Layout = Layout.PACKED) -> Batch:
        """From the batch size of each step. The last one holds for the steps that `sizes` does not reach."""
        sizes = checked_ints("the batch size", sizes)
        if not 0 < len(sizes) <= steps:
            raise ValueError(f"{len(sizes)} batch sizes do not describe {steps} steps")
        runs = []
        for step in itertools.compress(itertools.count(1), map(operator.ne, sizes, sizes[1:])):
            before, after = sizes[step - 1], sizes[step]
            if after > before:
                raise ValueError(f"batch sizes must never rise, but {before} is followed by {after}")
            runs.append(_run(step, before - after))
        return cls((_run(steps, sizes[-1]), *reversed(runs)), steps, layout)

    @forks.cached_property
    def size(self) -> int:
        return sum(count for _, count in self.runs)

    @forks.cached_property
    def rows(self) -> int:
        """The steps of all sequences together, padding not counted."""
        return sum(length * count for length, count in self.runs)

    @property
    def longest(self) -> int:
        return max(length for length, _ in self.runs)

    @property
    def is_sorted(self) -> bool:
        """Whether the lengths never rise."""
        return _never_rise([length for length, _ in self.runs])

    @property
    def is_full(self) -> bool:
        """Whether every sequence has every step."""
        return self.rows == self.size * self.steps

    @property
    def lengths(self) -> Array:
        lengths, counts = zip(*self.runs, strict=True)
        return np.repeat(np.array(lengths, np.int32), counts)

    @property
    def batch_sizes(self) -> Array:
        """How many sequences reach each of the `steps` steps."""
        ending = np.zeros(self.steps + 1, np.int64)  # how many sequences have each length
        for length, count in self.runs:
            ending[length] += count
        return self.size - np.cumsum(ending)[:-1]

    @property
    def order(self) -> Array:
        """The sequences' indices, longest first; equal ones keep their order. Packed rows follow it."""
        return np.argsort(-self.lengths, kind="stable")

    @property
    def row_index(self) -> Array:
        """For each packed row, its row in this layout's array, seen as `[-1, width]`."""
        if self.layout is Layout.PACKED:
            return np.arange(self.rows)
        step, rank = np.nonzero(np.arange(self.size) < self.batch_sizes[:, None])
        return self.padded_row(step, self.order[rank])

    def padded_row(self, step: Array, sequence: Array) -> Array:
        """Where those steps of those sequences are in a padded array, seen as `[-1, width]`."""
        step_stride, sequence_stride = (self.size, 1) if self.layout is Layout.PADDED else (1, self.steps)
        index: Array = step * step_stride + sequence * sequence_stride
        return index

    @property
    def is_padding(self) -> Array:
        """For each row of this layout's array, whether it belongs to no sequence."""
        if self.layout is Layout.PACKED:
            return np.zeros(self.rows, bool)
        by_step: Array = np.arange(self.steps)[:, None] >= self.lengths
        return by_step if self.layout is Layout.PADDED else by_step.T

    def pack(self, array: Array) -> Array:
        """A copy of an array in this layout, as packed rows."""
        packed: Array = array.reshape(-1, array.shape[-1])[self.row_index]
        return packed

    def shape(self, width: int) -> Shape:
        if self.layout is Layout.PACKED:
            return (self.rows, width)
        if self.layout is Layout.PADDED:
            return (self.steps, self.size, width)
        return (self.size, self.steps, width)


@lru_cache(2**14)
def _listed_run(text: str) -> tuple[int, int]:
    """(7, 3) from "7,7,7,"."""
    return _run(int(text.partition(",")[0]), text.count(","))


@lru_cache(64)
def logged_batch(size: str, steps: str, lengths: str | None, layout: Layout) -> Batch | None:
    """From the digits and commas of a logged line's -n, -k and -K. None if MIOpen cannot have logged them.

    The passes of one call share it. A list is read run by run, since it may have hundreds of items.
    """
    listed = f"{size if lengths is None else lengths},"
    if len(listed) > _LONGEST_QUICK_LIST or ",," in f",{listed}" or _LEADING_ZERO.search(f",{listed}"):
        return None
    runs = tuple([_listed_run(run[0]) for run in _EQUAL_ITEMS.finditer(listed)])
    count = listed.count(",")
    if lengths is not None:
        return Batch(runs, int(steps), layout) if count == int(size) else None
    if count == 1:
        return Batch.uniform(int(size), int(steps), layout)
    sizes, repeats = zip(*runs, strict=True)
    if count != int(steps) or not _never_rise(sizes) or not sizes[-1]:
        return None
    ending = map(operator.sub, sizes, (*sizes[1:], 0))  # how many sequences end with each run of steps
    return Batch(tuple(map(_run, itertools.accumulate(repeats), ending))[::-1], count, layout)
