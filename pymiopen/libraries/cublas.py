"""cuBLAS: finding it, and the few functions that matrix products need."""

from ctypes import c_char_p, c_int, c_longlong, c_size_t, c_void_p
from functools import cache

from pymiopen.errors import failed_call
from pymiopen.libraries.nvidia import Library, Prototype

_PROTOTYPES: dict[str, Prototype] = {
    "Create_v2": {"handle": c_void_p},
    "Destroy_v2": {"handle": c_void_p},
    "GetVersion_v2": {"handle": c_void_p, "version": c_void_p},
    "SetMathMode": {"handle": c_void_p, "mode": c_int},
    "SetStream_v2": {"handle": c_void_p, "streamId": c_void_p},
    "SetWorkspace_v2": {"handle": c_void_p, "workspace": c_void_p, "workspaceSizeInBytes": c_size_t},
    "GemmEx": {
        "handle": c_void_p,
        "transa": c_int,
        "transb": c_int,
        "m": c_int,
        "n": c_int,
        "k": c_int,
        "alpha": c_void_p,
        "A": c_void_p,
        "Atype": c_int,
        "lda": c_int,
        "B": c_void_p,
        "Btype": c_int,
        "ldb": c_int,
        "beta": c_void_p,
        "C": c_void_p,
        "Ctype": c_int,
        "ldc": c_int,
        "computeType": c_int,
        "algo": c_int,
    },
    "GemmStridedBatchedEx": {
        "handle": c_void_p,
        "transa": c_int,
        "transb": c_int,
        "m": c_int,
        "n": c_int,
        "k": c_int,
        "alpha": c_void_p,
        "A": c_void_p,
        "Atype": c_int,
        "lda": c_int,
        "strideA": c_longlong,
        "B": c_void_p,
        "Btype": c_int,
        "ldb": c_int,
        "strideB": c_longlong,
        "beta": c_void_p,
        "C": c_void_p,
        "Ctype": c_int,
        "ldc": c_int,
        "strideC": c_longlong,
        "batchCount": c_int,
        "computeType": c_int,
        "algo": c_int,
    },
}

_ALLOCATION_FAILED = 3  # CUBLAS_STATUS_ALLOC_FAILED


class Cublas(Library):
    """Get it from `load_cublas`."""

    prefix = "cublas"
    title = "cuBLAS"
    soname = "libcublas.so.13"
    prototypes = _PROTOTYPES

    def _error(self, function: str, status: int) -> Exception:
        self._dll.cublasGetStatusString.restype = c_char_p
        text = self._dll.cublasGetStatusString(status).decode()
        return failed_call(function, text, out_of_memory=status == _ALLOCATION_FAILED)


load_cublas = cache(Cublas)
