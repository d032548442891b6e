"""cuDNN's descriptors for a network and its batch."""

import ctypes
import math
from functools import lru_cache

from pymiopen.errors import UnsupportedError
from pymiopen.backends.cudnn.handle import Handle
from pymiopen.ops.rnn.problem import GATES, Batch, Layout, Network
from pymiopen.support.checks import INT_MAX
from pymiopen.support.resource import Resource

ALGORITHMS = {"standard": 0, "static": 1, "dynamic": 2, "small": 3}
_DATA_TYPES = {"float32": 0, "float16": 2, "bfloat16": 9}
_LAYOUTS = {Layout.PADDED: 0, Layout.PACKED: 1, Layout.BATCH_FIRST: 2}
_TENSOR_OP_MATH, _FMA_MATH = 1, 3  # without FMA math, fp32 means TF32
_TWO_BIASES = 2


class Dropout:
    """cuDNN advances its generator at each call. Restoring the states makes equal seeds give equal masks."""

    def __init__(self, handle: Handle, rate: float) -> None:
        self._handle, self._rate = handle, rate
        self._seed: int | None = None
        self.descriptor = handle.cudnn.create("DropoutDescriptor")
        if rate:
            self._size = handle.cudnn.size("DropoutGetStatesSize", handle.on(0))
            self._states, self._seeded = handle.device.allocate(self._size), handle.device.allocate(self._size)
            self.restart(0, 0)
            handle.device.synchronize()
        else:
            handle.cudnn.SetDropoutDescriptor(self.descriptor.pointer, handle.on(0), 0, None, 0, 0)

    def restart(self, seed: int, stream: int) -> None:
        handle, states, seeded = self._handle, self._states.pointer, self._seeded.pointer
        if seed == self._seed:
            handle.device.copy(states, seeded, self._size, stream)
            return
        handle.cudnn.SetDropoutDescriptor(
            self.descriptor.pointer, handle.on(stream), self._rate, states, self._size, seed
        )
        handle.device.copy(seeded, states, self._size, stream)
        self._seed = seed


def rnn_descriptor(handle: Handle, net: Network, algorithm: str, dropout: Dropout, padded: bool) -> Resource:
    descriptor = handle.cudnn.create("RNNDescriptor", owner=dropout)
    math_type = _FMA_MATH if net.dtype == "float32" else _TENSOR_OP_MATH
    handle.cudnn.SetRNNDescriptor_v8(
        descriptor.pointer, ALGORITHMS[algorithm], list(GATES).index(net.mode), _TWO_BIASES * net.bias,
        net.bidirectional, net.skip_input, _DATA_TYPES[net.dtype], _DATA_TYPES["float32"], math_type,
        net.input_size, net.hidden_size, net.hidden_size, net.num_layers, dropout.descriptor.pointer, padded,
    )  # fmt: skip
    return descriptor


@lru_cache(16)
def compiled_descriptor(handle: Handle, net: Network, batch_size: int) -> Resource:
    """The dynamic algorithm's. Its kernels take seconds to build, and then serve any number of steps."""
    descriptor = rnn_descriptor(handle, net, "dynamic", Dropout(handle, 0), padded=False)
    handle.cudnn.BuildRNNDynamic(handle.on(0), descriptor.pointer, batch_size)
    return descriptor


def data_descriptor(handle: Handle, batch: Batch, layout: Layout, width: int, dtype: str) -> Resource:
    descriptor, lengths, zero = handle.cudnn.create("RNNDataDescriptor"), batch.lengths, ctypes.c_int64()
    handle.cudnn.SetRNNDataDescriptor(
        descriptor.pointer, _DATA_TYPES[dtype], _LAYOUTS[layout], batch.steps, batch.size, width,
        lengths.ctypes.data, ctypes.byref(zero),
    )  # fmt: skip
    return descriptor


def state_descriptor(handle: Handle, shape: tuple[int, ...], dtype: str) -> Resource:
    if math.prod(shape) > INT_MAX:
        raise UnsupportedError(f"cuDNN counts a state's values in a C int, and shape {shape} has too many")
    descriptor, triple = handle.cudnn.create("TensorDescriptor"), ctypes.c_int * 3
    strides = triple(shape[1] * shape[2], shape[2], 1)
    handle.cudnn.SetTensorNdDescriptor(descriptor.pointer, _DATA_TYPES[dtype], 3, triple(*shape), strides)
    return descriptor
