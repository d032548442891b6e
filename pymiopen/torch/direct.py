"""The passes on a back end that works directly in PyTorch's memory. They know nothing of autograd.

Throughout, `inputs` are x, h_0, c_0 and the parameters, all contiguous. Only an LSTM has c, and None means zeros.
Call the passes inside `route.on_device`.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pymiopen.backends.direct import Sequences
from pymiopen.backends.logged import log_pass
from pymiopen.ops.base import Pass
from pymiopen.ops.rnn.problem import Batch, Layout, Problem
from pymiopen.torch import arguments
from pymiopen.torch.route import Route, Tensors, current_stream

_RESERVE_ALIGNMENT = 64


def _addresses(tensors: Sequence[Tensor | None]) -> list[int]:
    return [0 if tensor is None else tensor.data_ptr() for tensor in tensors]


def _log(route: Route, sequences: Sequences, steps: Sequence[Pass], training: bool, seed: Tensor | None) -> None:
    if sequences.batch_sizes is None:
        layout = Layout.BATCH_FIRST if sequences.batch_first else Layout.PACKED
        batch = Batch.uniform(sequences.size, sequences.steps, layout)
    else:
        batch = Batch.from_batch_sizes(sequences.batch_sizes.tolist(), sequences.steps)
    sequence_api = sequences.batch_first or sequences.batch_sizes is not None
    problem = Problem(route.network, batch, sequence_api, inference=not training)
    # A graph that is being captured has not drawn its seed yet.
    number = 0 if seed is None or (seed.is_cuda and torch.cuda.is_current_stream_capturing()) else int(seed)
    for step in steps:
        log_pass(problem, step, number)


def new_reserve(route: Route, sequences: Sequences, x: Tensor) -> Tensor:
    assert route.direct is not None
    return x.new_empty(route.direct.reserve_bytes(sequences.rows, sequences.size), dtype=torch.uint8)


def forward(
    route: Route, sequences: Sequences, inputs: Sequence[Any], reserve: Tensor | None, seed: Tensor | None
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Returns y, h_n and c_n. Without a reserve it is inference."""
    direct, network = route.direct, route.network
    assert direct is not None
    x, hx, cx, *parameters = inputs
    route.check_parameters(parameters)
    training = reserve is not None
    if route.logs_commands:
        _log(route, sequences, [Pass.FORWARD], training, seed)

    # PyTorch takes much longer to read a shape that comes as a tuple.
    *leading_sizes, _ = x.shape
    y = x.new_empty(*leading_sizes, network.output_size)
    hy = x.new_empty(network.num_layers * network.directions, sequences.size, network.hidden_size)
    cy = torch.empty_like(hy) if network.mode == "lstm" else None
    workspace = x.new_empty(direct.workspace_bytes(sequences, training, False), dtype=torch.uint8)
    arrays = _addresses((x, hx, cx, y, hy, cy))
    workspace_at, reserve_at, seed_at = _addresses((workspace, reserve, seed))
    direct.forward(sequences, arrays, _addresses(parameters), workspace_at, reserve_at, seed_at, current_stream(x))
    return y, hy, cy


def backward(
    route: Route,
    sequences: Sequences,
    inputs: Sequence[Any],
    reserve: Tensor,
    seed: Tensor | None,
    output_gradients: Sequence[Tensor | None],
    wanted: Sequence[bool],
) -> Tensors:
    """The gradients of those inputs that are `wanted`."""
    direct = route.direct
    assert direct is not None
    # A hook on the saved tensors may have given them back in another form.
    x = inputs[0].contiguous()
    parameters = [parameter.contiguous() for parameter in inputs[3:]]
    if reserve.data_ptr() % _RESERVE_ALIGNMENT or not reserve.is_contiguous():
        reserve = reserve.clone()
    route.check_parameters(parameters)
    if route.logs_commands:
        steps = [Pass.BACKWARD_DATA, Pass.BACKWARD_WEIGHTS] if any(wanted[3:]) else [Pass.BACKWARD_DATA]
        _log(route, sequences, steps, True, seed)

    given = arguments.contiguous(output_gradients)
    gradients: Tensors = []
    for tensor, is_wanted in zip(inputs, wanted, strict=True):
        gradients.append(x.new_empty(*tensor.shape) if is_wanted else None)
    workspace = x.new_empty(direct.workspace_bytes(sequences, True, True), dtype=torch.uint8)
    arrays = _addresses((x, *given, *gradients[:3]))
    lists = _addresses(parameters), _addresses(gradients[3:])
    workspace_at, reserve_at, seed_at = _addresses((workspace, reserve, seed))
    direct.backward(sequences, arrays, *lists, workspace_at, reserve_at, seed_at, current_stream(x))
    return gradients
