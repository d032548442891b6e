"""What one activation command computes."""

from dataclasses import dataclass
from typing import ClassVar

from pymiopen.ops.base import BaseProblem, Pass, TensorSpec
from pymiopen.ops.images import check_size
from pymiopen.support import forks
from pymiopen.support.types import FLOAT_FORMATS, Shape, numpy_dtype

# The functions in the order of miopenActivationMode_t, each with the parameters that it uses.
PARAMETERS = {
    "identity": (),
    "sigmoid": (),
    "tanh": ("alpha", "beta"),
    "relu": (),
    "softplus": (),
    "abs": (),
    "power": ("alpha", "beta", "gamma"),
    "clipped_relu": ("alpha",),
    "leaky_relu": ("alpha",),
    "elu": ("alpha",),
    "clamp": ("alpha", "beta"),
}
MODES = tuple(PARAMETERS)
BOTH_PASSES = Pass.FORWARD | Pass.BACKWARD_DATA


@dataclass(frozen=True)
class ActivationProblem(BaseProblem):
    """A parameter that the mode does not use becomes 0, so that two problems that run alike are equal."""

    operation: ClassVar[str] = "activ"

    dtype: str
    shape: Shape  # [N, C, H, W]
    mode: str
    alpha: float = 0.0
    beta: float = 0.0
    gamma: float = 0.0
    passes: Pass = BOTH_PASSES

    def __post_init__(self) -> None:
        check_size("x", self.shape)
        is_limit = self.mode in ("clipped_relu", "clamp")  # a huge one is a way to say that there is none
        for name in "alpha", "beta", "gamma":
            value = getattr(self, name)
            if name not in PARAMETERS[self.mode] or value == 0:  # -0.0 too
                object.__setattr__(self, name, 0.0)
            elif abs(value) > FLOAT_FORMATS[self.dtype].largest and not is_limit:
                raise ValueError(f"--{name} {value:g} is too large for {self.dtype}")

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest y of a clipped ReLU or a clamp. Where they cross, alpha wins."""
        if self.mode == "clipped_relu":
            low, high = min(self.alpha, 0.0), self.alpha
        else:
            low, high = self.alpha, max(self.alpha, self.beta)
        largest = FLOAT_FORMATS[self.dtype].largest
        return min(max(low, -largest), largest), min(max(high, -largest), largest)

    @forks.cached_property
    def tensors(self) -> dict[str, TensorSpec]:
        x = TensorSpec(self.shape, numpy_dtype(self.dtype))
        return {
            "x": x._replace(read_by=BOTH_PASSES),
            "dy": x._replace(read_by=Pass.BACKWARD_DATA),
            "y": x._replace(written_by=Pass.FORWARD),
            "dx": x._replace(written_by=Pass.BACKWARD_DATA),
        }

    def depends_on(self, step: Pass) -> Pass:
        """MIOpen's backward pass takes y."""
        return step | Pass.FORWARD

    def flops_of(self, step: Pass) -> int:
        """One for each value, whatever the function."""
        return self.tensors["x"].size
