"""MegEngine's LSTM operator, over `pymiopen.RNN`. MegEngine itself is not needed."""

import math
import threading
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from pymiopen.devices.array import DeviceArray, Recycler, Shape
from pymiopen.devices.base import StreamLike, stream_keeper, stream_pointer
from pymiopen.ops.rnn import weights as layout
from pymiopen.rnn import RNN, Tape
from pymiopen.rnn.calls import Tensor, operand

__all__ = ["LSTM", "Reserve"]


class Reserve(NamedTuple):
    """What a training forward keeps for `LSTM.backward`. That includes its inputs, output and weights."""

    tape: Tape
    weights_shape: Shape
    nbytes: int
    operator: "LSTM"


class LSTM:
    """`flatten_weights` is read linearly, whatever its shape: for each layer and direction `W_ih, W_hh, b_ih, b_hh`,
    with gates `i f g o`. Arrays are as for `RNN`, and so are `settings`: `dtype`, `backend`, `device` and `seed`.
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
        self._rnn = rnn = RNN(
            "lstm", input_size, hidden_size, num_layers, bias, bidirectional, False, dropout, **settings
        )
        self._seed, self._lock = settings.get("seed", 0), threading.Lock()
        self._to_linear = layout.linear_spans(rnn.network)
        self._from_linear = [(target, source, size) for source, target, size in self._to_linear]
        make = partial(DeviceArray, rnn.network.weight_count, rnn.network.dtype, rnn.device)
        self._spare = lru_cache(8)(lambda stream, purpose: Recycler(make, stream))

    def get_workspace_in_bytes(self, input_shape: Sequence[int]) -> int:
        """The scratch memory that the operator holds for this shape. Forward and backward share it."""
        return self._rnn.memory(input_shape, training=self.training).workspace

    def get_reserve_size_in_bytes(self, input_shape: Sequence[int]) -> int:
        return self._rnn.memory(input_shape, training=self.training).reserve

    def _rearranged(self, source: Tensor, to_linear: bool, stream: StreamLike) -> Tensor:
        spans, size = (self._to_linear if to_linear else self._from_linear), source.dtype.itemsize
        if not isinstance(source, DeviceArray):
            flat = np.empty(source.size, source.dtype)
            for start, to, count in spans:
                flat[to : to + count] = source.reshape(-1)[start : start + count]
            return flat
        address = source._ready_for(stream_pointer(stream))
        with self._lock:
            target: DeviceArray = self._spare(address, to_linear).take()
        for start, to, count in spans:
            source.device.copy(target.pointer + to * size, source.pointer + start * size, count * size, address)
        source.device.keep(source._open_claim(), address)
        target._stream_keeper = stream_keeper(stream), source._stream_keeper
        return target

    def _checked_weights(self, value: Tensor, stream: StreamLike) -> Tensor:
        name, net = "flatten_weights", self._rnn.network
        weights = operand(name, value, net.numpy_dtype, self._rnn.device, stream, "this operator")
        if math.prod(weights.shape) != net.weight_count:
            raise ValueError(f"{name} must have {net.weight_count} elements, not shape {weights.shape}")
        return weights

    def forward(
        self, input: Tensor, hx: Tensor, cx: Tensor, flatten_weights: Tensor, stream: StreamLike = None
    ) -> tuple[Tensor, Tensor, Tensor, Reserve | None]:
        """Returns `(output, hy, cy, reserve)` for `[steps, batch, input_size]`. There is no reserve in inference."""
        weights = self._checked_weights(flatten_weights, stream)
        with self._lock:
            seed, self._seed = self._seed, (self._seed + 1) % 2**64
        rnn = self._rnn._with_weights(self._rearranged(weights, False, stream), stream_pointer(stream), seed)
        if not self.training:
            output, hy, cy = rnn(input, hx, cx, stream=stream)
            return output, hy, cy, None
        (output, hy, cy), tape = rnn.forward_training(input, hx, cx, stream=stream)
        return output, hy, cy, Reserve(tape, weights.shape, tape._prepared.plan.reserve_bytes, self)

    def backward(self, dy: Tensor, dhy: Tensor, dcy: Tensor, reserve: Reserve) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Returns `(dx, dhx, dcx, dw)`, on the forward call's stream. `dw` has its weights' layout and shape."""
        if not isinstance(reserve, Reserve) or reserve.operator is not self:
            raise ValueError("reserve must come from this operator's forward, with training=True")
        dx, dhx, dcx, dw = reserve.tape.backward(dy, dhy, dcy)
        linear, shape = self._rearranged(dw, True, reserve.tape._prepared.stream), reserve.weights_shape
        return dx, dhx, dcx, linear.view(shape) if isinstance(dw, DeviceArray) else linear.reshape(shape)
