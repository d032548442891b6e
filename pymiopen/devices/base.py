"""Devices: what allocates, copies, orders and times."""

from __future__ import annotations

import ctypes
import importlib
import platform
import threading
import time
from abc import ABC, abstractmethod
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pymiopen.devices import dlpack
from pymiopen.errors import OutOfMemoryError
from pymiopen.support.resource import Resource

if TYPE_CHECKING:
    from pymiopen.devices.array import Array, DeviceArray

StreamLike = Any  # a Stream, PyTorch's, CuPy's or cuda.core's stream, a stream's address, or None for the default
# Named, not imported: they are built on this module, and load native libraries.
_GPU_MAKERS = {
    dlpack.CUDA: ("pymiopen.devices.cuda", "cuda_device"),
    dlpack.ROCM: ("pymiopen.devices.hip", "hip_device"),
}


class Stream(Resource):
    """A device's work queue. The methods of Device take its `pointer`; 0 is the default stream."""


def stream_pointer(stream: StreamLike) -> int:
    if stream is None:
        return 0
    if isinstance(stream, Stream):
        return stream.pointer
    address = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if type(address) is not int and hasattr(stream, "__cuda_stream__"):
        address = int(stream.__cuda_stream__()[1])
    if type(address) is not int or address < 0:
        raise TypeError(f"stream must be a stream object, a stream's address or None, not {stream!r}")
    return address


def stream_keeper(stream: StreamLike) -> object:
    """Something that keeps a stream from being destroyed."""
    return stream._open_claim() if isinstance(stream, Stream) else stream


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


class Gpu(Device):
    """Ordering and lifetimes on a device whose calls return before the work is done."""

    def __init__(self) -> None:
        self._kept: list[tuple[Resource, object]] = []
        self._keeping = threading.Lock()

    @abstractmethod
    def _record(self, stream: int) -> Resource:
        """An event after the work queued so far."""

    @abstractmethod
    def _has_happened(self, event: Resource) -> bool: ...

    @abstractmethod
    def _queue_wait(self, stream: int, event: Resource) -> None: ...

    @abstractmethod
    def _wait(self, stream: int) -> None: ...

    def _let_go(self) -> None:
        with self._keeping:
            before = self._kept  # dropped after the lock, since a deleter may do anything
            self._kept = [entry for entry in before if not self._has_happened(entry[0])]

    def order(self, later: int, earlier: int) -> None:
        if later != earlier:
            self._queue_wait(later, self._record(earlier))

    def keep(self, objects: object, stream: int) -> None:
        self._let_go()
        entry = self._record(stream), objects
        with self._keeping:
            self._kept.append(entry)

    def synchronize(self, stream: int = 0) -> None:
        self._wait(stream)
        if self._kept:
            self._let_go()


class _HostTimer(Timer):
    def start(self, stream: int) -> None:
        self._started = time.perf_counter()

    def stop(self, stream: int) -> float:
        return (time.perf_counter() - self._started) * 1e3


class HostDevice(Device):
    """The CPU and its memory. Every call is finished when it returns, so streams mean nothing here."""

    index = 0
    dlpack_type = dlpack.CPU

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

    def order(self, later: int, earlier: int) -> None:
        pass

    def keep(self, objects: object, stream: int) -> None:
        pass

    def create_stream(self) -> Stream:
        return Stream(0)

    def create_timer(self) -> Timer:
        return _HostTimer()

    def as_numpy(self, array: DeviceArray, stream: int = 0) -> Array:
        return array._as_if_on_host()


@cache
def host_device() -> HostDevice:
    return HostDevice()


def device_at(kind: int, index: int) -> Device:
    """The device that DLPack calls so."""
    if kind == dlpack.CPU:
        return host_device()
    if kind not in _GPU_MAKERS:
        raise ValueError(f"no back end runs on {dlpack.place_name(kind, index)}")
    module, function = _GPU_MAKERS[kind]
    device: Device = getattr(importlib.import_module(module), function)(index)
    return device
