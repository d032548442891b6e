"""PyTorch's device as one of ours, through PyTorch's own allocator, copies and events."""

import ctypes
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from pymiopen.backends.torch.failures import translated_errors
from pymiopen.devices import dlpack
from pymiopen.devices.array import DeviceArray
from pymiopen.devices.base import Device, Stream, Timer
from pymiopen.devices.host import host_device
from pymiopen.errors import BackendUnavailableError, OutOfMemoryError
from pymiopen.support.resource import Resource
from pymiopen.support.types import Array, numpy_dtype

_DLPACK_OTHER = 12  # kDLExtDev
_MOST_BYTES = 2**63 - 1


def torch_dtype(dtype: np.dtype[Any] | str) -> torch.dtype:
    same_name: torch.dtype = getattr(torch, numpy_dtype(dtype).name)
    return same_name


def _host_bytes(array: Array) -> torch.Tensor:
    """A view of a contiguous array. `torch.from_numpy` refuses bfloat16, and warns of a read-only array."""
    if not array.nbytes:
        return torch.empty(0, dtype=torch.uint8, device="cpu")
    return torch.frombuffer((ctypes.c_char * array.nbytes).from_address(array.ctypes.data), dtype=torch.uint8)


@translated_errors()
def to_numpy(tensor: torch.Tensor) -> Array:
    """A contiguous copy on the host."""
    array = np.empty(tensor.shape, numpy_dtype(str(tensor.dtype).removeprefix("torch.")))
    if array.size:
        _host_bytes(array).view(tensor.dtype).view(tensor.shape).copy_(tensor.detach())
    return array


def _best_kind() -> str:
    if torch.cuda.is_available():  # a ROCm build also calls its GPUs "cuda"
        return "cuda"
    if hasattr(torch, "accelerator") and torch.accelerator.is_available():  # from 2.6 on
        accelerator = torch.accelerator.current_accelerator()
        assert accelerator is not None
        return accelerator.type
    return "cpu"


def _library_version() -> dict[str, str]:
    """cuDNN's or MIOpen's, which PyTorch gives as one number."""
    number = torch.backends.cudnn.version()  # type: ignore[no-untyped-call]
    if not number:
        return {}
    if torch.version.hip:
        return {"miopen": f"{number // 1_000_000}.{number // 1000 % 1000}.{number % 1000}"}
    major, rest = divmod(number, 10_000 if number >= 90_000 else 1000)
    return {"cudnn": f"{major}.{rest // 100}.{rest % 100}"}


class _EventTimer(Timer):
    def __init__(self, place: torch.device) -> None:
        event: Any = torch.cuda.Event
        self._start = event(enable_timing=True)
        self._stop = event(enable_timing=True)
        self._queue = torch.cuda.current_stream(place)

    @translated_errors()
    def start(self, stream: int) -> None:
        self._start.record(self._queue)

    @translated_errors()
    def stop(self, stream: int) -> float:
        self._stop.record(self._queue)
        self._stop.synchronize()
        return float(self._start.elapsed_time(self._stop))


class _ClockTimer(Timer):
    def __init__(self, device: Device) -> None:
        self._device = device

    def start(self, stream: int) -> None:
        self._device.synchronize()
        self._started = time.perf_counter()

    def stop(self, stream: int) -> float:
        self._device.synchronize()
        return (time.perf_counter() - self._started) * 1e3


