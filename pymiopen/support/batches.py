"""A long series of independent NumPy jobs on all cores, with only a few results in memory at a time."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from pymiopen.support.threads import threaded_map
from pymiopen.support.types import Array

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_BATCH = 16
_VALUES_A_COPY = 1 << 20


def threaded_batches(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Like `map`. Each call should take milliseconds."""
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, _BATCH)):
        yield from threaded_map(function, batch) if len(batch) > 1 else map(function, batch)


def contiguous(view: Array) -> Array:
    """Like `np.ascontiguousarray`, which takes seconds to transpose a large array on one core."""
    if view.flags.c_contiguous:
        return view
    copy = np.empty(view.shape, view.dtype)
    rows = max(_VALUES_A_COPY * len(view) // view.size, 1)
    parts = [slice(start, start + rows) for start in range(0, len(view), rows)]
    threaded_map(lambda part: np.copyto(copy[part], view[part]), parts)
    return copy
