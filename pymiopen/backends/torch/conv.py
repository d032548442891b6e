"""Convolution through PyTorch, each pass alone."""

from typing import Any

import torch

from pymiopen.backends.torch.base import Tensors, TorchImplementation, TorchPlan
from pymiopen.backends.torch.device import TorchDevice
from pymiopen.ops.base import Pass
from pymiopen.ops.conv.problem import FIRST_SOLUTION, ConvProblem

# How the names of PyTorch's convolution back ends begin, and the library behind each. The rest are its own kernels.
_LIBRARIES = {
    "Cudnn": "cuDNN",
    "Miopen": "MIOpen",
    "Mkldnn": "oneDNN",
    "???": "oneDNN",  # its transposed convolution is the one route that has no name in Python
    "Nnpack": "NNPACK",
    "Mps": "MPS",
    "Overrideable": "the device's own library",
}
_INT8_CAVEAT = "PyTorch has no int8 convolution with an int32 result, so the time is that of a float64 one"
# PyTorch has no public way to ask where it sends a convolution, and in which layout.
_select_route: Any = torch._C._select_conv_backend  # noqa: SLF001
_layout_on_route: Any = torch._C._conv_determine_backend_memory_format  # noqa: SLF001


def _library(route: str) -> str:
    for prefix, library in _LIBRARIES.items():
        if route.startswith(prefix):
            return library
    return "its own kernel"


class _ConvPlan(TorchPlan[ConvProblem]):
    def __init__(self, problem: ConvProblem, device: TorchDevice) -> None:
        super().__init__(problem, device, "PyTorch")
        self._geometry = (
            problem.stride,
            problem.padding,
            problem.dilation,
            problem.transposed,
            problem.output_padding,
            problem.groups,
        )
        self._bias_shape = (problem.out_channels,) if problem.bias else None
        caveats = []
        if problem.dtype == "int8":
            caveats.append(_INT8_CAVEAT)
        if problem.solver not in (None, FIRST_SOLUTION):
            caveats.append(f"-S {problem.solver} names a solver of MIOpen's, but PyTorch chooses for itself")
        self.caveat = "; ".join(caveats)

    def prepare(self, tensors: Tensors) -> Tensors:
        operands = {}
        for name in "x", "w":
            if name not in tensors:
                # A lone backward pass reads only one of the two, but PyTorch takes the other's shape and layout.
                spec = self.problem.tensors[name]
                operands[name] = tensors["dy"].new_empty_strided(spec.shape, spec.strides)
            elif self.problem.dtype == "int8":
                operands[name] = tensors[name].double()
            else:
                operands[name] = tensors[name]
        self._engine = self._described(operands["x"], operands["w"])
        return operands

    def _described(self, x: torch.Tensor, w: torch.Tensor) -> str:
        route = _select_route(x, w, None, *self._geometry)
        engine = f"PyTorch, {_library(route.name)}"
        layout = _layout_on_route(x, w, route)
        needs_copy = not (x.is_contiguous() and w.is_contiguous())
        if self.problem.channels_last and layout == torch.contiguous_format and needs_copy:
            engine += ", on channels-first copies"
        if self.problem.dtype == "int8":
            engine += ", in float64"
        return engine

    def compute(self, step: Pass, tensors: Tensors) -> Tensors:
        x, w = tensors["x"], tensors["w"]
        if step is Pass.FORWARD:
            return {"y": torch.convolution(x, w, tensors.get("b"), *self._geometry)}
        wanted = (True, False, False) if step is Pass.BACKWARD_DATA else (False, True, self.problem.bias)
        backward = torch.ops.aten.convolution_backward.default
        dx, dw, db = backward(tensors["dy"], x, w, self._bias_shape, *self._geometry, wanted)
        return {"dx": dx} if step is Pass.BACKWARD_DATA else {"dw": dw, "db": db}

    def finish(self, step: Pass, tensors: Tensors) -> Tensors:
        if self.problem.dtype != "int8":
            return {}
        # An FFT or Winograd kernel may miss a whole number slightly. From int64, a sum wraps as it does in int32.
        return {"y": tensors["y"].round().long()}


class TorchConv(TorchImplementation[ConvProblem]):
    def build_plan(self, problem: ConvProblem) -> TorchPlan[ConvProblem]:
        return _ConvPlan(problem, self.device)
