"""cuBLAS, for the products that take all steps at once."""

import ctypes
from functools import cache

from pymiopen.errors import DeviceError, OutOfMemoryError
from pymiopen.libraries.nvidia import Library

_PROTOTYPES = {
    "Create_v2": "p",
    "Destroy_v2": "p",
    "GetVersion_v2": "pp",
    "SetMathMode": "pi",
    "SetStream_v2": "pp",
    "SetWorkspace_v2": "ppz",
    "GemmEx": "p ii iii p pii pii p pii ii",
    "GemmStridedBatchedEx": "p ii iii p piil piil p piil i ii",
}
_DATA_TYPES = {"float32": 0, "float16": 2, "bfloat16": 14}
_COMPUTE_32F = 68  # never TF32
_DEFAULT_ALGORITHM = -1
_NO_REDUCED_PRECISION_REDUCTION = 16
_ALLOCATION_FAILED = 3
_ZERO, _ONE = (ctypes.pointer(ctypes.c_float(value)) for value in (0, 1))


class _Cublas(Library):
    prefix, title, soname, prototypes = "cublas", "cuBLAS", "libcublas.so.13", _PROTOTYPES

    def _check(self, name: str, status: int) -> None:
        if status:
            self._dll.cublasGetStatusString.restype = ctypes.c_char_p
            message = f"cublas{name} failed with {self._dll.cublasGetStatusString(status).decode()}"
            raise (OutOfMemoryError if status == _ALLOCATION_FAILED else DeviceError)(message)


_load = cache(_Cublas)
