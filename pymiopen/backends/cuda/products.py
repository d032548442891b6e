"""A layer's matrix products that take all steps at once."""

from collections.abc import Sequence
from functools import partial

from pymiopen.backends.cuda import large_products
from pymiopen.backends.cuda.blas import Matrix
from pymiopen.backends.cuda.helpers import SUMS_IN_A_WARP
from pymiopen.backends.cuda.launch import Source
from pymiopen.backends.cuda.tiling import SAVED, Sweep, ceil_div
from pymiopen.backends.cuda.tools import Tools
from pymiopen.ops.rnn.problem import Network

# Up to this many multiply-adds and this depth, cuBLAS takes longer to start than to multiply.
_SMALL_WORK = 1 << 20
_SMALL_DEPTH = 256
_LANES_FOR_A_SUM = 8

_SMALLEST_HIDDEN_FOR_OWN = 64  # a smaller layer's products would gain too little to be worth compiling for


def _has_own_large_products(tools: Tools, net: Network) -> bool:
    is_full_fp32 = Sweep.of(net, backward=False).is_full_fp32
    is_large = net.hidden_size >= _SMALLEST_HIDDEN_FOR_OWN
    return is_full_fp32 and is_large and tools.kernels.chip.has_matrix_instructions


def product_sources(tools: Tools, net: Network, training: bool) -> list[Source]:
    """The kernels that a pass may launch."""
    if not _has_own_large_products(tools, net):
        return []
    orders = [large_products.PROJECTION]
    if training:
        orders += large_products.INPUT_GRADIENT, large_products.WEIGHT_GRADIENT
    return [large_products.large_product_source(order) for order in orders]


class Products:
    """Each method queues its work on a stream. Hold the lock of `tools`, and call `tools.blas.use` first.

    Arrays are given by address. `weights` and `gradients` have one address for each direction's matrix, or a single
    address if the reverse direction's matrix directly follows the forward one's. Separate matrices get a product each:
    the distance between two allocations, which may be negative or unaligned, is not a safe stride for a batch.
    A gradient at address 0 is not computed.
    """

    def __init__(self, tools: Tools, net: Network) -> None:
        self._net = net
        self._blas = tools.blas
        self._run_small = partial(tools.kernels.run_helper, net.dtype, "small_product")
        self._kernels = tools.kernels
        self._has_own_large = _has_own_large_products(tools, net)
        self._tf32 = net.precision == "tf32"
        self._itemsize = net.numpy_dtype.itemsize
        self._gate_width = net.gates * net.output_size
        self._columns = [net.input_columns(layer) for layer in range(net.num_layers)]

    def _multiply(
        self,
        stream: int,
        a: Matrix,
        b: Matrix,
        c: Matrix,
        shape: tuple[int, int, int],
        count: int = 1,
        adds: bool = False,
    ) -> None:
        """As `Blas.multiply`."""
        rows, columns, depth = shape
        sums = rows * columns * count
        if depth <= _SMALL_DEPTH and sums * max(depth, _LANES_FOR_A_SUM) <= _SMALL_WORK:
            operands: list[int] = []
            for matrix in a, b, c:
                operands += matrix.pointer, matrix.batch_stride, *matrix.strides
            self._run_small(stream, (ceil_div(sums, SUMS_IN_A_WARP), 1), *operands, *shape, count, adds)
            return

        room, room_bytes = self._blas.workspace
        division = None
        if self._has_own_large and max(a.row_stride, b.row_stride, c.row_stride) < large_products.STRIDE_LIMIT:
            division = large_products.best_division(shape, self._kernels.chip.multiprocessors, room_bytes)
        if division is None:
            self._blas.multiply(self._net.dtype, a, b, c, shape, count, adds, self._tf32)
            return
        for index in range(count):
            matrices = [matrix.of_batch(index, self._itemsize) for matrix in (a, b, c)]
            large_products.multiply(self._kernels, stream, matrices, shape, adds, division, room)

    def project(self, stream: int, layer: int, rows: int, x: int, weights: Sequence[int], gates: int) -> None:
        """The input side of the gates, from the layer's input `x`."""
        columns = self._columns[layer]
        height = self._gate_width // len(weights)
        for index, address in enumerate(weights):
            matrix = Matrix(address, columns, transposed=True)
            own_gates = Matrix(gates + index * height * self._itemsize, self._gate_width)
            self._multiply(stream, Matrix(x, columns), matrix, own_gates, (rows, height, columns))

    def input_gradient(self, stream: int, layer: int, rows: int, d_gates: int, weights: Sequence[int], dx: int) -> None:
        """The gradient of the layer's input. It is a sum over the directions."""
        columns = self._columns[layer]
        height = self._gate_width // len(weights)
        shape = rows, columns, height
        for index, address in enumerate(weights):
            own_gates = Matrix(d_gates + index * height * self._itemsize, self._gate_width)
            self._multiply(stream, own_gates, Matrix(address, columns), Matrix(dx, columns), shape, adds=index > 0)

    def input_weight_gradients(
        self, stream: int, layer: int, rows: int, d_gates: int, x: int, gradients: Sequence[int]
    ) -> None:
        columns = self._columns[layer]
        height = self._gate_width // len(gradients)
        for index, address in enumerate(gradients):
            if address:
                own_gates = Matrix(d_gates + index * height * self._itemsize, self._gate_width, transposed=True)
                self._multiply(stream, own_gates, Matrix(x, columns), Matrix(address, columns), (height, columns, rows))

    def recurrent_weight_gradients(
        self, stream: int, rows: int, d_recurrent: int, saved: int, gradients: Sequence[int]
    ) -> None:
        """With a single address, one batched product serves both directions."""
        hidden = self._net.hidden_size
        directions = self._net.directions
        height = self._gate_width // directions
        saved_width = SAVED[self._net.mode] * hidden  # of one direction. Its last vector is the previous h.
        for index, address in enumerate(gradients):
            if not address:
                continue
            own_gates = d_recurrent + index * height * self._itemsize
            previous_h = saved + ((index + 1) * saved_width - hidden) * self._itemsize
            self._multiply(
                stream,
                Matrix(own_gates, self._gate_width, height, transposed=True),
                Matrix(previous_h, directions * saved_width, saved_width),
                Matrix(address, hidden, height * hidden),
                (height, hidden, rows),
                directions // len(gradients),
            )
