"""`LSTM`, `GRU` and `RNN` in place of `torch.nn`'s. They are subclasses of those, and only `forward` differs."""

import math
import weakref
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

import pymiopen
from pymiopen import backends
from pymiopen.devices.array import DeviceArray, Shape
from pymiopen.devices.dlpack import CUDA, ROCM
from pymiopen.ops.rnn import weights as layout
from pymiopen.ops.rnn.problem import DTYPES, Network

__all__ = ["GRU", "LSTM", "RNN"]

# Outside the modules, so that those can be pickled and copied.
_NETWORKS: weakref.WeakKeyDictionary[nn.Module, dict[object, pymiopen.RNN]] = weakref.WeakKeyDictionary()


@lru_cache(64)
def _parameters(network: Network) -> dict[str, Shape]:
    """Their names and shapes, in MIOpen's order."""
    return {block.name: block.shape for block in layout.blocks(network)}


def _swapped(network: Network, gates: Sequence[Tensor]) -> list[Tensor]:
    """From PyTorch's gate order to MIOpen's, or back again: the permutation is its own inverse."""
    return [gates[index] for index in layout.TORCH_GATES[network.mode]]


def _as_array(rnn: pymiopen.RNN, tensor: Tensor | None) -> Any:
    """Quicker than DLPack, whose waits and holds are not needed on PyTorch's own current stream."""
    if tensor is None:
        return None
    tensor, dtype = tensor.detach(), rnn.network.numpy_dtype
    if not tensor.is_cuda:  # NumPy knows no bfloat16 of PyTorch's
        return (tensor.view(torch.int16) if tensor.dtype is torch.bfloat16 else tensor).numpy().view(dtype)
    tensor = tensor.contiguous()
    array = DeviceArray.borrow(tensor.data_ptr(), tensor.shape, dtype, rnn.device, tensor)
    array._is_foreign = False
    return array


def _copy(array: Any, like: Tensor, stream: int) -> Any:
    """In PyTorch's own memory, so that its rules for streams and for changes in place hold."""
    if array is None:
        return None
    tensor = like.new_empty(array.shape)
    if isinstance(array, DeviceArray):
        array.device.copy(tensor.data_ptr(), array.pointer, array.nbytes, stream)
    else:
        tensor.view(torch.uint8).numpy()[...] = array.view(np.uint8)
    return tensor


def _bound(rnn: pymiopen.RNN, weights: Sequence[Tensor], stream: int, seed: int) -> pymiopen.RNN:
    """The parameters are read anew for each call, because nothing tells of a change made through `.data`."""
    net = rnn.network
    flat = torch.cat([gate for weight in weights for gate in _swapped(net, weight.reshape(net.gates, -1).unbind())])
    return rnn._with_weights(_as_array(rnn, flat), stream, seed)


