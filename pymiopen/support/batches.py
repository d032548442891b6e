"""A long series of independent NumPy jobs on all cores, with only a few results in memory at a time."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import TypeVar

import numpy as np

from pymiopen.support.blas import one_blas_thread
from pymiopen.support.threads import Team, threaded_map, usable_cores
from pymiopen.support.types import Array

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_BATCH = 16
_VALUES_A_COPY = 1 << 20


def threaded_batches(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Like `map`. Each call should take milliseconds."""
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, _BATCH)):
        if len(batch) == 1:
            yield function(batch[0])
            continue
        with one_blas_thread(), closing(Team(min(len(batch), usable_cores()))) as team:
            results = team.map(function, batch)
        yield from results


def contiguous(view: Array) -> Array:
    """Like `np.ascontiguousarray`, which takes seconds to transpose a large array on one core."""
    if view.flags.c_contiguous:
        return view
    copy = np.empty(view.shape, view.dtype)
    rows = max(_VALUES_A_COPY * len(view) // view.size, 1)
    parts = [slice(start, start + rows) for start in range(0, len(view), rows)]
    threaded_map(lambda part: np.copyto(copy[part], view[part]), parts)
    return copy
