"""The ways to make a problem smaller or plainer, and the order in which `shrink` tries them.

The operation and the cell never change: another one would run other code, and any fault there is another fault.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pymiopen.devices.array import Array
from pymiopen.ops.rnn.problem import INT_MAX, Batch, Layout, Pass, Problem

_FEW_SEQUENCES = 16  # up to here each sequence is tried on its own


def _with_network(problem: Problem, **changes: Any) -> Problem:
    return replace(problem, network=replace(problem.network, **changes))


def _with_sizes(problem: Problem, names: Sequence[str], size: int) -> Problem:
    return _with_network(problem, **dict.fromkeys(names, size))


def _with_lengths(problem: Problem, lengths: Array, steps: int | None = None) -> Problem:
    """Without `steps`, and always for the per-step calls, empty steps and empty sequences go."""
    if steps is None or not problem.sequence_api:
        lengths, steps = lengths[lengths > 0], int(lengths.max(initial=0))
    return replace(problem, batch=Batch.from_lengths(lengths.tolist(), steps, problem.batch.layout))


def _uniform(problem: Problem, size: int, steps: int) -> Problem:
    return replace(problem, batch=Batch.uniform(size, steps, problem.batch.layout))


def _first_steps(problem: Problem, steps: int) -> Problem:
    return _with_lengths(problem, np.minimum(problem.batch.lengths, steps), steps)


def _last_steps(problem: Problem, steps: int) -> Problem:
    return _with_lengths(problem, np.maximum(problem.batch.lengths - (problem.batch.steps - steps), 0), steps)


def _first_sequences(problem: Problem, size: int) -> Problem:
    return _with_lengths(problem, problem.batch.lengths[:size], problem.batch.steps)


def _last_sequences(problem: Problem, size: int) -> Problem:
    return _with_lengths(problem, problem.batch.lengths[-size:], problem.batch.steps)


def _first_rows(problem: Problem, rows: int) -> Problem:
    """The first rows in packed order, which ends in the middle of a step."""
    batch = problem.batch
    whole_steps = int(np.searchsorted(np.cumsum(batch.batch_sizes), rows, "right"))
    lengths = np.minimum(batch.lengths, whole_steps)
    lengths[batch.order[: rows - int(lengths.sum())]] += 1
    return _with_lengths(problem, lengths)


def _without_sequence(problem: Problem, index: int) -> Problem:
    return _with_lengths(problem, np.delete(problem.batch.lengths, index), problem.batch.steps)


def _with_length(problem: Problem, index: int, length: int) -> Problem:
    lengths = problem.batch.lengths
    lengths[index] = length
    return _with_lengths(problem, lengths, problem.batch.steps)


_PLAINER: tuple[Callable[[Problem], Problem], ...] = (
    lambda p: replace(p, inference=True, passes=Pass.FORWARD),
    lambda p: replace(p, passes=Pass.FORWARD),
    lambda p: replace(p, passes=min(p.needed_passes[-1], Pass.BACKWARD_DATA)),
    partial(_with_network, dropout=0.0),
    partial(_with_network, bidirectional=False),
    partial(_with_network, skip_input=False),
    partial(_with_network, bias=False),
    partial(replace, algorithm=0),
    lambda p: replace(p, batch=replace(p.batch, layout=Layout.PACKED)),
)


def _probes(below: int) -> Iterator[int]:
    """Upwards, because small problems run quickly. Powers of two and their successors are where kernels change."""
    sizes = {2**power + extra for power in range(INT_MAX.bit_length()) for extra in (0, 1)}
    return (size for size in sorted(sizes) if size < below)


class _Search:
    def __init__(self, problem: Problem, fails: Callable[[Problem], bool]) -> None:
        self.best, self._fails = problem, fails

    def _take(self, change: Callable[..., Problem], *arguments: Any) -> bool:
        """Make the changed problem the best one, if there is such a problem and it still fails."""
        candidate = None
        with contextlib.suppress(ValueError):  # such as skip input with W != H
            candidate = change(*arguments)
        if candidate is None or candidate == self.best or not self._fails(candidate):
            return False
        self.best = candidate
        return True

    def _lower(self, size: int, resized: Callable[[int], Problem]) -> None:
        """Bring a size down until one less no longer fails. It need not be so that every larger size fails."""
        passing = 0
        for probe in _probes(size):
            if self._take(resized, probe):
                size = probe
                break
            passing = probe
        while size - passing > 1:
            middle = (passing + size) // 2
            passing, size = (passing, middle) if self._take(resized, middle) else (middle, size)

    def _lower_network(self) -> None:
        for change in _PLAINER:
            self._take(change, self.best)
        for names in ["num_layers"], ["hidden_size", "input_size"], ["hidden_size"], ["input_size"]:
            size = min(getattr(self.best.network, name) for name in names)
            self._lower(size, partial(_with_sizes, self.best, names))

    def _lower_batch(self) -> None:
        for by_steps in _first_steps, _last_steps:
            self._lower(self.best.batch.steps, partial(by_steps, self.best))
        for by_size in _first_sequences, _last_sequences:
            self._lower(self.best.batch.size, partial(by_size, self.best))

    def toward_regular(self) -> None:
        self._take(_uniform, self.best, self.best.batch.size, self.best.batch.steps)
        self._lower_network()
        self._lower_batch()
        # With all rows in one step or one sequence, a limit on batch x steps can be found exactly.
        batch = self.best.batch
        if batch.steps > 1 and not self._take(_uniform, self.best, batch.rows, 1) and batch.size > 1:
            self._take(_uniform, self.best, 1, batch.rows)

    def toward_fewest_rows(self) -> None:
        self._lower_network()
        self._lower_batch()
        self._lower(self.best.batch.rows, partial(_first_rows, self.best))
        if self.best.batch.size <= _FEW_SEQUENCES:
            for index in reversed(range(self.best.batch.size)):
                if not self._take(_without_sequence, self.best, index):
                    self._lower(int(self.best.batch.lengths[index]), partial(_with_length, self.best, index))


def smallest(problem: Problem, fails: Callable[[Problem], bool]) -> Problem:
    """A failing problem in which no one feature can go and no one size can drop by one.

    `fails` may be asked about a problem more than once.
    """
    search = _Search(problem, fails)
    for sweep in search.toward_regular, search.toward_fewest_rows:
        before = None
        while search.best != before:
            before = search.best
            sweep()
    return search.best
