"""C integer parameters that refuse a value which ctypes would silently cut down."""

import ctypes
from collections.abc import Iterable
from functools import cache
from typing import Any

_INTEGERS = (ctypes.c_int, ctypes.c_uint, ctypes.c_long, ctypes.c_ulong, ctypes.c_longlong, ctypes.c_ulonglong)


@cache
def _range_checked(kind: Any) -> Any:
    bits = 8 * ctypes.sizeof(kind)
    is_signed = kind(-1).value < 0
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1)) if is_signed else (0, 2**bits)
    description = f"a {bits}-bit {'signed' if is_signed else 'unsigned'} integer"

    class RangeChecked:
        @staticmethod
        def from_param(value: Any) -> Any:
            if hasattr(value, "__index__") and not low <= value.__index__() < high:
                raise OverflowError(f"{value} does not fit {description}")
            return kind.from_param(value)

    return RangeChecked


def without_truncation(types: Iterable[Any]) -> tuple[Any, ...]:
    """The same parameter types, with a range check on each integer."""
    return tuple(_range_checked(kind) if kind in _INTEGERS else kind for kind in types)
