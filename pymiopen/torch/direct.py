"""The passes on a back end that works directly in PyTorch's memory. They know nothing of autograd.

Throughout, `inputs` are x, h_0, c_0 and the parameters, all contiguous. Only an LSTM has c, and None means zeros.
With `copies`, the passes work on those in place of the fp32 inputs, and the gradients of such inputs are fp32.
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
from pymiopen.torch.copies import Copies, CopyLayout
from pymiopen.torch.route import Route, Tensors, current_stream

_SAVED_ALIGNMENT = 64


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


def new_copies(route: Route, layout: CopyLayout, x: Tensor) -> Copies:
    """They are filled by the pass that is given them."""
    return Copies(layout, x.new_empty(layout.length, dtype=route.dtype))


def _copy_each(targets: Sequence[Any], sources: Sequence[Any]) -> None:
    """The casts, for a back end that cannot do them itself."""
    both = [index for index, target in enumerate(targets) if target is not None and sources[index] is not None]
    if both:
        torch._foreach_copy_([targets[index] for index in both], [sources[index] for index in both])


def forward(
    route: Route,
    sequences: Sequences,
    inputs: Sequence[Any],
    reserve: Tensor | None,
    seed: Tensor | None,
    copies: Copies | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Returns y, h_n and c_n. Without a reserve it is inference."""
    direct, network = route.direct, route.network
    assert direct is not None
    x = inputs[0]
    addresses = _addresses(inputs[:3]) + route.check_parameters(inputs[3:], torch.float32 if copies else None)
    training = reserve is not None
    if route.logs_commands:
        _log(route, sequences, [Pass.FORWARD], training, seed)

    like = copies.flat if copies else x
    # PyTorch takes much longer to read a shape that comes as a tuple.
    *leading_sizes, _ = x.shape
    y = like.new_empty(*leading_sizes, network.output_size)
    hy = like.new_empty(network.num_layers * network.directions, sequences.size, network.hidden_size)
    cy = torch.empty_like(hy) if network.mode == "lstm" else None
    workspace = x.new_empty(direct.workspace_bytes(sequences, training, False), dtype=torch.uint8)

    casts = copies.layout.redirect(copies.flat, addresses) if copies else None
    cy_at, reserve_at, seed_at = _addresses((cy, reserve, seed))
    arrays = *addresses[:3], y.data_ptr(), hy.data_ptr(), cy_at
    call = sequences, arrays, addresses[3:], workspace.data_ptr(), reserve_at, seed_at, current_stream(x)
    if casts and route.casting:
        route.casting.forward(*call, casts)
    else:
        if copies:
            _copy_each(copies.layout.views(copies.flat), inputs)
        direct.forward(*call)
    return y, hy, cy


def _as_allocated(saved: Tensor) -> Tensor:
    """A hook on the saved tensors may have given one back in another form."""
    return saved.clone() if saved.data_ptr() % _SAVED_ALIGNMENT or not saved.is_contiguous() else saved


def backward(
    route: Route,
    sequences: Sequences,
    inputs: Sequence[Any],
    reserve: Tensor,
    seed: Tensor | None,
    output_gradients: Sequence[Tensor | None],
    wanted: Sequence[bool],
    copies: Copies | None = None,
) -> Tensors:
    """The gradients of those inputs that are `wanted`. An input that is among the `copies` is given as None."""
    direct = route.direct
    assert direct is not None
    reserve = _as_allocated(reserve)
    inputs = arguments.contiguous(inputs)  # a hook may have changed these too
    if copies:
        flat = _as_allocated(copies.flat)
        addresses = _addresses(inputs)
        copies.layout.locate(flat, addresses)
    else:
        addresses = _addresses(inputs[:3]) + route.check_parameters(inputs[3:])
    if route.logs_commands:
        steps = [Pass.BACKWARD_DATA, Pass.BACKWARD_WEIGHTS] if any(wanted[3:]) else [Pass.BACKWARD_DATA]
        _log(route, sequences, steps, True, seed)

    given = arguments.contiguous(output_gradients)
    gradients: Tensors = []
    for index, tensor in enumerate(inputs):
        if not wanted[index]:
            gradients.append(None)
        elif copies and tensor is None:
            gradients.append(reserve.new_empty(*copies.layout.shapes[index], dtype=torch.float32))
        else:
            gradients.append(reserve.new_empty(*tensor.shape, dtype=route.dtype))
    workspace = reserve.new_empty(direct.workspace_bytes(sequences, True, True))
    targets = _addresses(gradients)
    casts = None
    if copies:
        flat_gradient = torch.empty_like(flat)
        casts = copies.layout.redirect(flat_gradient, targets)

    arrays = addresses[0], *_addresses(given), *targets[:3]
    workspace_at, reserve_at, seed_at = _addresses((workspace, reserve, seed))
    call = sequences, arrays, addresses[3:], targets[3:], workspace_at, reserve_at, seed_at, current_stream(reserve)
    if casts and route.casting:
        route.casting.backward(*call, casts)
    else:
        direct.backward(*call)
        if copies:
            _copy_each(gradients, copies.layout.views(flat_gradient))
    return gradients
