"""AMD GPUs through hip-python, on the one HIP runtime that MIOpen uses."""

import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

from pymiopen.devices import dlpack
from pymiopen.devices.array import Array
from pymiopen.devices.base import Gpu, Stream, Timer
from pymiopen.errors import BackendUnavailableError, DeviceError, OutOfMemoryError
from pymiopen.libraries.miopen import load_library, loaded_files
from pymiopen.support.resource import Resource

_OUT_OF_MEMORY, _NOT_READY = 2, 600
_EVENT_WITHOUT_TIMING = 2


@contextmanager
def _steered_to(hip: Any, path: bytes) -> Iterator[None]:
    """Make hip-python's first call open this file. Left alone it searches, and may find a second runtime."""
    if hip.__name__ == "hip.hip":  # hip-python 6 and 7
        vars(importlib.import_module("hip.chip"))["DLL"] = path
        yield
        return
    paths: Any = importlib.import_module("rocm.bindings.util.paths")
    search = paths.get_library_path
    paths.get_library_path = lambda name, *rest: path if name == "amdhip64" else search(name, *rest)
    try:
        yield
    finally:
        paths.get_library_path = search


class Runtime:
    """hip-python's `hip` module, bound to MIOpen's HIP library."""

    def __init__(self) -> None:
        library = load_library()
        try:
            self.path = library.file_of("hipMalloc")
        except AttributeError:
            raise BackendUnavailableError(f"{library.path} is not a HIP build of MIOpen", broken=True) from None
        try:
            self.hip: Any = importlib.import_module("hip").hip
        except (ImportError, AttributeError) as error:
            hint = "pip install hip-python (Linux on x86-64 only)"
            raise BackendUnavailableError(f"hip-python cannot be imported: {error}", hint=hint, broken=True) from None
        with _steered_to(self.hip, os.fsencode(self.path)):
            self.version: int = self.hip.hipRuntimeGetVersion()[1]
        if others := [file for file in loaded_files("libamdhip64") if file != self.path]:
            raise BackendUnavailableError(
                f"two HIP runtimes are loaded: MIOpen uses {self.path}, and something else loaded {others[0]}",
                hint="use pymiopen before hip-python, or set PYMIOPEN_LIBRARY to the MIOpen of the other runtime",
                broken=True,
            )

    def call(self, function: str, *arguments: object) -> Any:
        """Call a HIP function, check its status, and return its result if it has one."""
        status, *results = getattr(self.hip, function)(*arguments)
        if status:
            self.hip.hipGetLastError()  # clears it, or the next kernel launch would report it again
            error = OutOfMemoryError if status == _OUT_OF_MEMORY else DeviceError
            raise error(f"{function} failed with {getattr(status, 'name', status)}")
        return results[0] if results else None


runtime = cache(Runtime)


class _EventTimer(Timer):
    def __init__(self, device: "HipDevice") -> None:
        self._call = device._call
        self._start, self._stop = (
            Resource(int(self._call("hipEventCreate")), device._releaser("hipEventDestroy")) for _ in range(2)
        )

    def start(self, stream: int) -> None:
        self._call("hipEventRecord", self._start.pointer, stream)

    def stop(self, stream: int) -> float:
        self._call("hipEventRecord", self._stop.pointer, stream)
        self._call("hipEventSynchronize", self._stop.pointer)
        return float(self._call("hipEventElapsedTime", self._start.pointer, self._stop.pointer))


class HipDevice(Gpu):
    """Get one from `hip_device`."""

    dlpack_type = dlpack.ROCM

    def __init__(self, index: int) -> None:
        super().__init__()
        self._runtime = runtime()
        try:
            count = self._runtime.call("hipGetDeviceCount")
        except DeviceError as error:
            raise BackendUnavailableError(f"MIOpen is installed, but finds no AMD GPU: {error}", broken=True) from None
        if not 0 <= index < count:
            raise BackendUnavailableError(f"there is no HIP device {index}: this machine has {count}", broken=True)
        self.index = index
        self._one_of_several = count > 1
        self._kinds = self._runtime.hip.hipMemcpyKind
        self.name = str(self._runtime.call("hipDeviceGetName", 256, index)).partition("\0")[0]

    def activate(self) -> None:
        """Make this the calling thread's device."""
        if self._one_of_several:
            self._runtime.call("hipSetDevice", self.index)

    def _call(self, function: str, *arguments: object) -> Any:
        self.activate()
        return self._runtime.call(function, *arguments)

    def _releaser(self, function: str) -> Callable[[int], object]:
        """It keeps the current device: the collector may run it between `activate` and a call on another one."""
        return partial(self._runtime.call, function)

    def _drain(self) -> None:
        """Wait for every stream, after a call that failed halfway. That call's error is the one to report."""
        with suppress(DeviceError):
            self._call("hipDeviceSynchronize")

    def allocate(self, nbytes: int) -> Resource:
        try:
            # One byte at least: MIOpen takes a null pointer to mean "absent".
            pointer = int(self._call("hipMalloc", max(nbytes, 1)))
        except (OutOfMemoryError, OverflowError):
            raise OutOfMemoryError(f"out of memory: cannot allocate {nbytes:,} bytes on {self.name}") from None
        return Resource(pointer, self._releaser("hipFree"))

    def upload(self, target: int, source: Array, stream: int = 0) -> None:
        self._call(
            "hipMemcpyAsync", target, source.ctypes.data, source.nbytes, self._kinds.hipMemcpyHostToDevice, stream
        )
        self.synchronize(stream)

    def download(self, target: Array, source: int, stream: int = 0) -> None:
        self._call(
            "hipMemcpyAsync", target.ctypes.data, source, target.nbytes, self._kinds.hipMemcpyDeviceToHost, stream
        )
        self.synchronize(stream)

    def copy(self, target: int, source: int, nbytes: int, stream: int = 0) -> None:
        self._call("hipMemcpyAsync", target, source, nbytes, self._kinds.hipMemcpyDeviceToDevice, stream)

    def fill(self, target: int, byte: int, nbytes: int, stream: int = 0) -> None:
        self._call("hipMemsetAsync", target, byte, nbytes, stream)

    def _record(self, stream: int) -> Resource:
        pointer = int(self._call("hipEventCreateWithFlags", _EVENT_WITHOUT_TIMING))
        event = Resource(pointer, self._releaser("hipEventDestroy"))
        self._call("hipEventRecord", pointer, stream)
        return event

    def _has_happened(self, event: Resource) -> bool:
        (status,) = self._runtime.hip.hipEventQuery(event.pointer)
        if status == _NOT_READY:
            self._runtime.hip.hipGetLastError()  # some releases count it as an error
        return bool(status != _NOT_READY)

    def _queue_wait(self, stream: int, event: Resource) -> None:
        self._call("hipStreamWaitEvent", stream, event.pointer, 0)

    def _wait(self, stream: int) -> None:
        self._call("hipStreamSynchronize", stream)

    def create_stream(self) -> Stream:
        return Stream(int(self._call("hipStreamCreate")), self._releaser("hipStreamDestroy"))

    def create_timer(self) -> Timer:
        return _EventTimer(self)


_devices = cache(HipDevice)


def hip_device(index: int = 0) -> HipDevice:
    return _devices(index)
