"""Checking the arguments of a layer's call. The exceptions have the types of torch.nn's."""

import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from pymiopen.backends.direct import Sequences
from pymiopen.torch.route import DTYPES


def tensor_sequences(layer: nn.RNNBase, x: Tensor) -> Sequences:
    """Of an x with a batch axis."""
    if layer.batch_first:
        size, steps, _ = x.shape
    else:
        steps, size, _ = x.shape
    if steps == 0:
        raise RuntimeError("Expected sequence length to be larger than 0 in RNN")
    return Sequences(size, steps, size * steps, layer.batch_first)


def packed_sequences(x: Tensor, batch_sizes: Tensor) -> Sequences:
    """The kernels trust the batch sizes, and a PackedSequence that was built by hand can have any."""
    if x.dim() != 2:
        raise RuntimeError(f"input must have 2 dimensions, got {x.dim()}")
    if batch_sizes.dim() != 1 or batch_sizes.dtype is not torch.int64:
        raise RuntimeError(f"batch_sizes must be a vector of int64, not {batch_sizes.dtype} {list(batch_sizes.shape)}")
    array = batch_sizes.numpy().copy()  # the backward pass must find them unchanged
    sizes = array.tolist()
    if not sizes or sizes[-1] < 1 or any(map(operator.lt, sizes, sizes[1:])):
        raise RuntimeError("batch_sizes must be positive, and never rise")
    if sum(sizes) != len(x):
        raise RuntimeError(f"batch_sizes add up to {sum(sizes)}, but the packed data has {len(x)} rows")
    return Sequences(sizes[0], len(sizes), len(x), False, array)


def initial_states(layer: nn.RNNBase, hx: Any, size: int, unbatched: bool) -> list[Tensor | None]:
    """h_0 and c_0, with a batch axis. Only an LSTM has c, and None means zeros."""
    states: list[Tensor | None] = [None, None]
    if hx is None:
        return states
    if layer.mode == "LSTM":
        given, count, form = list(hx), 2, "a pair of tensors (h_0, c_0)"
    else:
        given, count, form = [hx], 1, "a tensor"
    if len(given) != count:
        raise RuntimeError(f"hx must be {form}")
    layers = 2 * layer.num_layers if layer.bidirectional else layer.num_layers
    expected = (layers, layer.hidden_size) if unbatched else (layers, size, layer.hidden_size)
    for index, state in enumerate(given):
        if not isinstance(state, Tensor):
            raise RuntimeError(f"hx must be {form}")
        if state.shape != expected:
            raise RuntimeError(f"{'hc'[index]}_0 must have shape {expected}, not {tuple(state.shape)}")
        states[index] = state.unsqueeze(1) if unbatched else state
    return states


def contiguous(tensors: Iterable[Tensor | None], cast_dtype: torch.dtype | None = None) -> list[Any]:
    if cast_dtype is None:
        return [None if tensor is None else tensor.contiguous() for tensor in tensors]
    return [None if tensor is None else tensor.to(cast_dtype).contiguous() for tensor in tensors]


def with_sign_applied(tensor: Tensor | None) -> Tensor | None:
    """A view such as `z.conj().imag` only notes its minus sign, and the kernels read its memory."""
    return tensor.resolve_neg() if tensor is not None and tensor.is_neg() else tensor


def autocast_dtype(x: Tensor) -> torch.dtype | None:
    kind = "cuda" if x.is_cuda else "cpu"
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None


def check_like_weight(layer: nn.RNNBase, x: Tensor, states: list[Any], weight: Tensor, is_cast: bool) -> None:
    device, dtype = weight.device, weight.dtype
    for name, tensor in ("input", x), ("h_0", states[0]), ("c_0", states[1]):
        if tensor is None:
            continue
        if tensor.device == device and (tensor.dtype is dtype or (is_cast and tensor.dtype in DTYPES)):
            continue
        if tensor is x and x.dtype is not dtype:
            layer.check_input(x, None)  # its exception's type depends on the release of PyTorch
        raise RuntimeError(
            f"{name} must be {dtype} on {device}, like the parameters, not {tensor.dtype} on {tensor.device}"
        )
