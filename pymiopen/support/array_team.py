"""Threads that share out matrix products and elementwise work.

Busy threads take 10 to 20 microseconds to hand Python's lock over at each NumPy call. So the parts must be large.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from pymiopen.support.blas import one_blas_thread, replaceable_blas_threads
from pymiopen.support.threads import MOST_ELEMENTWISE_THREADS, Team, usable_cores
from pymiopen.support.types import Array

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MOST_THREADS = 32
_FEWEST_VALUES = 1 << 16  # of one part of elementwise work
_MOST_VALUES = 1 << 19  # so that its temporary arrays stay near the cache
_FEWEST_FLOPS = 1 << 25  # of one part of a product


def even_slices(size: int, count: int) -> list[slice]:
    """At least one slice and at most `count`."""
    count = max(min(count, size), 1)
    edges = [size * index // count for index in range(count + 1)]
    return list(itertools.starmap(slice, itertools.pairwise(edges)))


def array_threads() -> int:
    """The largest `ArrayTeam` that is of use here."""
    return min(usable_cores(), replaceable_blas_threads(), _MOST_THREADS)


class ArrayTeam(Team):
    """Its threads take the place of BLAS's. A team of one leaves those alone.

    How work is cut up depends only on the team's size, so the results do not depend on which thread was free.
    """

    def map(self, function: Callable[[_Item], _Result], items: Sequence[_Item], threads: int = 0) -> list[_Result]:
        if self.size == 1:
            return [function(item) for item in items]
        with one_blas_thread():
            return super().map(function, items, threads)

    def by_rows(self, function: Callable[..., None], *arrays: Array) -> None:
        """Call an elementwise function on the same rows of all the arrays, some rows at a time."""
        values = max(array.size for array in arrays)
        threads = min(self.size, MOST_ELEMENTWISE_THREADS)
        count = min(threads * math.ceil(values / _MOST_VALUES / threads), values // _FEWEST_VALUES)
        self.map(lambda rows: function(*(array[rows] for array in arrays)), even_slices(len(arrays[0]), count), threads)

    def product_slices(self, size: int, flops: int, threads: int = 0) -> list[slice]:
        """The parts of an axis of a product's result, one for each thread that the product is worth."""
        return even_slices(size, min(threads or self.size, flops // _FEWEST_FLOPS))

    def matmul(self, a: Array, b: Array, out: Array | None = None, threads: int = 0) -> Array:
        if out is None:
            out = np.empty((len(a), b.shape[1]), a.dtype)
        if self.size == 1:
            np.matmul(a, b, out=out)
            return out
        # Each part reads all of one factor, so that should be the smaller one.
        parts = self.product_slices(max(out.shape), 2 * out.size * len(b), threads)
        if len(a) >= b.shape[1]:
            self.map(lambda rows: np.matmul(a[rows], b, out=out[rows]), parts)
        else:
            self.map(lambda columns: np.matmul(a, b[:, columns], out=out[:, columns]), parts)
        return out
