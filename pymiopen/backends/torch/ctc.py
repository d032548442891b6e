"""The CTC loss through PyTorch.

What PyTorch gives as the gradient of its log probabilities is really that of the logits behind them: each class's
probability, less its share of the paths. That is dx with the softmax layer, and dx without it follows from it.
"""

from typing import Any

import torch

from pymiopen.backends.torch.base import Tensors, TorchImplementation, TorchPlan
from pymiopen.errors import UnsupportedError
from pymiopen.ops.base import Pass
from pymiopen.ops.ctc.problem import CtcProblem
from pymiopen.support.types import Array

_LARGEST_LOGARITHM = 70  # beyond this, a probability or its share is out of float32's range


class _CtcPlan(TorchPlan[CtcProblem]):
    def prepare(self, tensors: Tensors) -> Tensors:
        problem, x = self.problem, tensors["x"]
        steps = torch.arange(len(x), device=x.device)
        is_padding = steps[:, None, None] >= torch.tensor(problem.input_lengths, device=x.device)[:, None]
        # PyTorch offers a call to the vendor's library only if its labels are int32 on the host. Those libraries apply
        # a softmax of their own, which would change an x that is not normalised, and MIOpen needs labels.
        suits_a_library = problem.apply_softmax and 0 not in problem.label_lengths
        labels = tensors["labels"].cpu() if suits_a_library else tensors["labels"].long()
        return {"labels": labels, "is_padding": is_padding, "ones": x.new_ones(problem.batch)}

    def compute(self, step: Pass, tensors: Tensors) -> Tensors:
        problem, x = self.problem, tensors["x"]
        log_probabilities = (x.log_softmax(2) if problem.apply_softmax else x.detach()).requires_grad_()
        loss = torch.ctc_loss(
            log_probabilities,
            tensors["labels"],
            problem.input_lengths,
            problem.label_lengths,
            problem.blank,
            reduction=0,
        )
        (dx,) = torch.autograd.grad(loss, log_probabilities, tensors["ones"])
        return {"loss": loss.detach(), "dx": dx}

    def finish(self, step: Pass, tensors: Tensors) -> Tensors:
        if self.problem.apply_softmax:
            return {}
        return {"dx": (tensors["dx"] / tensors["x"].exp() - 1).masked_fill_(tensors["is_padding"], 0)}


class TorchCtc(TorchImplementation[CtcProblem]):
    def build_plan(self, problem: CtcProblem) -> TorchPlan[CtcProblem]:
        return _CtcPlan(problem, self.device, "PyTorch")

    def load(self, problem: CtcProblem, name: str, array: Array) -> Any:
        if name == "x" and not problem.apply_softmax:
            for sequence, steps in enumerate(problem.input_lengths):
                if abs(array[:steps, sequence]).max() > _LARGEST_LOGARITHM:
                    raise UnsupportedError(
                        f"with -m 0, PyTorch's gradient is of use only for x within {_LARGEST_LOGARITHM} of 0, "
                        f"and sequence {sequence} goes further"
                    )
        return super().load(problem, name, array)