class TorchDevice(Device):
    """All work goes to PyTorch's current stream, so the `stream` arguments mean nothing here.

    Its methods take only the addresses that `allocate` gave, since PyTorch works on tensors.
    """

    @translated_errors()
    def __init__(self, index: int) -> None:
        kind = _best_kind()
        self._module: Any = getattr(torch, kind)  # such as torch.cuda
        count = self._module.device_count()
        if index >= count:
            has = "only the CPU, which is device 0" if kind == "cpu" else f"{count}"
            raise BackendUnavailableError(f"PyTorch has no device {index}: it sees {has}", broken=True)
        self.index = index
        self._count = count
        self._blocks: weakref.WeakValueDictionary[int, torch.Tensor] = weakref.WeakValueDictionary()  # by address
        if kind == "cpu":
            self.place = torch.device(kind)
            self.name = host_device().name
            self.dlpack_type = dlpack.CPU
            return
        self.place = torch.device(kind, index)
        self.name = self._module.get_device_name(index) if hasattr(self._module, "get_device_name") else kind
        self.dlpack_type = _DLPACK_OTHER
        if kind == "cuda":
            self.dlpack_type = dlpack.ROCM if torch.version.hip else dlpack.CUDA

    def environment(self) -> dict[str, str]:
        build = "CPU"
        if torch.version.hip:
            build = f"ROCm {torch.version.hip}"
        elif torch.version.cuda:
            build = f"CUDA {torch.version.cuda}"
        elif self.place.type != "cpu":
            build = self.place.type
        found = {"torch": str(torch.__version__), "torch_build": build, "torch_device": self.place.type}
        if self.place.type == "cpu":
            found["torch_threads"] = str(torch.get_num_threads())
        elif self.place.type == "cuda":
            try:
                found |= _library_version()
            except RuntimeError as error:  # PyTorch found a cuDNN that does not suit it
                raise BackendUnavailableError(str(error), broken=True) from error
        return found

    def allocate(self, nbytes: int) -> Resource:
        try:
            # One byte at least, so that each block has an address of its own.
            size = min(max(nbytes, 1), _MOST_BYTES)
            with translated_errors(), torch.inference_mode(False):
                block = torch.empty(size, dtype=torch.uint8, device=self.place)
        except OutOfMemoryError:
            raise OutOfMemoryError(f"out of memory: cannot allocate {nbytes:,} bytes on {self.name}") from None
        self._blocks[block.data_ptr()] = block
        return Resource(block.data_ptr(), owner=block)

    @translated_errors()
    def release_unused_memory(self) -> None:
        """PyTorch keeps the blocks that it frees, though the next command will want other sizes."""
        if hasattr(self._module, "empty_cache"):
            self._module.empty_cache()

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Inside it PyTorch draws from the seed on this device. Afterwards the user's own sequence goes on."""
        owner: Any = torch if self.place.type == "cpu" else self._module
        where = () if self.place.type == "cpu" else (self.place,)
        before = owner.get_rng_state(*where)
        owner.set_rng_state(torch.Generator(self.place).manual_seed(seed).get_state(), *where)
        try:
            yield
        finally:
            owner.set_rng_state(before, *where)

    def _bytes(self, address: int, nbytes: int) -> torch.Tensor:
        return self._blocks[address][:nbytes]

    def tensor(self, array: DeviceArray) -> torch.Tensor:
        """A view of the array's memory."""
        dtype = torch_dtype(array.dtype)
        if not array.nbytes:
            return torch.empty(array.shape, dtype=dtype, device=self.place)
        return self._bytes(array.pointer, array.nbytes).view(dtype).view(array.shape)

    @translated_errors()
    def upload(self, target: int, source: Array, stream: int = 0) -> None:
        self._bytes(target, source.nbytes).copy_(_host_bytes(source))

    @translated_errors()
    def download(self, target: Array, source: int, stream: int = 0) -> None:
        _host_bytes(target).copy_(self._bytes(source, target.nbytes))

    @translated_errors()
    def copy(self, target: int, source: int, nbytes: int, stream: int = 0) -> None:
        self._bytes(target, nbytes).copy_(self._bytes(source, nbytes))

    @translated_errors()
    def fill(self, target: int, byte: int, nbytes: int, stream: int = 0) -> None:
        self._bytes(target, nbytes).fill_(byte)

    def synchronize(self, stream: int = 0) -> None:
        if self.place.type == "cpu":
            return
        with translated_errors():
            if self.place.type == "cuda":
                torch.cuda.synchronize(self.place)
            else:
                torch.accelerator.synchronize(self.place)

    def create_stream(self) -> Stream:
        return Stream(0)

    @translated_errors()
    def create_timer(self) -> Timer:
        return _EventTimer(self.place) if self.place.type == "cuda" else _ClockTimer(self)

    def order(self, later: int, earlier: int) -> None:
        """There is only one stream."""

    def keep(self, objects: object, stream: int) -> None:
        """PyTorch reuses freed memory only for later work on the same stream."""
