"""The passes under autograd, when nothing is being compiled. A custom operator would cost more than a small layer."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pymiopen.backends.direct import Sequences
from pymiopen.torch import arguments, direct, planned, standard
from pymiopen.torch.copies import Copies, CopyLayout, layout_for
from pymiopen.torch.route import Route, Tensors, on_device

_SEEDS = 2**62
_UNCOMPILED: dict[Callable[..., Any], Any] = {}  # functools.cache would draw a warning from the compiler


class Job(NamedTuple):
    """All that a call needs besides its tensors."""

    route: Route
    sequences: Sequences
    training: bool
    is_direct: bool
    told: set[str]  # for `standard.give_way`


def draw_seed(device: torch.device) -> Tensor:
    """A tensor, so that a compiled or captured graph draws a new one each time."""
    return torch.randint(_SEEDS, (), device=device)


def uncompiled(function: Callable[..., Any]) -> Any:
    """The function, hidden from torch.compile. Only a program that has loaded the compiler waits for its import."""
    if "torch._dynamo" not in sys.modules:
        return function
    if function not in _UNCOMPILED:
        _UNCOMPILED[function] = torch.compiler.disable(function)  # type: ignore[no-untyped-call]
    return _UNCOMPILED[function]


def _with_copies(inputs: Sequence[Any], copies: Copies) -> list[Any]:
    """The inputs that the forward pass worked on, as tensors that autograd can follow."""
    with torch.enable_grad():
        views = copies.layout.views(copies.flat)
    return [tensor if view is None else view for tensor, view in zip(inputs, views, strict=True)]


def _pass_gradients(ctx: Any, output_gradients: Sequence[Tensor | None], wanted: Sequence[bool]) -> Tensors:
    job: Job = ctx.job
    route, sequences = job.route, job.sequences
    # Drop the tape after use: a loss that is kept for logging keeps `ctx`, and must not keep the reserve too.
    tape, ctx.tape = ctx.tape, None

    given = [gradient for gradient in output_gradients if gradient is not None]
    if not given:
        return [None] * len(wanted)
    reserve, seed, flat, *inputs = ctx.saved_tensors  # raises if one was changed in place
    copies = None if flat is None else Copies(ctx.layout, flat)
    with on_device(route.device):
        if gap := standard.gap_in_backward(given):
            standard.give_way(gap, route.settings.backend, job.told)
            if copies:
                inputs = _with_copies(inputs, copies)  # autograd gives each gradient its input's type
            return standard.gradients(route, sequences, inputs, seed, output_gradients, wanted)
        output_gradients = [arguments.with_sign_applied(gradient) for gradient in output_gradients]
        if job.is_direct:
            return direct.backward(route, sequences, inputs, reserve, seed, output_gradients, wanted, copies)
        if tape is None:  # a second backward pass, after retain_graph=True
            _, tape = planned.train(route, sequences, inputs, seed)
        return planned.backward(route, tape, inputs[0], output_gradients, wanted)


def _gradients(ctx: Any, output_gradients: Sequence[Tensor | None]) -> Tensors:
    wanted = ctx.needs_input_grad[2:]
    gradients = _pass_gradients(ctx, output_gradients[:3], wanted)
    if (flat_gradient := output_gradients[3]) is not None:  # only in a second derivative
        for index, part in enumerate(ctx.layout.views(flat_gradient)):
            if part is not None and wanted[index]:
                gradients[index] = part if gradients[index] is None else gradients[index] + part
    return gradients


class _Passes(torch.autograd.Function):
    """The last output is the flat tensor of copies, or None. Second derivatives reach the fp32 inputs through it."""

    @staticmethod
    def forward(ctx: Any, job: Job, layout: CopyLayout | None, *inputs: Any) -> Any:
        route, sequences = job.route, job.sequences
        ctx.job = job
        ctx.layout = layout
        ctx.tape = reserve = seed = flat = None
        if route.network.dropout:
            seed = draw_seed(route.device if job.is_direct else torch.device("cpu"))
        if job.is_direct:
            reserve = direct.new_reserve(route, sequences, inputs[0])
            copies = direct.new_copies(route, layout, inputs[0]) if layout else None
            outputs = direct.forward(route, sequences, inputs, reserve, seed, copies)
            if copies:  # as with `Tensor.to`, the originals may be changed or freed before the backward pass
                flat = copies.flat
                shapes = copies.layout.shapes
                inputs = tuple([each if shape is None else None for each, shape in zip(inputs, shapes, strict=True)])
        else:
            outputs, ctx.tape = planned.train(route, sequences, inputs, seed)
        ctx.save_for_backward(reserve, seed, flat, *inputs)
        ctx.set_materialize_grads(False)  # the final states' gradients are mostly absent
        return *outputs, flat

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor | None) -> tuple[Any, ...]:
        return None, None, *uncompiled(_gradients)(ctx, output_gradients)


def _cast(job: Job, inputs: list[Any], dtype: torch.dtype) -> tuple[list[Any], CopyLayout | None]:
    """The inputs under autocast, and the layout of the copies if the pass is to cast the fp32 ones itself."""
    # Where PyTorch has to do the casts, all that the copies save is autograd's nodes.
    saves_time = job.is_direct and (job.route.casting is not None or job.training)
    if saves_time and dtype is not torch.float32:
        layout = layout_for(inputs)
        if None not in layout.shapes[3:]:  # every parameter is fp32
            for index in range(3):
                tensor = inputs[index]
                if layout.shapes[index] is None and tensor is not None and tensor.dtype is not dtype:
                    inputs[index] = tensor.to(dtype)
            return arguments.contiguous(inputs), layout
    return arguments.contiguous(inputs, dtype), None


def run(job: Job, inputs: list[Any], cast_dtype: torch.dtype | None) -> Any:
    """y, h_n and c_n. `inputs` are x, h_0, c_0 and the parameters, and `cast_dtype` is autocast's type if it is on."""
    route, sequences, training, is_direct, _ = job
    if cast_dtype is None:
        inputs, layout = arguments.contiguous(inputs), None
    else:
        inputs, layout = _cast(job, inputs, cast_dtype)
    if training:
        return _Passes.apply(job, layout, *inputs)[:3]  # type: ignore[no-untyped-call]
    if is_direct:
        copies = direct.new_copies(route, layout, inputs[0]) if layout else None
        return direct.forward(route, sequences, inputs, None, None, copies)
    return planned.infer(route, sequences, inputs)
