"""The ways to make a problem smaller or plainer, and the order in which `shrink` tries them.

The operation and the cell never change: another one would run other code, and any fault there is another fault.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pymiopen.ops.base import Pass
from pymiopen.ops.rnn.problem import Batch, Layout, Problem
from pymiopen.ops.search import Search
from pymiopen.support.types import Array

_FEW_SEQUENCES = 16  # up to here each sequence is tried on its own


def _with_network(problem: Problem, **changes: Any) -> Problem:
    return replace(problem, network=replace(problem.network, **changes))


def _with_sizes(problem: Problem, names: Sequence[str], size: int) -> Problem:
    return _with_network(problem, **dict.fromkeys(names, size))


def _with_lengths(problem: Problem, lengths: Array, steps: int | None = None) -> Problem:
    """Empty steps and empty sequences are removed, unless `steps` is given and the problem's calls allow them."""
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
    """The first rows in packed order. They may end in the middle of a step."""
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
    partial(_with_network, precision="ieee"),
    partial(replace, algorithm=0),
    lambda p: replace(p, batch=replace(p.batch, layout=Layout.PACKED)),
)


def _lower_network(search: Search[Problem]) -> None:
    for change in _PLAINER:
        search.take(change, search.best)
    # Skip input needs equal hidden and input sizes, so those two are first lowered together.
    for names in ["num_layers"], ["hidden_size", "input_size"], ["hidden_size"], ["input_size"]:
        size = min(getattr(search.best.network, name) for name in names)
        search.lower(size, partial(_with_sizes, search.best, names))


def _lower_batch(search: Search[Problem]) -> None:
    for by_steps in _first_steps, _last_steps:
        search.lower(search.best.batch.steps, partial(by_steps, search.best))
    for by_size in _first_sequences, _last_sequences:
        search.lower(search.best.batch.size, partial(by_size, search.best))


def _toward_regular(search: Search[Problem]) -> None:
    search.take(_uniform, search.best, search.best.batch.size, search.best.batch.steps)
    _lower_network(search)
    _lower_batch(search)
    # With all rows in one step or in one sequence, a limit on batch x steps can be found exactly.
    batch = search.best.batch
    if batch.steps > 1:
        is_one_step = search.take(_uniform, search.best, batch.rows, 1)
        if not is_one_step and batch.size > 1:
            search.take(_uniform, search.best, 1, batch.rows)


def _toward_fewest_rows(search: Search[Problem]) -> None:
    _lower_network(search)
    _lower_batch(search)
    search.lower(search.best.batch.rows, partial(_first_rows, search.best))
    if search.best.batch.size <= _FEW_SEQUENCES:
        for index in reversed(range(search.best.batch.size)):
            if not search.take(_without_sequence, search.best, index):
                length = int(search.best.batch.lengths[index])
                search.lower(length, partial(_with_length, search.best, index))


def shrink(search: Search[Problem]) -> None:
    """Afterwards no one feature of the best problem can go, and no one size can drop by one."""
    search.repeat(_toward_regular)
    search.repeat(_toward_fewest_rows)
