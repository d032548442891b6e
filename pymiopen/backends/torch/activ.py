"""Activation functions through PyTorch. The backward kernels are called directly, so that autograd is not timed."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pymiopen.backends.torch.base import Tensors, TorchImplementation, TorchPlan
from pymiopen.backends.torch.device import TorchDevice
from pymiopen.ops.activ.problem import ActivationProblem
from pymiopen.ops.base import Pass

_aten = torch.ops.aten
_SOFTPLUS_DEFAULTS = (1, 20)  # its beta, and the x from which it is x itself


class _Function(NamedTuple):
    forward: Callable[[Tensor], Tensor]
    backward: Callable[[Tensor, Tensor, Tensor], Tensor]  # of x, y and dy
    is_one_kernel: bool = True


def _tanh(alpha: float, beta: float) -> _Function:
    if alpha == beta == 1:
        return _Function(torch.tanh, lambda x, y, dy: _aten.tanh_backward(dy, y))
    return _Function(
        lambda x: torch.tanh(x * alpha) * beta,
        lambda x, y, dy: _aten.tanh_backward(dy * (alpha * beta), y / (beta or 1)),
        is_one_kernel=False,
    )


def _real_power(base: Tensor, exponent: float) -> Tensor:
    """0 where it has no real value."""
    power = base.pow(exponent)
    if not float(exponent).is_integer():
        return power.where(base > 0, 0)
    return power.where(base != 0, 0) if exponent < 0 else power


def _power(alpha: float, beta: float, gamma: float) -> _Function:
    return _Function(
        lambda x: _real_power(x * beta + alpha, gamma),
        lambda x, y, dy: _real_power(x * beta + alpha, gamma - 1) * (beta * gamma) * dy,
        is_one_kernel=False,
    )


def _clamp(low: float, high: float) -> _Function:
    return _Function(lambda x: x.clamp(low, high), lambda x, y, dy: _aten.hardtanh_backward(dy, x, low, high))


def _function(problem: ActivationProblem) -> _Function:
    alpha = problem.alpha
    functions = {
        "identity": _Function(torch.clone, lambda x, y, dy: dy.clone()),
        "sigmoid": _Function(torch.sigmoid, lambda x, y, dy: _aten.sigmoid_backward(dy, y)),
        "tanh": _tanh(alpha, problem.beta),
        "relu": _Function(torch.relu, lambda x, y, dy: _aten.threshold_backward(dy, y, 0)),
        "softplus": _Function(
            functional.softplus, lambda x, y, dy: _aten.softplus_backward(dy, x, *_SOFTPLUS_DEFAULTS)
        ),
        "abs": _Function(torch.abs, lambda x, y, dy: dy * x.sign(), is_one_kernel=False),
        "power": _power(alpha, problem.beta, problem.gamma),
        "clipped_relu": _clamp(*problem.limits),
        "leaky_relu": _Function(
            lambda x: functional.leaky_relu(x, alpha), lambda x, y, dy: _aten.leaky_relu_backward(dy, x, alpha, False)
        ),
        "elu": _Function(
            lambda x: functional.elu(x, alpha), lambda x, y, dy: _aten.elu_backward(dy, alpha, 1, 1, False, x)
        ),
        "clamp": _clamp(*problem.limits),
    }
    return functions[problem.mode]


class _ActivationPlan(TorchPlan[ActivationProblem]):
    def __init__(self, problem: ActivationProblem, device: TorchDevice) -> None:
        self._function = _function(problem)
        kernels = "its own kernel" if self._function.is_one_kernel else "several kernels"
        super().__init__(problem, device, f"PyTorch, {kernels}")

    def compute(self, step: Pass, tensors: Tensors) -> Tensors:
        if step is Pass.FORWARD:
            return {"y": self._function.forward(tensors["x"])}
        return {"dx": self._function.backward(tensors["x"], tensors["y"], tensors["dy"])}


class TorchActivation(TorchImplementation[ActivationProblem]):
    def build_plan(self, problem: ActivationProblem) -> TorchPlan[ActivationProblem]:
        return _ActivationPlan(problem, self.device)
