"""Reading a training pass's choices from cuDNN's reserve. Its layout is not documented, so each reading is checked.

In cuDNN 9.19 it holds the lower layers' outputs, what the cells keep, the dropout masks and 256 more bytes.
"""

import math

import numpy as np

from pymiopen.backends.base import Call
from pymiopen.devices.array import DeviceArray
from pymiopen.ops.rnn.problem import Problem
from pymiopen.support.types import Array

_ALIGNMENT = 32  # of each part
_SPARE_BYTES = 256
# The parts that the cells keep, each in units of all layers' outputs.
_CELL_PARTS = {"relu": [1], "tanh": [1], "lstm": [4, 1], "gru": [6]}


def _aligned(nbytes: float) -> int:
    return math.ceil(nbytes / _ALIGNMENT) * _ALIGNMENT


def _layer_bytes(problem: Problem) -> int:
    return problem.batch.rows * problem.network.output_size * problem.network.numpy_dtype.itemsize


def _cells_offset(problem: Problem) -> int:
    return _aligned((problem.network.num_layers - 1) * _layer_bytes(problem))


def dropout_masks(problem: Problem, call: Call) -> Array | None:
    """`[directions, layers - 1, rows, directions * H]`: each direction draws its own mask over the layer below."""
    assert call.reserve is not None
    net, batch = problem.network, problem.batch
    cells = sum(_aligned(size * net.num_layers * _layer_bytes(problem)) for size in _CELL_PARTS[net.mode])
    offset = _cells_offset(problem) + cells
    # A mask has a bit for each value of the packed rows, but room for as many as the first step has in every step.
    step_bytes = int(batch.batch_sizes[0]) * net.output_size / 8
    all_masks_bytes = (net.num_layers - 1) * net.directions * _aligned(batch.steps * step_bytes)
    if offset + all_masks_bytes + _SPARE_BYTES != call.reserve.nbytes:
        return None
    shape = net.num_layers - 1, net.directions, _aligned(batch.longest * step_bytes)
    packed = call.reserve.view(shape, np.uint8, offset).numpy(call.stream)
    masks = np.unpackbits(packed.swapaxes(0, 1), axis=2, count=batch.rows * net.output_size, bitorder="little")
    return masks.view(bool).reshape(net.directions, net.num_layers - 1, batch.rows, net.output_size)


def relu_gates(problem: Problem, reserve: DeviceArray, packed_y: Array, stream: int = 0) -> Array | None:
    """cuDNN lets the gradient through at exactly zero, which 16 bits often hit, so the outputs would not tell."""
    net, batch = problem.network, problem.batch
    offset = _cells_offset(problem)
    if offset + net.num_layers * _layer_bytes(problem) > reserve.nbytes:
        return None
    shape = net.num_layers, net.directions, batch.rows, net.hidden_size
    z: Array = reserve.view(shape, net.dtype, offset).numpy(stream).astype(np.float32)
    z = z.swapaxes(1, 2).reshape(net.num_layers, batch.rows, net.output_size)
    return z >= 0 if np.array_equal(np.maximum(z[-1], 0), packed_y.astype(np.float32)) else None
