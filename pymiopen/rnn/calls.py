"""What lies between an RNN's arguments and a back end's plan."""

import dataclasses
import operator
import threading
import warnings
from collections.abc import Iterable
from functools import cache, partial
from typing import Any

import numpy as np

from pymiopen import backends
from pymiopen.backends import Backend, Call
from pymiopen.devices.array import DeviceArray, Recycler, Shape, imported
from pymiopen.devices.base import Device, StreamLike, host_device, stream_keeper
from pymiopen.ops.casefile import converted
from pymiopen.ops.rnn.faults import known_faults, may_lose_dropout
from pymiopen.ops.rnn.problem import Batch, Layout, Network, Problem

Tensor = Any  # a DeviceArray, an array with DLPack, or anything that NumPy can read as an array of numbers
_BORROWED_FROM_BYTES = 1 << 15  # a smaller host array is quicker to copy than to wrap


def problem_of(
    network: Network, shape: Shape, lengths: tuple[int, ...] | None, batch_first: bool, training: bool, seed: int = 0
) -> Problem:
    if len(shape) == 2 and lengths is not None and not batch_first:
        batch = Batch.from_lengths(lengths, max([1, *lengths]))
    elif len(shape) != 3:
        form = "[batch, steps, input]" if batch_first else "[steps, batch, input], or [rows, input] with lengths"
        raise ValueError(f"x must be {form}, not shape {shape}")
    else:
        steps, size = shape[1::-1] if batch_first else shape[:2]
        if lengths is None:
            batch = Batch.uniform(size, steps, Layout.BATCH_FIRST if batch_first else Layout.PACKED)
        elif len(lengths) != size:
            raise ValueError(f"lengths has {len(lengths)} values, but x has {size} sequences")
        elif not all(0 <= length <= steps for length in lengths):
            raise ValueError(
                f"lengths must be between 0 and the {steps} steps of x, not {min(lengths)} to {max(lengths)}"
            )
        else:
            batch = Batch.from_lengths(lengths, steps, Layout.BATCH_FIRST if batch_first else Layout.PADDED)
    expected = batch.shape(network.input_size) if len(shape) == 2 else (*shape[:2], network.input_size)
    if shape != expected:
        raise ValueError(f"x must have shape {expected}, not {shape}")
    problem = Problem(network, batch, lengths is not None or batch_first, inference=not training, dropout_seed=seed)
    return dataclasses.replace(problem, algorithm=1) if may_lose_dropout(problem) else problem


def as_lengths(lengths: Iterable[int]) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, lengths.tolist() if hasattr(lengths, "tolist") else lengths))
    except TypeError:
        raise TypeError("lengths must be a flat sequence of integers") from None


def shape_of(x: Tensor) -> Shape:
    return tuple(np.shape(x if hasattr(x, "shape") else imported("x", x)))


def operand(
    name: str, value: Tensor, dtype: np.dtype[Any], device: Device, stream: StreamLike, user: str = "this RNN"
) -> Tensor:
    """Host data as a NumPy array of `dtype`, or a DeviceArray that already has that type and is on `device`."""
    if not isinstance(value, DeviceArray):
        value = imported(name, value, device, stream)
    if not isinstance(value, DeviceArray):
        return converted(name, value, dtype)
    if value.dtype != dtype:
        raise TypeError(f"{name} must be {dtype}, not {value.dtype}")
    if value.device is not device:
        raise ValueError(f"{name} is on {value.device}, but {user} is on {device}")
    return value


_environment = cache(backends.environment)


class Prepared:
    """A plan for one shape of call on one stream, and the moving of that call's arrays to and from the device.

    Hold `lock` while using the plan or taking arrays. `loans` gathers what must outlive the work that is being queued.
    """

    def __init__(self, backend: Backend, network: Network, stream: int, x_shape: Shape, *settings: Any) -> None:
        problem = problem_of(network, x_shape, *settings)
        for fault in known_faults(problem, _environment(backend)):
            warnings.warn(fault, RuntimeWarning, stacklevel=4)
        self.plan, self.lock = backends.plan(backend, problem), threading.Lock()
        self.device, self._dtype, self.stream = backend.device, network.numpy_dtype, stream
        y_shape = (*x_shape[:-1], network.output_size)
        self._shapes = problem.shapes | {"x": x_shape, "dx": x_shape, "y": y_shape, "dy": y_shape}
        self._arrays = {
            name: Recycler(partial(DeviceArray, shape, self._dtype, self.device), stream)
            for name, shape in self._shapes.items()
        }
        # A tape keeps its forward pass's inputs, so those are copied: the caller may overwrite a host array at once.
        brief = self._shapes.keys() - (() if problem.inference else ("x", "hx", "cx"))
        self._borrowed_on_host = brief if self.device is host_device() else set()

    def is_plain(self, name: str, value: Tensor) -> bool:
        """Whether `Plan.infer_on_host` can take it as it is."""
        if type(value) is not np.ndarray:
            return False
        flags = value.flags
        return (
            value.shape == self._shapes.get(name)
            and value.dtype == self._dtype
            and flags.c_contiguous
            and flags.aligned
        )

    def input(self, name: str, value: Tensor, loans: list[object]) -> Any:
        if value is None:
            return None
        if name not in self._shapes:
            raise ValueError(f"only an LSTM has {name}")
        value = operand(name, value, self._dtype, self.device, self.stream)
        if value.shape != self._shapes[name]:
            raise ValueError(f"{name} must have shape {self._shapes[name]}, not {value.shape}")
        if isinstance(value, DeviceArray):
            if value._is_foreign or value._stream not in (None, self.stream):
                loans.append(value._open_claim())
                value._ready_for(self.stream)
            return value
        if value.nbytes >= _BORROWED_FROM_BYTES and name in self._borrowed_on_host and value.flags.aligned:
            return DeviceArray.borrow(value.ctypes.data, value.shape, self._dtype, self.device, value)
        array = self._arrays[name].take()
        self.device.upload(array.pointer, value, self.stream)
        return array

    def empty(self, *names: str) -> list[Any]:
        arrays = self._arrays
        return [arrays[name].take() if name in arrays else None for name in names]

    def forward_call(self, weights: Any, x: Tensor, hx: Tensor, cx: Tensor, seed: int, loans: list[object]) -> Call:
        x, hx, cx = self.input("x", x, loans), self.input("hx", hx, loans), self.input("cx", cx, loans)
        y, hy, cy = self.empty("y", "hy", "cy")
        return Call(weights, x, y, hy, cy, hx, cx, seed=seed, stream=self.stream)

    def results(self, like: Tensor, stream: StreamLike, loans: list[object], *arrays: Any) -> tuple[Tensor, ...]:
        """Call it once the work is queued."""
        if not isinstance(like, DeviceArray):
            return tuple([array and self.device.as_numpy(array, self.stream) for array in arrays])
        if loans:
            self.device.keep(loans, self.stream)
        if stream is not None:
            for array in filter(None, arrays):
                array._stream_keeper = stream_keeper(stream)
        return arrays
