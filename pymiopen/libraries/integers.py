"""C integer parameters that refuse a value which ctypes would silently cut down."""

import ctypes
from collections.abc import Iterable
from functools import cache
from typing import Any

INTEGERS = (ctypes.c_int, ctypes.c_uint, ctypes.c_long, ctypes.c_ulong, ctypes.c_longlong, ctypes.c_ulonglong)


def integer_range(kind: Any) -> tuple[int, int, str]:
    """A ctypes integer's lowest value, one more than its highest, and its name in words."""
    bits = 8 * ctypes.sizeof(kind)
    is_signed = kind(-1).value < 0
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1)) if is_signed else (0, 2**bits)
    return low, high, f"a {bits}-bit {'signed' if is_signed else 'unsigned'} integer"


@cache
def _range_checked(kind: Any) -> Any:
    low, high, description = integer_range(kind)

    class RangeChecked:
        @staticmethod
        def from_param(value: Any) -> Any:
            if hasattr(value, "__index__") and not low <= value.__index__() < high:
                raise OverflowError(f"{value} does not fit {description}")
            return kind.from_param(value)

    return RangeChecked


def without_truncation(types: Iterable[Any]) -> tuple[Any, ...]:
    """The same parameter types, with a range check on each integer."""
    return tuple(_range_checked(kind) if kind in INTEGERS else kind for kind in types)
