"""What one convolution command computes."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pymiopen.ops.base import BaseProblem, Pass, TensorSpec
from pymiopen.ops.images import check_size, memory_order, shape_text
from pymiopen.support import forks
from pymiopen.support.checks import INT_MAX
from pymiopen.support.types import Shape, numpy_dtype

FIRST_SOLUTION = 0  # as `solver`: the first that MIOpen's immediate mode offers


@dataclass(frozen=True)
class ConvProblem(BaseProblem):
    """Each tuple has a value for each spatial axis: height and width, or depth, height and width."""

    operation: ClassVar[str] = "conv"
    only_how: ClassVar[tuple[str, ...]] = ("passes", "solver", "tune", "channels_last")

    dtype: str
    batch: int
    in_channels: int
    out_channels: int
    image: Shape  # of x
    kernel: Shape
    padding: Shape
    stride: Shape
    dilation: Shape
    output_padding: Shape  # only a transposed convolution has any
    groups: int = 1
    transposed: bool = False
    bias: bool = False
    channels_last: bool = False
    passes: Pass = Pass.ALL
    solver: int | str | None = None  # MIOpen's id or name for it. With None, Find chooses
    tune: bool = False

    def __post_init__(self) -> None:
        if self.in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(f"-g {self.groups} must divide both -c {self.in_channels} and -k {self.out_channels}")
        if self.dtype == "int8" and self.passes is not Pass.FORWARD:
            raise ValueError(f"int8 has only a forward pass, so it cannot go with -F {int(self.passes)}")
        if self.dtype == "int8" and (self.bias or self.transposed):
            raise ValueError("int8 cannot go with a bias (-b 1) or with -m trans")
        if any(self.output_padding) and not self.transposed:
            raise ValueError("only a transposed convolution has output padding")
        if any(extra >= stride for extra, stride in zip(self.output_padding, self.stride, strict=True)):
            padding, stride = shape_text(self.output_padding), shape_text(self.stride)
            raise ValueError(f"the output padding, {padding}, must be less than the stride, {stride}")
        self._check_sizes()

    def _check_sizes(self) -> None:
        if min(self.output) < 1 and self.transposed:
            raise ValueError(f"the padding, {shape_text(self.padding)}, leaves nothing of the output")
        if min(self.output) < 1:
            reach, image = shape_text(self.reach), shape_text(self.image)
            raise ValueError(f"the filter spans {reach}, more than the {image} input and its padding")
        if max(self.output) > INT_MAX:
            raise ValueError(f"the output would be {shape_text(self.output)}, and no side may exceed {INT_MAX}")
        for name, shape in self.shapes.items():
            check_size(name, shape)

    @property
    def reach(self) -> Shape:
        """The size of the filter with its dilation."""
        return tuple(dilation * (size - 1) + 1 for size, dilation in zip(self.kernel, self.dilation, strict=True))

    @forks.cached_property
    def output(self) -> Shape:
        """The spatial size of y."""
        axes = zip(self.image, self.reach, self.padding, self.stride, self.output_padding, strict=True)
        if self.transposed:
            return tuple((size - 1) * stride + reach - 2 * pad + extra for size, reach, pad, stride, extra in axes)
        return tuple((size + 2 * pad - reach) // stride + 1 for size, reach, pad, stride, _ in axes)

    @property
    def shapes(self) -> dict[str, Shape]:
        """Of x, w and y. Filters are shaped as in PyTorch."""
        if self.transposed:
            channels = (self.in_channels, self.out_channels // self.groups)
        else:
            channels = (self.out_channels, self.in_channels // self.groups)
        return {
            "x": (self.batch, self.in_channels, *self.image),
            "w": (*channels, *self.kernel),
            "y": (self.batch, self.out_channels, *self.output),
        }

    @forks.cached_property
    def tensors(self) -> dict[str, TensorSpec]:
        dtype = numpy_dtype(self.dtype)
        order = memory_order(len(self.image) + 2, self.channels_last)
        x, w, y = (TensorSpec(shape, dtype, order=order) for shape in self.shapes.values())
        if self.dtype == "int8":
            return {"x": x, "w": w, "y": y._replace(dtype=np.dtype(np.int32), written_by=Pass.FORWARD)}
        tensors = {
            "x": x._replace(read_by=Pass.FORWARD | Pass.BACKWARD_WEIGHTS),
            "w": w._replace(read_by=Pass.FORWARD | Pass.BACKWARD_DATA),
            "dy": y._replace(read_by=Pass.BACKWARD_DATA | Pass.BACKWARD_WEIGHTS),
            "y": y._replace(written_by=Pass.FORWARD),
            "dx": x._replace(written_by=Pass.BACKWARD_DATA),
            "dw": w._replace(written_by=Pass.BACKWARD_WEIGHTS),
        }
        if self.bias:
            tensors["b"] = TensorSpec((self.out_channels,), dtype)
            tensors["db"] = TensorSpec((self.out_channels,), dtype, Pass.BACKWARD_WEIGHTS)
        return tensors

    @property
    def positions(self) -> int:
        """How often each weight is applied to one image."""
        return math.prod(self.image if self.transposed else self.output)

    def flops_of(self, step: Pass) -> int:
        return 2 * self.batch * self.positions * math.prod(self.shapes["w"])
