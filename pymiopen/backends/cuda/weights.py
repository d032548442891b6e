"""Weights in the forms that our kernels and cuDNN read. Each form is made when a plan first needs it."""

from typing import Any

import numpy as np

from pymiopen.backends.cuda.helpers import Helpers, Setup
from pymiopen.backends.cuda.memory import WeightAreas
from pymiopen.backends.cuda.tools import Tools
from pymiopen.backends.rnn import DeviceLoader
from pymiopen.devices.array import DeviceArray
from pymiopen.devices.pool import Allocator
from pymiopen.ops.rnn.problem import Network
from pymiopen.ops.rnn.weights import blocks
from pymiopen.support import forks
from pymiopen.support.types import Array


def _pack(tools: Tools, net: Network, areas: WeightAreas, base: int, stream: int) -> None:
    """Queue the packed copies of the recurrent matrices, from the flat weights beside them."""
    flat = areas.flat.at(base)
    itemsize = net.numpy_dtype.itemsize
    matrices = [flat + block.offset * itemsize for block in blocks(net) if block.kind == "weight_hh"]
    with tools.lock:
        Helpers(tools, net).prepare(stream, Setup(), matrices, areas.forward.at(base), areas.backward.at(base))


class HostWeights:
    """From the host, for any stream."""

    def __init__(self, tools: Tools, net: Network, flat: Array) -> None:
        self._tools = tools
        self._net = net
        self._flat = flat
        self._packed: DeviceArray | None = None

    def _upload(self) -> DeviceArray:
        device = self._tools.device
        areas = WeightAreas(self._net)
        array = DeviceArray(areas.nbytes, np.uint8, device)
        device.upload(areas.flat.at(array.pointer), np.ascontiguousarray(self._flat))
        _pack(self._tools, self._net, areas, array.pointer, 0)
        device.synchronize()
        return array

    @property
    def pointer(self) -> int:
        """The address of the `WeightAreas`."""
        if self._packed is None:
            array = self._upload()
            with self._tools.lock:  # another thread's copy may be in use by now, and must not be replaced
                self._packed = self._packed or array
        return self._packed.pointer

    @forks.cached_property
    def for_cudnn(self) -> Any:
        return self._tools.cudnn().load_weights(self._net, self._flat)


class WeightLoader:
    """Makes the DeviceWeights of one network and stream."""

    def __init__(self, tools: Tools, net: Network, stream: int, allocator: Allocator) -> None:
        self._tools = tools
        self._net = net
        self._stream = stream
        self._allocator = allocator
        self.areas = WeightAreas(net)
        # An optimiser changes the weights at every step, and a graph is replayed only at the same addresses.
        self._spaces = allocator.supply((self.areas.nbytes,), np.dtype(np.uint8), stream)

    def load(self, flat: DeviceArray) -> "DeviceWeights":
        return DeviceWeights(self, flat)

    def pack(self, flat: DeviceArray) -> DeviceArray:
        array = self._spaces.take()
        self._tools.device.copy(self.areas.flat.at(array.pointer), flat.pointer, flat.nbytes, self._stream)
        _pack(self._tools, self._net, self.areas, array.pointer, self._stream)
        return array

    @forks.cached_property
    def for_cudnn(self) -> DeviceLoader:
        return self._tools.cudnn().device_loader(self._net, self._stream, self._allocator)


class DeviceWeights:
    """From the device, for one stream."""

    def __init__(self, loader: WeightLoader, flat: DeviceArray) -> None:
        self._loader = loader
        self._flat = flat

    @forks.cached_property
    def _packed(self) -> DeviceArray:
        array = self._loader.pack(self._flat)
        # Use the copy from now on, so that a tape does not keep the caller's array as well.
        self._flat = array.view(self._flat.shape, self._flat.dtype, self._loader.areas.flat.offset)
        return array

    @property
    def pointer(self) -> int:
        """The address of the `WeightAreas`."""
        return self._packed.pointer

    @forks.cached_property
    def for_cudnn(self) -> Any:
        return self._loader.for_cudnn(self._flat)
