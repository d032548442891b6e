"""From a caller's arguments to a problem, and to arrays that a back end can take."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from pymiopen.devices import dlpack
from pymiopen.devices.array import DeviceArray
from pymiopen.devices.base import Device, StreamLike
from pymiopen.devices.host import numpy_view
from pymiopen.ops.rnn.problem import Batch, Layout, Network, Problem
from pymiopen.support.checks import converted
from pymiopen.support.types import Shape

Tensor = Any  # a DeviceArray, an array with DLPack, or anything that NumPy can read as an array of numbers
Lengths = tuple[int, ...] | None


def _batch_of(shape: Shape, lengths: Lengths, batch_first: bool) -> Batch:
    if len(shape) == 2 and lengths is not None and not batch_first:
        return Batch.from_lengths(lengths, max([1, *lengths]))
    if len(shape) != 3:
        form = "[batch, steps, input]" if batch_first else "[steps, batch, input], or [rows, input] with lengths"
        raise ValueError(f"x must be {form}, not shape {shape}")
    if batch_first:
        size, steps, _ = shape
    else:
        steps, size, _ = shape
    if lengths is None:
        return Batch.uniform(size, steps, Layout.BATCH_FIRST if batch_first else Layout.PACKED)
    if len(lengths) != size:
        raise ValueError(f"lengths has {len(lengths)} values, but x has {size} sequences")
    if not all(0 <= length <= steps for length in lengths):
        raise ValueError(f"lengths must be between 0 and the {steps} steps of x, not {min(lengths)} to {max(lengths)}")
    return Batch.from_lengths(lengths, steps, Layout.BATCH_FIRST if batch_first else Layout.PADDED)


def problem_of(
    network: Network, shape: Shape, lengths: Lengths, batch_first: bool, training: bool, seed: int = 0
) -> Problem:
    """The problem of a call whose `x` has that shape."""
    batch = _batch_of(shape, lengths, batch_first)
    expected = batch.shape(network.input_size) if len(shape) == 2 else (*shape[:2], network.input_size)
    if shape != expected:
        raise ValueError(f"x must have shape {expected}, not {shape}")
    sequence_api = lengths is not None or batch_first
    return Problem(network, batch, sequence_api, inference=not training, dropout_seed=seed)


def as_lengths(lengths: Iterable[int] | None) -> Lengths:
    if lengths is None:
        return None
    try:
        return tuple(map(operator.index, lengths.tolist() if hasattr(lengths, "tolist") else lengths))
    except TypeError:
        raise TypeError("lengths must be a flat sequence of integers") from None


def imported(name: str, value: Tensor, device: Device | None = None, stream: StreamLike = None) -> Tensor:
    """A DLPack array as a NumPy array if it is on the host, and else as a DeviceArray. Anything else stays as it is.

    One that is on a GPU must be on `device`, if that is given.
    """
    if isinstance(value, np.ndarray | DeviceArray) or not hasattr(value, "__dlpack__"):
        return value
    kind, index = dlpack.place_of(value)
    if kind == dlpack.CPU:
        return numpy_view(DeviceArray.from_dlpack(value))
    if device is not None and (kind, index) != (device.dlpack_type, device.index):
        ours = dlpack.place_name(device.dlpack_type, device.index)
        raise ValueError(f"{name} is on {dlpack.place_name(kind, index)}, but this RNN is on {ours}")
    return DeviceArray.from_dlpack(value, stream)


def shape_of(x: Tensor) -> Shape:
    if not hasattr(x, "shape"):
        x = imported("x", x)
    if not hasattr(x, "shape"):  # nested lists
        x = converted("x", x, np.dtype(np.float64))
    return tuple(x.shape)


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
