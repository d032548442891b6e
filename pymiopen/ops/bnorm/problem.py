"""What one batch norm command computes."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pymiopen.ops.base import BaseProblem, Pass, TensorSpec
from pymiopen.ops.bnorm.flags import EPSILON, MOMENTUM
from pymiopen.ops.images import check_size, memory_order
from pymiopen.support import forks
from pymiopen.support.types import Shape, numpy_dtype

SAVED = ("saved_mean", "saved_inv_std")
RUNNING = ("running_mean", "running_var")
NEW_RUNNING = ("new_running_mean", "new_running_var")


def has_two_layouts(channels: int, image: Shape) -> bool:
    """MIOpen tells the layout by the strides. With one channel and one column, it takes any for channels first."""
    return channels > 1 or image[-1] > 1


@dataclass(frozen=True)
class BatchNormProblem(BaseProblem):
    """One call: training or inference, which are both `Pass.FORWARD`, or backward, which is `Pass.BACKWARD_DATA`."""

    operation: ClassVar[str] = "bnorm"

    dtype: str  # of x, y and their gradients. All else is float32
    batch: int
    channels: int
    image: Shape  # height and width, or depth, height and width
    spatial: bool = True  # statistics for each channel; otherwise for each value of an image
    passes: Pass = Pass.FORWARD
    inference: bool = False
    saved: bool = False  # training writes the batch's statistics, or the backward pass takes them
    running: bool = False  # training updates the running statistics, or inference uses them
    channels_last: bool = False
    epsilon: float = EPSILON
    momentum: float = MOMENTUM

    def __post_init__(self) -> None:
        if self.passes not in (Pass.FORWARD, Pass.BACKWARD_DATA):
            raise ValueError("a batch norm runs either its forward pass or its backward pass")
        if self.is_backward and (self.inference or self.running):
            raise ValueError("the backward pass is that of training, and has no running statistics")
        if self.inference and self.saved:
            raise ValueError("inference saves no statistics")
        if self.channels_last and not has_two_layouts(self.channels, self.image):
            raise ValueError("with one channel and one column, channels come first")
        if not self.epsilon >= 0:
            raise ValueError(f"--epsilon must be at least 0, not {self.epsilon}")
        check_size("x", self.shape)

    @property
    def is_backward(self) -> bool:
        return self.passes is Pass.BACKWARD_DATA

    @property
    def uses_batch_statistics(self) -> bool:
        return not (self.inference and self.running)

    @property
    def updates_running(self) -> bool:
        return self.running and not self.inference

    @property
    def shape(self) -> Shape:
        return (self.batch, self.channels, *self.image)

    @property
    def reduced_axes(self) -> tuple[int, ...]:
        """The axes of x that a statistic is taken over."""
        return (0, *range(2, len(self.shape))) if self.spatial else (0,)

    @property
    def count(self) -> int:
        """How many values a statistic is taken over."""
        return math.prod(self.shape[axis] for axis in self.reduced_axes)

    def _parameter(self) -> TensorSpec:
        if self.spatial:
            return TensorSpec((self.channels,), np.dtype(np.float32))
        # It has a value for each one of an image, and lies in memory as an image does.
        order = (*range(1, len(self.image) + 1), 0) if self.channels_last else None
        return TensorSpec((self.channels, *self.image), np.dtype(np.float32), order=order)

    @forks.cached_property
    def tensors(self) -> dict[str, TensorSpec]:
        forward, backward = Pass.FORWARD, Pass.BACKWARD_DATA
        data = TensorSpec(self.shape, numpy_dtype(self.dtype), order=memory_order(len(self.shape), self.channels_last))
        parameter = self._parameter()
        tensors = {
            "x": data._replace(read_by=forward | backward),
            "scale": parameter._replace(read_by=forward | backward),
            "bias": parameter,
            "dy": data._replace(read_by=backward),
            "y": data._replace(written_by=forward),
            "dx": data._replace(written_by=backward),
            "dscale": parameter._replace(written_by=backward),
            "dbias": parameter._replace(written_by=backward),
        }
        if self.running or self.is_backward:  # so that one file can hold a whole training step
            tensors |= dict.fromkeys(RUNNING, parameter)
        if self.updates_running:
            for new, old in zip(NEW_RUNNING, RUNNING, strict=True):
                tensors[new] = parameter._replace(written_by=forward, starts_as=old)
        if self.saved and self.is_backward:
            tensors |= dict.fromkeys(SAVED, parameter._replace(read_by=backward))
        elif self.saved:
            tensors |= dict.fromkeys(SAVED, parameter._replace(written_by=forward))
        return tensors

    def inputs(self, step: Pass) -> tuple[str, ...]:
        """The saved statistics that a backward call takes follow from x, so nobody has to give them."""
        return tuple(name for name in super().inputs(step) if name not in SAVED)

    def flops_of(self, step: Pass) -> int:
        are_given = not self.uses_batch_statistics or (self.is_backward and self.saved)
        for_statistics = 0 if are_given else 3
        for_outputs = 2 if step is Pass.FORWARD else 9
        return (for_statistics + for_outputs) * math.prod(self.shape)
