"""Seeded random values."""

from __future__ import annotations  # so that importing this does not import numpy.random

from typing import Any

import numpy as np

from pymiopen.support import forks
from pymiopen.support.batches import threaded_batches
from pymiopen.support.types import Array, Shape

_BLOCK = 1 << 20  # values


@forks.postponed()  # NumPy imports `random` at its first use
def generator(seed: int | list[int]) -> np.random.Generator:
    return np.random.default_rng(seed)


def drawn(seed: list[int], shape: Shape, dtype: np.dtype[Any], low: float, high: float) -> Array:
    """Values spread evenly from `low` to `high`. Each block has its own generator, so threads can share the work."""
    array = np.empty(shape, dtype)
    flat = array.reshape(-1)

    def fill(start: int) -> None:
        block = flat[start : start + _BLOCK]
        random = generator([*seed, start // _BLOCK])
        if dtype.kind == "i":
            block[:] = random.integers(round(low), round(high), block.size, dtype, endpoint=True)
        else:
            values = random.random(block.size, np.float32)
            values *= high - low
            values += low
            block[:] = values

    for _ in threaded_batches(fill, range(0, flat.size, _BLOCK)):
        pass
    return array


def uniform_values(random: np.random.Generator, shape: int | Shape) -> Array:
    """float32 values from -1 to 1, made in place."""
    values: Array = random.random(shape, np.float32)
    values *= 2
    values -= 1
    return values
