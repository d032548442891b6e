"""NVIDIA GPUs."""

import importlib.metadata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from pymiopen.devices import dlpack
from pymiopen.devices.gpu import NOT_READY, Functions, Gpu
from pymiopen.errors import BackendUnavailableError
from pymiopen.libraries.cuda_driver import call, driver, release_text
from pymiopen.support.resource import Resource
from pymiopen.support.types import Array


class CudaDevice(Gpu):
    """One GPU's primary context, which cuDNN and PyTorch use too. Get one from `cuda_device`."""

    dlpack_type = dlpack.CUDA
    functions = Functions(
        allocate="cuMemAlloc",
        free="cuMemFree",
        fill="cuMemsetD8Async",
        create_stream="cuStreamCreate",
        destroy_stream="cuStreamDestroy",
        synchronize_stream="cuStreamSynchronize",
        wait_for_event="cuStreamWaitEvent",
        create_event="cuEventCreate",
        destroy_event="cuEventDestroy",
        record_event="cuEventRecord",
        synchronize_event="cuEventSynchronize",
        elapsed_time="cuEventElapsedTime",
    )

    def __init__(self, index: int) -> None:
        super().__init__()
        if index >= (count := call("cuDeviceGetCount")):
            raise BackendUnavailableError(f"there is no CUDA device {index}: this machine has {count}", broken=True)
        device = call("cuDeviceGet", index)
        self.index = index
        self._count = count
        self.name = call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
        self.driver_version: int = call("cuDriverGetVersion")
        self._context = call("cuDevicePrimaryCtxRetain", device)
        self._set_current = driver().cuCtxSetCurrent
        self._mark_opened()

    def environment(self) -> dict[str, str]:
        version = release_text(self.driver_version)
        return {"cuda_driver": version, "cuda-bindings": importlib.metadata.version("cuda-bindings")}

    def activate(self) -> None:
        self._set_current(self._context)

    def call(self, function: str, *arguments: object) -> Any:
        self._set_current(self._context)
        return call(function, *arguments)

    def release(self, function: str, pointer: int) -> None:
        """Call a finaliser's function, and leave the thread's context as it was.

        The collector may run a finaliser at any moment, and PyTorch takes its current device from that context.
        """
        call("cuCtxPushCurrent", self._context)
        try:
            call(function, pointer)
        finally:
            call("cuCtxPopCurrent")

    def _releaser(self, function: str) -> Callable[[int], object]:
        return partial(self.release, function)

    def _has_happened(self, event: Resource) -> bool:
        self.activate()
        (status,) = driver().cuEventQuery(event.pointer)
        return bool(status != NOT_READY)

    def is_capturing(self, stream: int) -> bool:
        """Whether a graph is being captured from the stream. The null stream cannot be captured."""
        return stream != 0 and bool(self.call("cuStreamIsCapturing", stream))

    @contextmanager
    def apart_from_captures(self) -> Iterator[None]:
        """Inside, this thread may make the calls that would otherwise spoil any capture under way in the process."""
        relaxed = driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        before = self.call("cuThreadExchangeStreamCaptureMode", relaxed)
        try:
            yield
        finally:
            self.call("cuThreadExchangeStreamCaptureMode", before)

    def upload(self, target: int, source: Array, stream: int = 0) -> None:
        self.call("cuMemcpyHtoDAsync", target, source.ctypes.data, source.nbytes, stream)
        self.synchronize(stream)

    def download(self, target: Array, source: int, stream: int = 0) -> None:
        self.call("cuMemcpyDtoHAsync", target.ctypes.data, source, target.nbytes, stream)
        self.synchronize(stream)

    def copy(self, target: int, source: int, nbytes: int, stream: int = 0) -> None:
        self.call("cuMemcpyDtoDAsync", target, source, nbytes, stream)


cuda_device = cache(CudaDevice)
