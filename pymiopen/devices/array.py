"""Arrays in a device's memory: our own, and those that other libraries lend through DLPack."""

from __future__ import annotations

import ctypes
import math
import operator
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pymiopen.devices import dlpack
from pymiopen.devices.base import Device, StreamLike, device_at, stream_keeper, stream_pointer
from pymiopen.support.resource import Claim, Resource

Array = NDArray[Any]
Shape = tuple[int, ...]
_A = TypeVar("_A", bound="DeviceArray")


def numpy_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Like `np.dtype`, but it also knows the name "bfloat16"."""
    if isinstance(dtype, str) and dtype == "bfloat16":
        import ml_dtypes

        dtype = ml_dtypes.bfloat16
    return np.dtype(dtype)


class DeviceArray(Resource):
    """A contiguous array in one device's memory. A new one is uninitialised."""

    _stream: int | None = None  # whose queued work fills it, where that is known
    _stream_keeper: object = None
    _is_foreign = False  # then dropping it does not wait for the device, as freeing our own memory does
    _is_read_only = False
    _recyclable: list[bool] | None = None  # shared with the Recycler's copy

    def __init__(self, shape: int | Sequence[int], dtype: DTypeLike, device: Device) -> None:
        self._describe(shape, dtype, device)
        memory = device.allocate(self.nbytes)
        self._attach(memory.pointer, memory)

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

    def _attach(self, pointer: int, owner: object) -> None:
        Resource.__init__(self, pointer, owner=owner._open_claim() if isinstance(owner, Resource) else owner)
        # All that a pass checks about an array, so that a repeated call needs one comparison.
        self._identity: object = pointer, self.size, self.dtype, self.device

    def close(self) -> None:
        self._identity = False
        super().close()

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
    def borrow(cls, pointer: int, shape: Sequence[int], dtype: DTypeLike, device: Device, owner: object) -> DeviceArray:
        """An array over memory that `owner` holds, such as another library's tensor. Nothing is copied or freed."""
        result = cls.__new__(cls)
        result._describe(shape, dtype, device)
        result._attach(pointer, owner)
        result._is_foreign = True
        return result

    @classmethod
    def from_dlpack(cls, array: Any, stream: StreamLike = None) -> DeviceArray:
        """Another library's array, ready for work queued on `stream`. Only one that is not contiguous is copied."""
        device, address = device_at(*dlpack.place_of(array)), stream_pointer(stream)
        loan = dlpack.borrow(array, device.dlpack_type, address)
        if loan.strides and (pack := getattr(array, "contiguous", None) or getattr(array, "copy", None)):
            loan = dlpack.borrow(pack(), device.dlpack_type, address)
        if loan.strides:
            return cls.from_numpy(_gathered(loan, device, address), device, stream)
        result = cls.borrow(loan.pointer, loan.shape, loan.dtype, device, loan.capsule)
        result._stream, result._stream_keeper = address, stream_keeper(stream)
        result._is_read_only = loan.is_read_only
        return result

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
        place, memory = self.__dlpack_device__(), self._as_if_on_host()
        if copy or (dl_device is not None and tuple(dl_device) != place):
            raise BufferError("a DeviceArray is lent where it is, never copied; numpy() makes a copy on the host")
        consumer = dlpack.consumer_stream(place[0], stream)
        if consumer is not None:
            self.device.order(consumer, self._stream or 0)
        if self._recyclable and place[0] != dlpack.CPU and consumer != self._stream:
            self._recyclable[0] = False  # the other stream may still be reading when the consumer lets go
        return dlpack.lend(memory, place, max_version)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a DeviceArray becomes a NumPy array only by a copy")
        return self.numpy().astype(dtype or self.dtype, copy=False)

    def _as_if_on_host(self) -> Array:
        """A NumPy array at this address, which keeps the memory alive. On a GPU it must never be read."""
        memory: Any = (ctypes.c_char * self.nbytes).from_address(self.pointer)
        memory.claim = self._claim
        return np.ndarray(self.shape, self.dtype, memory)

    def _ready_for(self, stream: StreamLike) -> int:
        """The address of a stream that comes after this array's queued work. None is the array's own stream."""
        if stream is None:
            return self._stream or 0
        address = stream_pointer(stream)
        if self._stream is not None:
            self.device.order(address, self._stream)
        return address

    def view(self, shape: Sequence[int], dtype: DTypeLike | None = None, byte_offset: int = 0) -> DeviceArray:
        """Part of this array's memory, under another shape or type."""
        dtype = self.dtype if dtype is None else dtype
        result = self.borrow(self.pointer + byte_offset, shape, dtype, self.device, self)
        if not 0 <= byte_offset <= self.nbytes - result.nbytes:
            raise ValueError(f"{result.nbytes} bytes at offset {byte_offset} do not fit an array of {self.nbytes}")
        for name in "_stream", "_stream_keeper", "_is_foreign", "_is_read_only", "_recyclable":
            setattr(result, name, getattr(self, name))
        return result

    def _twin(self: _A) -> _A:
        """The same array as another object, which can be closed on its own."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        return twin

    def write(self, array: Array, stream: StreamLike = None) -> None:
        """Overwrite the contents with a host array of the same shape and type."""
        if self._is_read_only:
            raise ValueError("this array's memory was lent read-only")
        array = np.asarray(array)
        if array.dtype != self.dtype:
            raise TypeError(f"cannot write {array.dtype} values to a {self.dtype} array")
        if array.shape != self.shape:
            raise ValueError(f"cannot write shape {array.shape} to an array of shape {self.shape}")
        self.device.upload(self.pointer, np.ascontiguousarray(array), self._ready_for(stream))

    def numpy(self, stream: StreamLike = None) -> Array:
        """Wait for the work that fills it and for the stream, and return a copy on the host."""
        result = np.empty(self.shape, self.dtype)
        self.device.download(result, self.pointer, self._ready_for(stream))
        return result

    def __repr__(self) -> str:
        return f"<{'closed ' * self.closed}DeviceArray {self.dtype}{list(self.shape)} on {self.device.name}>"


def _gathered(loan: dlpack.Loan, device: Device, stream: int) -> Array:
    """A host copy of strided memory."""
    dtype = numpy_dtype(loan.dtype)
    strides = [stride * dtype.itemsize for stride in loan.strides or ()]
    reaches = [(size - 1) * stride for size, stride in zip(loan.shape, strides, strict=True)]
    before, after = -sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    span = np.empty(before + after + dtype.itemsize, np.uint8)
    device.download(span, loan.pointer - before, stream)
    return np.ndarray(loan.shape, dtype, span, before, strides)


def imported(name: str, value: Any, device: Device | None = None, stream: StreamLike = None) -> Any:
    """A DLPack array as a NumPy array if it is on the host, and else as a DeviceArray. Anything else stays as it is.

    One that is on a GPU must be on `device`, if that is given.
    """
    if isinstance(value, np.ndarray | DeviceArray) or not hasattr(value, "__dlpack__"):
        return value
    place = dlpack.place_of(value)
    if device is not None and place not in ((dlpack.CPU, 0), (device.dlpack_type, device.index)):
        ours = dlpack.place_name(device.dlpack_type, device.index)
        raise ValueError(f"{name} is on {dlpack.place_name(*place)}, but this RNN is on {ours}")
    if place[0] == dlpack.CPU:
        return DeviceArray.from_dlpack(value)._as_if_on_host()
    return DeviceArray.from_dlpack(value, stream)


class Recycler(Generic[_A]):
    """Hands out arrays from `make`, and uses the last few again once they are given up.

    Freeing GPU memory waits for the device, and fresh host pages can cost as much as the pass that fills them.
    Memory is reused without waiting, so a recycler serves one stream, and one thread at a time.
    """

    def __init__(self, make: Callable[[], _A], stream: int | None = None) -> None:
        self._make, self._stream = make, stream
        self._lent: deque[list[Any]] = deque(maxlen=3)  # [an array, a weak reference to its borrower's claim]

    def take(self) -> _A:
        for loan in self._lent:
            if loan[1]() is None and loan[0]._recyclable[0]:
                break
        else:
            new = self._make()
            new._stream, new._recyclable = self._stream, [True]
            self._lent.append(loan := [new, lambda: None])
        array: _A = loan[0]._twin()
        array._claim = claim = Claim(loan[0])
        loan[1] = weakref.ref(claim)
        return array
