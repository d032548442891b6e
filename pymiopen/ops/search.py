"""The search for a smallest failing problem. An operation offers the changes; this tries them."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic, TypeVar

P = TypeVar("P")


def _probes(below: int) -> Iterator[int]:
    """Powers of two and their successors, where kernels tend to change. Small ones come first: they run quickly."""
    sizes = {2**power + extra for power in range(below.bit_length()) for extra in (0, 1)}
    return (size for size in sorted(sizes) if size < below)


def _resized(problem: Any, name: str, index: int | None, least: int, size: int) -> Any:
    """`size` counts from 1, and the field's values from `least`."""
    value: Any = size - 1 + least
    if index is not None:
        sizes = getattr(problem, name)
        value = (*sizes[:index], value, *sizes[index + 1 :])
    return dataclasses.replace(problem, **{name: value})


class Search(Generic[P]):
    """`best` is the smallest failing problem so far. `fails` may be asked about a problem more than once."""

    def __init__(self, problem: P, fails: Callable[[P], bool]) -> None:
        self.best = problem
        self._fails = fails

    def take(self, make: Callable[..., P], *arguments: Any) -> bool:
        """Make `make(*arguments)` the best problem if it is valid, new and still failing. Returns whether it was."""
        try:
            candidate = make(*arguments)
        except ValueError:
            return False
        if candidate == self.best or not self._fails(candidate):
            return False
        self.best = candidate
        return True

    def lower(self, size: int, resized: Callable[[int], P]) -> None:
        """Bring a size down until one less no longer fails. Not every size above the result has to fail."""
        passing, failing = 0, size
        for probe in _probes(size):
            if self.take(resized, probe):
                failing = probe
                break
            passing = probe
        while failing - passing > 1:
            middle = (passing + failing) // 2
            if self.take(resized, middle):
                failing = middle
            else:
                passing = middle

    def change(self, **fields: Any) -> bool:
        """Like `take`, for the best problem with other values in some of its fields."""
        best: Any = self.best
        return self.take(lambda: dataclasses.replace(best, **fields))

    def lower_field(self, name: str, least: int = 1) -> None:
        """Like `lower`, for a field that holds a size, or a tuple of sizes."""
        value = getattr(self.best, name)
        for index in range(len(value)) if isinstance(value, tuple) else [None]:
            start = getattr(self.best, name)
            size = start if index is None else start[index]
            self.lower(size - least + 1, partial(_resized, self.best, name, index, least))

    def repeat(self, sweep: Callable[["Search[P]"], None]) -> None:
        """Run a sweep of changes again and again, until one finds nothing smaller."""
        before = None
        while self.best != before:
            before = self.best
            sweep(self)
