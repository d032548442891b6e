"""Flat weights, packed ahead in the forms that kernels/rnn.h describes."""

import ctypes
import itertools

import numpy as np

from pymiopen.backends.cpu.library import CArguments, CPackedLayer, instruction_set, kernels
from pymiopen.backends.cpu.sizes import network_plan
from pymiopen.devices.array import DeviceArray
from pymiopen.devices.host import host_device
from pymiopen.ops.rnn.problem import Network
from pymiopen.ops.rnn.weights import blocks
from pymiopen.support import forks
from pymiopen.support.types import Array


def parameter_offsets(network: Network) -> Array:
    """Where each of the kernels' parameters is in the flat weights, in bytes. A skipped input matrix has 0."""
    offsets = {(block.layer, block.direction, block.kind): block.offset for block in blocks(network)}
    kinds = ("weight_ih", "weight_hh", "bias_ih", "bias_hh") if network.bias else ("weight_ih", "weight_hh")
    places = itertools.product(range(network.num_layers), range(network.directions), kinds)
    return np.array([offsets.get(place, 0) for place in places], np.int64) * network.numpy_dtype.itemsize


class PackedWeights:
    """The forward form is packed at once, and the backward form when a backward pass first asks for it.

    `pointer` is the address of the C array of PackedLayer, and is valid while this object lives.
    """

    def __init__(self, network: Network, flat: Array) -> None:
        self._network = network
        self._flat = np.require(flat, requirements=("C_CONTIGUOUS", "ALIGNED"))
        self._layers = (CPackedLayer * network.num_layers)()
        self.pointer = ctypes.addressof(self._layers)
        self._lock = forks.Lock()
        self._forward_memory = self._pack(backward=False)
        self._backward_memory: DeviceArray | None = None

    def pack_backward(self) -> None:
        with self._lock:
            if self._backward_memory is None:
                self._backward_memory = self._pack(backward=True)

    def _pack(self, backward: bool) -> DeviceArray:
        """Returns the memory that the layers now point to."""
        _, engine = instruction_set()
        plan = network_plan(self._network)
        parameters = parameter_offsets(self._network) + self._flat.ctypes.data
        arguments = CArguments(plan=ctypes.addressof(plan), packed=self.pointer, parameters=parameters.ctypes.data)
        memory = DeviceArray(kernels().rnn_pack(engine, arguments, backward, None), np.float32, host_device())
        kernels().rnn_pack(engine, arguments, backward, memory.pointer)
        return memory
