"""Weights in the forms that our kernels and cuDNN read. Each is made when a plan first needs it."""

from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from pymiopen.backends.cuda.memory import WeightAreas
from pymiopen.backends.cuda.tiling import ceil_div
from pymiopen.backends.cuda.tools import Tools
from pymiopen.devices.array import Array, DeviceArray, Recycler
from pymiopen.ops.rnn.problem import Network
from pymiopen.ops.rnn.weights import blocks


def _pack(tools: Tools, net: Network, areas: WeightAreas, base: int, stream: int) -> None:
    """Queue the packed copies of the recurrent matrices, from the flat weights beside them."""
    pairs = ceil_div(net.hidden_size, 2)
    for block in blocks(net):
        if block.kind == "weight_hh" and not block.direction:
            tools.kernels.run_helper(
                net.dtype, "pack_weights", stream, (net.directions * net.gates * pairs, pairs),
                areas.flat.at(base) + block.offset * net.numpy_dtype.itemsize, areas.forward.at(base, block.layer),
                areas.backward.at(base, block.layer), net.directions, net.gates, net.hidden_size,
            )  # fmt: skip


class HostWeights:
    """From the host, for any stream."""

    def __init__(self, tools: Tools, net: Network, flat: Array) -> None:
        self._tools, self._net, self._flat = tools, net, flat

    @cached_property
    def packed(self) -> DeviceArray:
        areas, device = WeightAreas(self._net), self._tools.device
        array = DeviceArray(areas.nbytes, np.uint8, device)
        device.upload(areas.flat.at(array.pointer), np.ascontiguousarray(self._flat))
        with self._tools.lock:
            _pack(self._tools, self._net, areas, array.pointer, 0)
        device.synchronize()
        return array

    @cached_property
    def for_cudnn(self) -> Any:
        return self._tools.cudnn().load_weights(self._net, self._flat)


@lru_cache(8)
def _spaces(tools: Tools, net: Network, stream: int) -> Recycler[DeviceArray]:
    """An optimiser changes the weights at every step, and a graph is replayed only at the same addresses."""
    return Recycler(partial(DeviceArray, WeightAreas(net).nbytes, np.uint8, tools.device), stream)


class DeviceWeights:
    """From the device, for one stream."""

    def __init__(self, tools: Tools, net: Network, flat: DeviceArray, stream: int) -> None:
        self._tools, self._net, self._flat, self._stream = tools, net, flat, stream

    @cached_property
    def packed(self) -> DeviceArray:
        tools, areas = self._tools, WeightAreas(self._net)
        with tools.lock:
            array: DeviceArray = _spaces(tools, self._net, self._stream).take()
            tools.device.copy(areas.flat.at(array.pointer), self._flat.pointer, self._flat.nbytes, self._stream)
            _pack(tools, self._net, areas, array.pointer, self._stream)
        self._flat = array.view(self._flat.shape, self._flat.dtype, areas.flat.offset)  # or a tape would keep both
        return array

    @cached_property
    def for_cudnn(self) -> Any:
        return self._tools.cudnn().load_device_weights(self._net, self._flat, self._stream)
