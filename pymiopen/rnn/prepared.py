"""One shape of call, prepared: its plan, its memory, and the moving of its arrays to and from the device."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pymiopen.backends.base import Plan
from pymiopen.backends.rnn import HostInference, RnnPlan
from pymiopen.devices.array import DeviceArray, stream_after
from pymiopen.devices.base import Device
from pymiopen.devices.host import host_device
from pymiopen.devices.pool import Allocator
from pymiopen.ops.rnn.problem import Problem
from pymiopen.rnn.calls import Tensor, operand
from pymiopen.support import forks
from pymiopen.support.types import Shape

_BORROWED_FROM_BYTES = 1 << 15  # a smaller host array is quicker to copy than to wrap
_BYTE = np.dtype(np.uint8)
Loans = list[object]  # what must stay alive until the work that is being queued has ended


class Prepared:
    """It serves one stream. Hold `lock` while using the plan."""

    def __init__(self, plan: Plan[Problem], x_shape: Shape, device: Device, allocator: Allocator, stream: int) -> None:
        problem = plan.problem
        self.plan = plan
        self.device = device
        self.stream = stream
        self.lock = forks.Lock()
        self._dtype = problem.network.numpy_dtype
        # The caller's [steps, batch, width] may be the problem's packed [rows, width].
        y_shape = (*x_shape[:-1], problem.network.output_size)
        self._shapes = problem.shapes | {"x": x_shape, "dx": x_shape, "y": y_shape, "dy": y_shape}
        self._supplies = {name: allocator.supply(shape, self._dtype, stream) for name, shape in self._shapes.items()}
        self.workspaces = allocator.supply((plan.workspace_bytes,), _BYTE, stream)
        self.reserves = allocator.supply((plan.reserve_bytes,), _BYTE, stream)

        self._used_in_place: set[str] = set()  # the inputs whose host arrays need no copy
        if device is host_device():
            self._used_in_place = set(self._shapes)
            if not problem.inference:  # a tape keeps these, and the caller may overwrite a host array at once
                self._used_in_place -= {"x", "hx", "cx"}

        self.host_inference: HostInference | None = None
        if isinstance(plan, RnnPlan):
            self.host_inference = plan.host_inference(self.workspaces.take)

    def is_plain(self, name: str, value: Tensor) -> bool:
        """Whether `host_inference` can take it as it is."""
        if type(value) is not np.ndarray:
            return value is None
        flags = value.flags
        return (
            value.shape == self._shapes.get(name)
            and value.dtype == self._dtype
            and flags.c_contiguous
            and flags.aligned
        )

    def _on_device(self, name: str, value: Tensor, loans: Loans) -> DeviceArray:
        if name not in self._shapes:
            raise ValueError(f"only an LSTM has {name}")
        is_ready = type(value) is DeviceArray and value.dtype is self._dtype and value.device is self.device
        if not is_ready:
            value = operand(name, value, self._dtype, self.device, self.stream)
        if value.shape != self._shapes[name]:
            raise ValueError(f"{name} must have shape {self._shapes[name]}, not {value.shape}")
        if isinstance(value, DeviceArray):
            if value.origin.is_foreign or value.origin.stream not in (None, self.stream):
                loans.append(value.claim())
                stream_after(value, self.stream)
            return value
        if value.nbytes >= _BORROWED_FROM_BYTES and name in self._used_in_place and value.flags.aligned:
            return DeviceArray.borrow(value.ctypes.data, value.shape, self._dtype, self.device, value)
        array = self._supplies[name].take()
        self.device.upload(array.pointer, value, self.stream)
        return array

    def add_inputs(self, tensors: dict[str, Any], given: dict[str, Tensor], loans: Loans) -> None:
        """Check the caller's arrays, and put them on the device. None is left out."""
        for name, value in given.items():
            if value is not None:
                tensors[name] = self._on_device(name, value, loans)

    def add_outputs(self, tensors: dict[str, Any], names: Iterable[str], keeping: object) -> None:
        """New arrays for those of the names that this network has. Each keeps `keeping` alive."""
        supplies = self._supplies
        for name in names:
            if name in supplies:
                tensors[name] = supplies[name].take(keeping)

    def results(self, tensors: dict[str, Any], names: Iterable[str], like: Tensor, loans: Loans) -> tuple[Tensor, ...]:
        """Those outputs, on the host if `like` is there. Call it once the work is queued."""
        if isinstance(like, DeviceArray):
            if loans:
                self.device.keep(loans, self.stream)
            return tuple(map(tensors.get, names))
        as_numpy = self.device.as_numpy
        return tuple([as_numpy(tensors[name], self.stream) if name in tensors else None for name in names])
