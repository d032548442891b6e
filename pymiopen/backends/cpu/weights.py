"""Weights in the kernels' packed forms, which kernels/rnn.h and kernels/pack.c describe."""

import ctypes

import numpy as np

from pymiopen.backends.cpu.library import STRIP, CLayerWeights, kernels
from pymiopen.devices.array import DeviceArray
from pymiopen.devices.host import host_device
from pymiopen.ops.rnn.problem import Network
from pymiopen.ops.rnn.weights import Block, blocks
from pymiopen.support import forks
from pymiopen.support.types import Array

_FLOAT_BYTES = 4
# The field of CLayerWeights that points to each kind of block.
_FORWARD_FIELDS = {
    "weight_ih": "input",
    "weight_hh": "recurrent",
    "bias_ih": "input_bias",
    "bias_hh": "recurrent_bias",
}
_BACKWARD_FIELDS = {"weight_ih": "input_back", "weight_hh": "recurrent_back"}


def whole_strips(size: int) -> int:
    """`size`, rounded up to a multiple of STRIP."""
    return (size + STRIP - 1) // STRIP * STRIP


def _reads_layer_below(block: Block) -> bool:
    return block.kind == "weight_ih" and block.layer > 0


class PackedWeights:
    """The forward form is packed at once, and the backward form when a backward pass first asks for it.

    `pointer` is the address of the C array of LayerWeights, and is valid while this object lives.
    """

    def __init__(self, network: Network, flat: Array) -> None:
        self._network = network
        self._flat = flat
        self._gate_rows = network.gates * whole_strips(network.hidden_size)  # of one direction, with padding
        self._layers = (CLayerWeights * network.num_layers)()
        self._memory: list[DeviceArray] = []  # all that the layers point to
        self._lock = forks.Lock()
        self._has_backward = False
        self.pointer = ctypes.addressof(self._layers)

        if not network.bias:
            # The kernels always add biases, so all layers share one row of zeros.
            zeros = self._zeros(network.directions * self._gate_rows)
            for layer in self._layers:
                layer.input_bias = zeros
                layer.recurrent_bias = zeros
        for layer in self._layers:
            layer.finite = True
        for block in blocks(network):
            self._pack_forward_block(block)

    def pack_backward(self) -> None:
        with self._lock:
            if self._has_backward:
                return
            for block in blocks(self._network):
                if not block.is_bias:
                    self._pack_backward_block(block)
            self._has_backward = True

    def _pack_forward_block(self, block: Block) -> None:
        net = self._network
        values, parts, width = self._source(block)
        # A layer's output has padding units, so the matrix that reads it needs a column of zeros for each.
        padded_width = whole_strips(width) if _reads_layer_below(block) else width
        floats = self._gate_rows * parts * padded_width
        base = self._room_for(block, _FORWARD_FIELDS[block.kind], floats)
        target = base + block.direction * floats * _FLOAT_BYTES
        finite = kernels().rnn_pack(values.ctypes.data, net.gates, net.hidden_size, parts, width, padded_width, target)
        if not finite:
            self._layers[block.layer].finite = False

    def _pack_backward_block(self, block: Block) -> None:
        net = self._network
        values, parts, width = self._source(block)
        floats = self._gate_rows * parts * whole_strips(width)
        if block.kind == "weight_ih":
            # One product sums the input's gradient over both directions, so each strip holds the gates of both.
            depth = net.directions * self._gate_rows
            direction_stride = self._gate_rows * STRIP
        else:
            depth = self._gate_rows
            direction_stride = floats
        base = self._room_for(block, _BACKWARD_FIELDS[block.kind], floats)
        target = base + block.direction * direction_stride * _FLOAT_BYTES
        kernels().rnn_pack_back(values.ctypes.data, net.gates, net.hidden_size, parts, width, depth, target)

    def _source(self, block: Block) -> tuple[Array, int, int]:
        """A block as a float32 matrix, the number of parts that its columns form, and the width of a part.

        A matrix that reads the layer below has a part for each direction. A bias is a matrix of one column.
        """
        values = block.of(self._flat).astype(np.float32, copy=False).reshape(block.shape[0], -1)
        parts = self._network.directions if _reads_layer_below(block) else 1
        return values, parts, values.shape[1] // parts

    def _room_for(self, block: Block, field: str, floats_per_direction: int) -> int:
        """The address in that field of the block's layer. Direction 0 comes first, and allocates for both."""
        layer = self._layers[block.layer]
        if block.direction == 0:
            setattr(layer, field, self._zeros(self._network.directions * floats_per_direction))
        address: int = getattr(layer, field)
        return address

    def _zeros(self, floats: int) -> int:
        """The address of new zeros, which live as long as this object."""
        memory = DeviceArray.zeros(floats, np.float32, host_device())
        self._memory.append(memory)
        return memory.pointer
