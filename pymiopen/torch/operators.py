"""The passes as custom operators, for torch.compile, dispatch modes and tensor subclasses.

An operator's results are tensors, so a back end that keeps its reserve in a tape repeats the forward pass instead.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from pymiopen import backends
from pymiopen.backends.direct import Sequences
from pymiopen.torch import arguments, direct, eager, planned, standard
from pymiopen.torch.route import Route, Settings, on_device, resolved_precision

_CACHED_ROUTES = 32
# Both operators end with these: the batch, and then the fields of Settings.
_DESCRIPTION = (
    "Tensor? batch_sizes, SymInt size, bool batch_first, str mode, int input_size, int hidden_size, int num_layers, "
    "bool bias, bool bidirectional, float dropout, str backend, str precision"
)
_INPUTS = "Tensor x, Tensor? hx, Tensor? cx, Tensor[] parameters, Tensor? seed"
_cached_route = lru_cache(_CACHED_ROUTES)(Route)


def _route(x: Tensor, description: Sequence[Any]) -> Route:
    settings = Settings(*description[3:])
    backend, precision = backends.requested_name(settings.backend), resolved_precision(settings.precision, x)
    with on_device(x.device):
        return _cached_route(settings._replace(backend=backend, precision=precision), x.device, x.dtype)


def _is_direct(route: Route, sequences: Sequences, training: bool) -> bool:
    if route.direct and route.direct.can_run(sequences, training):
        return True
    if route.device.type == "cuda" and torch.cuda.is_current_stream_capturing():  # a plan allocates memory, and waits
        raise RuntimeError(f"{standard.GRAPH_CAPTURE.reason} under torch.compile; use pymiopen.torch.revert(model)")
    return False


def _sequences(x: Tensor, description: Sequence[Any]) -> Sequences:
    batch_sizes, size, batch_first, *_ = description
    if batch_sizes is not None:
        return Sequences(size, len(batch_sizes), len(x), False, batch_sizes.contiguous().numpy())
    steps = x.shape[1] if batch_first else x.shape[0]
    return Sequences(size, steps, size * steps, batch_first)


def _new_reserve(route: Route, x: Tensor, size: int, training: bool) -> Tensor:
    """Its size follows from the shapes alone. It holds zeros, since an operator's results must be repeatable."""
    rows = x.shape[0] if x.dim() == 2 else x.shape[0] * x.shape[1]
    nbytes = route.direct.reserve_bytes(rows, size) if training and route.direct else 0
    return x.new_zeros(nbytes, dtype=torch.uint8)


@torch.library.custom_op(
    "pymiopen::rnn_forward",
    mutates_args=(),
    schema=f"({_INPUTS}, bool training, {_DESCRIPTION}) -> (Tensor, Tensor, Tensor, Tensor)",
)
def _forward(
    x: Tensor, hx: Any, cx: Any, parameters: list[Tensor], seed: Any, training: bool, *description: Any
) -> tuple[Tensor, ...]:
    """Returns y, h_n, c_n and the reserve. Those that a call lacks are empty."""
    route, sequences = _route(x, description), _sequences(x, description)
    inputs = arguments.contiguous([x, hx, cx, *parameters])
    reserve = _new_reserve(route, x, sequences.size, training)
    with on_device(x.device):
        if _is_direct(route, sequences, training):
            y, hy, cy = direct.forward(route, sequences, inputs, reserve if training else None, seed)
        elif training:
            (y, hy, cy), _ = planned.train(route, sequences, inputs, seed)
        else:
            y, hy, cy = planned.infer(route, sequences, inputs)
    return y, hy, x.new_empty(0) if cy is None else cy, reserve


@_forward.register_fake
def _forward_shapes(
    x: Tensor, hx: Any, cx: Any, parameters: list[Tensor], seed: Any, training: bool, *description: Any
) -> tuple[Tensor, ...]:
    route, size = _route(x, description), description[1]
    net = route.network
    y = x.new_empty((*x.shape[:-1], net.output_size))
    hy = x.new_empty((net.num_layers * net.directions, size, net.hidden_size))
    cy = torch.empty_like(hy) if net.mode == "lstm" else x.new_empty(0)
    return y, hy, cy, _new_reserve(route, x, size, training)


@torch.library.custom_op(
    "pymiopen::rnn_backward",
    mutates_args=(),
    schema=f"({_INPUTS}, Tensor reserve, Tensor?[] output_gradients, bool[] wanted, {_DESCRIPTION}) -> Tensor[]",
)
def _backward(
    x: Tensor,
    hx: Any,
    cx: Any,
    parameters: list[Tensor],
    seed: Any,
    reserve: Tensor,
    output_gradients: list[Tensor | None],
    wanted: list[bool],
    *description: Any,
) -> list[Tensor]:
    """Returns the gradients of those among x, hx, cx and the parameters that are wanted."""
    route, sequences = _route(x, description), _sequences(x, description)
    inputs = arguments.contiguous([x, hx, cx, *parameters])
    with on_device(x.device):
        if _is_direct(route, sequences, training=True):
            gradients = direct.backward(route, sequences, inputs, reserve, seed, output_gradients, wanted)
        else:
            _, tape = planned.train(route, sequences, inputs, seed)
            gradients = planned.backward(route, tape, x, output_gradients, wanted)
    return [gradient for gradient in gradients if gradient is not None]


@_backward.register_fake
def _backward_shapes(
    x: Tensor,
    hx: Any,
    cx: Any,
    parameters: list[Tensor],
    seed: Any,
    reserve: Tensor,
    output_gradients: list[Tensor | None],
    wanted: list[bool],
    *description: Any,
) -> list[Tensor]:
    inputs = x, hx, cx, *parameters
    return [x.new_empty(tensor.shape) for tensor, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, hx, cx, parameters, seed, _, *ctx.description = inputs
    ctx.save_for_backward(output[-1], seed, x, hx, cx, *parameters)
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, dy: Any, dhy: Any, dcy: Any, _: Any) -> tuple[Any, ...]:
    reserve, seed, *inputs = ctx.saved_tensors
    x, hx, cx, *parameters = inputs
    route = _route(x, ctx.description)
    output_gradients = [dy, dhy, dcy if route.network.mode == "lstm" else None]
    wanted = [*ctx.needs_input_grad[:3], *ctx.needs_input_grad[3]]
    if torch.is_grad_enabled():
        standard.give_way(standard.SECOND_DERIVATIVES, route.settings.backend, set())
        gradients = standard.gradients(route, _sequences(x, ctx.description), inputs, seed, output_gradients, wanted)
    else:
        found = iter(_backward(x, hx, cx, parameters, seed, reserve, output_gradients, wanted, *ctx.description))
        gradients = [next(found) if is_wanted else None for is_wanted in wanted]
    no_gradients = [None] * (2 + len(ctx.description))  # of the seed, `training` and the description
    return *gradients[:3], gradients[3:], *no_gradients


_forward.register_autograd(_differentiate, setup_context=_save)


def run(
    settings: Settings, inputs: Sequence[Any], batch_sizes: Tensor | None, size: int, batch_first: bool, training: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """y, h_n and c_n. `inputs` are as in direct.py."""
    x, hx, cx, *parameters = inputs
    seed = eager.draw_seed(x.device) if settings.dropout else None
    y, hy, cy, _ = _forward(x, hx, cx, parameters, seed, training, batch_sizes, size, batch_first, *settings)
    return y, hy, cy
