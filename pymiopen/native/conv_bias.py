"""A convolution's bias: adding it, and its gradient."""

import math

from pymiopen.errors import UnsupportedError
from pymiopen.libraries.miopen import load_library
from pymiopen.native.conv_pass import HeldHandle
from pymiopen.native.tensors import ONE, ZERO, TensorDescriptor
from pymiopen.support.checks import INT_MAX
from pymiopen.support.types import Shape, numpy_dtype

_MOST_GRADIENT_FACTOR = 2**24 - 1  # the gradient's kernel multiplies with mul24
_VALUES_A_READ = 4  # in that kernel


class Bias:
    """For a packed y of that shape. `add` and `gradient` take addresses.

    The gradient's kernel takes every tensor for NCHW, whatever its strides. So y is always described as
    [rows, channels, 1, pixels]. With channels last, each pixel is a row of its own.
    """

    def __init__(self, shape: Shape, dtype: str, channels_last: bool) -> None:
        if dtype not in ("float32", "float16"):
            raise UnsupportedError(f"MIOpen's bias calls take only float32 and float16, not {dtype}")
        self._library = load_library()
        self._rows, self._channels, self._pixels = shape[0], shape[1], math.prod(shape[2:])
        if channels_last:
            self._rows, self._pixels = self._rows * self._pixels, 1
        self._row_size = self._channels * self._pixels
        self._dtype = numpy_dtype(dtype)
        self._bias = TensorDescriptor((1, self._channels, 1, 1), dtype)
        # MIOpen's kernels index y with 32 bits, so a larger one is taken in parts.
        if self._row_size > INT_MAX:
            raise UnsupportedError(f"MIOpen cannot add a bias to an image of more than {INT_MAX:,} values")
        most_rows = INT_MAX // self._row_size
        self._parts = {
            start: TensorDescriptor((min(most_rows, self._rows - start), self._channels, 1, self._pixels), dtype)
            for start in range(0, self._rows, most_rows)
        }

    def add(self, handle: HeldHandle, b: int, y: int) -> None:
        """MIOpen adds to y, although beta is zero."""
        handle.device.activate()
        for start, part in self._parts.items():
            address = y + start * self._row_size * self._dtype.itemsize
            self._library.miopenConvolutionForwardBias(
                handle.pointer, ONE, self._bias.pointer, b, ZERO, part.pointer, address
            )

    def check_gradient(self) -> None:
        """Raises UnsupportedError where the kernel's integers would overflow."""
        reads = math.ceil(self._pixels / _VALUES_A_READ)
        if len(self._parts) > 1 or max(self._rows, reads) > _MOST_GRADIENT_FACTOR:
            raise UnsupportedError("dy is too large for MIOpen's bias gradient, whose indices would overflow")

    def gradient(self, handle: HeldHandle, dy: int, db: int) -> None:
        self.check_gradient()
        handle.device.activate()
        self._library.miopenConvolutionBackwardBias(
            handle.pointer, ONE, self._parts[0].pointer, dy, ZERO, self._bias.pointer, db
        )
