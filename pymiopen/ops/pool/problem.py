"""What one pooling command computes."""

import math
from dataclasses import dataclass
from typing import ClassVar

from pymiopen.ops.base import BaseProblem, Pass, TensorSpec
from pymiopen.ops.images import check_size, memory_order, shape_text
from pymiopen.ops.windows import Geometry, Window
from pymiopen.support import forks
from pymiopen.support.checks import INT_MAX
from pymiopen.support.types import Shape, numpy_dtype

MODES = ("max", "avg", "avg_in")  # in the order of miopenPoolingMode_t
INDEX_BITS = (8, 16, 32, 64)  # in the order of miopenIndexType_t
BOTH_PASSES = Pass.FORWARD | Pass.BACKWARD_DATA
_MOST_OVERHANG = 4096  # of a window over its input. The reference takes time for each tap, even one that reads nothing


def usual_output(image: Shape, window: Shape, padding: Shape, stride: Shape) -> Shape:
    """As in MIOpen, a window that is larger than the padded input gives one output."""
    axes = zip(image, window, padding, stride, strict=True)
    return tuple(max((size + 2 * pad - taps) // step + 1, 1) for size, taps, pad, step in axes)


def check_windows(image: Shape, window: Shape, padding: Shape, stride: Shape, output: Shape) -> None:
    """A window without any input has no maximum and no mean."""
    if any(pad >= taps for pad, taps in zip(padding, window, strict=True)):
        raise ValueError(f"the padding, {shape_text(padding)}, must be less than the window, {shape_text(window)}")
    if not 1 <= min(output) <= max(output) <= INT_MAX:
        raise ValueError(f"the output would be {shape_text(output)}, and each side must be from 1 to {INT_MAX}")
    axes = zip(image, padding, stride, output, strict=True)
    if any((count - 1) * step - pad >= size for size, pad, step, count in axes):
        raise ValueError(f"an output of {shape_text(output)} needs windows that miss the {shape_text(image)} input")


def least_index_bits(counted: Shape) -> int:
    """For indices into a window or an image of that shape. MIOpen keeps a type's largest value to mean "none"."""
    return next((bits for bits in INDEX_BITS if math.prod(counted) < 2**bits - 1), INDEX_BITS[-1])


@dataclass(frozen=True)
class PoolProblem(BaseProblem):
    """Each tuple has a value for each spatial axis: height and width, or depth, height and width."""

    operation: ClassVar[str] = "pool"

    dtype: str
    batch: int
    channels: int
    image: Shape  # of x
    window: Shape
    padding: Shape
    stride: Shape
    extra_output: Shape  # how much larger y is than `usual_output`. It may be negative
    mode: str = "max"
    channels_last: bool = False
    image_indices: bool = False  # whether max pooling's indices count within the image, and not the window
    index_bits: int = 8  # raised to `needed_index_bits`
    passes: Pass = BOTH_PASSES

    def __post_init__(self) -> None:
        if any(taps > size + _MOST_OVERHANG for taps, size in zip(self.window, self.image, strict=True)):
            raise ValueError(
                f"the window, {shape_text(self.window)}, is far larger than the {shape_text(self.image)} input"
            )
        check_windows(self.image, self.window, self.padding, self.stride, self.output)
        for name in "x", "y":
            check_size(name, self.shapes[name])
        self._settle_what_makes_no_difference()

    def _settle_what_makes_no_difference(self) -> None:
        """So that two problems that run alike are equal."""
        is_max, is_3d = self.mode == "max", len(self.image) == 3
        layouts_differ = self.channels > 1 and math.prod(self.image) > 1
        object.__setattr__(self, "channels_last", self.channels_last and layouts_differ)
        object.__setattr__(self, "image_indices", is_3d or (is_max and self.image_indices))
        object.__setattr__(self, "index_bits", max(self.index_bits, self.needed_index_bits) if is_max else 8)

    @property
    def needed_index_bits(self) -> int:
        if self.mode != "max":
            return 8
        return least_index_bits(self.image if self.image_indices else self.window)

    @forks.cached_property
    def output(self) -> Shape:
        """The spatial size of y."""
        usual = usual_output(self.image, self.window, self.padding, self.stride)
        return tuple(size + extra for size, extra in zip(usual, self.extra_output, strict=True))

    @property
    def shapes(self) -> dict[str, Shape]:
        return {"x": (self.batch, self.channels, *self.image), "y": (self.batch, self.channels, *self.output)}

    @property
    def geometry(self) -> Geometry:
        axes = zip(self.image, self.output, self.window, self.padding, self.stride, strict=True)
        return Geometry(tuple(Window(size, count, taps, pad, step, 1) for size, count, taps, pad, step in axes))

    @property
    def overlap(self) -> int:
        """The most windows that share one input."""
        axes = zip(self.window, self.stride, self.output, strict=True)
        return math.prod(min(math.ceil(taps / step), count) for taps, step, count in axes)

    @property
    def ceil_mode(self) -> bool | None:
        """The `ceil_mode` with which PyTorch has these windows. None if neither will do."""
        windows = self.geometry.windows
        if any(2 * window.padding > window.taps or window.taps > window.inputs for window in windows):
            return None
        if not any(self.extra_output):
            return False
        for window in windows:
            rounded_up = math.ceil((window.inputs + 2 * window.padding - window.taps) / window.stride) + 1
            with_an_input = math.ceil((window.inputs + window.padding) / window.stride)
            if window.outputs != min(rounded_up, with_an_input):
                return None
        return True

    @forks.cached_property
    def tensors(self) -> dict[str, TensorSpec]:
        order = memory_order(len(self.image) + 2, self.channels_last)
        x, y = (TensorSpec(shape, numpy_dtype(self.dtype), order=order) for shape in self.shapes.values())
        return {
            "x": x,
            "dy": y._replace(read_by=Pass.BACKWARD_DATA),
            "y": y._replace(written_by=Pass.FORWARD),
            "dx": x._replace(written_by=Pass.BACKWARD_DATA),
        }

    def depends_on(self, step: Pass) -> Pass:
        return step | Pass.FORWARD

    def flops_of(self, step: Pass) -> int:
        """One comparison or addition for each tap of each window."""
        return math.prod(self.shapes["y"]) * math.prod(map(min, self.window, self.image))
