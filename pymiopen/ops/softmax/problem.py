"""What one softmax command computes."""

import math
from dataclasses import dataclass
from typing import ClassVar

from pymiopen.ops.base import BaseProblem, Pass, TensorSpec
from pymiopen.ops.images import check_size
from pymiopen.support import forks
from pymiopen.support.types import Shape, numpy_dtype

# In the order of MIOpen's numbers for them
ALGORITHMS = ("fast", "accurate", "log")
MODES = ("instance", "channel")
BOTH_PASSES = Pass.FORWARD | Pass.BACKWARD_DATA


@dataclass(frozen=True)
class SoftmaxProblem(BaseProblem):
    """y = alpha * softmax(x) + beta * y_before, and dx = alpha * (the gradient of softmax) + beta * dx_before."""

    operation: ClassVar[str] = "softmax"

    dtype: str
    shape: Shape  # [N, C, H, W]
    algorithm: str = "accurate"
    mode: str = "channel"
    alpha: float = 1.0
    beta: float = 0.0
    passes: Pass = BOTH_PASSES

    def __post_init__(self) -> None:
        check_size("x", self.shape)

    @property
    def axes(self) -> tuple[int, ...]:
        """Those over which the probabilities sum to 1."""
        return (1,) if self.mode == "channel" else (1, 2, 3)

    @property
    def width(self) -> int:
        """How many probabilities sum to 1."""
        return math.prod(self.shape[axis] for axis in self.axes)

    @property
    def is_scaled(self) -> bool:
        """If so, y is not the plain softmax that a library's backward pass needs."""
        return self.alpha != 1 or self.beta != 0

    @forks.cached_property
    def tensors(self) -> dict[str, TensorSpec]:
        x = TensorSpec(self.shape, numpy_dtype(self.dtype))
        dy = x._replace(read_by=Pass.BACKWARD_DATA)
        y = x._replace(written_by=Pass.FORWARD)
        dx = x._replace(written_by=Pass.BACKWARD_DATA)
        if not self.beta:
            return {"x": x, "dy": dy, "y": y, "dx": dx}
        y, dx = y._replace(starts_as="y_before"), dx._replace(starts_as="dx_before")
        return {"x": x, "dy": dy, "y_before": x, "dx_before": dy, "y": y, "dx": dx}

    def depends_on(self, step: Pass) -> Pass:
        return step | Pass.FORWARD

    def flops_of(self, step: Pass) -> int:
        flops_a_value = 5 if step is Pass.FORWARD else 4
        return flops_a_value * math.prod(self.shape)
