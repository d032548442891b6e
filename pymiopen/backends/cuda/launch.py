"""Compiled kernels on a GPU: loading them, launching them, and asking what the chip can hold."""

import concurrent.futures
import ctypes
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from pymiopen.backends.cuda import compiler
from pymiopen.backends.cuda.tiling import NUMBERS, Chip, Tiling, ceil_div
from pymiopen.devices.cuda import CudaDevice
from pymiopen.libraries.cuda_driver import driver
from pymiopen.errors import DeviceError

_Source = tuple[str, Mapping[str, object]]  # a file and its macros
_HELPER_THREADS = 256
_LARGEST_CLUSTER = 16
_JOB_BYTES = 256


class Kernel:
    """A kernel with the shape of its blocks. One thread at a time may launch it."""

    def __init__(
        self, device: CudaDevice, module: object, name: str, threads: int, shared_bytes: int = 0,
        cluster: int = 0, cooperative: bool = False,
    ) -> None:  # fmt: skip
        cuda, self._device = driver(), device
        self._function = device.call("cuModuleGetFunction", module, name.encode())
        self._config = config = cuda.CUlaunchConfig()
        config.gridDimX, config.blockDimX, config.sharedMemBytes = max(cluster, 1), threads, shared_bytes
        config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
        if shared_bytes:
            self._allow("MAX_DYNAMIC_SHARED_SIZE_BYTES", shared_bytes)
        attribute = cuda.CUlaunchAttribute()
        if cluster:
            self._allow("NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)
            attribute.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
            size = attribute.value.clusterDim
            size.x, size.y, size.z = cluster, 1, 1
        elif cooperative:
            attribute.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
            attribute.value.cooperative = 1
        if cluster or cooperative:
            config.attrs, config.numAttrs = [attribute], 1
        self._job = ctypes.create_string_buffer(_JOB_BYTES)
        self._arguments = ctypes.c_void_p(ctypes.addressof(self._job))

    def _allow(self, what: str, value: int) -> None:
        attribute = getattr(driver().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{what}")
        self._device.call("cuFuncSetAttribute", self._function, attribute, value)

    def clusters_at_once(self) -> int:
        try:
            return int(self._device.call("cuOccupancyMaxActiveClusters", self._function, self._config))
        except DeviceError:  # this chip has no clusters so large
            return 0

    def __call__(self, stream: int, grid: tuple[int, int], *job: int) -> None:
        """Queue it. `job` holds the fields of the kernel's one argument, in their order."""
        struct.pack_into(f"<{len(job)}Q", self._job, 0, *job)
        config = self._config
        config.gridDimX, config.gridDimY = grid
        config.hStream = stream
        self._device.call("cuLaunchKernelEx", config, self._function, ctypes.addressof(self._arguments), 0)


def recurrence_source(tiling: Tiling) -> _Source:
    return "backward.cu" if tiling.sweep.backward else "forward.cu", tiling.macros


def helper_source(dtype: str) -> _Source:
    return "helpers.cu", {"NUMBER": NUMBERS[dtype]}


def _side_by_side(work: Callable[[str], bytes], keys: list[str]) -> list[bytes]:
    try:
        pool = concurrent.futures.ThreadPoolExecutor()
        results = pool.map(work, keys)
    except RuntimeError:  # Python refuses pools once the main thread has ended
        return list(map(work, keys))
    with pool:
        return list(results)


class Kernels:
    """The kernels that one device has loaded. They stay for the life of the process."""

    def __init__(self, device: CudaDevice) -> None:
        self._device = device
        self.architecture = 10 * self._attribute("COMPUTE_CAPABILITY_MAJOR") + self._attribute(
            "COMPUTE_CAPABILITY_MINOR"
        )
        self._modules: dict[str, Any] = {}
        self._kernels: dict[object, Kernel] = {}

    def _attribute(self, name: str) -> int:
        attribute = getattr(driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self._device.call("cuDeviceGetAttribute", attribute, self._device.index))

    @cached_property
    def chip(self) -> Chip:
        shared_bytes = self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        chip = Chip(self.architecture, self._attribute("MULTIPROCESSOR_COUNT"), shared_bytes)
        if not self._attribute("CLUSTER_LAUNCH"):
            return chip
        # Clusters cannot span the chip's sections, whose sizes differ from card to card and which only this call tells.
        (module,) = self.load([("probe.cu", {})])
        probes = (Kernel(self._device, module, "probe", 32, shared_bytes, 1 + size) for size in range(_LARGEST_CLUSTER))
        return chip._replace(clusters=tuple(probe.clusters_at_once() for probe in probes))

    def load(self, sources: Iterable[_Source]) -> list[Any]:
        """Their modules. Those that are new are compiled side by side."""
        wanted = {repr(source): source for source in sources}
        if new := [key for key in wanted if key not in self._modules]:
            codes = _side_by_side(lambda key: compiler.machine_code(*wanted[key], self.architecture), new)
            for key, code in zip(new, codes, strict=True):
                self._modules[key] = self._device.call("cuModuleLoadData", code)
        return [self._modules[key] for key in wanted]

    def load_for(self, tilings: Sequence[Tiling]) -> None:
        """All that a plan with those tilings launches."""
        self.load([helper_source(tilings[0].sweep.dtype), *map(recurrence_source, tilings)])

    def recurrence(self, tiling: Tiling) -> Kernel:
        if tiling not in self._kernels:
            (module,) = self.load([recurrence_source(tiling)])
            self._kernels[tiling] = Kernel(
                self._device, module, "backward" if tiling.sweep.backward else "forward", tiling.threads,
                tiling.shared_bytes, tiling.blocks * (tiling.exchange == "cluster"), tiling.has_mailboxes,
            )  # fmt: skip
        return self._kernels[tiling]

    def run_helper(self, dtype: str, name: str, stream: int, extent: tuple[int, int], *job: int) -> None:
        """Queue a kernel of helpers.cu. `extent` is the rows that take a warp each, and their columns."""
        if (name, dtype) not in self._kernels:
            (module,) = self.load([helper_source(dtype)])
            self._kernels[name, dtype] = Kernel(self._device, module, name, _HELPER_THREADS)
        grid = ceil_div(32 * extent[0], _HELPER_THREADS), min(ceil_div(extent[1], 128), 64)
        self._kernels[name, dtype](stream, grid, *job)
