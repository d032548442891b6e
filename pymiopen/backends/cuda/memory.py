"""The parts of a call's workspace, of its reserve, and of the weights on the device."""

from collections.abc import Sequence
from typing import NamedTuple

from pymiopen.backends.base import aligned
from pymiopen.backends.cuda.schedule import table_bytes
from pymiopen.backends.cuda.tiling import FLOAT_BYTES, SAVED, biases, ceil_div, packet_values
from pymiopen.backends.direct import Sequences
from pymiopen.ops.rnn.problem import Network, Problem

_FRAGMENT_BYTES = 128  # four packets of each of two neighbouring rows
_SEED_BYTES = 8


def packed_layer_bytes(net: Network) -> int:
    """The room for one layer's recurrent matrices, packed for either pass."""
    row_pairs = net.directions * net.gates * ceil_div(net.hidden_size, 2)
    fragments = row_pairs * ceil_div(net.hidden_size, 4 * packet_values(net.dtype))
    return aligned(fragments * _FRAGMENT_BYTES)


def bias_sum_bytes(net: Network, bias_parts: int) -> int:
    """Of one layer's partial sums of the bias gradients. Layers follow each other with no alignment between them."""
    return FLOAT_BYTES * bias_parts * biases(net.mode) * net.output_size


def _blas_bytes(net: Network) -> int:
    """A product uses this room to split a long sum among blocks. Small problems need little."""
    return min(32 << 20, (1 << 20) + 512 * net.matrix_weights // net.num_layers)


class Area(NamedTuple):
    """Equal parts, one for each layer, at an offset in a block of memory."""

    offset: int
    nbytes: int

    def at(self, base: int, layer: int = 0) -> int:
        return base + self.offset + layer * self.nbytes


class _Block:
    nbytes = 0

    def _add(self, nbytes: int, count: int = 1) -> Area:
        """An area with `count` parts. With none it takes no room."""
        area = Area(self.nbytes, aligned(nbytes))
        self.nbytes += area.nbytes * count
        return area


class WeightAreas(_Block):
    """The flat weights, and each layer's recurrent matrices packed for each pass."""

    def __init__(self, net: Network) -> None:
        self.flat = self._add(net.weight_count * net.numpy_dtype.itemsize)
        self.forward = self._add(packed_layer_bytes(net), net.num_layers)
        self.backward = self._add(packed_layer_bytes(net), net.num_layers)


class Mailboxes(_Block):
    """Through these, the blocks of a recurrence kernel pass each step's states to each other."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.areas = [self._add(nbytes) for nbytes in sizes]  # one for each recurrence


class Reserve(_Block):
    def __init__(self, net: Network, rows: int, has_padding: bool) -> None:
        column_bytes = rows * net.numpy_dtype.itemsize
        self.seed = self._add(_SEED_BYTES)
        self.packed_x = self._add(column_bytes * net.input_size if has_padding else 0)
        self.outputs = self._add(column_bytes * net.output_size, net.num_layers - 1)  # after dropout
        self.saved = self._add(column_bytes * net.output_size * SAVED[net.mode], net.num_layers)

    @staticmethod
    def upper_bound(net: Network) -> tuple[int, int]:
        """Without padding, `nbytes` is at most the first number for each row, plus the second."""
        outputs = net.num_layers - 1
        row_bytes = net.numpy_dtype.itemsize * net.output_size * (outputs + SAVED[net.mode] * net.num_layers)
        most_for_alignment = aligned(1) * (outputs + net.num_layers)
        return row_bytes, aligned(_SEED_BYTES) + most_for_alignment


class Workspace(_Block):
    """A plan's, for all its passes."""

    def __init__(self, problem: Problem, has_padding: bool, bias_parts: int, scratch_bytes: int) -> None:
        net = problem.network
        column_bytes = problem.batch.rows * net.numpy_dtype.itemsize
        gate_bytes = column_bytes * net.gates * net.output_size
        gradient_layers = 0 if problem.inference else net.num_layers

        self.blas = self._add(_blas_bytes(net))
        self.scratch = self._add(scratch_bytes)  # for either pass's recurrence
        # x without its padding in inference, and dx in training.
        self.packed_x = self._add(column_bytes * net.input_size if has_padding else 0)
        # A layer's y or dy, where the caller's array cannot hold it.
        self.rows = self._add(column_bytes * net.output_size if has_padding or net.num_layers > 1 else 0)
        # The input side of the gates in the forward pass, and then each layer's gradient of it.
        self.gates = self._add(gate_bytes, max(gradient_layers, 1))
        # Only in a GRU does the recurrent side have a different gradient.
        self.d_recurrent = self._add(gate_bytes, gradient_layers) if net.mode == "gru" else self.gates
        self.bias_layer_bytes = bias_sum_bytes(net, bias_parts)
        self.d_biases = self._add(self.bias_layer_bytes * gradient_layers)


class FixedAreas(_Block):
    """The start of a direct pass's workspace, which does not depend on the lengths."""

    def __init__(self, net: Network, mailbox_bytes: int, packs: bool, bias_parts: int) -> None:
        self.blas = self._add(_blas_bytes(net))
        self.mailboxes = self._add(mailbox_bytes)
        self.packed = self._add(packed_layer_bytes(net) if packs else 0, net.num_layers)
        self.bias_layer_bytes = bias_sum_bytes(net, bias_parts)
        self.d_biases = self._add(self.bias_layer_bytes * net.num_layers)


class RowAreas(_Block):
    """The rest of a direct pass's workspace.

    `gradient_layers` is how many layers hold their gates' gradients at once, and 0 in a forward pass.
    """

    def __init__(self, net: Network, sequences: Sequences, scratch_bytes: int, gradient_layers: int) -> None:
        output_bytes = sequences.rows * net.output_size * net.numpy_dtype.itemsize
        gate_bytes = output_bytes * net.gates
        self.tables = self._add(table_bytes(sequences.steps, sequences.size))
        self.scratch = self._add(scratch_bytes)
        # A layer's y or dy, where the caller's array cannot hold it.
        self.rows = self._add(output_bytes)
        # The input side of the gates, or its gradient. Only in a GRU does the recurrent side have a different gradient.
        self.gates = self._add(gate_bytes, max(gradient_layers, 1))
        self.d_recurrent = self._add(gate_bytes, gradient_layers) if net.mode == "gru" else self.gates
