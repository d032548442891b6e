"""A layer's call, from torch.nn's arguments to y, h_n and c_n. Each function gives None if torch.nn is to run it.

They are not methods, since a user's subclass of a layer may have attributes of any name.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from pymiopen.backends.direct import Sequences
from pymiopen.torch import arguments, choice, eager, operators, standard
from pymiopen.torch.route import on_device

_PLAIN_TYPES = frozenset([Tensor, nn.Parameter, type(None)])


def _operators_are_watched() -> bool:
    """By the compiler, or by a dispatch mode such as that of fake tensors."""
    return torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack() > 0  # noqa: SLF001


def _any_requires_grad(inputs: list[Any]) -> bool:
    for tensor in inputs:  # noqa: SIM110  (a generator would take longer than the search)
        if tensor is not None and tensor.requires_grad:
            return True
    return False


def _reordered(states: list[Any], order: Tensor | None) -> list[Any]:
    if order is None:
        return states
    return [None if state is None else state.index_select(1, order) for state in states]


def _run(layer: Any, x: Tensor, states: list[Any], sequences: Sequences, batch_sizes: Tensor | None) -> Any:
    if x.shape[-1] != layer.input_size:
        raise RuntimeError(
            f"input.size(-1) must be equal to input_size. Expected {layer.input_size}, got {x.shape[-1]}"
        )
    own = layer._parameters  # `getattr` finds these too, but only after a slow, failed search  # noqa: SLF001
    names = layer._flat_weights_names  # noqa: SLF001
    parameters = [own[name] if name in own else getattr(layer, name) for name in names]
    if gap := standard.gap_in_forward(parameters[0]):
        choice.give_way(layer, gap)
        return None
    cast_dtype = arguments.autocast_dtype(x)
    arguments.check_like_weight(layer, x, states, parameters[0], is_cast=cast_dtype is not None)
    if sequences.size == 0:
        return None  # there is nothing to compute

    inputs = [x, *states, *parameters]
    needs_gradients = torch.is_grad_enabled() and _any_requires_grad(inputs)
    if _operators_are_watched() or not _PLAIN_TYPES.issuperset(map(type, inputs)):
        settings = choice.settings_of(layer, layer.backend, layer.precision)
        training = needs_gradients or bool(settings.dropout)
        inputs = arguments.contiguous(inputs, cast_dtype)
        return operators.run(settings, inputs, batch_sizes, sequences.size, sequences.batch_first, training)
    inputs[:3] = map(arguments.with_sign_applied, inputs[:3])
    with on_device(x.device):
        job = choice.job_for(layer, x, cast_dtype or x.dtype, sequences, needs_gradients)
        return None if job is None else eager.run(job, inputs, cast_dtype)


def on_packed(layer: nn.RNNBase, packed: PackedSequence, hx: Any) -> Any:
    sequences = arguments.packed_sequences(packed.data, packed.batch_sizes)
    states = arguments.initial_states(layer, hx, sequences.size, unbatched=False)
    outputs = _run(layer, packed.data, _reordered(states, packed.sorted_indices), sequences, packed.batch_sizes)
    if outputs is None:
        return None
    y, h, c = outputs
    final_states = [h, c if layer.mode == "LSTM" else None]
    return packed._replace(data=y), *_reordered(final_states, packed.unsorted_indices)


def on_tensor(layer: nn.RNNBase, x: Tensor, hx: Any) -> Any:
    if x.dim() not in (2, 3):
        raise ValueError(f"input must have 2 or 3 dimensions, not {x.dim()}")
    batch_axis = 0 if layer.batch_first else 1
    unbatched = x.dim() == 2
    if unbatched:
        x = x.unsqueeze(batch_axis)
    sequences = arguments.tensor_sequences(layer, x)
    outputs = _run(layer, x, arguments.initial_states(layer, hx, sequences.size, unbatched), sequences, None)
    if outputs is None or not unbatched:
        return outputs
    y, h, c = outputs
    return y.squeeze(batch_axis), h.squeeze(1), c.squeeze(1) if layer.mode == "LSTM" else None
