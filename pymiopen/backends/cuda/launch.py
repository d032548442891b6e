"""Compiled kernels on a GPU: loading them, launching them, and asking what the chip can hold."""

import concurrent.futures
import ctypes
import struct
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pymiopen.backends.cuda import compiler
from pymiopen.backends.cuda.bulk_tiling import AnyTiling
from pymiopen.backends.cuda.tiling import NUMBERS, WARP_THREADS, Chip, ceil_div
from pymiopen.devices.cuda import CudaDevice
from pymiopen.errors import DeviceError
from pymiopen.libraries.cuda_driver import driver
from pymiopen.ops.rnn.problem import GATES
from pymiopen.support import forks

Source = tuple[str, Mapping[str, object]]  # a file in kernels/, and the macros to compile it with

_LARGEST_CLUSTER = 16  # blocks
_JOB_BYTES = 4096  # enough for any kernel's argument

# The grid of a kernel in helpers.cu.
_HELPER_THREADS = 256
_HELPER_BLOCK_COLUMNS = 128  # a row with more columns is split among several blocks,
_HELPER_MOST_SPLITS = 64  # but no more than these


class Kernel:
    """A kernel with the shape of its blocks. One thread at a time may launch it.

    `cluster` is the blocks in a cluster, or 0 for no clusters. A `cooperative` launch runs all its blocks at once.
    """

    def __init__(
        self,
        device: CudaDevice,
        module: object,
        name: str,
        threads: int,
        shared_bytes: int = 0,
        cluster: int = 0,
        cooperative: bool = False,
    ) -> None:
        self._device = device
        self._function = device.call("cuModuleGetFunction", module, name.encode())

        config = driver().CUlaunchConfig()
        config.gridDimX = max(cluster, 1)  # for `clusters_at_once`; a launch sets its own grid
        config.gridDimY = 1
        config.gridDimZ = 1
        config.blockDimX = threads
        config.blockDimY = 1
        config.blockDimZ = 1
        config.sharedMemBytes = shared_bytes
        if shared_bytes:
            self._set_attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES", shared_bytes)
        attributes = []
        if cluster:
            self._set_attribute("NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)
            attributes.append(_cluster_attribute(cluster))
        if cooperative:
            attributes.append(_cooperative_attribute())
        if attributes:
            config.attrs = attributes
            config.numAttrs = len(attributes)
        self._config = config

        # The driver takes an array of pointers to the arguments. Each of our kernels has one argument, its job.
        self._job = ctypes.create_string_buffer(_JOB_BYTES)
        self._arguments = ctypes.c_void_p(ctypes.addressof(self._job))

    def _set_attribute(self, name: str, value: int) -> None:
        attribute = getattr(driver().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        self._device.call("cuFuncSetAttribute", self._function, attribute, value)

    def clusters_at_once(self) -> int:
        try:
            return int(self._device.call("cuOccupancyMaxActiveClusters", self._function, self._config))
        except DeviceError:  # this chip has no clusters so large
            return 0

    def __call__(self, stream: int, grid: tuple[int, int, int], *job: int) -> None:
        """Queue the kernel. `job` holds the fields of its argument in order, and each takes 8 bytes."""
        struct.pack_into(f"<{len(job)}Q", self._job, 0, *job)
        config = self._config
        config.gridDimX, config.gridDimY, config.gridDimZ = grid
        config.hStream = stream
        self._device.call("cuLaunchKernelEx", config, self._function, ctypes.addressof(self._arguments), 0)


def _cluster_attribute(blocks: int) -> Any:
    attribute = driver().CUlaunchAttribute()
    attribute.id = driver().CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
    size = attribute.value.clusterDim
    size.x = blocks
    size.y = 1
    size.z = 1
    return attribute


def _cooperative_attribute() -> Any:
    attribute = driver().CUlaunchAttribute()
    attribute.id = driver().CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
    attribute.value.cooperative = 1
    return attribute


def _recurrence_name(tiling: AnyTiling) -> str:
    """The name of both the kernel and its file."""
    return "backward" if tiling.sweep.backward else "forward"


def recurrence_source(tiling: AnyTiling, torch_order: bool = False) -> Source:
    """`torch_order` takes the gates in PyTorch's order. A cell with one gate has the same kernel in either order."""
    reordered = torch_order and GATES[tiling.sweep.mode] > 1
    return f"{_recurrence_name(tiling)}.cu", tiling.macros | {"TORCH_ORDER": int(reordered)}


def helper_source(dtype: str) -> Source:
    return "helpers.cu", {"NUMBER": NUMBERS[dtype], "TF32": 0}


def _map_in_threads(work: Callable[[Source], bytes], sources: list[Source]) -> list[bytes]:
    try:
        pool = concurrent.futures.ThreadPoolExecutor()
        results = pool.map(work, sources)
    except RuntimeError:  # Python refuses thread pools once the main thread has ended
        return [work(source) for source in sources]
    with pool:
        return list(results)


class Kernels:
    """The kernels that one device has loaded. They stay for the life of the process."""

    def __init__(self, device: CudaDevice) -> None:
        self._device = device
        major = self._attribute("COMPUTE_CAPABILITY_MAJOR")
        minor = self._attribute("COMPUTE_CAPABILITY_MINOR")
        self.architecture = 10 * major + minor
        self._modules: dict[str, Any] = {}  # by the repr of the source, whose macros are not hashable
        self._recurrences: dict[tuple[AnyTiling, bool], Kernel] = {}  # by tiling and gate order
        self._helpers: dict[tuple[str, str], Kernel] = {}  # by name and type
        self._others: dict[tuple[object, ...], Kernel] = {}  # by name and source

    def _attribute(self, name: str) -> int:
        attribute = getattr(driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self._device.call("cuDeviceGetAttribute", attribute, self._device.index))

    @forks.cached_property
    def chip(self) -> Chip:
        shared_bytes = self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        multiprocessors = self._attribute("MULTIPROCESSOR_COUNT")
        clusters = self._count_clusters(shared_bytes) if self._attribute("CLUSTER_LAUNCH") else ()
        return Chip(self.architecture, multiprocessors, shared_bytes, clusters)

    def _count_clusters(self, shared_bytes: int) -> tuple[int, ...]:
        """How many clusters of each size run at once, when every block takes all of a multiprocessor's shared memory.

        A cluster must lie within one section of the chip (a GPC). Their sizes differ from card to card, and the driver
        reveals them only by saying how many clusters of a given kernel would fit.
        """
        (module,) = self.load([("probe.cu", {})])
        counts = []
        for size in range(1, _LARGEST_CLUSTER + 1):
            probe = Kernel(self._device, module, "probe", WARP_THREADS, shared_bytes, cluster=size)
            counts.append(probe.clusters_at_once())
        return tuple(counts)

    def _machine_code(self, source: Source) -> bytes:
        name, macros = source
        return compiler.machine_code(name, macros, self.architecture)

    def load(self, sources: Iterable[Source]) -> list[Any]:
        """The module of each distinct source. Those that are not loaded yet are compiled in parallel."""
        wanted = {repr(source): source for source in sources}
        missing = {key: source for key, source in wanted.items() if key not in self._modules}
        if missing:
            self._device.activate()  # a forked child is refused here, before it can wait for a lock of NVRTC's
            codes = _map_in_threads(self._machine_code, list(missing.values()))
            for key, code in zip(missing, codes, strict=True):
                self._modules[key] = self._device.call("cuModuleLoadData", code)
        return [self._modules[key] for key in wanted]

    def kernel(self, source: Source, name: str, threads: int, shared_bytes: int = 0) -> Kernel:
        file, macros = source
        key = name, file, *macros.items()
        if key not in self._others:
            (module,) = self.load([source])
            self._others[key] = Kernel(self._device, module, name, threads, shared_bytes)
        return self._others[key]

    def recurrence(self, tiling: AnyTiling, torch_order: bool) -> Kernel:
        """The forward or backward kernel of a tiling."""
        if (tiling, torch_order) not in self._recurrences:
            (module,) = self.load([recurrence_source(tiling, torch_order)])
            self._recurrences[tiling, torch_order] = Kernel(
                self._device,
                module,
                _recurrence_name(tiling),
                tiling.threads,
                tiling.shared_bytes,
                cluster=tiling.blocks if tiling.exchange == "cluster" else 0,
                cooperative=tiling.needs_all_blocks_running,
            )
        return self._recurrences[tiling, torch_order]

    def run_helper(self, dtype: str, name: str, stream: int, extent: tuple[int, int], *job: int) -> None:
        """Queue a kernel of helpers.cu. `extent` is the rows and columns of its work, and each row gets a warp."""
        if (name, dtype) not in self._helpers:
            (module,) = self.load([helper_source(dtype)])
            self._helpers[name, dtype] = Kernel(self._device, module, name, _HELPER_THREADS)
        rows, columns = extent
        row_blocks = ceil_div(WARP_THREADS * rows, _HELPER_THREADS)
        column_blocks = min(ceil_div(columns, _HELPER_BLOCK_COLUMNS), _HELPER_MOST_SPLITS)
        self._helpers[name, dtype](stream, (row_blocks, column_blocks, 1), *job)
