"""The calls of convolution, batch norm and pooling modules. MIOpen has no 1-D forms, so those get a height of 1."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pymiopen.ops.base import PASS_NAMES, BaseProblem, Pass
from pymiopen.ops.bnorm.flags import EPSILON, MOMENTUM
from pymiopen.ops.bnorm.problem import BatchNormProblem, has_two_layouts
from pymiopen.ops.conv.problem import ConvProblem
from pymiopen.ops.pool.problem import PoolProblem, usual_output
from pymiopen.support.checks import per_axis
from pymiopen.support.types import Array, Shape
from pymiopen.torch.capturing.calls import Call, Described, NoCommandError, Parameter, Tensors, dtype_name, given

CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
BATCH_NORMS = (
    nn.BatchNorm1d,
    nn.BatchNorm2d,
    nn.BatchNorm3d,
    nn.LazyBatchNorm1d,
    nn.LazyBatchNorm2d,
    nn.LazyBatchNorm3d,
)
_POOLS_BY_AXES = {
    1: (nn.MaxPool1d, nn.AvgPool1d, nn.AdaptiveMaxPool1d, nn.AdaptiveAvgPool1d),
    2: (nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveMaxPool2d, nn.AdaptiveAvgPool2d),
    3: (nn.MaxPool3d, nn.AvgPool3d, nn.AdaptiveMaxPool3d, nn.AdaptiveAvgPool3d),
}
POOLS = tuple(kind for kinds in _POOLS_BY_AXES.values() for kind in kinds)
_MAX_POOLS = tuple(kind for kind in POOLS if "Max" in kind.__name__)
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def _two_axes(sizes: Sequence[int], filler: int) -> Shape:
    return (filler,) * (2 - len(sizes)) + tuple(sizes)


def _is_channels_last(tensor: Tensor, switch: str = "PYTORCH_MIOPEN_SUGGEST_NHWC") -> bool:
    if tensor.dim() not in _CHANNELS_LAST or tensor.is_contiguous() or os.environ.get(switch) == "0":
        return False
    return tensor.is_contiguous(memory_format=_CHANNELS_LAST[tensor.dim()])


class _Convolution(Call):
    def __init__(self, module: Any, x: Tensor, w: Tensor, y: Tensor, has_bias: bool) -> None:
        axes = len(module.kernel_size)
        image, output = x.shape[-axes:], y.shape[-axes:]
        reach = [step * (size - 1) + 1 for size, step in zip(module.kernel_size, module.dilation, strict=True)]
        if module.padding == "same":
            sides = [((span - 1) // 2, span // 2) for span in reach]
        else:
            sides = [(pad, pad) for pad in ((0,) * axes if module.padding == "valid" else module.padding)]
        # MIOpen pads with zeros, and both sides alike. PyTorch adds any other padding to the input beforehand.
        self._mode = "constant" if module.padding_mode == "zeros" else module.padding_mode
        padding = [before if self._mode == "constant" else 0 for before, _ in sides]
        self._added = [(before - pad, after - pad) for (before, after), pad in zip(sides, padding, strict=True)]
        output_padding = [0] * axes
        if module.transposed:  # a call may ask for an output size, so the module's own value does not always hold
            ends = zip(output, image, module.stride, reach, padding, strict=True)
            output_padding = [size - ((count - 1) * step + span - 2 * pad) for size, count, step, span, pad in ends]
        self._forward = ConvProblem(
            dtype_name(y),
            batch=len(x) if x.dim() == axes + 2 else 1,
            in_channels=module.in_channels,
            out_channels=module.out_channels,
            image=_two_axes([size + sum(added) for size, added in zip(image, self._added, strict=True)], 1),
            kernel=_two_axes(module.kernel_size, 1),
            padding=_two_axes(padding, 0),
            stride=_two_axes(module.stride, 1),
            dilation=_two_axes(module.dilation, 1),
            output_padding=_two_axes(output_padding, 0),
            groups=module.groups,
            transposed=module.transposed,
            bias=has_bias,
            channels_last=x.dim() == axes + 2 and (_is_channels_last(x) or _is_channels_last(w)),
            passes=Pass.FORWARD,
        )
        self.may_use_tf32 = y.is_cuda and y.dtype is torch.float32

    def problem(self, passes: Pass) -> ConvProblem:
        return dataclasses.replace(self._forward, passes=passes)

    def logged(self, passes: Pass) -> list[BaseProblem]:
        """PyTorch adds the bias itself."""
        return [dataclasses.replace(self._forward, passes=step, bias=False) for step in PASS_NAMES if step in passes]

    def backward_passes(self, gradients: Mapping[str, Tensor]) -> Pass:
        data = Pass.BACKWARD_DATA if "dx" in gradients else Pass(0)
        return data | Pass.BACKWARD_WEIGHTS if "dw" in gradients else data

    def arrays(self, problem: BaseProblem, tensors: Tensors) -> dict[str, Array]:
        added = [side for sides in reversed(self._added) for side in sides]
        if any(added):
            tensors = tensors | {"x": nn.functional.pad(tensors["x"], added, self._mode)}
        return super().arrays(problem, tensors)


def convolution(module: Any, arguments: list[Any], y: Tensor, parameter: Parameter) -> Described:
    inputs = given(x=arguments[0], w=parameter("weight"), b=parameter("bias"))
    return _Convolution(module, inputs["x"], inputs["w"], y, "b" in inputs), inputs, {"y": y}


class _BatchNorm(Call):
    def __init__(self, module: Any, x: Tensor) -> None:
        tracks = module.running_mean is not None and (module.track_running_stats or not module.training)
        momentum = module.momentum
        if momentum is None:
            momentum = 1 / int(module.num_batches_tracked) if tracks and module.training else MOMENTUM
        image = _two_axes(x.shape[2:], 1) if x.dim() != 3 else (x.shape[2], 1)  # PyTorch appends the missing axis here
        is_channels_last = _is_channels_last(x, "PYTORCH_MIOPEN_SUGGEST_NHWC_BATCHNORM")
        self._forward = BatchNormProblem(
            dtype_name(x),
            batch=len(x),
            channels=x.shape[1],
            image=image,
            spatial=x.dim() > 2,
            inference=not module.training and tracks,
            saved=module.training or not tracks,
            running=tracks,
            channels_last=is_channels_last and has_two_layouts(x.shape[1], image),
            epsilon=module.eps,
            momentum=momentum if tracks and module.training else MOMENTUM,
        )

    def problem(self, passes: Pass) -> BatchNormProblem:
        if passes is Pass.FORWARD:
            return self._forward
        return dataclasses.replace(self._forward, passes=passes, running=False, momentum=MOMENTUM)

    def logged(self, passes: Pass) -> list[BaseProblem]:
        """A log has no epsilon and no momentum."""
        return [dataclasses.replace(self.problem(passes), epsilon=EPSILON, momentum=MOMENTUM)]

    def backward_passes(self, gradients: Mapping[str, Tensor]) -> Pass:
        """MIOpen has no backward pass for inference."""
        return Pass(0) if self._forward.inference else Pass.BACKWARD_DATA

    def arrays(self, problem: BaseProblem, tensors: Tensors) -> dict[str, Array]:
        neutral = {"scale": torch.ones(self._forward.channels), "bias": torch.zeros(self._forward.channels)}
        return super().arrays(problem, neutral | tensors)


def batch_norm(module: Any, arguments: list[Any], y: Tensor, parameter: Parameter) -> Described:
    """`parameter` gives the running statistics as they were before the call."""
    x = arguments[0]
    call = _BatchNorm(module, x)
    inputs = given(x=x, scale=parameter("weight"), bias=parameter("bias"))
    outputs = {"y": y}
    forward = call.problem(Pass.FORWARD)
    if forward.running:
        inputs |= given(running_mean=parameter("running_mean"), running_var=parameter("running_var"))
    if forward.updates_running:
        outputs |= {"new_running_mean": module.running_mean, "new_running_var": module.running_var}
    return call, inputs, outputs


def _windows(module: Any, image: Shape, output: Shape) -> tuple[Shape, Shape, Shape]:
    """The window, the padding and the stride."""
    axes = len(image)
    if not hasattr(module, "kernel_size"):
        if any(size % count for size, count in zip(image, output, strict=True)):
            raise NoCommandError("its windows differ in size")
        window = tuple(size // count for size, count in zip(image, output, strict=True))
        return window, (0,) * axes, window
    if getattr(module, "divisor_override", None) or set(per_axis("dilation", getattr(module, "dilation", 1), axes)) != {
        1
    }:
        raise NoCommandError("MIOpen's pooling has no dilation and no other divisor")
    window = per_axis("kernel_size", module.kernel_size, axes)
    return window, per_axis("padding", module.padding, axes, 0), per_axis("stride", module.stride or window, axes)


class _Pooling(Call):
    def __init__(self, module: Any, x: Tensor, y: Tensor) -> None:
        (axes,) = (axes for axes, kinds in _POOLS_BY_AXES.items() if isinstance(module, kinds))
        image, output = tuple(x.shape[-axes:]), tuple(y.shape[-axes:])
        window, padding, stride = _windows(module, image, output)
        usual = usual_output(image, window, padding, stride)
        extra = [size - count for size, count in zip(output, usual, strict=True)]
        counts_padding = getattr(module, "count_include_pad", False) and any(padding)
        if counts_padding and any(extra):
            raise NoCommandError("MIOpen divides a window that reaches past the padding by another number")
        if y.dtype is torch.bfloat16:
            raise NoCommandError("MIOpenDriver has no pooling in bfloat16")
        self._forward = PoolProblem(
            dtype_name(y),
            batch=len(x) if x.dim() == axes + 2 else 1,
            channels=x.shape[-axes - 1],
            image=_two_axes(image, 1),
            window=_two_axes(window, 1),
            padding=_two_axes(padding, 0),
            stride=_two_axes(stride, 1),
            extra_output=_two_axes(extra, 0),
            mode="max" if isinstance(module, _MAX_POOLS) else "avg_in" if counts_padding else "avg",
            channels_last=x.dim() == axes + 2 and _is_channels_last(x),
            passes=Pass.FORWARD,
        )

    def problem(self, passes: Pass) -> PoolProblem:
        return dataclasses.replace(self._forward, passes=passes)


def pooling(module: Any, arguments: list[Any], output: Any, parameter: Parameter) -> Described:
    y = output if isinstance(output, Tensor) else output[0]  # beside it are the indices
    return _Pooling(module, arguments[0], y), {"x": arguments[0]}, {"y": y}
