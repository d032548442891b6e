"""Weights in the kernels' packed form, which kernels/rnn.h describes."""

import ctypes
import threading

import numpy as np

from pymiopen.backends.cpu.library import STRIP, CLayerWeights, kernels
from pymiopen.support.types import Array
from pymiopen.devices.array import DeviceArray
from pymiopen.devices.host import host_device
from pymiopen.ops.rnn.problem import Network
from pymiopen.ops.rnn.weights import Block, blocks

_FIELDS = {"weight_ih": "input", "weight_hh": "recurrent", "bias_ih": "input_bias", "bias_hh": "recurrent_bias"}


def whole_strips(size: int) -> int:
    return size + -size % STRIP


class PackedWeights:
    """The forward form is packed at once, and the backward form when a backward pass first asks for it."""

    def __init__(self, network: Network, flat: Array) -> None:
        self._network, self._flat = network, flat
        self._gate_rows = network.gates * whole_strips(network.hidden_size)  # of one direction
        self._layers = (CLayerWeights * network.num_layers)()
        self._memory: list[DeviceArray] = []
        self._lock, self._has_backward = threading.Lock(), False
        self.pointer = ctypes.addressof(self._layers)
        no_bias = None if network.bias else self._zeros(network.directions * self._gate_rows)
        for layer in self._layers:
            layer.input_bias, layer.recurrent_bias, layer.finite = no_bias, no_bias, True
        for block in blocks(network):
            layer, field = self._layers[block.layer], _FIELDS[block.kind]
            values, parts, width = self._source(block)
            room = (
                whole_strips(width) if block.kind == "weight_ih" and block.layer else width
            )  # as the layer below pads
            size = self._gate_rows * parts * room
            if not block.direction:
                setattr(layer, field, self._zeros(network.directions * size))
            target = getattr(layer, field) + 4 * size * block.direction
            sizes = network.gates, network.hidden_size, parts, width, room
            layer.finite &= kernels().rnn_pack(values.ctypes.data, *sizes, target)

    def pack_backward(self) -> None:
        net = self._network
        with self._lock:
            for block in () if self._has_backward else (block for block in blocks(net) if "weight" in block.kind):
                layer, field = self._layers[block.layer], f"{_FIELDS[block.kind]}_back"
                values, parts, width = self._source(block)
                size = self._gate_rows * parts * whole_strips(width)
                if not block.direction:
                    setattr(layer, field, self._zeros(net.directions * size))
                # One product sums the input's gradient over both directions, so those share each strip.
                shared = block.kind == "weight_ih"
                depth, start = (
                    (net.directions * self._gate_rows, self._gate_rows * STRIP) if shared else (self._gate_rows, size)
                )
                target = getattr(layer, field) + 4 * start * block.direction
                kernels().rnn_pack_back(values.ctypes.data, net.gates, net.hidden_size, parts, width, depth, target)
            self._has_backward = True

    def _source(self, block: Block) -> tuple[Array, int, int]:
        """A block's floats, and its columns as some parts of one width."""
        values = block.of(self._flat).astype(np.float32, copy=False).reshape(block.shape[0], -1)
        parts = self._network.directions if block.kind == "weight_ih" and block.layer else 1
        return values, parts, values.shape[1] // parts

    def _zeros(self, count: int) -> int:
        self._memory.append(memory := DeviceArray.zeros(count, np.float32, host_device()))
        return memory.pointer
