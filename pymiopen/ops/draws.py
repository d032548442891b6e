"""Seeded random values."""

from __future__ import annotations  # so that importing this does not import numpy.random

import numpy as np

from pymiopen.support import forks
from pymiopen.support.types import Array, Shape


@forks.postponed()  # NumPy imports `random` at its first use
def generator(seed: int | list[int]) -> np.random.Generator:
    return np.random.default_rng(seed)


def uniform_values(random: np.random.Generator, shape: int | Shape) -> Array:
    """float32 values from -1 to 1, made in place."""
    values: Array = random.random(shape, np.float32)
    values *= 2
    values -= 1
    return values
