"""The parts of a plan's workspace, of a reserve, and of the weights on the device."""

from collections.abc import Sequence
from typing import NamedTuple

from pymiopen.backends.cuda.tiling import SAVED, biases, ceil_div, packet_values
from pymiopen.ops.rnn.problem import Network, Problem

_ALIGNMENT = 256


class Area(NamedTuple):
    """Equal parts, one for each layer, at an offset in a block of memory."""

    offset: int
    nbytes: int

    def at(self, base: int, layer: int = 0) -> int:
        return base + self.offset + layer * self.nbytes


class _Block:
    nbytes = 0

    def _add(self, nbytes: int, count: int = 1) -> Area:
        area = Area(self.nbytes, ceil_div(nbytes, _ALIGNMENT) * _ALIGNMENT)
        self.nbytes += area.nbytes * count
        return area


class WeightAreas(_Block):
    def __init__(self, net: Network) -> None:
        self.flat = self._add(net.weight_count * net.numpy_dtype.itemsize)
        pairs, chunks = ceil_div(net.hidden_size, 2), ceil_div(net.hidden_size, 4 * packet_values(net.dtype))
        packed = 128 * net.directions * net.gates * pairs * chunks
        self.forward, self.backward = self._add(packed, net.num_layers), self._add(packed, net.num_layers)


class Reserve(_Block):
    def __init__(self, problem: Problem, has_padding: bool) -> None:
        net, column = problem.network, problem.batch.rows * problem.network.numpy_dtype.itemsize
        self.seed = self._add(8)
        self.packed_x = self._add(column * net.input_size * has_padding)
        self.outputs = self._add(column * net.output_size, net.num_layers - 1)  # after dropout
        self.saved = self._add(column * net.output_size * SAVED[net.mode], net.num_layers)


class Workspace(_Block):
    def __init__(self, problem: Problem, has_padding: bool, mailboxes: Sequence[int], bias_parts: int) -> None:
        net, column = problem.network, problem.batch.rows * problem.network.numpy_dtype.itemsize
        gates, kept_layers = column * net.gates * net.output_size, 0 if problem.inference else net.num_layers
        self.mailboxes = [self._add(nbytes) for nbytes in mailboxes]
        self.zeroed_bytes = self.nbytes
        # cuBLAS needs its room to split a long sum among blocks, which small problems have no use for.
        self.blas = self._add(min(32 << 20, (1 << 20) + 512 * net.matrix_weights // net.num_layers))
        self.packed_x = self._add(column * net.input_size * has_padding)  # in inference; and dx
        self.rows = self._add(column * net.output_size * (has_padding or net.num_layers > 1))  # y or dy, of any layer
        self.gates = self._add(gates, max(kept_layers, 1))  # the projected input, and then each layer's gradient of it
        self.d_recurrent = self._add(gates, kept_layers) if net.mode == "gru" else self.gates
        self.bias_part = 4 * bias_parts * biases(net.mode) * net.output_size  # the bytes of one layer, end to end
        self.d_biases = self._add(self.bias_part * kept_layers)
