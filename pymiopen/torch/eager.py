"""The passes under autograd, when nothing is being compiled. A custom operator would cost more than a small layer."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pymiopen.backends.direct import Sequences
from pymiopen.torch import arguments, direct, planned, standard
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


def _gradients(ctx: Any, output_gradients: Sequence[Tensor | None]) -> Tensors:
    job: Job = ctx.job
    route, sequences = job.route, job.sequences
    reserve, seed, *inputs = ctx.saved_tensors  # raises if one was changed in place
    wanted = ctx.needs_input_grad[1:]
    # Drop the tape after use: a loss that is kept for logging keeps `ctx`, and must not keep the reserve too.
    tape, ctx.tape = ctx.tape, None

    given = [gradient for gradient in output_gradients if gradient is not None]
    if not given:
        return [None] * len(inputs)
    with on_device(route.device):
        if gap := standard.gap_in_backward(given):
            standard.give_way(gap, route.settings.backend, job.told)
            return standard.gradients(route, sequences, inputs, seed, output_gradients, wanted)
        output_gradients = [arguments.with_sign_applied(gradient) for gradient in output_gradients]
        if job.is_direct:
            return direct.backward(route, sequences, inputs, reserve, seed, output_gradients, wanted)
        if tape is None:  # a second backward pass, after retain_graph=True
            _, tape = planned.train(route, sequences, inputs, seed)
        return planned.backward(route, tape, inputs[0], output_gradients, wanted)


class _Passes(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: Job, *inputs: Any) -> Any:
        route, sequences = job.route, job.sequences
        ctx.job = job
        ctx.tape = reserve = seed = None
        if route.network.dropout:
            seed = draw_seed(route.device if job.is_direct else torch.device("cpu"))
        if job.is_direct:
            reserve = direct.new_reserve(route, sequences, inputs[0])
            outputs = direct.forward(route, sequences, inputs, reserve, seed)
        else:
            outputs, ctx.tape = planned.train(route, sequences, inputs, seed)
        ctx.save_for_backward(reserve, seed, *inputs)
        ctx.set_materialize_grads(False)  # the final states' gradients are mostly absent
        return outputs

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor | None) -> tuple[Any, ...]:
        return None, *uncompiled(_gradients)(ctx, output_gradients)


def run(job: Job, inputs: Sequence[Tensor | None]) -> Any:
    """y, h_n and c_n. `inputs` are as in direct.py."""
    if job.training:
        return _Passes.apply(job, *inputs)  # type: ignore[no-untyped-call]
    if job.is_direct:
        return direct.forward(job.route, job.sequences, inputs, None, None)
    return planned.infer(job.route, job.sequences, inputs)
