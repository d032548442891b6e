"""Questions about arrays so large that even a mask of their size should not be made."""

from collections.abc import Iterator

import numpy as np

from pymiopen.support.threads import threaded_map
from pymiopen.support.types import Array, Shape

_SLICE = 1 << 22
_SAMPLE = 4096
_LEAST_REPEATS = 16


def _slices(array: Array) -> Iterator[tuple[int, Array]]:
    flat = array.reshape(-1)
    for start in range(0, flat.size, _SLICE):
        yield start, flat[start : start + _SLICE]


def same_bits(a: Array, b: Array) -> bool:
    pairs = zip(_slices(a.view(np.uint8)), _slices(b.view(np.uint8)), strict=True)
    return all(np.array_equal(of_a, of_b) for (_, of_a), (_, of_b) in pairs)


def non_finite_values(array: Array) -> str:
    """Such as "NaN at [3, 5]". Empty if every value is finite."""
    if all(threaded_map(lambda values: np.isfinite(values).all(), [values for _, values in _slices(array)])):
        return ""
    first, count = 0, 0
    for start, values in _slices(array):
        found = np.flatnonzero(~np.isfinite(values))
        if found.size and not count:
            first = start + int(found[0])
        count += found.size
    index = np.unravel_index(first, array.shape)
    text = f"{'NaN' if np.isnan(array[index]) else 'infinity'} at {list(map(int, index))}"
    return text if count == 1 else f"{text}, the first of {count:,} values that are not finite"


def repeats_a_value(array: Array) -> bool:
    """Whether one value makes up a tenth of those that are not zero, by a sample."""
    flat = array.reshape(-1)
    sample = flat[np.linspace(0, flat.size - 1, min(flat.size, _SAMPLE)).astype(np.int64)].astype(np.float32)
    _, counts = np.unique(sample[sample != 0], return_counts=True)
    return bool(counts.max(initial=0) >= max(counts.sum() / 10, _LEAST_REPEATS))


def corner(array: Array, shape: Shape, from_end: bool) -> Array:
    """Its values at the start of each axis, or at the end. Zeros fill an axis that has grown.

    If the shape has fewer axes, those that follow the first two go, as an image's depth does.
    """
    while array.ndim > len(shape):
        array = array.take(-1 if from_end else 0, axis=min(2, array.ndim - 1))
    array = array.reshape(array.shape + (1,) * (len(shape) - array.ndim))
    shared = tuple(slice(-size, None) if from_end else slice(size) for size in map(min, array.shape, shape))
    result = np.zeros(shape, array.dtype)
    result[shared] = array[shared]
    return result
