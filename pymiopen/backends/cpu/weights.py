"""Weights in the kernels' packed form, which kernels/rnn.h describes."""

import ctypes
import threading

import numpy as np

from pymiopen.arrays import Array, DeviceArray
from pymiopen.backends.cpu.library import STRIP, CLayerWeights
from pymiopen.devices import host_device
from pymiopen.layout import blocks
from pymiopen.problem import Network


def _padded(array: Array, axis: int) -> Array:
    """With zeros up to whole strips along an axis."""
    widths = [(0, -size % STRIP if index == axis else 0) for index, size in enumerate(array.shape)]
    return np.pad(array, widths) if widths[axis][1] else array


def _strips(matrix: Array) -> Array:
    """`[k, columns]` as `[strip, k, STRIP]`."""
    return _padded(matrix, 1).reshape(len(matrix), -1, STRIP).swapaxes(0, 1)


class PackedWeights:
    """The forward form is packed at once, and the backward form when a backward pass first asks for it."""

    def __init__(self, network: Network, flat: Array) -> None:
        self._network, self._flat = network, flat
        self._blocks = {(block.kind, block.layer, block.direction): block for block in blocks(network)}
        self._layers = (CLayerWeights * network.num_layers)()
        self._memory: list[DeviceArray] = []
        self._lock, self._has_backward = threading.Lock(), False
        self.pointer = ctypes.addressof(self._layers)
        for index, layer in enumerate(self._layers):
            if network.input_columns(index):
                layer.input = self._keep([_strips(matrix.T) for matrix in self._by_gate_row("weight_ih", index)])
            layer.recurrent = self._keep([_strips(matrix.T) for matrix in self._by_gate_row("weight_hh", index)])
            layer.input_bias = self._keep(self._by_gate_row("bias_ih", index))
            layer.recurrent_bias = self._keep(self._by_gate_row("bias_hh", index))

    def pack_backward(self) -> None:
        with self._lock:
            for index, layer in enumerate(() if self._has_backward else self._layers):
                if self._network.input_columns(index):
                    layer.input_back = self._keep([_strips(np.concatenate(self._by_gate_row("weight_ih", index)))])
                layer.recurrent_back = self._keep([_strips(matrix) for matrix in self._by_gate_row("weight_hh", index)])
            self._has_backward = True

    def _by_gate_row(self, kind: str, layer: int) -> list[Array]:
        """Each direction's block as `[block, gate, STRIP]` rows. A bias that the network lacks is zeros."""
        net, matrices = self._network, []
        for direction in range(net.directions):
            block = self._blocks.get((kind, layer, direction))
            values = np.zeros(net.gates * net.hidden_size) if block is None else block.of(self._flat)
            if kind == "weight_ih" and layer:  # the layer below pads each direction's output
                values = _padded(values.reshape(len(values), net.directions, -1), 2)
            values = _padded(values.reshape(net.gates, net.hidden_size, -1), 1)
            columns = values.shape[2]
            matrices.append(values.reshape(net.gates, -1, STRIP, columns).swapaxes(0, 1).reshape(-1, columns))
        return matrices

    def _keep(self, parts: list[Array]) -> int:
        """Copy equal parts to aligned memory, one after another, and return its address."""
        memory = DeviceArray((len(parts), *parts[0].shape), np.float32, host_device())
        for target, part in zip(host_device().as_numpy(memory), parts, strict=True):
            target[...] = part
        self._memory.append(memory)
        return memory.pointer
