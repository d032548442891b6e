"""MegEngine's LSTM operator. MegEngine itself is not needed."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from pymiopen import backends
from pymiopen.devices.array import DeviceArray, stream_after
from pymiopen.devices.base import StreamLike, stream_pointer
from pymiopen.ops.rnn.problem import Network
from pymiopen.ops.rnn.weights import linear_spans
from pymiopen.rnn.calls import Tensor, operand
from pymiopen.rnn.executor import Executor, Memory, Seeds
from pymiopen.rnn.tape import Tape
from pymiopen.support.checks import checked_dtype
from pymiopen.support.types import Array, Shape

__all__ = ["LSTM", "Reserve"]

_CACHED_STREAMS = 8


class _Settings(NamedTuple):
    dtype: DTypeLike = "float32"
    backend: str = "auto"
    seed: int = 0
    device: int = 0
    precision: str = "ieee"


class _Copy(NamedTuple):
    """One gate's move from one layout of the weights to the other, in elements."""

    source: int
    target: int
    size: int


def _rearranged_on_host(source: Array, copies: list[_Copy]) -> Array:
    source = source.reshape(-1)
    target = np.empty_like(source)
    for copy in copies:
        target[copy.target : copy.target + copy.size] = source[copy.source : copy.source + copy.size]
    return target


class Reserve(NamedTuple):
    """What a training forward keeps for `LSTM.backward`. That includes its inputs, output and weights."""

    tape: Tape
    weights_shape: Shape
    nbytes: int
    operator: "LSTM"


class LSTM:
    """`flatten_weights` is read linearly, whatever its shape: for each layer and direction `W_ih, W_hh, b_ih, b_hh`,
    with gates `i f g o`. Arrays are as for `RNN`, and so are `settings`: `dtype`, `backend`, `device`, `seed` and
    `precision`.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bidirectional: bool = False,
        bias: bool = True,
        dropout: float = 0.0,
        training: bool = True,
        proj_size: int = 0,
        **settings: Any,
    ) -> None:
        if proj_size:
            raise ValueError("MIOpen has no projections, so proj_size must be 0")
        self.training = training
        dtype, backend, seed, device, precision = _Settings(**settings)
        dtype = checked_dtype(dtype)
        network = Network(
            "lstm", input_size, hidden_size, num_layers, bias, bidirectional, False, dropout, dtype, precision
        )
        self._seeds = Seeds(seed)
        self._executor = Executor(backends.open_backend(backend, device), network)
        spans = linear_spans(network)
        self._to_linear = [_Copy(span.flat, span.linear, span.size) for span in spans]
        self._from_linear = [_Copy(span.linear, span.flat, span.size) for span in spans]
        supply = partial(self._executor.allocator.supply, (network.weight_count,), network.numpy_dtype)
        self._supply_on = lru_cache(_CACHED_STREAMS)(supply)

    def _memory(self, input_shape: Sequence[int]) -> Memory:
        return self._executor.memory(tuple(input_shape), None, batch_first=False, training=bool(self.training))

    def get_workspace_in_bytes(self, input_shape: Sequence[int]) -> int:
        """The scratch memory that the operator holds for this shape. Forward and backward share it."""
        return self._memory(input_shape).workspace

    def get_reserve_size_in_bytes(self, input_shape: Sequence[int]) -> int:
        return self._memory(input_shape).reserve

    def _rearranged_on_device(
        self, source: DeviceArray, copies: list[_Copy], stream: int, keeping: object = None
    ) -> DeviceArray:
        device, itemsize = source.device, source.dtype.itemsize
        stream_after(source, stream)
        target = self._supply_on(stream).take(keeping)
        for copy in copies:
            from_address = source.pointer + copy.source * itemsize
            to_address = target.pointer + copy.target * itemsize
            device.copy(to_address, from_address, copy.size * itemsize, stream)
        device.keep(source.claim(), stream)
        return target

    def _checked_weights(self, value: Tensor, stream: StreamLike) -> Tensor:
        net = self._executor.network
        weights = operand("flatten_weights", value, net.numpy_dtype, self._executor.device, stream, "this operator")
        if math.prod(weights.shape) != net.weight_count:
            raise ValueError(f"flatten_weights must have {net.weight_count} elements, not shape {weights.shape}")
        return weights

    def forward(
        self, input: Tensor, hx: Tensor, cx: Tensor, flatten_weights: Tensor, stream: StreamLike = None
    ) -> tuple[Tensor, Tensor, Tensor, Reserve | None]:
        """Returns `(output, hy, cy, reserve)` for `[steps, batch, input_size]`. There is no reserve in inference."""
        linear = self._checked_weights(flatten_weights, stream)
        address = stream_pointer(stream)
        seed = self._seeds.take()
        flat: Array | DeviceArray
        if isinstance(linear, DeviceArray):
            flat = self._rearranged_on_device(linear, self._from_linear, address)
        else:
            flat = _rearranged_on_host(linear, self._from_linear)
        weights = self._executor.call_weights(flat, address)
        if not self.training:
            output, hy, cy = self._executor.infer(weights, input, hx, cx, stream=stream, logged_seed=seed)
            return output, hy, cy, None
        (output, hy, cy), tape = self._executor.train(weights, input, hx, cx, lambda: seed, stream=stream)
        return output, hy, cy, Reserve(tape, linear.shape, tape.reserve_bytes, self)

    def backward(self, dy: Tensor, dhy: Tensor, dcy: Tensor, reserve: Reserve) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Returns `(dx, dhx, dcx, dw)`, on the forward call's stream. `dw` has its weights' layout and shape."""
        if not isinstance(reserve, Reserve) or reserve.operator is not self:
            raise ValueError("reserve must come from this operator's forward, with training=True")
        dx, dhx, dcx, dw = reserve.tape.backward(dy, dhy, dcy)
        if not isinstance(dw, DeviceArray):
            return dx, dhx, dcx, _rearranged_on_host(dw, self._to_linear).reshape(reserve.weights_shape)
        # The copy holds `dw`, and through it the stream, which the caller may have closed.
        linear = self._rearranged_on_device(dw, self._to_linear, dw.origin.stream or 0, keeping=dw.claim())
        return dx, dhx, dcx, linear.view(reserve.weights_shape)
