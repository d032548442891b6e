"""Checking and converting a caller's arguments. Each error names the argument."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pymiopen.support.types import DTYPES, Array

INT_MAX = 2**31 - 1  # MIOpen takes every size as a C int
_SEED_COUNT = 2**64
_FAR_LIMIT = 4096  # an upper limit this high is left out of the message for a value that is too small


def checked_int(name: str, value: Any, low: int = 1, high: int = INT_MAX) -> int:
    """`value` as a plain int from `low` to `high`."""
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, numbers.Integral)):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = int(value)
    if number < low and high >= _FAR_LIMIT:
        raise ValueError(f"{name} must be at least {low}, not {number}")
    if not low <= number <= high:
        raise ValueError(f"{name} must be between {low} and {high}, not {number}")
    return number


def checked_ints(name: str, values: Iterable[Any], low: int = 1, high: int = INT_MAX) -> list[int]:
    """Like `checked_int` for each, but quick for many."""
    items = list(values)
    if set(map(type, items)) == {int} and low <= min(items) and max(items) <= high:
        return items
    return [checked_int(name, item, low, high) for item in items]


def per_axis(name: str, sizes: int | Sequence[int], axes: int, low: int = 1) -> tuple[int, ...]:
    """One size for all axes, or one for each."""
    values = sizes if isinstance(sizes, Sequence) else [sizes] * axes
    if len(values) != axes:
        raise ValueError(f"{name} must be one number or {axes}, not {len(values)}")
    return tuple(checked_int(name, value, low) for value in values)


def checked_seed(seed: Any, name: str = "seed") -> int:
    return checked_int(name, seed, 0, _SEED_COUNT - 1)


def next_seed(seed: int) -> int:
    return (seed + 1) % _SEED_COUNT


def checked_index(name: str, value: Any, count: int, owner: str) -> int:
    """`value` as an index into `count` things of `owner`."""
    index = checked_int(name, value, -(2**63), 2**63)
    if not 0 <= index < count:
        raise IndexError(f"{name} {index} is out of range: {owner} has 0 to {count - 1}")
    return index


def checked_dtype(dtype: Any) -> str:
    """The name of one of `DTYPES`."""
    if isinstance(dtype, str) and dtype in DTYPES:
        return dtype
    name: str
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = repr(dtype)
    if name not in DTYPES:
        raise ValueError(f"dtype must be one of {', '.join(DTYPES)}, not {name}")
    return name


def checked_rate(rate: Any) -> float:
    """A dropout rate, rounded to the six decimals that a command can carry."""
    if not isinstance(rate, numbers.Real):
        raise TypeError(f"dropout must be a number, not {rate!r}")
    if not 0 <= float(rate) <= 1:
        raise ValueError(f"dropout must be between 0 and 1, not {rate}")
    return round(float(rate), 6)


def _is_widened_bfloat16(array: Array) -> bool:
    """Whether it is float32 whose low 16 bits are all zero, which is how bfloat16 is saved."""
    return array.dtype == np.float32 and not (array.view(np.uint32) & 0xFFFF).any()


def _whole_numbers(name: str, array: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(invalid="ignore"):
        cast = array.astype(dtype, order="C")
    if not np.array_equal(cast, array):
        limits = np.iinfo(dtype)
        raise ValueError(f"{name} must hold whole numbers from {limits.min} to {limits.max}")
    return cast


def converted(name: str, value: Any, dtype: np.dtype[Any]) -> Array:
    """Real numbers as a contiguous array of that type."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be a rectangular array; pad the sequences, and pass their lengths") from None
    if array.dtype == dtype:
        return np.asarray(array, order="C")
    if array.dtype.kind not in "fiu" and array.dtype.name != "bfloat16":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if dtype.name == "bfloat16" and _is_widened_bfloat16(array):
        # Take the high bits as they are. A cast would change the bits of a NaN.
        return np.asarray(array.view(np.uint32) >> 16, np.uint16, order="C").view(dtype)
    if dtype.kind == "i":
        return _whole_numbers(name, array, dtype)
    try:
        with np.errstate(over="raise"):
            return array.astype(dtype, order="C")
    except FloatingPointError:
        raise ValueError(f"{name} has values too large for {dtype}") from None
