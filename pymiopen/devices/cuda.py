"""NVIDIA GPUs through cuda-bindings' driver API."""

import importlib.metadata
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from pymiopen.devices import dlpack
from pymiopen.devices.array import Array
from pymiopen.devices.base import Gpu, Stream, Timer
from pymiopen.errors import BackendUnavailableError, DeviceError, OutOfMemoryError
from pymiopen.support.resource import Resource

HINT = "with an NVIDIA GPU and its driver, install pymiopen's `cuda` extra: pip install '.[cuda]'"
_OUT_OF_MEMORY, _NOT_READY = 2, 600
_EVENT_WITHOUT_TIMING = 2


@cache
def driver() -> Any:
    """cuda-bindings' module of the driver API, initialised."""
    try:
        module = importlib.import_module("cuda.bindings.driver")
    except ImportError:
        raise BackendUnavailableError("cuda-bindings is not installed", hint=HINT) from None
    try:
        (status,) = module.cuInit(0)
    except (RuntimeError, OSError):
        raise BackendUnavailableError("NVIDIA's driver (libcuda.so.1) was not found", hint=HINT) from None
    if status:
        raise BackendUnavailableError(f"NVIDIA's driver finds no usable GPU: {status.name}", hint=HINT)
    return module


def _call(function: str, *arguments: object) -> Any:
    """Call a driver function, check its status, and return its first result if it has one."""
    status, *results = getattr(driver(), function)(*arguments)
    if status:
        raise (OutOfMemoryError if status == _OUT_OF_MEMORY else DeviceError)(f"{function} failed with {status.name}")
    return results[0] if results else None


class _EventTimer(Timer):
    def __init__(self, device: "CudaDevice") -> None:
        self._start, self._stop = (
            Resource(int(device.call("cuEventCreate", 0)), partial(device.call, "cuEventDestroy")) for _ in range(2)
        )

    def start(self, stream: int) -> None:
        _call("cuEventRecord", self._start.pointer, stream)

    def stop(self, stream: int) -> float:
        _call("cuEventRecord", self._stop.pointer, stream)
        _call("cuEventSynchronize", self._stop.pointer)
        return float(_call("cuEventElapsedTime", self._start.pointer, self._stop.pointer))


class CudaDevice(Gpu):
    """One GPU's primary context, which cuDNN and PyTorch use too. Get one from `cuda_device`."""

    dlpack_type = dlpack.CUDA

    def __init__(self, index: int) -> None:
        super().__init__()
        if index >= (count := _call("cuDeviceGetCount")):
            raise BackendUnavailableError(f"there is no CUDA device {index}: this machine has {count}", broken=True)
        device, self.index = _call("cuDeviceGet", index), index
        self.name = _call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
        self.driver_version: int = _call("cuDriverGetVersion")
        self._context = _call("cuDevicePrimaryCtxRetain", device)
        self._set_current = driver().cuCtxSetCurrent

    def environment(self) -> dict[str, str]:
        version = f"{self.driver_version // 1000}.{self.driver_version % 1000 // 10}"
        return {"cuda_driver": version, "cuda-bindings": importlib.metadata.version("cuda-bindings")}

    def activate(self) -> None:
        """Make this the calling thread's device."""
        self._set_current(self._context)

    def call(self, function: str, *arguments: object) -> Any:
        self.activate()
        return _call(function, *arguments)

    def allocate(self, nbytes: int) -> Resource:
        try:
            return Resource(int(self.call("cuMemAlloc", max(nbytes, 1))), partial(self.call, "cuMemFree"))
        except (OutOfMemoryError, OverflowError):
            raise OutOfMemoryError(f"out of memory: cannot allocate {nbytes:,} bytes on {self.name}") from None

    def upload(self, target: int, source: Array, stream: int = 0) -> None:
        self.call("cuMemcpyHtoDAsync", target, source.ctypes.data, source.nbytes, stream)
        self.synchronize(stream)

    def download(self, target: Array, source: int, stream: int = 0) -> None:
        self.call("cuMemcpyDtoHAsync", target.ctypes.data, source, target.nbytes, stream)
        self.synchronize(stream)

    def copy(self, target: int, source: int, nbytes: int, stream: int = 0) -> None:
        self.call("cuMemcpyDtoDAsync", target, source, nbytes, stream)

    def fill(self, target: int, byte: int, nbytes: int, stream: int = 0) -> None:
        self.call("cuMemsetD8Async", target, byte, nbytes, stream)

    def _record(self, stream: int) -> Resource:
        event = Resource(int(self.call("cuEventCreate", _EVENT_WITHOUT_TIMING)), partial(self.call, "cuEventDestroy"))
        _call("cuEventRecord", event.pointer, stream)
        return event

    def _has_happened(self, event: Resource) -> bool:
        self.activate()
        return bool(driver().cuEventQuery(event.pointer)[0] != _NOT_READY)

    def _queue_wait(self, stream: int, event: Resource) -> None:
        self.call("cuStreamWaitEvent", stream, event.pointer, 0)

    def _wait(self, stream: int) -> None:
        self.call("cuStreamSynchronize", stream)

    def create_stream(self, flags: int = 0) -> Stream:
        return Stream(int(self.call("cuStreamCreate", flags)), partial(self.call, "cuStreamDestroy"))

    def create_timer(self) -> Timer:
        return _EventTimer(self)

    def capture(self, work: Callable[[int], None]) -> Resource | None:
        """A CUDA graph of what `work(stream)` queues, or None if that cannot be replayed."""
        cuda = driver()
        with self.create_stream(int(cuda.CUstream_flags.CU_STREAM_NON_BLOCKING)) as stream:
            _call("cuStreamBeginCapture", stream.pointer, cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
            replayable = True
            try:
                work(stream.pointer)
            except DeviceError:
                replayable = False
            finally:
                status, graph = cuda.cuStreamEndCapture(stream.pointer)
        if status:
            return None
        try:
            if not replayable or _reads_host_memory(graph):
                return None
            return Resource(int(_call("cuGraphInstantiate", graph, 0)), partial(self.call, "cuGraphExecDestroy"))
        finally:
            _call("cuGraphDestroy", graph)


cuda_device = cache(CudaDevice)


def _reads_host_memory(graph: Any) -> bool:
    """A captured copy from the host keeps only an address, whose contents are gone by the replay."""
    cuda = driver()
    count = cuda.cuGraphGetNodes(graph)[2]
    for node in cuda.cuGraphGetNodes(graph, count)[1] if count else ():
        if _call("cuGraphNodeGetType", node) == cuda.CUgraphNodeType.CU_GRAPH_NODE_TYPE_MEMCPY:
            copy = _call("cuGraphMemcpyNodeGetParams", node)
            attribute = cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
            status, kind = cuda.cuPointerGetAttribute(attribute, copy.srcDevice)
            if status or kind != cuda.CUmemorytype.CU_MEMORYTYPE_DEVICE:
                return True
    return False
