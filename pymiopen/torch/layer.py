"""What the three layers share: checking a call as `torch.nn` would, and choosing where it runs."""

import weakref
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from pymiopen import backends
from pymiopen.devices.dlpack import CUDA, ROCM
from pymiopen.ops.rnn.problem import Network
from pymiopen.rnn.executor import Executor
from pymiopen.support.types import DTYPES
from pymiopen.torch import passes

MODES = {"RNN_RELU": "relu", "RNN_TANH": "tanh", "LSTM": "lstm", "GRU": "gru"}
_MOST_EXECUTORS = 4  # of one layer. A dropout schedule makes a new one for each rate.
# Outside the modules, so that those can be pickled and copied.
_EXECUTORS: weakref.WeakKeyDictionary[nn.Module, dict[object, Executor]] = weakref.WeakKeyDictionary()
States = Sequence[Tensor | None]  # h and c. Only an LSTM has c, and None means zeros.


@cache
def _default_backend(device: torch.device) -> str:
    if device.type == "cpu":
        names = ["cpu"]
    elif torch.version.hip:
        names = ["miopen"]
    else:
        names = ["cuda", "cudnn"]
    return backends.first_usable(names, device.index or 0).name


def _reordered(states: States, order: Tensor | None) -> States:
    if order is None:
        return states
    return [None if state is None else state.index_select(1, order) for state in states]


def _lengths(packed: PackedSequence) -> Tensor:
    """Of the sorted sequences: the number of steps whose batch size reaches each one."""
    ranks = torch.arange(int(packed.batch_sizes[0]), device="cpu")
    return (packed.batch_sizes[:, None] > ranks).sum(0)


