"""What one CTC command computes."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pymiopen.ops.base import BaseProblem, Pass, TensorSpec
from pymiopen.ops.images import check_size
from pymiopen.support import forks
from pymiopen.support.types import Shape

_FLOPS_A_STATE = 24  # two sweeps, each of which adds three probabilities as logarithms
_FLOPS_A_CLASS = 8


@dataclass(frozen=True)
class CtcProblem(BaseProblem):
    """The one pass gives each sequence's loss, and its gradient.

    With `apply_softmax`, x holds logits and dx is the gradient with respect to them. Without, x holds log probabilities
    and dx is the gradient with respect to the probabilities.
    """

    operation: ClassVar[str] = "ctc"

    input_lengths: tuple[int, ...]
    label_lengths: tuple[int, ...]
    classes: int  # with the blank
    blank: int = 0
    apply_softmax: bool = True
    passes: Pass = Pass.FORWARD

    def __post_init__(self) -> None:
        if not 0 <= self.blank < self.classes:
            raise ValueError(f"the blank must be between 0 and {self.classes - 1}, not {self.blank}")
        for index, (steps, labels) in enumerate(zip(self.input_lengths, self.label_lengths, strict=True)):
            if labels > steps:
                raise ValueError(f"sequence {index} has {labels} labels (-l), but only {steps} steps (-k)")
            if self.classes == 2 and 2 * labels - 1 > steps:
                raise ValueError(
                    f"with -c 1 every label is a repeat and needs a blank before it, so the {labels} labels of "
                    f"sequence {index} need {2 * labels - 1} steps (-k), not {steps}"
                )
        check_size("x", self.shape)
        check_size("the table of steps and labels", (self.states,))

    @property
    def dtype(self) -> str:
        return "float32"

    @property
    def batch(self) -> int:
        return len(self.input_lengths)

    @forks.cached_property
    def shape(self) -> Shape:
        """Of x and dx: [steps, sequences, classes]."""
        return max(self.input_lengths), self.batch, self.classes

    @forks.cached_property
    def states(self) -> int:
        """Over all steps of all sequences. A path is at a label, or at a blank before, between or after them."""
        lengths = zip(self.input_lengths, self.label_lengths, strict=True)
        return sum(steps * (2 * labels + 1) for steps, labels in lengths)

    @forks.cached_property
    def tensors(self) -> dict[str, TensorSpec]:
        float32 = np.dtype(np.float32)
        return {
            "x": TensorSpec(self.shape, float32),
            "labels": TensorSpec((sum(self.label_lengths),), np.dtype(np.int32)),  # one sequence after another
            "loss": TensorSpec((self.batch,), float32, Pass.FORWARD),
            "dx": TensorSpec(self.shape, float32, Pass.FORWARD),
        }

    def flops_of(self, step: Pass) -> int:
        return _FLOPS_A_STATE * self.states + _FLOPS_A_CLASS * sum(self.input_lengths) * self.classes
