"""Scaling factors such as `alpha` and `beta`: `void*` parameters that also take a number."""

import ctypes
import errno
import mmap
import numbers
import struct
import warnings
from functools import cache
from typing import Any

from pymiopen import _capi
from pymiopen.libraries.parameters import (
    ArgumentRangeError,
    Arguments,
    ArgumentValueError,
    Lookup,
    Pointer,
)
from pymiopen.support.resource import Claim

# No variable lies below this: even a program that is linked at a fixed address starts at 2 MiB or above.
_LOWEST_ADDRESS = 2**21
# The name and the `struct` format of each type that MIOpen may read a factor as. A bfloat16 is cut from a float.
_FORMATS = {
    _capi.miopenFloat: ("float32", "=f"),
    _capi.miopenDouble: ("float64", "=d"),
    _capi.miopenHalf: ("float16", "=e"),
    _capi.miopenBFloat16: ("bfloat16", "=f"),
    _capi.miopenInt8: ("int8", "=b"),
    _capi.miopenInt32: ("int32", "=i"),
    _capi.miopenInt64: ("int64", "=q"),
}


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _is_mapped(address: int) -> bool:
    page = ctypes.c_void_p(address - address % mmap.PAGESIZE)
    failed = _libc().mincore(page, ctypes.c_size_t(1), ctypes.create_string_buffer(1))
    return not (failed and ctypes.get_errno() == errno.ENOMEM)


def _to_bfloat16(float32: bytes) -> bytes:
    """Round to the nearest, and a tie to even."""
    (bits,) = struct.unpack("I", float32)
    is_odd = (bits >> 16) & 1
    return struct.pack("H", (bits + 0x7FFF + is_odd) >> 16)


def _as_number(value: Any) -> Any:
    """None if it is not a real number."""
    if isinstance(value, (ctypes.c_float, ctypes.c_double)):
        return value.value
    if getattr(value, "ndim", None) == 0:  # a NumPy scalar, or an array with no dimensions
        value = value.item()
    return value if isinstance(value, numbers.Real) else None


class ScalingFactor(Pointer):
    """A Python int that is large enough to be an address is one. Any other number is the factor."""

    def __init__(self, function: str, name: str, c_type: str, read_as: Lookup, null_means_one: bool) -> None:
        """`read_as` gives the miopenDataType_t that the call will read the factor as."""
        super().__init__(function, name, c_type, "a number, or a pointer to one in host memory")
        self.low = self.high = 0  # every int needs a look
        self._read_as = read_as
        self._null_means_one = null_means_one

    def convert(self, value: Any, arguments: Arguments, claims: list[Claim]) -> Any:
        if isinstance(value, int) and value >= _LOWEST_ADDRESS:
            if value >= 2**64 or not _is_mapped(value):
                complaint = f"is {value}, which counts as an address, but nothing is there; give it as a float"
                raise ArgumentValueError(self.message(complaint))
            return self.from_param(value)
        if type(value) is int and value == 0 and self._null_means_one:
            # Such a call is valid with 0 as a null pointer, so reading it as a number would change its result.
            complaint = "is a null pointer when given as 0, and MIOpen then uses 1; pass 1, or 0.0 for zero"
            warnings.warn(self.message(complaint), RuntimeWarning, stacklevel=3)
            return None
        number = _as_number(value)
        if number is not None:
            # Zeros follow it, since some calls also look at a 16-bit factor as if it were a float.
            return self._encoded(number, self._read_as(arguments, claims)).ljust(8, b"\0")
        return super().convert(value, arguments, claims)

    def _encoded(self, number: Any, data_type: int) -> bytes:
        if data_type not in _FORMATS:
            raise ArgumentValueError(self.message(f"must be a pointer for a tensor of miopenDataType_t {data_type}"))
        type_name, code = _FORMATS[data_type]
        try:
            if not type_name.startswith("int"):
                encoded = struct.pack(code, float(number))
            elif number % 1 == 0:
                encoded = struct.pack(code, int(number))
            else:
                raise ArgumentValueError(self.message(f"must be whole for an {type_name} tensor, not {number}"))
        except (OverflowError, struct.error):
            raise ArgumentRangeError(self.message(f"is {number}, which does not fit {type_name}")) from None
        return _to_bfloat16(encoded) if data_type == _capi.miopenBFloat16 else encoded
