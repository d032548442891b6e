"""Products on cuBLAS."""

import ctypes
from typing import NamedTuple

from pymiopen.devices.cuda import CudaDevice
from pymiopen.libraries.cublas import (
    _COMPUTE_32F,
    _DATA_TYPES,
    _DEFAULT_ALGORITHM,
    _NO_REDUCED_PRECISION_REDUCTION,
    _ONE,
    _ZERO,
    _load,
)
from pymiopen.libraries.nvidia import version_text
from pymiopen.support.resource import Resource


class Matrix(NamedTuple):
    """Row-major. `transposed` says that it enters a product so."""

    pointer: int
    row_stride: int
    batch_stride: int = 0
    transposed: bool = False

    @property
    def strides(self) -> tuple[int, int]:
        """From row to row and from column to column, as a product sees it."""
        return (1, self.row_stride) if self.transposed else (self.row_stride, 1)


class Blas:
    """A handle on one device, for one thread at a time."""

    def __init__(self, device: CudaDevice) -> None:
        self._device, self._cublas = device, _load()
        pointer, number = ctypes.c_void_p(), ctypes.c_int()
        device.activate()
        self._cublas.Create_v2(ctypes.byref(pointer))
        self._handle = Resource(pointer.value or 0, self._cublas.Destroy_v2)
        self._cublas.SetMathMode(pointer, _NO_REDUCED_PRECISION_REDUCTION)
        self._cublas.GetVersion_v2(pointer, ctypes.byref(number))
        self.version = version_text(number.value)

    def use(self, stream: int, workspace: int, nbytes: int) -> None:
        """With a workspace of its own for each stream, cuBLAS repeats its results and allocates nothing in a graph."""
        self._device.activate()
        self._cublas.SetStream_v2(self._handle.pointer, stream)
        self._cublas.SetWorkspace_v2(self._handle.pointer, workspace, nbytes)

    def multiply(
        self, dtype: str, a: Matrix, b: Matrix, c: Matrix, shape: tuple[int, int, int], count: int = 1
    ) -> None:
        """Queue c = a b, `count` times over. `shape` is c's rows and columns, and the depth."""
        (rows, columns, depth), kind = shape, _DATA_TYPES[dtype]
        # cuBLAS reads by columns, and so sees the transpose of the whole equation.
        head = self._handle.pointer, b.transposed, a.transposed, columns, rows, depth, _ONE
        b_, a_, c_ = ((m.pointer, kind, m.row_stride, m.batch_stride)[: 3 + (count > 1)] for m in (b, a, c))
        if count > 1:
            self._cublas.GemmStridedBatchedEx(*head, *b_, *a_, _ZERO, *c_, count, _COMPUTE_32F, _DEFAULT_ALGORITHM)
        else:
            self._cublas.GemmEx(*head, *b_, *a_, _ZERO, *c_, _COMPUTE_32F, _DEFAULT_ALGORITHM)
