"""The CPU as a device."""

from __future__ import annotations

import ctypes
import platform
import re
import time
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from pymiopen.devices import dlpack
from pymiopen.devices.base import Device, Stream, Timer
from pymiopen.errors import OutOfMemoryError
from pymiopen.support import forks
from pymiopen.support.resource import Resource
from pymiopen.support.system import system_file
from pymiopen.support.types import Array

if TYPE_CHECKING:
    from pymiopen.devices.array import DeviceArray

_ALIGNMENT = 64


def numpy_view(array: DeviceArray) -> Array:
    """A NumPy array at the same address, which keeps the memory alive. If that is on a GPU, it must never be read."""
    memory: Any = (ctypes.c_char * array.nbytes).from_address(array.pointer)
    memory.claim = array.claim()
    return np.ndarray(array.shape, array.dtype, memory)


class _HostTimer(Timer):
    def start(self, stream: int) -> None:
        self._started = time.perf_counter()

    def stop(self, stream: int) -> float:
        return (time.perf_counter() - self._started) * 1e3


class HostDevice(Device):
    """The CPU and its memory. Every call is finished when it returns, so streams mean nothing here."""

    index = 0
    dlpack_type = dlpack.CPU

    @forks.cached_property
    def name(self) -> str:
        model = re.search(r"^model name\s*: *(\S.*)", system_file("/proc/cpuinfo"), re.MULTILINE)
        return model[1].strip() if model else f"{platform.machine()} CPU"

    def allocate(self, nbytes: int) -> Resource:
        try:
            block = np.empty(nbytes + _ALIGNMENT, np.uint8)
        except (MemoryError, ValueError):
            raise OutOfMemoryError(f"out of memory: cannot allocate {nbytes:,} bytes on the host") from None
        start = block.ctypes.data
        return Resource(start + -start % _ALIGNMENT, owner=block)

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
        return numpy_view(array)


@cache
def host_device() -> HostDevice:
    return HostDevice()
