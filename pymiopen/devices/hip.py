"""AMD GPUs."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from pymiopen.devices import dlpack
from pymiopen.devices.gpu import NOT_READY, Functions, Gpu
from pymiopen.errors import BackendUnavailableError, DeviceError
from pymiopen.libraries.hip import runtime
from pymiopen.support.resource import Resource
from pymiopen.support.types import Array


class HipDevice(Gpu):
    """Get one from `hip_device`."""

    dlpack_type = dlpack.ROCM
    functions = Functions(
        allocate="hipMalloc",
        free="hipFree",
        fill="hipMemsetAsync",
        create_stream="hipStreamCreateWithFlags",
        destroy_stream="hipStreamDestroy",
        synchronize_stream="hipStreamSynchronize",
        wait_for_event="hipStreamWaitEvent",
        create_event="hipEventCreateWithFlags",
        destroy_event="hipEventDestroy",
        record_event="hipEventRecord",
        synchronize_event="hipEventSynchronize",
        elapsed_time="hipEventElapsedTime",
    )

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
        self._count = count
        self.name = str(self._runtime.call("hipDeviceGetName", 256, index)).partition("\0")[0]
        self._is_one_of_several = count > 1
        self._kinds = self._runtime.hip.hipMemcpyKind
        self._mark_opened()

    def activate(self) -> None:
        if self._is_one_of_several:
            self._runtime.call("hipSetDevice", self.index)

    def call(self, function: str, *arguments: object) -> Any:
        self.activate()
        return self._runtime.call(function, *arguments)

    def _releaser(self, function: str) -> Callable[[int], object]:
        # It must not switch devices: the collector may run it between `activate` and a call on another device.
        return partial(self._runtime.call, function)

    def _has_happened(self, event: Resource) -> bool:
        (status,) = self._runtime.hip.hipEventQuery(event.pointer)
        if status == NOT_READY:
            self._runtime.hip.hipGetLastError()  # clears it, since some releases count it as an error
        return bool(status != NOT_READY)

    def drain(self) -> None:
        """Wait for every stream, after a call that failed halfway. It hides its own errors, so that call's shows."""
        with suppress(DeviceError):
            self.call("hipDeviceSynchronize")

    def upload(self, target: int, source: Array, stream: int = 0) -> None:
        kind = self._kinds.hipMemcpyHostToDevice
        self.call("hipMemcpyAsync", target, source.ctypes.data, source.nbytes, kind, stream)
        self.synchronize(stream)

    def download(self, target: Array, source: int, stream: int = 0) -> None:
        kind = self._kinds.hipMemcpyDeviceToHost
        self.call("hipMemcpyAsync", target.ctypes.data, source, target.nbytes, kind, stream)
        self.synchronize(stream)

    def copy(self, target: int, source: int, nbytes: int, stream: int = 0) -> None:
        self.call("hipMemcpyAsync", target, source, nbytes, self._kinds.hipMemcpyDeviceToDevice, stream)


_open_device = cache(HipDevice)


def hip_device(index: int = 0) -> HipDevice:
    return _open_device(index)
