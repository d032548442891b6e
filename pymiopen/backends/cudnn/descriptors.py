"""cuDNN's descriptors for a network and its batch."""

import ctypes
import math
from functools import lru_cache

from pymiopen.backends.cudnn.handle import Handle
from pymiopen.errors import UnsupportedError
from pymiopen.ops.rnn.problem import Batch, Layout, Network
from pymiopen.support.checks import INT_MAX
from pymiopen.support.resource import Resource

# Values of cuDNN's enums.
ALGORITHMS = {"standard": 0, "static": 1, "dynamic": 2, "small": 3}  # cudnnRNNAlgo_t
_CELL_MODES = {"relu": 0, "tanh": 1, "lstm": 2, "gru": 3}  # cudnnRNNMode_t
_DATA_TYPES = {"float32": 0, "float16": 2, "bfloat16": 9}  # cudnnDataType_t
_LAYOUTS = {Layout.PADDED: 0, Layout.PACKED: 1, Layout.BATCH_FIRST: 2}  # cudnnRNNDataLayout_t
_NO_BIAS = 0
_DOUBLE_BIAS = 2
_DEFAULT_MATH = 0
_TENSOR_OP_MATH = 1
_FMA_MATH = 3  # with any other math type, cuDNN computes fp32 in TF32


class Dropout:
    """A dropout descriptor, and the states of its random generator.

    cuDNN advances the states at each call. A copy of the freshly seeded states is kept, and restored before each call
    with the same seed, so that equal seeds give equal masks.
    """

    def __init__(self, handle: Handle, rate: float) -> None:
        self._handle = handle
        self._rate = rate
        self._seed: int | None = None
        self.descriptor = handle.cudnn.create("DropoutDescriptor")
        if rate:
            self._state_bytes = handle.cudnn.size("DropoutGetStatesSize", handle.on(0))
            self._states = handle.device.allocate(self._state_bytes)
            self._seeded_states = handle.device.allocate(self._state_bytes)
            self.restart(seed=0, stream=0)
            handle.device.synchronize()
        else:
            # An RNN descriptor always needs a dropout descriptor, but at rate 0 that needs no states.
            handle.cudnn.SetDropoutDescriptor(self.descriptor.pointer, handle.on(0), 0, None, 0, 0)

    def restart(self, seed: int, stream: int) -> None:
        """Queue the work that puts the generator at the start of this seed's numbers."""
        handle = self._handle
        states = self._states.pointer
        if seed == self._seed:
            handle.device.copy(states, self._seeded_states.pointer, self._state_bytes, stream)
            return
        handle.cudnn.SetDropoutDescriptor(
            self.descriptor.pointer, handle.on(stream), self._rate, states, self._state_bytes, seed
        )
        handle.device.copy(self._seeded_states.pointer, states, self._state_bytes, stream)
        self._seed = seed


def _math_type(net: Network) -> int:
    if net.dtype != "float32":
        return _TENSOR_OP_MATH
    return _DEFAULT_MATH if net.precision == "tf32" else _FMA_MATH


def rnn_descriptor(handle: Handle, net: Network, algorithm: str, dropout: Dropout, padded: bool) -> Resource:
    descriptor = handle.cudnn.create("RNNDescriptor", owner=dropout)
    handle.cudnn.SetRNNDescriptor_v8(
        descriptor.pointer,
        ALGORITHMS[algorithm],
        _CELL_MODES[net.mode],
        _DOUBLE_BIAS if net.bias else _NO_BIAS,
        net.bidirectional,  # CUDNN_BIDIRECTIONAL is 1
        net.skip_input,  # CUDNN_SKIP_INPUT is 1
        _DATA_TYPES[net.dtype],
        _DATA_TYPES["float32"],  # the type of the arithmetic
        _math_type(net),
        net.input_size,
        net.hidden_size,
        net.hidden_size,  # the projection's size; the hidden size means no projection
        net.num_layers,
        dropout.descriptor.pointer,
        padded,  # CUDNN_RNN_PADDED_IO_ENABLED is 1
    )
    return descriptor


@lru_cache(16)
def compiled_descriptor(handle: Handle, net: Network, batch_size: int) -> Resource:
    """An RNN descriptor for the dynamic algorithm. Its kernels take seconds to build, and serve any number of steps."""
    descriptor = rnn_descriptor(handle, net, "dynamic", Dropout(handle, 0), padded=False)
    handle.cudnn.BuildRNNDynamic(handle.on(0), descriptor.pointer, batch_size)
    return descriptor


def data_descriptor(handle: Handle, batch: Batch, layout: Layout, width: int, dtype: str) -> Resource:
    """Describes x or y, whose rows have `width` values."""
    descriptor = handle.cudnn.create("RNNDataDescriptor")
    lengths = batch.lengths  # the variable keeps the array alive during the call
    padding_value = ctypes.c_int64(0)  # zero in any data type
    handle.cudnn.SetRNNDataDescriptor(
        descriptor.pointer,
        _DATA_TYPES[dtype],
        _LAYOUTS[layout],
        batch.steps,
        batch.size,
        width,
        lengths.ctypes.data,
        ctypes.byref(padding_value),
    )
    return descriptor


def state_descriptor(handle: Handle, shape: tuple[int, ...], dtype: str) -> Resource:
    """Describes h or c, whose shape is [layers * directions, sequences, hidden size]."""
    if math.prod(shape) > INT_MAX:
        raise UnsupportedError(f"cuDNN counts a state's values in a C int, and shape {shape} has too many")
    _, sequences, hidden_size = shape
    int_array = ctypes.c_int * len(shape)
    sizes = int_array(*shape)
    strides = int_array(sequences * hidden_size, hidden_size, 1)
    descriptor = handle.cudnn.create("TensorDescriptor")
    handle.cudnn.SetTensorNdDescriptor(descriptor.pointer, _DATA_TYPES[dtype], len(shape), sizes, strides)
    return descriptor
