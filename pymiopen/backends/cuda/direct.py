"""Passes on our own kernels, in a framework's memory. They keep nothing on the device between calls.

Each pass first writes into its workspace what a plan would hold: the schedule, zeroed mailboxes and packed weights.
"""

import math
from functools import lru_cache, partial
from typing import NamedTuple

from pymiopen.backends.cuda.helpers import Helpers, Setup
from pymiopen.backends.cuda.memory import FixedAreas, Reserve, RowAreas, layer_states
from pymiopen.backends.cuda.products import Products
from pymiopen.backends.cuda.recurrence import Recurrence
from pymiopen.backends.cuda.schedule import MARGIN, ScheduleFields, packed_tables, row_strides, table_fields
from pymiopen.backends.cuda.selection import MOST_ROWS, NoTilingError, Selection
from pymiopen.backends.cuda.tiling import PACKET_BYTES
from pymiopen.backends.cuda.tools import Tools
from pymiopen.backends.direct import Addresses, DirectRnn, Sequences
from pymiopen.ops.rnn.problem import Network
from pymiopen.support.types import Array

_REMEMBERED = 256  # entries in each cache

# The places of a direction's parameters, in PyTorch's order.
_WEIGHT_IH = 0
_WEIGHT_HH = 1
_BIAS_IH = 2


class _Pass(NamedTuple):
    """All that a forward or backward pass needs which depends only on the batch size."""

    recurrence: Recurrence
    areas: FixedAreas


