"""The passes on a back end that needs a plan for each shape, and flat weights. They know nothing of autograd.

`inputs` are as in direct.py. Call the passes inside `route.on_device`.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pymiopen.backends.direct import Sequences
from pymiopen.devices.array import DeviceArray, Origin
from pymiopen.ops.rnn.problem import Network
from pymiopen.ops.rnn.weights import TORCH_GATES
from pymiopen.rnn.executor import Weights
from pymiopen.rnn.tape import Tape
from pymiopen.torch.route import Route, Tensors, current_stream


def _swapped(network: Network, gates: Sequence[Tensor]) -> list[Tensor]:
    """From PyTorch's gate order to MIOpen's, or back again: the permutation is its own inverse."""
    return [gates[index] for index in TORCH_GATES[network.mode]]


def _as_array(route: Route, tensor: Tensor | None) -> Any:
    """Without a copy. DLPack would be slower, and its waiting is not needed on PyTorch's own current stream."""
    if tensor is None:
        return None
    tensor = tensor.detach()
    dtype = route.network.numpy_dtype
    if not tensor.is_cuda:
        if tensor.dtype is torch.bfloat16:  # which `numpy()` refuses
            tensor = tensor.view(torch.int16)
        return tensor.numpy().view(dtype)
    tensor = tensor.contiguous()
    # PyTorch reuses the memory only for later work on this stream, so it need not be held like foreign memory.
    return DeviceArray.borrow(tensor.data_ptr(), tensor.shape, dtype, route.backend.device, tensor, origin=Origin())


def _as_tensor(array: Any, like: Tensor, stream: int) -> Any:
    """A copy in PyTorch's own memory, so that its rules for streams and for changes in place hold."""
    if array is None:
        return None
    tensor = like.new_empty(array.shape)
    if isinstance(array, DeviceArray):
        array.device.copy(tensor.data_ptr(), array.pointer, array.nbytes, stream)
    else:
        tensor.view(torch.uint8).numpy()[...] = array.view(np.uint8)
    return tensor


def _weights(route: Route, parameters: list[Tensor], stream: int) -> Weights:
    """The parameters are read anew for each call, because nothing tells of a change made through `.data`."""
    route.check_parameters(parameters)
    network = route.network
    gates = []
    for _, parameter in sorted(zip(route.parameters, parameters, strict=True), key=lambda pair: pair[0].offset):
        gates += _swapped(network, parameter.detach().reshape(network.gates, -1).unbind())
    return route.executor.call_weights(_as_array(route, torch.cat(gates)), stream)


def infer(route: Route, sequences: Sequences, inputs: Sequence[Any]) -> tuple[Any, ...]:
    """Returns y, h_n and c_n."""
    x, hx, cx = (_as_array(route, tensor) for tensor in inputs[:3])
    stream = current_stream(inputs[0])
    weights = _weights(route, list(inputs[3:]), stream)
    outputs = route.executor.infer(weights, x, hx, cx, sequences.lengths(), sequences.batch_first, stream)
    return tuple([_as_tensor(array, inputs[0], stream) for array in outputs])


def train(route: Route, sequences: Sequences, inputs: Sequence[Any], seed: Tensor | None) -> tuple[Any, Tape]:
    """Returns `(y, h_n, c_n), tape`."""
    x, hx, cx = (_as_array(route, tensor) for tensor in inputs[:3])
    number = 0 if seed is None else int(seed)
    stream = current_stream(inputs[0])
    weights = _weights(route, list(inputs[3:]), stream)
    lengths, batch_first = sequences.lengths(), sequences.batch_first
    outputs, tape = route.executor.train(weights, x, hx, cx, lambda: number, lengths, batch_first, stream)
    return tuple([_as_tensor(array, inputs[0], stream) for array in outputs]), tape


def backward(
    route: Route, tape: Tape, x: Tensor, output_gradients: Sequence[Tensor | None], wanted: Sequence[bool]
) -> Tensors:
    """The gradients of those inputs that are `wanted`."""
    network = route.network
    dy, dhy, dcy = output_gradients
    if dy is None:
        dy = x.new_zeros(*x.shape[:-1], network.output_size)
    stream = current_stream(x)
    gradients: Tensors = []
    *data_gradients, dw = tape.backward(_as_array(route, dy), _as_array(route, dhy), _as_array(route, dcy))
    for array, is_wanted in zip(data_gradients, wanted[:3], strict=True):
        gradients.append(_as_tensor(array, x, stream) if is_wanted else None)
    flat = _as_tensor(dw, x, stream)
    for block, is_wanted in zip(route.parameters, wanted[3:], strict=True):
        gates = flat[block.offset : block.offset + math.prod(block.shape)].chunk(network.gates)
        gradients.append(torch.cat(_swapped(network, gates)).view(block.shape) if is_wanted else None)
    return gradients
