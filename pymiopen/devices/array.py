"""Arrays in a device's memory: our own, and those that other libraries lend through DLPack."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pymiopen.devices import dlpack
from pymiopen.devices.base import Device, StreamLike, stream_keeper, stream_pointer
from pymiopen.devices.gpu import Gpu
from pymiopen.devices.host import numpy_view
from pymiopen.devices.places import device_at
from pymiopen.support.resource import Claim, Resource
from pymiopen.support.types import Array, Shape, numpy_dtype


@dataclass(slots=True)
class Origin:
    """Where an array's memory came from, which decides how it may be used. Views of one array share it."""

    stream: int | None = None  # the stream whose queued work fills it, where that is known
    # Freeing our own memory waits for the device. Another library's may be reused the moment that we drop it.
    is_foreign: bool = False
    is_read_only: bool = False
    was_lent_to_another_stream: bool = False  # then that stream may still be reading it when the borrower lets go


class DeviceArray(Resource):
    """A contiguous array in one device's memory. A new one is uninitialised."""

    def __init__(self, shape: int | Sequence[int], dtype: DTypeLike, device: Device) -> None:
        self._describe(shape, dtype, device)
        self.origin = Origin()
        memory = device.allocate(self.nbytes)
        super().__init__(memory.pointer, parents=[memory])

    def _describe(self, shape: int | Sequence[int], dtype: DTypeLike, device: Device) -> None:
        if not isinstance(device, Device):
            raise TypeError(f"device must be a Device, such as handle.device or rnn.device, not {device!r}")
        self.device = device
        self.shape: Shape = tuple(map(operator.index, shape if isinstance(shape, Sequence) else (shape,)))
        self.dtype = numpy_dtype(dtype)
        if min(self.shape, default=0) < 0:
            raise ValueError(f"shape {self.shape} has a negative size")
        if self.dtype.hasobject:
            raise TypeError("a DeviceArray cannot hold Python objects")
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize

    @classmethod
    def from_numpy(cls, array: ArrayLike, device: Device, stream: StreamLike = None) -> DeviceArray:
        """A copy of a host array."""
        source = np.asarray(array)
        result = cls(source.shape, source.dtype, device)
        result.write(source, stream)
        return result

    @classmethod
    def zeros(cls, shape: int | Sequence[int], dtype: DTypeLike, device: Device) -> DeviceArray:
        result = cls(shape, dtype, device)
        device.fill(result.pointer, 0, result.nbytes)
        device.synchronize()
        return result

    @classmethod
    def borrow(
        cls,
        pointer: int,
        shape: Sequence[int],
        dtype: DTypeLike,
        device: Device,
        owner: object,
        *,
        origin: Origin | None = None,
    ) -> DeviceArray:
        """An array over memory that `owner` holds, such as another library's tensor. Nothing is copied or freed."""
        result = cls.__new__(cls)
        cls._describe(result, shape, dtype, device)
        result.origin = origin or Origin(is_foreign=True)
        Resource.__init__(result, pointer, owner=owner.claim() if isinstance(owner, Resource) else owner)
        return result

    @classmethod
    def from_dlpack(cls, array: Any, stream: StreamLike = None) -> DeviceArray:
        """Another library's array, ready for work queued on `stream`. Only one that is not contiguous is copied."""
        device = device_at(*dlpack.place_of(array))
        address = stream_pointer(stream)
        if isinstance(device, Gpu):
            device.activate()  # PyTorch exports only from the current device
        loan = dlpack.borrow(array, device.dlpack_type, address)
        if loan.strides:
            # Let the library make the contiguous copy, if it can: PyTorch has `contiguous`, CuPy and NumPy `copy`.
            make_contiguous = getattr(array, "contiguous", None) or getattr(array, "copy", None)
            if make_contiguous:
                loan = dlpack.borrow(make_contiguous(), device.dlpack_type, address)
        if loan.strides:
            return cls.from_numpy(_gathered(loan, device, address), device, stream)
        owner = loan.capsule, stream_keeper(stream)
        origin = Origin(address, is_foreign=True, is_read_only=loan.is_read_only)
        return cls.borrow(loan.pointer, loan.shape, loan.dtype, device, owner, origin=origin)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device.dlpack_type, self.device.index

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        place = self.__dlpack_device__()
        memory = numpy_view(self)
        if copy or (dl_device is not None and tuple(dl_device) != place):
            raise BufferError("a DeviceArray is lent where it is, never copied; numpy() makes a copy on the host")
        consumer = dlpack.consumer_stream(self.device.dlpack_type, stream)
        if consumer is not None:
            self.device.order(consumer, self.origin.stream or 0)
        if self.device.dlpack_type != dlpack.CPU and consumer != self.origin.stream:
            self.origin.was_lent_to_another_stream = True
        return dlpack.lend(memory, place, max_version)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a DeviceArray becomes a NumPy array only by a copy")
        return self.numpy().astype(dtype or self.dtype, copy=False)

    def view(self, shape: Sequence[int], dtype: DTypeLike | None = None, byte_offset: int = 0) -> DeviceArray:
        """Part of this array's memory, under another shape or type."""
        dtype = self.dtype if dtype is None else dtype
        result = self.borrow(self.pointer + byte_offset, shape, dtype, self.device, self, origin=self.origin)
        if not 0 <= byte_offset <= self.nbytes - result.nbytes:
            raise ValueError(f"{result.nbytes} bytes at offset {byte_offset} do not fit an array of {self.nbytes}")
        return result

    def alias(self, keeping: object = None) -> DeviceArray:
        """The whole array as another object, which can be closed on its own. It also keeps `keeping` alive."""
        # Every output of a call is made here, so it copies the fields and skips the constructor's checks.
        fields = self.__dict__.copy()
        fields["_claim"] = Claim((self._claim or self.claim(), keeping))
        result = object.__new__(type(self))
        result.__dict__ = fields
        return result

    def write(self, array: Array, stream: StreamLike = None) -> None:
        """Overwrite the contents with a host array of the same shape and type."""
        if self.origin.is_read_only:
            raise ValueError("this array's memory was lent read-only")
        array = np.asarray(array)
        if array.dtype != self.dtype:
            raise TypeError(f"cannot write {array.dtype} values to a {self.dtype} array")
        if array.shape != self.shape:
            raise ValueError(f"cannot write shape {array.shape} to an array of shape {self.shape}")
        self.device.upload(self.pointer, np.ascontiguousarray(array), stream_after(self, stream))

    def numpy(self, stream: StreamLike = None) -> Array:
        """Wait for the work that fills it and for the stream, and return a copy on the host."""
        result = np.empty(self.shape, self.dtype)
        self.device.download(result, self.pointer, stream_after(self, stream))
        return result

    def __repr__(self) -> str:
        state = "closed " if self.closed else ""
        return f"<{state}DeviceArray {self.dtype}{list(self.shape)} on {self.device.name}>"


def stream_after(array: DeviceArray, stream: StreamLike) -> int:
    """Make a stream wait for the work that fills the array, and return its address. None is the array's own stream."""
    filling = array.origin.stream
    if stream is None:
        return filling or 0
    address = stream_pointer(stream)
    if filling is not None:
        array.device.order(address, filling)
    return address


def _gathered(loan: dlpack.Loan, device: Device, stream: int) -> Array:
    """A host copy of strided memory. Strides may be negative, so the memory can start before the first element."""
    dtype = numpy_dtype(loan.dtype)
    strides = [stride * dtype.itemsize for stride in loan.strides or ()]
    reaches = [(size - 1) * stride for size, stride in zip(loan.shape, strides, strict=True)]
    bytes_before = sum(-reach for reach in reaches if reach < 0)
    bytes_after = sum(reach for reach in reaches if reach > 0)
    span = np.empty(bytes_before + dtype.itemsize + bytes_after, np.uint8)
    device.download(span, loan.pointer - bytes_before, stream)
    return np.ndarray(loan.shape, dtype, span, bytes_before, strides)
