"""miopenTensorDescriptor_t and miopenSeqTensorDescriptor_t, and the checks made before a pointer reaches C."""

import ctypes
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pymiopen import _capi
from pymiopen.devices.array import DeviceArray
from pymiopen.devices.base import Device
from pymiopen.libraries.miopen import load_library
from pymiopen.ops.base import TensorSpec
from pymiopen.ops.rnn.problem import Batch, Layout
from pymiopen.support.checks import INT_MAX, checked_int
from pymiopen.support.resource import Resource
from pymiopen.support.types import Shape, numpy_dtype

DATA_TYPES = {
    "float16": _capi.miopenHalf,
    "float32": _capi.miopenFloat,
    "bfloat16": _capi.miopenBFloat16,
    "float64": _capi.miopenDouble,
    "int8": _capi.miopenInt8,
    "int32": _capi.miopenInt32,
    "int64": _capi.miopenInt64,
}
DTYPE_NAMES = {code: name for name, code in DATA_TYPES.items()}
_LARGEST_STRIDE = 2**62
# Alpha and beta of a call that overwrites its output. Most calls refuse other values. Plain numbers are slower.
ONE = ctypes.byref(ctypes.c_float(1))
ZERO = ctypes.byref(ctypes.c_float(0))


def _data_type(dtype: DTypeLike) -> int:
    name = numpy_dtype(dtype).name
    if name not in DATA_TYPES:
        raise TypeError(f"MIOpen has no data type {name}; it has {', '.join(DATA_TYPES)}")
    return DATA_TYPES[name]


def _ints(values: Sequence[int]) -> ctypes.Array[ctypes.c_int]:
    return (ctypes.c_int * len(values))(*values)


def pointer_of(name: str, value: object, kind: type[Resource]) -> int:
    """The pointer of an argument that must be an open `kind`."""
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    return value.pointer


def array_pointer(name: str, array: Any, size: int, dtype: np.dtype[Any], device: Device) -> int:
    """The pointer of an argument that must be an open array of that many elements, of that type, on that device."""
    pointer = pointer_of(name, array, DeviceArray)
    if array.dtype != dtype:
        raise TypeError(f"{name} must be {dtype}, not {array.dtype}")
    if array.device is not device:
        raise ValueError(f"{name} is on {array.device}, but the handle is on {device}")
    if array.size != size:
        raise ValueError(f"{name} must have {size} elements, not {array.size} (shape {array.shape})")
    return pointer


class TensorDescriptor(Resource):
    """A tensor's shape, strides (in elements; packed by default) and type. Its properties ask the library."""

    def __init__(
        self, shape: Sequence[int], dtype: DTypeLike = "float32", strides: Sequence[int] | None = None
    ) -> None:
        sizes = [checked_int("a tensor's size", size) for size in shape]
        if not sizes:
            raise ValueError("a tensor needs at least one dimension")
        if strides is not None and len(strides) != len(sizes):
            raise ValueError(f"{len(strides)} strides do not fit {len(sizes)} dimensions")
        if strides is None:
            strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
        steps = tuple(checked_int("a stride", stride, 1, _LARGEST_STRIDE) for stride in strides)
        self._wide_strides = steps if max(steps) > INT_MAX else None  # the library reports strides as C ints
        self._library, data_type = load_library(), _data_type(dtype)
        with self._library.create("TensorDescriptor") as native:
            if self._wide_strides:  # older releases lack this function
                set_up, as_array = self._library.miopenSetTensorDescriptorV2, ctypes.c_size_t * len(sizes)
                set_up(native.pointer, data_type, len(sizes), as_array(*sizes), as_array(*steps))
            else:
                self._library.miopenSetTensorDescriptor(
                    native.pointer, data_type, len(sizes), _ints(sizes), _ints(steps)
                )
            super().__init__(native.pointer, parents=[native])

    def _get(self) -> tuple[int, Shape, Shape]:
        rank, data_type = ctypes.c_int(), ctypes.c_int()
        self._library.miopenGetTensorDescriptorSize(self.pointer, rank)
        sizes, strides = _ints([0] * rank.value), _ints([0] * rank.value)
        self._library.miopenGetTensorDescriptor(self.pointer, data_type, sizes, strides)
        return data_type.value, tuple(sizes), self._wide_strides or tuple(strides)

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(DTYPE_NAMES[self._get()[0]])

    @property
    def shape(self) -> Shape:
        return self._get()[1]

    @property
    def strides(self) -> Shape:
        return self._get()[2]

    @property
    def nbytes(self) -> int:
        return self._library.size("miopenGetTensorNumBytes", self.pointer)


def descriptor_of(tensor: TensorSpec) -> TensorDescriptor:
    return TensorDescriptor(tensor.shape, tensor.dtype, tensor.strides)


def described_pointer(name: str, desc: TensorDescriptor, array: Any, device: Device) -> int:
    """The pointer of an argument that must be an open array which holds exactly the tensor of that descriptor."""
    pointer_of(f"{name}_desc", desc, TensorDescriptor)
    dtype = desc.dtype
    return array_pointer(name, array, desc.nbytes // dtype.itemsize, dtype, device)


class SeqTensorDescriptor(Resource):
    """A batch of sequences of vectors. `steps` defaults to the longest length. Its properties ask the library."""

    def __init__(
        self,
        lengths: Iterable[int],
        vector_size: int,
        layout: Layout | int = Layout.PACKED,
        steps: int | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        lengths = list(lengths)
        batch = Batch.from_lengths(lengths, max([1, *lengths]) if steps is None else steps, Layout(layout))
        vector_size, data_type = checked_int("vector_size", vector_size), _data_type(dtype)
        zero = ctypes.c_int64(0)  # without a marker, MIOpen leaves stale memory in the padding
        self._library = load_library()
        with self._library.create("SeqTensorDescriptor") as native:
            self._library.miopenSetRNNDataSeqTensorDescriptor(
                native.pointer, data_type, batch.layout, batch.steps, batch.size, vector_size, _ints(lengths),
                ctypes.byref(zero),
            )  # fmt: skip
            super().__init__(native.pointer, parents=[native])
        self._size = batch.size

    def _get(self) -> tuple[int, int, Batch]:
        data_type, layout, steps, size, vector_size = (ctypes.c_int() for _ in range(5))
        lengths = _ints([0] * self._size)
        self._library.miopenGetRNNDataSeqTensorDescriptor(
            self.pointer, data_type, layout, steps, size, vector_size, len(lengths), lengths, None
        )
        return data_type.value, vector_size.value, Batch.from_lengths(lengths, steps.value, Layout(layout.value))

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(DTYPE_NAMES[self._get()[0]])

    @property
    def vector_size(self) -> int:
        return self._get()[1]

    @property
    def batch(self) -> Batch:
        """Its `lengths`, `steps` and `layout`."""
        return self._get()[2]

    @property
    def shape(self) -> Shape:
        """The shape of an array that it describes."""
        return self.batch.shape(self.vector_size)
