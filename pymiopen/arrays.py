"""Devices and the arrays that live on them."""

from __future__ import annotations

import ctypes
import math
import operator
import platform
import time
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pymiopen._resource import Claim, Resource
from pymiopen.errors import OutOfMemoryError

Array = NDArray[Any]
Shape = tuple[int, ...]
_A = TypeVar("_A", bound="DeviceArray")


def numpy_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Like `np.dtype`, but it also knows the name "bfloat16"."""
    if isinstance(dtype, str) and dtype == "bfloat16":
        import ml_dtypes

        dtype = ml_dtypes.bfloat16
    return np.dtype(dtype)


class Stream(Resource):
    """A device's work queue. The methods of Device take its `pointer`; 0 is the default stream."""


def stream_pointer(stream: Stream | int | None) -> int:
    if isinstance(stream, Stream):
        return stream.pointer
    if stream is not None and (type(stream) is not int or stream < 0):
        raise TypeError(f"stream must be a Stream, a stream's address or None, not {stream!r}")
    return stream or 0


class Timer(ABC):
    """Measures the device time of the work queued between `start` and `stop`."""

    @abstractmethod
    def start(self, stream: int) -> None: ...

    @abstractmethod
    def stop(self, stream: int) -> float:
        """Wait for the work, and return its milliseconds."""


class Device(ABC):
    """Allocates, copies and times. There is one object for each physical device."""

    index: int
    name: str

    @abstractmethod
    def allocate(self, nbytes: int) -> Resource:
        """Uninitialised memory, aligned to at least 64 bytes."""

    @abstractmethod
    def upload(self, target: int, source: Array, stream: int = 0) -> None:
        """Copy a contiguous host array to the device. The array may change as soon as this returns."""

    @abstractmethod
    def download(self, target: Array, source: int, stream: int = 0) -> None:
        """Wait for the stream, and fill a contiguous host array."""

    @abstractmethod
    def copy(self, target: int, source: int, nbytes: int, stream: int = 0) -> None:
        """Queue a copy within the device."""

    @abstractmethod
    def fill(self, target: int, byte: int, nbytes: int, stream: int = 0) -> None:
        """Queue a memset."""

    @abstractmethod
    def synchronize(self, stream: int = 0) -> None: ...

    @abstractmethod
    def create_stream(self) -> Stream: ...

    @abstractmethod
    def create_timer(self) -> Timer: ...

    def as_numpy(self, array: DeviceArray, stream: int = 0) -> Array:
        """An array's contents on the host. They may share its memory."""
        return array.numpy(stream)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.index}: {self.name}>"


class DeviceArray(Resource):
    """A contiguous array in one device's memory. A new one is uninitialised."""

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
    def from_numpy(cls, array: ArrayLike, device: Device, stream: Stream | int | None = None) -> DeviceArray:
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
        return result

    def view(self, shape: Sequence[int], dtype: DTypeLike | None = None, byte_offset: int = 0) -> DeviceArray:
        """Part of this array's memory, under another shape or type."""
        dtype = self.dtype if dtype is None else dtype
        result = self.borrow(self.pointer + byte_offset, shape, dtype, self.device, self)
        if not 0 <= byte_offset <= self.nbytes - result.nbytes:
            raise ValueError(f"{result.nbytes} bytes at offset {byte_offset} do not fit an array of {self.nbytes}")
        return result

    def _twin(self: _A) -> _A:
        """The same array as another object, which can be closed on its own."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        return twin

    def write(self, array: Array, stream: Stream | int | None = None) -> None:
        """Overwrite the contents with a host array of the same shape and type."""
        array = np.asarray(array)
        if array.dtype != self.dtype:
            raise TypeError(f"cannot write {array.dtype} values to a {self.dtype} array")
        if array.shape != self.shape:
            raise ValueError(f"cannot write shape {array.shape} to an array of shape {self.shape}")
        self.device.upload(self.pointer, np.ascontiguousarray(array), stream_pointer(stream))

    def numpy(self, stream: Stream | int | None = None) -> Array:
        """Wait for the stream, and return a copy on the host."""
        result = np.empty(self.shape, self.dtype)
        self.device.download(result, self.pointer, stream_pointer(stream))
        return result

    def __repr__(self) -> str:
        return f"<{'closed ' * self.closed}DeviceArray {self.dtype}{list(self.shape)} on {self.device.name}>"


class Recycler(Generic[_A]):
    """Hands out arrays from `make`, and uses the last few again once they are given up.

    Freeing GPU memory waits for the device, and fresh host pages can cost as much as the pass that fills them.
    Memory is reused without waiting, so a recycler serves one stream, and one thread at a time.
    """

    def __init__(self, make: Callable[[], _A]) -> None:
        self._make = make
        self._lent: deque[list[Any]] = deque(maxlen=3)  # [an array, a weak reference to its borrower's claim]

    def take(self) -> _A:
        for loan in self._lent:
            if loan[1]() is None:
                break
        else:
            self._lent.append(loan := [self._make(), None])
        array: _A = loan[0]._twin()
        array._claim = claim = Claim(loan[0])
        loan[1] = weakref.ref(claim)
        return array


class _HostTimer(Timer):
    def start(self, stream: int) -> None:
        self._started = time.perf_counter()

    def stop(self, stream: int) -> float:
        return (time.perf_counter() - self._started) * 1e3


class HostDevice(Device):
    """The CPU and its memory. Every call is finished when it returns, so streams mean nothing here."""

    index = 0

    @cached_property
    def name(self) -> str:  # type: ignore[override]
        cpuinfo = Path("/proc/cpuinfo")
        lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
        models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
        return next(models, "") or f"{platform.machine()} CPU"

    def allocate(self, nbytes: int) -> Resource:
        try:
            block = np.empty(nbytes + 64, np.uint8)
        except (MemoryError, ValueError):
            raise OutOfMemoryError(f"out of memory: cannot allocate {nbytes:,} bytes on the host") from None
        return Resource((block.ctypes.data + 63) & ~63, owner=block)

    def upload(self, target: int, source: Array, stream: int = 0) -> None:
        ctypes.memmove(target, source.ctypes.data, source.nbytes)

    def download(self, target: Array, source: int, stream: int = 0) -> None:
        ctypes.memmove(target.ctypes.data, source, target.nbytes)

    def copy(self, target: int, source: int, nbytes: int, stream: int = 0) -> None:
        ctypes.memmove(target, source, nbytes)

    def fill(self, target: int, byte: int, nbytes: int, stream: int = 0) -> None:
        ctypes.memset(target, byte, nbytes)

    def synchronize(self, stream: int = 0) -> None:
        pass

    def create_stream(self) -> Stream:
        return Stream(0)

    def create_timer(self) -> Timer:
        return _HostTimer()

    def as_numpy(self, array: DeviceArray, stream: int = 0) -> Array:
        memory: Any = (ctypes.c_char * array.nbytes).from_address(array.pointer)
        memory.claim = array._open_claim()
        return np.ndarray(array.shape, array.dtype, memory)


@cache
def host_device() -> HostDevice:
    return HostDevice()
