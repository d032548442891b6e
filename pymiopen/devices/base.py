"""The interface of a device: memory, streams and timers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from pymiopen.support.resource import Resource
from pymiopen.support.types import Array

if TYPE_CHECKING:
    from pymiopen.devices.array import DeviceArray

StreamLike = Any  # a Stream, PyTorch's, CuPy's or cuda.core's stream, a stream's address, or None for the default


class Stream(Resource):
    """A device's work queue. The methods of Device take its `pointer`; 0 is the default stream."""


def stream_pointer(stream: StreamLike) -> int:
    if stream is None:
        return 0
    if isinstance(stream, Stream):
        return stream.pointer
    if hasattr(stream, "cuda_stream"):  # PyTorch
        address = stream.cuda_stream
    elif hasattr(stream, "ptr"):  # CuPy
        address = stream.ptr
    else:
        address = stream
    if type(address) is not int and hasattr(stream, "__cuda_stream__"):  # cuda.core
        address = int(stream.__cuda_stream__()[1])
    if type(address) is not int or address < 0:
        raise TypeError(f"stream must be a stream object, a stream's address or None, not {stream!r}")
    return address


def stream_keeper(stream: StreamLike) -> object:
    """Something to hold that keeps a stream from being destroyed."""
    return stream.claim() if isinstance(stream, Stream) else stream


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
    dlpack_type: int
    _count = 1  # how many of its kind this process can see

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

    @abstractmethod
    def order(self, later: int, earlier: int) -> None:
        """Make what is queued on one stream from now on wait for what has been queued on another."""

    @abstractmethod
    def keep(self, objects: object, stream: int) -> None:
        """Hold some objects until the work queued on a stream so far has ended."""

    def as_numpy(self, array: DeviceArray, stream: int = 0) -> Array:
        """An array's contents on the host. They may share its memory."""
        return array.numpy(stream)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.index}: {self.name}>"
