"""Matrix products through cuBLAS, for the work that takes all steps at once."""

import ctypes
from typing import NamedTuple

from pymiopen.devices.cuda import CudaDevice
from pymiopen.libraries.cublas import load_cublas
from pymiopen.libraries.nvidia import version_text
from pymiopen.support.checks import INT_MAX
from pymiopen.support.resource import Resource

# Values of cuBLAS's enums.
_DATA_TYPES = {"float32": 0, "float16": 2, "bfloat16": 14}  # cudaDataType
_COMPUTE_32F = 68  # true fp32 arithmetic, never TF32
_COMPUTE_32F_FAST_TF32 = 77
_DEFAULT_ALGORITHM = -1
_DISALLOW_REDUCED_PRECISION_REDUCTION = 16

# cuBLAS computes C = alpha A B + beta C, and takes both factors by address.
_ONE = ctypes.pointer(ctypes.c_float(1))
_ZERO = ctypes.pointer(ctypes.c_float(0))


class Matrix(NamedTuple):
    """A row-major matrix on the device. Strides count elements."""

    pointer: int
    row_stride: int
    batch_stride: int = 0  # to the next matrix, when one call does several products
    transposed: bool = False  # whether the product uses its transpose

    @property
    def strides(self) -> tuple[int, int]:
        """From row to row and from column to column, after any transposition."""
        return (1, self.row_stride) if self.transposed else (self.row_stride, 1)

    def of_batch(self, index: int, itemsize: int) -> "Matrix":
        return self._replace(pointer=self.pointer + index * self.batch_stride * itemsize)


class Blas:
    """A cuBLAS handle on one device, for one thread at a time."""

    def __init__(self, device: CudaDevice) -> None:
        self._device = device
        self._cublas = load_cublas()
        device.activate()
        pointer = ctypes.c_void_p()
        self._cublas.Create_v2(ctypes.byref(pointer))
        self._handle = Resource(pointer.value or 0, self._cublas.Destroy_v2)
        self._cublas.SetMathMode(pointer, _DISALLOW_REDUCED_PRECISION_REDUCTION)
        number = ctypes.c_int()
        self._cublas.GetVersion_v2(pointer, ctypes.byref(number))
        self.version = version_text(number.value)
        self._gemm = self._cublas.without_range_checks("GemmEx")
        self._batched_gemm = self._cublas.without_range_checks("GemmStridedBatchedEx")
        self._pending_use: tuple[int, int, int] | None = None
        self.workspace = 0, 0  # its address and size. Between two products, other work on the stream may use it.

    def use(self, stream: int, workspace: int, nbytes: int) -> None:
        """Queue the next products on this stream, with this workspace.

        Given a separate workspace for each stream, cuBLAS repeats its results exactly, and allocates nothing while a
        graph is captured.
        """
        self._pending_use = stream, workspace, nbytes  # a small pass may never call cuBLAS, so it is told only then
        self.workspace = workspace, nbytes

    def _apply_use(self, stream: int, workspace: int, nbytes: int) -> None:
        self._device.activate()
        self._cublas.SetStream_v2(self._handle.pointer, stream)
        self._cublas.SetWorkspace_v2(self._handle.pointer, workspace, nbytes)
        self._pending_use = None

    def multiply(
        self,
        dtype: str,
        a: Matrix,
        b: Matrix,
        c: Matrix,
        shape: tuple[int, int, int],
        count: int = 1,
        adds: bool = False,
        tf32: bool = False,
    ) -> None:
        """Queue c = a b, for `count` sets of matrices. `shape` is c's rows, c's columns, and the length of each sum.

        `adds` adds the product to c. `tf32` lets cuBLAS round fp32 factors to TF32.
        """
        if self._pending_use:
            self._apply_use(*self._pending_use)
        rows, columns, depth = shape
        largest = max(rows, columns, depth, count, a.row_stride, b.row_stride, c.row_stride)
        if largest > INT_MAX:
            raise OverflowError(f"cuBLAS takes sizes and strides up to {INT_MAX:,}, not {largest:,}")
        data_type = _DATA_TYPES[dtype]
        compute_type = _COMPUTE_32F_FAST_TF32 if tf32 else _COMPUTE_32F
        beta = _ONE if adds else _ZERO
        # cuBLAS is column-major, so it sees each matrix transposed. It is asked for c^T = b^T a^T, with b first.
        if count > 1:
            self._batched_gemm(
                self._handle.pointer, b.transposed, a.transposed, columns, rows, depth,
                _ONE,
                b.pointer, data_type, b.row_stride, b.batch_stride,
                a.pointer, data_type, a.row_stride, a.batch_stride,
                beta,
                c.pointer, data_type, c.row_stride, c.batch_stride,
                count, compute_type, _DEFAULT_ALGORITHM,
            )  # fmt: skip
        else:
            self._gemm(
                self._handle.pointer, b.transposed, a.transposed, columns, rows, depth,
                _ONE,
                b.pointer, data_type, b.row_stride,
                a.pointer, data_type, a.row_stride,
                beta,
                c.pointer, data_type, c.row_stride,
                compute_type, _DEFAULT_ALGORITHM,
            )  # fmt: skip