class CudaDirect(DirectRnn):
    def __init__(self, tools: Tools, network: Network) -> None:
        super().__init__(network)
        self._tools = tools
        self._selection = Selection(tools, network)
        self._helpers = Helpers(tools, network)
        self._products = Products(tools, network)

        self._directions = network.directions
        self._direction_parameters = 4 if network.bias else 2
        self._layer_parameters = self._directions * self._direction_parameters
        self._pair_bytes = 2 * network.numpy_dtype.itemsize
        self._output_bytes = network.output_size * network.numpy_dtype.itemsize  # of one row
        self._reserve_bound = Reserve.upper_bound(network)

        # A small call's time goes on the host, so nothing is worked out twice.
        self._has_tilings = lru_cache(_REMEMBERED)(self._look_for_tilings)
        self._has_faster_steps = lru_cache(_REMEMBERED)(self._compare_steps)
        self._pass = lru_cache(_REMEMBERED)(self._make_pass)
        self._row_areas = lru_cache(_REMEMBERED)(partial(RowAreas, network))
        self._reserve = lru_cache(_REMEMBERED)(partial(Reserve, network, has_padding=False))

    def _look_for_tilings(self, size: int, training: bool) -> bool:
        try:
            self._selection.tilings(size, training)
        except NoTilingError:
            return False
        return True

    def _compare_steps(self, size: int, training: bool) -> bool:
        """Whether one of our steps should beat one of cuDNN's.

        The number of steps does not count, as it does for a plan. A framework's call of cuDNN spends longer on the host
        than packing and loading the weights can take.
        """
        if not self._has_tilings(size, training):
            return False
        return self._selection.fewest_steps(self._selection.tilings(size, training), size, training) < math.inf

    def _make_pass(self, size: int, training: bool, backward: bool) -> _Pass:
        tilings = self._selection.tilings(size, training)
        forward_tiling, backward_tiling = tilings[0], tilings[-1]
        kernels = self._tools.kernels
        with self._tools.lock:
            kernels.load_for(tilings, torch_order=True)  # together, since they then compile in parallel
            recurrence = Recurrence(kernels, backward_tiling if backward else forward_tiling, size, torch_order=True)
        bias_parts = recurrence.bias_parts if backward else 0
        return _Pass(recurrence, FixedAreas(self.network, recurrence.mailbox_bytes, bias_parts))

    def can_run(self, sequences: Sequences, training: bool) -> bool:
        return sequences.rows <= MOST_ROWS and self._has_tilings(sequences.size, training)

    def is_fastest(self, sequences: Sequences, training: bool) -> bool:
        return sequences.rows <= MOST_ROWS and self._has_faster_steps(sequences.size, training)

    def reserve_bytes(self, rows: int, size: int) -> int:
        row_bytes, other_bytes = self._reserve_bound
        return rows * row_bytes + other_bytes

    def workspace_bytes(self, sequences: Sequences, training: bool, backward: bool) -> int:
        fixed = self._pass(sequences.size, training or backward, backward).areas
        return fixed.nbytes + self._row_areas(sequences.size, sequences.steps, sequences.rows, backward).nbytes

    def _start(
        self, sequences: Sequences, fixed: FixedAreas, workspace: int, tables: int, stream: int
    ) -> tuple[ScheduleFields, Setup]:
        """Set cuBLAS up, and queue a packed batch's tables. The `Setup` is what is left for `Helpers.prepare`."""
        size, steps, rows, batch_first, batch_sizes = sequences
        self._tools.blas.use(stream, fixed.blas.at(workspace), fixed.blas.nbytes)
        mailboxes = fixed.mailboxes.at(workspace)
        mailbox_packets = fixed.mailboxes.nbytes // PACKET_BYTES
        if batch_sizes is None or rows == size * steps:
            step_stride, sequence_stride = row_strides(size, steps, batch_first)
            setup = Setup(tables, MARGIN + steps + MARGIN, MARGIN, step_stride, mailboxes, mailbox_packets)
            return table_fields(tables, steps, size, sequence_stride), setup
        self._helpers.write(stream, tables, packed_tables(sequences))
        setup = Setup(mailboxes=mailboxes, mailbox_packets=mailbox_packets)
        return table_fields(tables, steps, size, has_lengths=True), setup

    def _of_layer(self, parameters: Addresses, layer: int, kind: int) -> Addresses:
        """One kind of a layer's parameters, or of their gradients, for each direction."""
        first = layer * self._layer_parameters
        return parameters[first + kind : first + self._layer_parameters : self._direction_parameters]

    def _biases(self, parameters: Addresses, first_layer: int, end_layer: int) -> list[int]:
        """Both biases, or their gradients, for each of those layers and each direction. Without biases they are 0."""
        directions = range(first_layer * self._directions, end_layer * self._directions)
        if not self.network.bias:
            return [0, 0] * len(directions)
        biases: list[int] = []
        for direction in directions:
            first = direction * self._direction_parameters + _BIAS_IH
            biases += parameters[first : first + 2]
        return biases

    def forward(
        self,
        sequences: Sequences,
        arrays: Addresses,
        parameters: Addresses,
        workspace: int,
        reserve: int,
        seed: int,
        stream: int,
    ) -> None:
        x, hx, cx, y, hy, cy = arrays
        size, steps, rows = sequences.size, sequences.steps, sequences.rows
        net = self.network
        last_layer = net.num_layers - 1
        recurrence, fixed = self._pass(size, reserve != 0, False)
        areas = self._row_areas(size, steps, rows, False)
        kept = self._reserve(rows) if reserve else None
        base = workspace + fixed.nbytes
        gates = areas.gates.at(base)
        spare_rows = areas.rows.at(base)
        # The kernel stores two values at a time, so a y that is not aligned to a pair gets a copy.
        last_output = spare_rows if y % self._pair_bytes else y
        # One step from a zero state has no recurrent product, so the kernel does not read the weights.
        packed = fixed.packed.at(workspace) if hx or steps > 1 else 0

        with self._tools.lock:
            schedule, setup = self._start(sequences, fixed, workspace, areas.tables.at(base), stream)
            self._helpers.prepare(stream, setup, parameters[_WEIGHT_HH :: self._direction_parameters], forward=packed)
            layer_input = x
            for layer in range(net.num_layers):
                weights = self._of_layer(parameters, layer, _WEIGHT_IH)
                self._products.project(stream, layer, rows, layer_input, weights, gates)
                if layer == last_layer:
                    output = last_output
                elif kept:
                    output = kept.outputs.at(reserve, layer)
                else:
                    output = spare_rows
                own_hx, own_cx, own_hy, own_cy = layer_states(layer, size * self._output_bytes, hx, cx, hy, cy)
                recurrence(  # the fields of ForwardJob
                    stream,
                    schedule,
                    setup.mailboxes,
                    fixed.packed.at(workspace, layer),
                    gates,
                    *self._biases(parameters, layer, layer + 1),
                    own_hx,
                    own_cx,
                    output,
                    own_hy,
                    own_cy,
                    kept.saved.at(reserve, layer) if kept else 0,
                )
                if seed and layer < last_layer:
                    self._helpers.drop(stream, rows, output, layer, seed, net.dropout_scale)
                layer_input = output
            if last_output != y:
                self._tools.device.copy(y, last_output, rows * self._output_bytes, stream)

    def _lowest_layer(self, gradients: Addresses, wants_inputs: bool) -> int | None:
        """The lowest layer from which a gradient is wanted, or None if none is."""
        if wants_inputs:
            return 0
        for index, address in enumerate(gradients):
            if address:
                return index // self._layer_parameters
        return None

    def backward(
        self,
        sequences: Sequences,
        arrays: Addresses,
        parameters: Addresses,
        gradients: Addresses,
        workspace: int,
        reserve: int,
        seed: int,
        stream: int,
    ) -> None:
        x, dy, dhy, dcy, dx, dhx, dcx = arrays
        lowest = self._lowest_layer(gradients, wants_inputs=bool(dx or dhx or dcx))
        if lowest is None:
            return
        size, steps, rows = sequences.size, sequences.steps, sequences.rows
        net, products = self.network, self._products
        recurrence, fixed = self._pass(size, True, True)
        areas = self._row_areas(size, steps, rows, True)
        kept = self._reserve(rows)
        base = workspace + fixed.nbytes
        d_gates = areas.gates.at(base)
        d_recurrent = areas.d_recurrent.at(base)
        spare_rows = areas.rows.at(base)
        d_biases = fixed.d_biases.at(workspace)
        matrices = parameters[lowest * self._layer_parameters + _WEIGHT_HH :: self._direction_parameters]

        with self._tools.lock:
            schedule, setup = self._start(sequences, fixed, workspace, areas.tables.at(base), stream)
            self._helpers.prepare(stream, setup, matrices, backward=fixed.packed.at(workspace, lowest))
            if not dy:
                self._tools.device.fill(spare_rows, 0, rows * self._output_bytes, stream)
            d_output = dy or spare_rows
            for layer in reversed(range(lowest, net.num_layers)):
                saved = kept.saved.at(reserve, layer)
                recurrence(  # the fields of BackwardJob
                    stream,
                    schedule,
                    setup.mailboxes,
                    fixed.packed.at(workspace, layer),
                    saved,
                    d_output,
                    *layer_states(layer, size * self._output_bytes, dhy, dcy, dhx, dcx),
                    d_gates,
                    d_recurrent,
                    d_biases + layer * fixed.bias_layer_bytes,
                )
                layer_input = kept.outputs.at(reserve, layer - 1) if layer > 0 else x
                input_side = self._of_layer(gradients, layer, _WEIGHT_IH)
                recurrent_side = self._of_layer(gradients, layer, _WEIGHT_HH)
                products.input_weight_gradients(stream, layer, rows, d_gates, layer_input, input_side)
                products.recurrent_weight_gradients(stream, rows, d_recurrent, saved, recurrent_side)

                weights = self._of_layer(parameters, layer, _WEIGHT_IH)
                if layer > lowest:
                    d_output = spare_rows
                    products.input_gradient(stream, layer, rows, d_gates, weights, d_output)
                    if seed:
                        self._helpers.drop(stream, rows, d_output, layer - 1, seed, net.dropout_scale)
                elif dx:
                    products.input_gradient(stream, layer, rows, d_gates, weights, dx)

            bias_gradients = self._biases(gradients, lowest, net.num_layers)
            if any(bias_gradients):
                parts = d_biases + lowest * fixed.bias_layer_bytes
                self._helpers.sum_biases(stream, parts, recurrence.bias_parts, bias_gradients)

    def dropout_mask(self, sequences: Sequences, layer: int, seed: int, stream: int) -> Array:
        with self._tools.lock:
            return self._helpers.dropout_mask(stream, sequences.rows, layer, seed)
