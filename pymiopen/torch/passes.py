"""Running PyTorch's tensors through the executor, with and without autograd."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pymiopen.devices.array import DeviceArray, Origin
from pymiopen.ops.rnn.problem import Network
from pymiopen.ops.rnn.weights import TORCH_GATES, blocks
from pymiopen.rnn.executor import Executor, Weights
from pymiopen.rnn.tape import Tape
from pymiopen.support.types import Shape


class Setup(NamedTuple):
    """All that a call needs besides its tensors."""

    executor: Executor
    lengths: Tensor | None
    batch_first: bool
    stream: int


@lru_cache(64)
def parameter_shapes(network: Network) -> dict[str, Shape]:
    """By name, in MIOpen's order."""
    return {block.name: block.shape for block in blocks(network)}


def _swapped(network: Network, gates: Sequence[Tensor]) -> list[Tensor]:
    """From PyTorch's gate order to MIOpen's, or back again: the permutation is its own inverse."""
    return [gates[index] for index in TORCH_GATES[network.mode]]


def _as_array(setup: Setup, tensor: Tensor | None) -> Any:
    """Without a copy. DLPack would be slower, and its waiting is not needed on PyTorch's own current stream."""
    if tensor is None:
        return None
    tensor = tensor.detach()
    dtype = setup.executor.network.numpy_dtype
    if not tensor.is_cuda:
        if tensor.dtype is torch.bfloat16:  # which `numpy()` refuses
            tensor = tensor.view(torch.int16)
        return tensor.numpy().view(dtype)
    tensor = tensor.contiguous()
    # PyTorch reuses the memory only for later work on this stream, so it need not be held like foreign memory.
    return DeviceArray.borrow(tensor.data_ptr(), tensor.shape, dtype, setup.executor.device, tensor, origin=Origin())


def _as_tensor(setup: Setup, array: Any, like: Tensor) -> Any:
    """A copy in PyTorch's own memory, so that its rules for streams and for changes in place hold."""
    if array is None:
        return None
    tensor = like.new_empty(array.shape)
    if isinstance(array, DeviceArray):
        array.device.copy(tensor.data_ptr(), array.pointer, array.nbytes, setup.stream)
    else:
        tensor.view(torch.uint8).numpy()[...] = array.view(np.uint8)
    return tensor


def _weights(setup: Setup, parameters: Sequence[Tensor]) -> Weights:
    """The parameters are read anew for each call, because nothing tells of a change made through `.data`."""
    network = setup.executor.network
    gates = []
    for parameter in parameters:
        gates += _swapped(network, parameter.reshape(network.gates, -1).unbind())
    return setup.executor.call_weights(_as_array(setup, torch.cat(gates)), setup.stream)


def _parameter_gradients(network: Network, dw: Tensor) -> Iterator[Tensor]:
    shapes = parameter_shapes(network).values()
    count = network.gates
    gates = torch.split(dw, [math.prod(shape) // count for shape in shapes for _ in range(count)])
    for index, shape in enumerate(shapes):
        own_gates = gates[index * count : (index + 1) * count]
        yield torch.cat(_swapped(network, own_gates)).view(shape)


def _train(setup: Setup, seed: int, tensors: Sequence[Any]) -> tuple[tuple[Any, ...], Tape]:
    x, hx, cx = (_as_array(setup, tensor) for tensor in tensors[:3])
    weights = _weights(setup, tensors[3:])
    return setup.executor.train(weights, x, hx, cx, lambda: seed, setup.lengths, setup.batch_first, setup.stream)


def _infer(setup: Setup, tensors: Sequence[Any]) -> tuple[Any, ...]:
    x, hx, cx = (_as_array(setup, tensor) for tensor in tensors[:3])
    weights = _weights(setup, tensors[3:])
    outputs = setup.executor.infer(weights, x, hx, cx, setup.lengths, setup.batch_first, setup.stream)
    return tuple([_as_tensor(setup, array, tensors[0]) for array in outputs])


class _Passes(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, setup: Setup, *tensors: Any) -> tuple[Any, ...]:
        ctx.setup = setup
        ctx.seed = int(torch.randint(2**62, (), device="cpu")) if setup.executor.network.dropout else 0
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)  # the final states' gradients are mostly absent
        outputs, ctx.tape = _train(setup, ctx.seed, tensors)
        return tuple([_as_tensor(setup, array, tensors[0]) for array in outputs])

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None, dhy: Tensor | None, dcy: Tensor | None) -> tuple[Any, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("pymiopen's layers have no second derivatives, so create_graph=True cannot pass through")
        setup: Setup = ctx.setup
        network = setup.executor.network
        tensors = ctx.saved_tensors  # raises if one was changed in place
        # Drop the tape after use: a loss that is kept for logging keeps `ctx`, and must not keep the reserve too.
        tape, ctx.tape = ctx.tape, None
        if tape is None:  # a second backward pass, after retain_graph=True
            _, tape = _train(setup, ctx.seed, tensors)
        if dy is None:
            x = tensors[0]
            dy = x.new_zeros(*x.shape[:-1], network.output_size)
        *data_gradients, dw = tape.backward(_as_array(setup, dy), _as_array(setup, dhy), _as_array(setup, dcy))
        gradients: list[Tensor | None] = [None]  # for `setup`
        for array, is_wanted in zip(data_gradients, ctx.needs_input_grad[1:4], strict=True):
            gradients.append(_as_tensor(setup, array, dy) if is_wanted else None)
        return *gradients, *_parameter_gradients(network, _as_tensor(setup, dw, dy))


def run(setup: Setup, tensors: Sequence[Tensor | None]) -> tuple[Any, ...]:
    """`(y, hy, cy)` from x, the two initial states, and the parameters in MIOpen's order."""
    needs_gradients = torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)
    if needs_gradients or setup.executor.network.dropout:  # only a training pass applies dropout
        return tuple(_Passes.apply(setup, *tensors))  # type: ignore[no-untyped-call]
    return _infer(setup, tensors)
