"""A batch cut into chunks of a few steps of some sequences, so that the reference's memory does not grow with it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pymiopen.ops.rnn.problem import Batch, Layout
from pymiopen.support.types import Array


class Chunk(NamedTuple):
    """Its rows are packed: step after step, and in each step the sequences that reach it, longest first."""

    first_rank: int  # of its first sequence, when the sequences are sorted longest first
    first_step: int
    sizes: Array  # how many rows each of its steps has

    @property
    def key(self) -> tuple[int, int]:
        return self.first_rank, self.first_step

    def steps(self, lane: slice) -> list[tuple[slice, slice]]:
        """For each step that some of those sequences reach: their rows, and which of the chunk's sequences they are."""
        steps = []
        start = 0
        for size in self.sizes.tolist():
            end = min(lane.stop, size)
            if end > lane.start:
                steps.append((slice(start + lane.start, start + end), slice(lane.start, end)))
            start += size
        return steps

    def steps_and_ranks(self) -> tuple[Array, Array]:
        """Of each row, counted from the chunk's first."""
        steps, ranks = np.nonzero(np.arange(self.sizes[0]) < self.sizes[:, None])
        return steps, ranks

    def previous_rows(self, is_reverse: bool) -> Array:
        """For each row, the row of its sequence that is computed just before it.

        Where the chunk has none, it is the sequence's row in a table that follows the chunk's own rows.
        """
        steps, ranks = self.steps_and_ranks()
        earlier = steps + 1 if is_reverse else steps - 1
        sizes = np.append(self.sizes, 0)  # the step before the first and the step after the last both find this 0
        starts = np.cumsum(sizes) - sizes
        rows: Array = np.where(ranks < sizes[earlier], starts[earlier], len(steps)) + ranks
        return rows


class Group(NamedTuple):
    """Sequences that go through their steps together."""

    sequences: Array
    chunks: list[Chunk]

    def in_order(self, direction: int) -> list[Chunk]:
        return self.chunks[::-1] if direction else self.chunks


class Chunks:
    def __init__(self, batch: Batch, most_rows: int) -> None:
        self._batch = batch
        self._most_rows = most_rows
        self._order = batch.order
        self._lengths = batch.lengths
        self._sizes = batch.batch_sizes
        self._step_starts = np.cumsum(self._sizes) - self._sizes
        self.groups = [self._group(first_rank) for first_rank in range(0, batch.size, most_rows)]

    def _group(self, first_rank: int) -> Group:
        sequences = self._order[first_rank : first_rank + self._most_rows]
        longest = self._lengths[sequences[0]]
        sizes = np.minimum(self._sizes[:longest] - first_rank, len(sequences))
        chunks = []
        step = 0
        while step < longest:
            count = self._most_rows // int(sizes[step])
            chunks.append(Chunk(first_rank, step, sizes[step : step + count]))
            step += count
        return Group(sequences, chunks)

    def __iter__(self) -> Iterator[Chunk]:
        for group in self.groups:
            yield from group.chunks

    def _steps_and_ranks(self, chunk: Chunk) -> tuple[Array, Array]:
        steps, ranks = chunk.steps_and_ranks()
        return steps + chunk.first_step, ranks + chunk.first_rank

    def owners(self, chunk: Chunk) -> dict[str, Array]:
        """The step and the sequence of each of its rows."""
        steps, ranks = self._steps_and_ranks(chunk)
        return {"step": steps, "sequence": self._order[ranks]}

    def packed_rows(self, chunk: Chunk) -> Array:
        """Where the chunk's rows are among the packed rows of the whole batch."""
        steps, ranks = self._steps_and_ranks(chunk)
        rows: Array = self._step_starts[steps] + ranks
        return rows

    def rows(self, chunk: Chunk) -> Array:
        """Where the chunk's rows are in an array of the batch's layout, seen as `[-1, width]`."""
        if self._batch.layout is Layout.PACKED:
            return self.packed_rows(chunk)
        steps, ranks = self._steps_and_ranks(chunk)
        return self._batch.padded_row(steps, self._order[ranks])

    def padding(self) -> Iterator[Array]:
        """The rows that belong to no sequence, some at a time."""
        rows = np.flatnonzero(self._batch.is_padding)
        for start in range(0, len(rows), self._most_rows):
            yield rows[start : start + self._most_rows]
