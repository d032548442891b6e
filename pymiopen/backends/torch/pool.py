"""Pooling through PyTorch. The backward kernels are called directly, so that autograd is not timed."""

import math

import torch
from torch.nn import functional

from pymiopen.backends.torch.base import Tensors, TorchImplementation, TorchPlan
from pymiopen.backends.torch.device import TorchDevice
from pymiopen.ops.base import Pass
from pymiopen.ops.pool.problem import PoolProblem


def _margins(problem: PoolProblem) -> list[int]:
    """For `functional.pad`: how far the windows reach past each end of x, last axis first. It may be negative."""
    margins = []
    for window in reversed(problem.geometry.windows):
        covered = (window.outputs - 1) * window.stride + window.taps
        margins += [window.padding, covered - window.padding - window.inputs]
    return margins


class _PoolPlan(TorchPlan[PoolProblem]):
    def __init__(self, problem: PoolProblem, device: TorchDevice, ceil_mode: bool, padding: tuple[int, ...]) -> None:
        super().__init__(problem, device, "PyTorch, its own kernel")
        dimensions = len(problem.image)
        self._settings: tuple[object, ...] = (problem.window, problem.stride, padding)
        if problem.mode == "max":
            name = f"max_pool{dimensions}d_with_indices"
            self._settings += ((1,) * dimensions, ceil_mode)
        else:
            name = f"avg_pool{dimensions}d"
            # PyTorch's own way to count the padding leaves out what lies beyond it.
            divisor = math.prod(problem.window) if problem.mode == "avg_in" else None
            self._settings += (ceil_mode, False, divisor)
        self._forward = getattr(torch.ops.aten, name).default
        self._backward = getattr(torch.ops.aten, f"{name}_backward").default

    def compute(self, step: Pass, tensors: Tensors) -> Tensors:
        x = tensors["x"]
        if self.problem.mode != "max":
            if step is Pass.FORWARD:
                return {"y": self._forward(x, *self._settings)}
            return {"dx": self._backward(tensors["dy"], x, *self._settings)}
        if step is Pass.FORWARD:
            y, indices = self._forward(x, *self._settings)
            return {"y": y, "indices": indices}
        return {"dx": self._backward(tensors["dy"], x, *self._settings, tensors["indices"])}


class _PaddedPoolPlan(_PoolPlan):
    """For windows that PyTorch's padding cannot give. It pools a padded or cropped copy of x."""

    def __init__(self, problem: PoolProblem, device: TorchDevice) -> None:
        super().__init__(problem, device, False, (0,) * len(problem.image))
        self._engine = "PyTorch, on a padded copy"
        self._margins = _margins(problem)
        self._fill = -math.inf if problem.mode == "max" else 0.0

    def prepare(self, tensors: Tensors) -> Tensors:
        """PyTorch takes the copy's padding for inputs, so a mean must be divided by the share that really are."""
        if self.problem.mode != "avg":
            return {}
        ones = torch.ones((1, 1, *self.problem.image), device=self.device.place)
        return {"share": self._forward(functional.pad(ones, self._margins), *self._settings)}

    def compute(self, step: Pass, tensors: Tensors) -> Tensors:
        share = tensors.get("share")
        if step is Pass.FORWARD:
            padded = functional.pad(tensors["x"], self._margins, value=self._fill)
            results = super().compute(step, {"x": padded}) | {"padded": padded}
            if share is not None:
                results["y"] /= share
            return results
        dy = tensors["dy"] if share is None else (tensors["dy"] / share).to(tensors["dy"].dtype)
        dx = super().compute(step, tensors | {"x": tensors["padded"], "dy": dy})["dx"]
        return {"dx": functional.pad(dx, [-margin for margin in self._margins])}


class TorchPool(TorchImplementation[PoolProblem]):
    def build_plan(self, problem: PoolProblem) -> TorchPlan[PoolProblem]:
        if problem.ceil_mode is None:
            return _PaddedPoolPlan(problem, self.device)
        return _PoolPlan(problem, self.device, problem.ceil_mode, problem.padding)
