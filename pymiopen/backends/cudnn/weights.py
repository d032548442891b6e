"""Weights in cuDNN's layout."""

import ctypes
import itertools
import math
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from pymiopen.backends.cudnn.descriptors import Dropout, rnn_descriptor
from pymiopen.devices.array import Array, DeviceArray, Recycler
from pymiopen.errors import UnsupportedError
from pymiopen.libraries.cudnn import Handle
from pymiopen.ops.rnn.problem import Network
from pymiopen.ops.rnn.weights import TORCH_GATES, blocks
from pymiopen.support.resource import Resource


class Span(NamedTuple):
    """Bytes that are neighbours in both layouts."""

    ours: int
    theirs: int
    size: int


class Weights(NamedTuple):
    """The weights on the device, and where each of MIOpen's bytes lies in them."""

    array: DeviceArray
    size: int
    spans: list[Span]


def _find_spans(handle: Handle, net: Network, rnn: Resource, space: DeviceArray) -> list[Span]:
    unused, spans, itemsize = handle.cudnn.create("TensorDescriptor"), list[Span](), net.numpy_dtype.itemsize
    for block, (gate, their_gate) in itertools.product(blocks(net), enumerate(TORCH_GATES[net.mode])):
        matrix, bias = ctypes.c_void_p(), ctypes.c_void_p()
        layer = block.layer * net.directions + block.direction
        handle.cudnn.GetRNNWeightParams(
            handle.on(0), rnn.pointer, layer, space.nbytes, space.pointer,
            their_gate + net.gates * block.kind.endswith("hh"),
            unused.pointer, ctypes.byref(matrix), unused.pointer, ctypes.byref(bias),
        )  # fmt: skip
        address = (matrix if block.kind.startswith("weight") else bias).value
        if address is None:
            raise UnsupportedError(f"cuDNN has no place for {block.name}")
        size = math.prod(block.shape) // net.gates * itemsize
        span = Span(block.offset * itemsize + gate * size, address - space.pointer, size)
        if spans and spans[-1].theirs + spans[-1].size == span.theirs:
            spans[-1] = spans[-1]._replace(size=spans[-1].size + size)
        else:
            spans.append(span)
    return spans


@lru_cache(64)
def _layout(handle: Handle, net: Network) -> tuple[int, list[Span]]:
    rnn = rnn_descriptor(handle, net, "standard", Dropout(handle, 0), padded=False)
    size = handle.cudnn.size("GetRNNWeightSpaceSize", handle.on(0), rnn.pointer)
    return size, _find_spans(handle, net, rnn, DeviceArray(size, np.uint8, handle.device))


def from_host(handle: Handle, net: Network, flat: Array) -> Weights:
    size, spans = _layout(handle, net)
    space = np.zeros(size, np.uint8)
    for ours, theirs, count in spans:
        space[theirs : theirs + count] = flat.view(np.uint8)[ours : ours + count]
    return Weights(DeviceArray.from_numpy(space, handle.device), size, spans)


@lru_cache(8)
def _spaces(handle: Handle, net: Network, stream: int) -> Recycler[DeviceArray]:
    """An optimiser changes the weights at every step, and a graph is replayed only at the same addresses."""
    return Recycler(partial(DeviceArray.zeros, _layout(handle, net)[0], np.uint8, handle.device), stream)


def from_device(handle: Handle, net: Network, flat: DeviceArray, stream: int) -> Weights:
    (size, spans), space = _layout(handle, net), _spaces(handle, net, stream).take()
    for ours, theirs, count in spans:
        handle.device.copy(space.pointer + theirs, flat.pointer + ours, count, stream)
    return Weights(space, size, spans)
