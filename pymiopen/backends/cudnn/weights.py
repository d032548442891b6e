"""Weights in cuDNN's layout."""

import ctypes
import itertools
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pymiopen.backends.cudnn.descriptors import Dropout, rnn_descriptor
from pymiopen.backends.cudnn.handle import Handle
from pymiopen.backends.rnn import DeviceLoader
from pymiopen.devices.array import DeviceArray
from pymiopen.devices.pool import Allocator
from pymiopen.errors import UnsupportedError
from pymiopen.ops.rnn.problem import Network
from pymiopen.ops.rnn.weights import TORCH_GATES, Block, blocks
from pymiopen.support.resource import Resource
from pymiopen.support.types import Array

Weights = DeviceArray  # the bytes of cuDNN's weight space


class Span(NamedTuple):
    """Bytes that are neighbours in both layouts."""

    ours: int
    theirs: int
    size: int


class WeightLayout(NamedTuple):
    """The size of cuDNN's weight space, and where each of MIOpen's bytes lies in it."""

    size: int
    spans: list[Span]

    @property
    def is_like_ours(self) -> bool:
        return self.spans == [Span(0, 0, self.size)]

    @property
    def gaps(self) -> list[tuple[int, int]]:
        """The (offset, size) of each part of the weight space that no weight of ours fills."""
        gaps = []
        end = 0
        for start, size in [*sorted((span.theirs, span.size) for span in self.spans), (self.size, 0)]:
            if start > end:
                gaps.append((end, start - end))
            end = start + size
        return gaps


def _their_offset(handle: Handle, net: Network, rnn: Resource, space: DeviceArray, block: Block, gate: int) -> int:
    """Where cuDNN keeps one gate of a block, by its own numbering of the gates."""
    layer = block.layer * net.directions + block.direction
    if block.kind.endswith("hh"):
        gate += net.gates
    matrix, bias = ctypes.c_void_p(), ctypes.c_void_p()
    with handle.cudnn.create("TensorDescriptor") as unused:
        handle.cudnn.GetRNNWeightParams(
            handle.on(0), rnn.pointer, layer, space.nbytes, space.pointer, gate,
            unused.pointer, ctypes.byref(matrix),
            unused.pointer, ctypes.byref(bias),
        )  # fmt: skip
    address = bias.value if block.is_bias else matrix.value
    if address is None:
        raise UnsupportedError(f"cuDNN has no place for {block.name}")
    return address - space.pointer


@lru_cache(64)
def weight_layout(handle: Handle, net: Network) -> WeightLayout:
    rnn = rnn_descriptor(handle, net, "standard", Dropout(handle, 0), padded=False)
    space = DeviceArray(handle.cudnn.size("GetRNNWeightSpaceSize", handle.on(0), rnn.pointer), np.uint8, handle.device)
    itemsize = net.numpy_dtype.itemsize
    spans: list[Span] = []
    for block, (gate, their_gate) in itertools.product(blocks(net), enumerate(TORCH_GATES[net.mode])):
        size = math.prod(block.shape) // net.gates * itemsize
        theirs = _their_offset(handle, net, rnn, space, block, their_gate)
        if spans and spans[-1].theirs + spans[-1].size == theirs:
            spans[-1] = spans[-1]._replace(size=spans[-1].size + size)
        else:
            spans.append(Span(block.offset * itemsize + gate * size, theirs, size))
    return WeightLayout(space.nbytes, spans)


def from_host(handle: Handle, net: Network, flat: Array) -> Weights:
    layout = weight_layout(handle, net)
    space = np.zeros(layout.size, np.uint8)
    for ours, theirs, size in layout.spans:
        space[theirs : theirs + size] = flat.view(np.uint8)[ours : ours + size]
    return DeviceArray.from_numpy(space, handle.device)


def device_loader(handle: Handle, net: Network, stream: int, allocator: Allocator) -> DeviceLoader:
    device = handle.device
    layout = weight_layout(handle, net)
    gaps = layout.gaps
    spaces = allocator.supply((layout.size,), np.dtype(np.uint8), stream)

    def load(flat: DeviceArray) -> Weights:
        space = spaces.take()
        for offset, size in gaps:
            device.fill(space.pointer + offset, 0, size, stream)
        for ours, theirs, size in layout.spans:
            device.copy(space.pointer + theirs, flat.pointer + ours, size, stream)
        return space

    return load
