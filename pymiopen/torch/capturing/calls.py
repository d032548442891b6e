"""One call of a module, as commands and as a case."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from pymiopen.ops.base import PASS_NAMES, BaseProblem, Pass
from pymiopen.support.types import DTYPES, Array, numpy_dtype

Tensors = dict[str, Tensor]  # by their names in a case. A gradient has its tensor's name after a "d"
Parameter = Callable[[str], Tensor | None]  # gives the value that a call used, by the module's name for it


class NoCommandError(Exception):
    """No command computes what the module does. The message says why."""


def dtype_name(tensor: Tensor) -> str:
    name = str(tensor.dtype).removeprefix("torch.")
    if name not in DTYPES:
        raise NoCommandError(f"MIOpen has no {name}")
    return name


def given(**tensors: Tensor | None) -> Tensors:
    return {name: tensor for name, tensor in tensors.items() if tensor is not None}


def as_array(tensor: Tensor, dtype: str) -> Array:
    """Rounded to that type, as autocast does with a module's inputs."""
    on_host = tensor.detach().to("cpu", getattr(torch, dtype)).contiguous()
    if dtype == "bfloat16":  # which `numpy()` refuses
        on_host = on_host.view(torch.int16)
    return on_host.numpy().view(numpy_dtype(dtype))


class Call(ABC):
    """It keeps no tensor, since it lives in the autograd graph."""

    may_use_tf32 = False  # although its command cannot say so

    @abstractmethod
    def problem(self, passes: Pass) -> BaseProblem:
        """Exactly what the module computed."""

    def logged(self, passes: Pass) -> list[BaseProblem]:
        """The commands that PyTorch on ROCm logs for those passes."""
        return [self.problem(step) for step in PASS_NAMES if step in passes]

    def backward_passes(self, gradients: Mapping[str, Tensor]) -> Pass:
        """Those that gave these gradients."""
        return Pass.BACKWARD_DATA

    def arrays(self, problem: BaseProblem, tensors: Tensors) -> dict[str, Array]:
        """The problem's arrays, from the tensors that it has."""
        arrays = {}
        for name, spec in problem.tensors.items():
            if name in tensors and tensors[name].numel() == spec.size:
                arrays[name] = as_array(tensors[name], spec.dtype.name).reshape(spec.shape)
        return arrays


Described = tuple[Call, Tensors, Tensors]  # with its inputs and its outputs