class Layer(nn.RNNBase):
    def __init__(self, *args: Any, backend: str = "auto", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.proj_size:
            raise ValueError("MIOpen has no projections, so proj_size must be 0")
        backends.requested_name(backend)  # raises for an unknown name
        self.backend = backend

    def flatten_parameters(self) -> None:
        """There is nothing to do."""

    def _new_executor(self, backend: str, device: torch.device, dtype: str, dropout: float) -> Executor:
        network = Network(
            MODES[self.mode],
            self.input_size,
            self.hidden_size,
            self.num_layers,
            bool(self.bias),
            bool(self.bidirectional),
            dropout=dropout,
            dtype=dtype,
        )
        executor = Executor(backends.open_backend(backend, device.index or 0), network)
        if device.type == "cuda" and executor.device.dlpack_type != (ROCM if torch.version.hip else CUDA):
            raise ValueError(f"the {backend} back end cannot take tensors on {device}")
        return executor

    def _executor(self, device: torch.device, dtype: torch.dtype) -> Executor:
        dtype_name = str(dtype).removeprefix("torch.")
        if dtype_name not in DTYPES:
            raise TypeError(f"the module's dtype must be one of {', '.join(DTYPES)}, not {dtype_name}")
        backend = backends.requested_name(self.backend)
        if backend == "auto":
            backend = _default_backend(device)
        dropout = self.dropout if self.training and self.num_layers > 1 else 0.0
        key = backend, device, dtype_name, dropout
        executors = _EXECUTORS.setdefault(self, {})
        if key not in executors:
            if len(executors) >= _MOST_EXECUTORS:
                executors.clear()
            executors[key] = self._new_executor(*key)
        return executors[key]

    def _checked_dtype(self, x: Tensor, states: States) -> torch.dtype:
        """The type to compute in: autocast's, or else the parameters'."""
        if x.device.type not in ("cpu", "cuda"):
            raise ValueError(f"no back end runs on {x.device.type} tensors")
        if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            raise RuntimeError(
                "a trace would freeze this layer's outputs; load its state dict into torch.nn's for that"
            )
        weight: Tensor = self.weight_ih_l0  # type: ignore[assignment]
        is_casting = torch.is_autocast_enabled(x.device.type)
        for name, tensor in zip(("input", "h_0", "c_0"), (x, *states), strict=True):
            if tensor is None:
                continue
            if tensor.device != weight.device or (tensor.dtype != weight.dtype and not is_casting):
                expected = f"{weight.dtype} on {weight.device}, like the parameters"
                raise RuntimeError(f"{name} must be {expected}, not {tensor.dtype} on {tensor.device}")
        return torch.get_autocast_dtype(x.device.type) if is_casting else weight.dtype

    def _run(self, x: Tensor, states: States, lengths: Tensor | None, batch_first: bool) -> tuple[Any, ...]:
        dtype = self._checked_dtype(x, states)
        executor = self._executor(x.device, dtype)
        tensors = [x, *states]
        for name, shape in passes.parameter_shapes(executor.network).items():
            parameter = getattr(self, name)
            if parameter.shape != shape:
                raise RuntimeError(f"{name} must have shape {shape}, not {tuple(parameter.shape)}")
            tensors.append(parameter)
        tensors = [tensor if tensor is None or tensor.dtype == dtype else tensor.to(dtype) for tensor in tensors]
        stream = torch.cuda.current_stream(x.device).cuda_stream if x.is_cuda else 0
        with torch.cuda.device(x.device.index if x.is_cuda else -1):  # -1 changes nothing
            return passes.run(passes.Setup(executor, lengths, batch_first, stream), tensors)

    def _initial_states(self, hx: Any, x: Tensor, batch_sizes: Tensor | None, unbatched: bool) -> States:
        if hx is None:
            return [None, None]
        if self.mode == "LSTM":
            given, count, form = list(hx), 2, "a pair of tensors (h_0, c_0)"
        else:
            given, count, form = [hx], 1, "a tensor"
        if len(given) != count or not all(isinstance(state, Tensor) for state in given):
            raise RuntimeError(f"hx must be {form}")
        layers, size, hidden = self.get_expected_hidden_size(x, batch_sizes)
        expected = (layers, hidden) if unbatched else (layers, size, hidden)
        states: list[Tensor | None] = [None, None]
        for index, (name, state) in enumerate(zip(("h_0", "c_0"), given, strict=False)):
            if state.shape != expected:
                raise RuntimeError(f"{name} must have shape {expected}, not {tuple(state.shape)}")
            states[index] = state.view(layers, size, hidden)
        return states

    def _run_empty_batch(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """No library takes a batch of no sequences. Adding `zero` joins the results to the autograd graph."""
        zero = x.sum() + sum(parameter.flatten()[:0].sum() for parameter in self.parameters())
        directions = 2 if self.bidirectional else 1
        y = x.new_zeros(*x.shape[:2], directions * self.hidden_size)
        state = x.new_zeros(self.get_expected_hidden_size(x, None))
        return y + zero, state + zero, state + zero

    def _forward_packed(self, packed: PackedSequence, hx: Any) -> tuple[PackedSequence, States]:
        states = self._initial_states(hx, packed.data, packed.batch_sizes, unbatched=False)
        y, *states = self._run(packed.data, _reordered(states, packed.sorted_indices), _lengths(packed), False)
        return packed._replace(data=y), _reordered(states, packed.unsorted_indices)

    def _forward_tensor(self, x: Tensor, hx: Any) -> tuple[Tensor, States]:
        batch_axis = 0 if self.batch_first else 1
        unbatched = x.dim() == 2
        if unbatched:
            x = x.unsqueeze(batch_axis)
        states = self._initial_states(hx, x, None, unbatched)
        if x.shape[batch_axis]:
            y, *states = self._run(x, states, None, bool(self.batch_first))
        else:
            y, *states = self._run_empty_batch(x)
        if unbatched:
            return y.squeeze(batch_axis), [None if state is None else state.squeeze(1) for state in states]
        return y, states

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        x = input.data if isinstance(input, PackedSequence) else input
        if x.dim() not in (2, 3):
            raise ValueError(f"input must have 2 or 3 dimensions, not {x.dim()}")
        if x.shape[-1] != self.input_size:
            raise RuntimeError(f"input.size(-1) must be input_size, {self.input_size}, not {x.shape[-1]}")
        y: Tensor | PackedSequence
        if isinstance(input, PackedSequence):
            y, (h, c) = self._forward_packed(input, hx)
        else:
            y, (h, c) = self._forward_tensor(input, hx)
        if self.mode == "LSTM":
            return y, (h, c)
        return y, h
