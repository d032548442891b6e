"""Batch norm through PyTorch. It has no per-activation mode, so there each value of an image becomes a channel."""

from typing import Any

import torch

from pymiopen.backends.torch.base import Tensors, TorchImplementation, TorchPlan
from pymiopen.errors import UnsupportedError
from pymiopen.ops.base import Pass
from pymiopen.ops.bnorm.problem import NEW_RUNNING, RUNNING, BatchNormProblem

# What `torch.batch_norm` calls. It also returns the saved statistics, and the number of the library that it chose.
_batch_norm: Any = torch._batch_norm_impl_index  # noqa: SLF001
_LIBRARIES = ("its own kernel", "cuDNN", "MIOpen")


class _BatchNormPlan(TorchPlan[BatchNormProblem]):
    def _flattened(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        """A view in which an image's values are one axis, in their order in memory."""
        size = self.problem.tensors["scale"].size
        if self.problem.tensors[name].shape == self.problem.shape:
            return tensor.as_strided((self.problem.batch, size), (size, 1))
        return tensor.as_strided((size,), (1,))

    def _forward(self, operands: Tensors) -> Tensors:
        problem = self.problem
        running = map(operands.get, RUNNING if problem.inference else NEW_RUNNING)
        may_use_library = True
        y, mean, inv_std, _, library = _batch_norm(
            operands["x"], operands["scale"], operands["bias"], *running,
            problem.uses_batch_statistics, problem.momentum, problem.epsilon, may_use_library,
        )  # fmt: skip
        return {"y": y, "saved_mean": mean, "saved_inv_std": inv_std, "library": library}

    def prepare(self, tensors: Tensors) -> Tensors:
        operands = dict(tensors)
        if not self.problem.spatial:
            operands = {name: self._flattened(name, tensor) for name, tensor in tensors.items()}
        if not self.problem.is_backward:
            return {"operands": operands}
        # cuDNN's backward pass needs more of the forward pass than its statistics, so that pass has to run.
        operands["bias"] = torch.zeros_like(operands["scale"])
        for name in "x", "scale", "bias":
            operands[name] = operands[name].detach().requires_grad_()
        forward = self._forward(operands)
        return {"operands": operands, "backward": forward["y"].grad_fn, "library": forward["library"]}

    def compute(self, step: Pass, tensors: Tensors) -> Tensors:
        if step is Pass.FORWARD:
            return self._forward(tensors["operands"])
        # Autograd's engine would hand this one call to another thread, which takes longer than a small kernel does.
        with torch.no_grad():
            dx, dscale, dbias = tensors["backward"](tensors["operands"]["dy"])
        return {"dx": dx, "dscale": dscale, "dbias": dbias}

    def finish(self, step: Pass, tensors: Tensors) -> Tensors:
        problem = self.problem
        self._engine = f"PyTorch, {_LIBRARIES[tensors['library']]}"
        if problem.is_backward and not problem.saved:
            self._engine += ", with saved statistics"
        if problem.spatial:
            return {}
        specs = {name: problem.tensors[name] for name in problem.outputs(step) if name not in NEW_RUNNING}
        return {name: tensors[name].contiguous().as_strided(spec.shape, spec.strides) for name, spec in specs.items()}


class TorchBatchNorm(TorchImplementation[BatchNormProblem]):
    def build_plan(self, problem: BatchNormProblem) -> TorchPlan[BatchNormProblem]:
        if problem.updates_running and problem.count == 1:
            raise UnsupportedError("PyTorch has no running variance for a statistic that is taken over one value")
        return _BatchNormPlan(problem, self.device, "PyTorch")
