"""miopenSoftmaxForward_V2 and miopenSoftmaxBackward_V2."""

import math
import numbers
from collections.abc import Sequence

from numpy.typing import DTypeLike

from pymiopen.devices.array import DeviceArray
from pymiopen.libraries.miopen import load_library
from pymiopen.native.handle import Handle
from pymiopen.native.tensors import TensorDescriptor, array_pointer, pointer_of
from pymiopen.ops.softmax.flags import DTYPES
from pymiopen.ops.softmax.problem import ALGORITHMS, MODES
from pymiopen.support.checks import INT_MAX, checked_int
from pymiopen.support.resource import Resource
from pymiopen.support.types import FLOAT_FORMATS, Shape, numpy_dtype

# The kernel multiplies an image's number by the width as signed 24-bit integers, and then writes where that points.
_MOST_WIDTH = 2**23 - 1
_MOST_IMAGES = 2**23 - 256  # its last work group counts up to 255 images too far


def limit_exceeded(shape: Shape, mode: str) -> str:
    """Why MIOpen cannot run a softmax of that shape. Empty if it can."""
    images, size = shape[0], math.prod(shape)
    width = shape[1] if mode == "channel" else size // images
    if size > INT_MAX:
        return f"MIOpen's softmax can index {INT_MAX:,} elements, not {size:,}"
    if images > _MOST_IMAGES:
        return f"MIOpen's softmax can index {_MOST_IMAGES:,} images, not {images:,}"
    if images > 1 and width > _MOST_WIDTH:
        return f"in a batch, MIOpen's softmax can normalise {_MOST_WIDTH:,} values together, not {width:,}"
    return ""


def _number_of(name: str, value: str, allowed: Sequence[str]) -> int:
    if value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
    return allowed.index(value)


def _four_axes(shape: Shape) -> Shape:
    """MIOpen reads four lengths, whatever the rank. Both modes treat the axes after the channels alike."""
    batch, channels, *others = shape
    height, *rest = others or [1]
    return batch, channels, height, math.prod(rest)


class Softmax(Resource):
    """Softmax over contiguous arrays of one shape, [N, C, ...], and type.

    `mode` "channel" normalises over axis 1, and "instance" over all axes but the first. `algorithm` is "accurate",
    "fast", which overflows on large values, or "log". Each pass stores alpha * result + beta * (the output before).
    Calls are queued on the handle's stream. `pointer` is the arrays' tensor descriptor.
    """

    def __init__(
        self,
        handle: Handle,
        shape: Sequence[int],
        dtype: DTypeLike = "float32",
        algorithm: str = "accurate",
        mode: str = "channel",
    ) -> None:
        self._library = load_library()
        self._handle = pointer_of("handle", handle, Handle)
        self.device = handle.device
        self._dtype = numpy_dtype(dtype)
        self._settings = _number_of("algorithm", algorithm, ALGORITHMS), _number_of("mode", mode, MODES)
        sizes = tuple(checked_int("a tensor's size", size) for size in shape)
        self._size = math.prod(sizes)
        if self._dtype.name not in DTYPES.values():
            raise TypeError(f"MIOpen's softmax takes {' or '.join(DTYPES.values())}, not {self._dtype}")
        if len(sizes) < 2:
            raise ValueError(f"shape must start with a batch size and a number of channels, but it is {sizes}")
        if reason := limit_exceeded(sizes, mode):
            raise ValueError(reason)
        self._largest_factor = FLOAT_FORMATS[self._dtype.name].largest
        # No descriptor is taken from the caller: MIOpen would read any dense layout, such as NHWC, as NCHW.
        with TensorDescriptor(_four_axes(sizes), self._dtype) as desc:
            super().__init__(desc.pointer, parents=[desc, handle])

    def _factor(self, name: str, value: float) -> float:
        if not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number, not {value!r}")
        if not abs(value) <= self._largest_factor:
            raise ValueError(f"{name} must be finite in {self._dtype}, not {value}")
        return float(value)

    def _tensor(self, name: str, array: DeviceArray) -> tuple[int, int]:
        return self.pointer, array_pointer(name, array, self._size, self._dtype, self.device)

    def forward(self, x: DeviceArray, y: DeviceArray, alpha: float = 1.0, beta: float = 0.0) -> None:
        self.device.activate()
        self._library.miopenSoftmaxForward_V2(
            self._handle, self._factor("alpha", alpha), *self._tensor("x", x),
            self._factor("beta", beta), *self._tensor("y", y), *self._settings,
        )  # fmt: skip

    def backward(self, y: DeviceArray, dy: DeviceArray, dx: DeviceArray, alpha: float = 1.0, beta: float = 0.0) -> None:
        """`y` must come from a forward pass with alpha 1 and beta 0."""
        self.device.activate()
        self._library.miopenSoftmaxBackward_V2(
            self._handle, self._factor("alpha", alpha), *self._tensor("y", y), *self._tensor("dy", dy),
            self._factor("beta", beta), *self._tensor("dx", dx), *self._settings,
        )  # fmt: skip
