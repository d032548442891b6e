"""The work around the recurrence: the kernels of helpers.cu, and the products that take all steps at once."""

import struct
from functools import partial

from pymiopen.backends.cuda.blas import Matrix
from pymiopen.backends.cuda.schedule import Schedule
from pymiopen.backends.cuda.tiling import biases, ceil_div
from pymiopen.backends.cuda.tools import Tools
from pymiopen.ops.rnn.problem import Problem

# Up to this many multiply-adds and this depth, cuBLAS takes longer to start than to multiply.
_SMALL_WORK = 1 << 20
_SMALL_DEPTH = 256
_LANES_FOR_A_SUM = 8
_SUMS_IN_A_WARP = 4
_DROPOUT_LEVELS = 2**24  # the kernel draws a number below this for each value


class Helpers:
    """Each method queues its work on a stream. Arrays are given by address. Hold the lock of `tools`."""

    def __init__(self, tools: Tools, problem: Problem, schedule: Schedule) -> None:
        self._net = problem.network
        self._batch = problem.batch
        self._schedule = schedule
        self._blas = tools.blas
        self._run = partial(tools.kernels.run_helper, problem.dtype)

    def multiply(
        self, stream: int, a: Matrix, b: Matrix, c: Matrix, shape: tuple[int, int, int], count: int = 1
    ) -> None:
        """c = a b, `count` times over. `shape` is c's rows and columns, and the depth."""
        rows, columns, depth = shape
        sums = rows * columns * count
        if depth > _SMALL_DEPTH or sums * max(depth, _LANES_FOR_A_SUM) > _SMALL_WORK:
            self._blas.multiply(self._net.dtype, a, b, c, shape, count)
            return
        operands: list[int] = []
        for matrix in a, b, c:
            operands += matrix.pointer, matrix.batch_stride, *matrix.strides
        self._run("small_product", stream, (ceil_div(sums, _SUMS_IN_A_WARP), 1), *operands, *shape, count)

    def _move_rows(self, stream: int, padded: int, packed: int, width: int, to_padded: bool) -> None:
        job = *self._schedule.fields, padded, packed, width, *self._schedule.strides, to_padded
        self._run("move_rows", stream, (self._batch.steps * self._batch.size, width), *job)

    def without_padding(self, stream: int, rows: int, room: int, width: int) -> int:
        """The address of the caller's rows without padding: `rows` if they have none, else a copy in `room`."""
        if not self._schedule.has_padding:
            return rows
        self._move_rows(stream, rows, room, width, to_padded=False)
        return room

    def add_padding(self, stream: int, packed: int, padded: int, width: int) -> None:
        self._move_rows(stream, padded, packed, width, to_padded=True)

    def drop(self, stream: int, values: int, layer: int, seed_address: int, scale: float) -> None:
        """Dropout on a layer's output or its gradient, in place."""
        (scale_bits,) = struct.unpack("<I", struct.pack("<f", scale))
        threshold = int(self._net.dropout * _DROPOUT_LEVELS)
        extent = self._batch.rows, self._net.output_size
        self._run("dropout", stream, extent, values, seed_address, *extent, layer, threshold, scale_bits)

    def _skip_input(self, kernel: str, stream: int, x: int, gates: int) -> None:
        extent = self._batch.rows, self._net.hidden_size
        self._run(kernel, stream, extent, x, gates, *extent, self._net.gates * self._net.directions)

    def spread_input(self, stream: int, x: int, gates: int) -> None:
        """For skip input: copy x to every gate."""
        self._skip_input("spread_input", stream, x, gates)

    def sum_gates(self, stream: int, dx: int, d_gates: int) -> None:
        """For skip input: dx is the sum of the gates' gradients."""
        self._skip_input("sum_gates", stream, dx, d_gates)

    def sum_biases(self, stream: int, parts: int, part_count: int, gradients: int) -> None:
        """Add up the partial sums that the backward kernel left, for all layers."""
        net = self._net
        vectors = biases(net.mode)
        sums = net.num_layers * vectors * net.output_size
        job = parts, gradients, net.num_layers, part_count, net.directions, net.gates, vectors, net.hidden_size
        self._run("sum_biases", stream, (ceil_div(sums, _SUMS_IN_A_WARP), 1), *job)
