"""A long series of independent NumPy jobs on all cores, with only a few results in memory at a time."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from pymiopen.support.threads import threaded_map

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_BATCH = 16


def threaded_batches(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Like `map`. Each call should take milliseconds."""
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, _BATCH)):
        yield from threaded_map(function, batch) if len(batch) > 1 else map(function, batch)