def _parameter_gradients(network: Network, dw: Tensor) -> Iterator[Tensor]:
    shapes, count = _parameters(network).values(), network.gates
    gates = torch.split(dw, [math.prod(shape) // count for shape in shapes for _ in range(count)])
    for index, shape in enumerate(shapes):
        yield torch.cat(_swapped(network, gates[index * count : (index + 1) * count])).view(shape)


class _Passes(torch.autograd.Function):
    """Its tensors are x, the two initial states, and the parameters in MIOpen's order."""

    @staticmethod
    def _record(ctx: Any, tensors: Sequence[Any]) -> tuple[tuple[Any, ...], pymiopen.Tape]:
        rnn = _bound(ctx.rnn, tensors[3:], ctx.options["stream"], ctx.seed)
        return rnn.forward_training(*(_as_array(rnn, tensor) for tensor in tensors[:3]), **ctx.options)

    @staticmethod
    def forward(ctx: Any, rnn: pymiopen.RNN, options: dict[str, Any], *tensors: Any) -> tuple[Any, ...]:
        ctx.rnn, ctx.options = rnn, options
        ctx.seed = int(torch.randint(2**62, (), device="cpu")) if rnn.network.dropout else 0
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)  # the final states' gradients are mostly absent
        outputs, ctx.tape = _Passes._record(ctx, tensors)
        return tuple([_copy(array, tensors[0], options["stream"]) for array in outputs])

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None, dhy: Tensor | None, dcy: Tensor | None) -> tuple[Any, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("pymiopen's layers have no second derivatives, so create_graph=True cannot pass through")
        given = ctx.saved_tensors  # refuses tensors that were changed in place
        # A loss that is kept for logging keeps this context, which must not keep the reserve.
        tape, ctx.tape = ctx.tape or _Passes._record(ctx, given)[1], None
        if dy is None:
            dy = given[0].new_zeros(*given[0].shape[:-1], ctx.rnn.network.output_size)
        arrays = tape.backward(*(_as_array(ctx.rnn, tensor) for tensor in (dy, dhy, dcy)))
        wanted = *ctx.needs_input_grad[2:5], True
        *data, dw = (_copy(a if w else None, dy, ctx.options["stream"]) for a, w in zip(arrays, wanted, strict=True))
        return None, None, *data, *_parameter_gradients(ctx.rnn.network, dw)


@cache
def _default_backend(device: torch.device) -> str:
    names = ("cpu",) if device.type == "cpu" else ("miopen",) if torch.version.hip else ("cuda", "cudnn")
    return backends._first_usable(names, device.index or 0).name


class _Forward(nn.RNNBase):
    def __init__(self, *args: Any, backend: str = "auto", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.proj_size:
            raise ValueError("MIOpen has no projections, so proj_size must be 0")
        backends.requested_name(backend)
        self.backend = backend

    def flatten_parameters(self) -> None:
        """There is nothing to do."""

    def _network(self, device: torch.device, dtype: torch.dtype) -> pymiopen.RNN:
        if (name := str(dtype).removeprefix("torch.")) not in DTYPES:
            raise TypeError(f"the module's dtype must be one of {', '.join(DTYPES)}, not {name}")
        if (backend := backends.requested_name(self.backend)) == "auto":
            backend = _default_backend(device)
        dropout = self.dropout if self.training and self.num_layers > 1 else 0.0
        networks, key = _NETWORKS.setdefault(self, {}), (backend, device, name, dropout)
        if key not in networks:
            if len(networks) >= 4:  # a dropout schedule must not pile them up
                networks.clear()
            rnn = pymiopen.RNN(
                self.mode.lower().removeprefix("rnn_"), self.input_size, self.hidden_size, self.num_layers,
                bool(self.bias), bool(self.bidirectional), dropout=dropout, dtype=name, backend=backend,
                device=device.index or 0,
            )  # fmt: skip
            if device.type == "cuda" and rnn.device.dlpack_type != (ROCM if torch.version.hip else CUDA):
                raise ValueError(f"the {backend} back end cannot take tensors on {device}")
            networks[key] = rnn
        return networks[key]

    def _run(self, x: Tensor, states: list[Any], **options: Any) -> tuple[Any, ...]:
        first: Tensor = self.weight_ih_l0  # type: ignore[assignment]
        if x.device.type not in ("cpu", "cuda"):
            raise ValueError(f"no back end runs on {x.device.type} tensors")
        if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            raise RuntimeError(
                "a trace would freeze this layer's outputs; load its state dict into torch.nn's for that"
            )
        casting = torch.is_autocast_enabled(x.device.type)
        dtype = torch.get_autocast_dtype(x.device.type) if casting else first.dtype
        for name, tensor in zip(("input", "h_0", "c_0"), (x, *states), strict=True):
            if tensor is not None and (tensor.device != first.device or not (casting or tensor.dtype == dtype)):
                expected = f"{first.dtype} on {first.device}, like the parameters"
                raise RuntimeError(f"{name} must be {expected}, not {tensor.dtype} on {tensor.device}")
        rnn = self._network(x.device, dtype)
        weights = []
        for name, shape in _parameters(rnn.network).items():
            weights.append(weight := getattr(self, name))
            if weight.shape != shape:
                raise RuntimeError(f"{name} must have shape {shape}, not {tuple(weight.shape)}")
        tensors: list[Any] = [t if t is None or t.dtype == dtype else t.to(dtype) for t in (x, *states, *weights)]
        options["stream"] = torch.cuda.current_stream(x.device).cuda_stream if x.is_cuda else 0
        with torch.cuda.device(x.device.index if x.is_cuda else -1):
            if rnn.network.dropout or (
                torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)
            ):
                return tuple(_Passes.apply(rnn, options, *tensors))  # type: ignore[no-untyped-call]
            bound = _bound(rnn, tensors[3:], options["stream"], 0)
            outputs = bound(*(_as_array(rnn, tensor) for tensor in tensors[:3]), **options)
            return tuple([_copy(array, tensors[0], options["stream"]) for array in outputs])

    def _initial_states(self, hx: Any, x: Tensor, batch_sizes: Tensor | None, unbatched: bool) -> list[Any]:
        if hx is None:
            return [None, None]
        states = list(hx) if self.mode == "LSTM" else [hx]
        if len(states) != 1 + (self.mode == "LSTM") or not all(isinstance(state, Tensor) for state in states):
            raise RuntimeError(f"hx must be {'a pair of tensors (h_0, c_0)' if self.mode == 'LSTM' else 'a tensor'}")
        layers, size, hidden = self.get_expected_hidden_size(x, batch_sizes)
        expected = (layers, hidden) if unbatched else (layers, size, hidden)
        for name, state in zip(("h_0", "c_0"), states, strict=False):
            if state.shape != expected:
                raise RuntimeError(f"{name} must have shape {expected}, not {tuple(state.shape)}")
        return [*(state.view(layers, size, hidden) for state in states), None][:2]

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        packed = input if isinstance(input, PackedSequence) else None
        x, batch_sizes = (input.data, input.batch_sizes) if isinstance(input, PackedSequence) else (input, None)
        if x.dim() not in (2, 3):
            raise ValueError(f"input must have 2 or 3 dimensions, not {x.dim()}")
        if x.shape[-1] != self.input_size:
            raise RuntimeError(f"input.size(-1) must be input_size, {self.input_size}, not {x.shape[-1]}")
        unbatched, batch_axis = packed is None and x.dim() == 2, 0 if self.batch_first else 1
        x = x.unsqueeze(batch_axis) if unbatched else x
        states = self._initial_states(hx, x, batch_sizes, unbatched)
        if packed is not None:
            lengths = (packed.batch_sizes[:, None] > torch.arange(int(packed.batch_sizes[0]), device="cpu")).sum(0)
            y, *states = self._run(x, _reordered(states, packed.sorted_indices), lengths=lengths)
            y, states = packed._replace(data=y), _reordered(states, packed.unsorted_indices)
        elif not x.shape[batch_axis]:  # an empty batch, which no library takes
            zero = x.sum() + sum(parameter.flatten()[:0].sum() for parameter in self.parameters())  # joins the graph
            y = x.new_zeros(*x.shape[:2], self.hidden_size * (1 + self.bidirectional)) + zero
            states = [x.new_zeros(self.get_expected_hidden_size(x, None)) + zero for _ in states]
        else:
            y, *states = self._run(x, states, batch_first=self.batch_first)
        if unbatched:
            y, states = y.squeeze(batch_axis), [None if state is None else state.squeeze(1) for state in states]
        return y, tuple(states) if self.mode == "LSTM" else states[0]


def _reordered(states: list[Any], order: Tensor | None) -> list[Any]:
    return [state if state is None or order is None else state.index_select(1, order) for state in states]


class LSTM(_Forward, nn.LSTM):
    """`torch.nn.LSTM`'s arguments but `proj_size`, and `backend`. "auto" follows the tensors' device."""


class GRU(_Forward, nn.GRU):
    """`torch.nn.GRU`'s arguments, and `backend`. "auto" follows the tensors' device."""


class RNN(_Forward, nn.RNN):
    """`torch.nn.RNN`'s arguments, and `backend`. "auto" follows the tensors' device."""
