"""Softmax through PyTorch. It always subtracts the maximum, so the fast algorithm is the accurate one."""

import torch

from pymiopen.backends.torch.base import Tensors, TorchImplementation, TorchPlan
from pymiopen.ops.base import Pass
from pymiopen.ops.softmax.problem import SoftmaxProblem

# What autograd calls for each. It has no public name.
_GRADIENT = torch.ops.aten._softmax_backward_data.default  # noqa: SLF001
_LOG_GRADIENT = torch.ops.aten._log_softmax_backward_data.default  # noqa: SLF001


class _SoftmaxPlan(TorchPlan[SoftmaxProblem]):
    def _vectors(self, tensor: torch.Tensor) -> torch.Tensor:
        """A view in which axis 1 is the one to normalise. PyTorch is fastest when that is the last."""
        shape = self.problem.shape
        is_flat = self.problem.width * shape[0] == tensor.numel()
        return tensor.view(shape[0], -1) if is_flat else tensor

    def _plain_y(self, x: torch.Tensor) -> torch.Tensor:
        return x.log_softmax(1) if self.problem.algorithm == "log" else x.softmax(1)

    def _scaled(self, result: torch.Tensor, before: torch.Tensor) -> torch.Tensor:
        alpha, beta = self.problem.alpha, self.problem.beta
        if alpha != 1:
            result.mul_(alpha)
        return result.add_(before, alpha=beta) if beta else result

    def prepare(self, tensors: Tensors) -> Tensors:
        prepared = {f"{name}_vectors": self._vectors(tensor) for name, tensor in tensors.items()}
        if self.problem.is_scaled and "dy" in tensors:
            prepared["plain_y"] = self._plain_y(prepared["x_vectors"])
        return prepared

    def compute(self, step: Pass, tensors: Tensors) -> Tensors:
        if step is Pass.FORWARD:
            return {"y": self._scaled(self._plain_y(tensors["x_vectors"]), tensors["y_vectors"])}
        y = tensors["plain_y" if self.problem.is_scaled else "y"]
        gradient = _LOG_GRADIENT if self.problem.algorithm == "log" else _GRADIENT
        return {"dx": self._scaled(gradient(tensors["dy_vectors"], y, 1, y.dtype), tensors["dx_vectors"])}

    def finish(self, step: Pass, tensors: Tensors) -> Tensors:
        return {name: tensors[name].view(self.problem.shape) for name in self.problem.outputs(step)}


class TorchSoftmax(TorchImplementation[SoftmaxProblem]):
    def build_plan(self, problem: SoftmaxProblem) -> TorchPlan[SoftmaxProblem]:
        engine = "PyTorch, scaled in further kernels" if problem.is_scaled else "PyTorch"
        return _SoftmaxPlan(problem, self.device, engine)
