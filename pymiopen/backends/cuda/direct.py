"""Passes on our own kernels, in a framework's memory. They keep nothing on the device between calls.

Each pass first writes into its workspace what a plan would hold: the schedule, zeroed mailboxes and packed weights.
"""

import math
from functools import lru_cache, partial
from typing import NamedTuple

from pymiopen.backends.cuda.helpers import Helpers, Setup
from pymiopen.backends.cuda.memory import FixedAreas, Reserve, RowAreas
from pymiopen.backends.cuda.products import Products
from pymiopen.backends.cuda.recurrence import Room
from pymiopen.backends.cuda.schedule import MARGIN, ScheduleFields, packed_tables, row_strides, table_fields
from pymiopen.backends.cuda.selection import MOST_ROWS, NoTilingError, Selection
from pymiopen.backends.cuda.stack import BackwardLayer, ForwardLayer, Parameters, Stack, Work
from pymiopen.backends.cuda.tiling import PACKET_BYTES
from pymiopen.backends.cuda.tools import Tools
from pymiopen.backends.cuda.wavefront import most_steps
from pymiopen.backends.direct import Addresses, DirectRnn, Sequences
from pymiopen.ops.rnn.problem import Network
from pymiopen.support.types import Array

_REMEMBERED = 256  # entries in each cache
_HEAD_START = 30_000  # nanoseconds; a framework's call of cuDNN spends about so much longer on the host

# The places of a direction's parameters, in PyTorch's order.
_WEIGHT_IH = 0
_WEIGHT_HH = 1
_BIAS_IH = 2


class _Pass(NamedTuple):
    """All that a forward or backward pass needs which depends only on the batch size, up to `most_steps`."""

    stack: Stack
    areas: FixedAreas
    most_steps: float


class CudaDirect(DirectRnn):
    def __init__(self, tools: Tools, network: Network) -> None:
        super().__init__(network)
        self._tools = tools
        self._selection = Selection(tools, network)
        self._helpers = Helpers(tools, network)
        self._products = Products(tools, network)

        self._direction_parameters = 4 if network.bias else 2
        self._layer_parameters = network.directions * self._direction_parameters
        self._pair_bytes = 2 * network.numpy_dtype.itemsize
        self._output_bytes = network.output_size * network.numpy_dtype.itemsize  # of one row
        self._reserve_bound = Reserve.upper_bound(network)

        # A small call's time goes on the host, so nothing is worked out twice.
        self._has_tilings = lru_cache(_REMEMBERED)(self._look_for_tilings)
        self._fewest_steps = lru_cache(_REMEMBERED)(self._find_fewest_steps)
        self._passes = lru_cache(_REMEMBERED)(self._make_pass)
        self._row_areas = lru_cache(_REMEMBERED)(self._make_row_areas)
        self._reserve = lru_cache(_REMEMBERED)(partial(Reserve, network, has_padding=False))

    def _look_for_tilings(self, size: int, training: bool) -> bool:
        try:
            self._selection.tilings(size, training)
        except NoTilingError:
            return False
        return True

    def _find_fewest_steps(self, size: int, training: bool) -> float:
        """From how many steps on we should beat cuDNN."""
        if not self._has_tilings(size, training):
            return math.inf
        return self._selection.fewest_steps(self._selection.tilings(size, training), size, training, _HEAD_START)

    def _make_pass(self, size: int, training: bool, backward: bool, steps: float) -> _Pass:
        tilings = self._selection.tilings(size, training, steps)
        tiling = tilings[-1] if backward else tilings[0]
        self._selection.load_kernels(size, training, torch_order=True)
        with self._tools.lock:
            stack = Stack(self._tools, self.network, tiling, size, torch_order=True)
        recurrence = stack.recurrence
        bias_parts = recurrence.bias_parts if backward else 0
        areas = FixedAreas(self.network, recurrence.mailbox_bytes, recurrence.reads_packed, bias_parts)
        return _Pass(stack, areas, most_steps(tiling, size))

    def _pass(self, size: int, steps: int, training: bool, backward: bool) -> _Pass:
        usual = self._passes(size, training, backward, 0)
        return usual if steps <= usual.most_steps else self._passes(size, training, backward, math.inf)

    def _make_row_areas(self, size: int, steps: int, rows: int, backward: bool) -> RowAreas:
        recurrence = self._pass(size, steps, backward, backward).stack.recurrence
        scratch_bytes = recurrence.scratch_bytes(steps, rows)
        gradient_layers = recurrence.layers if backward else 0
        return RowAreas(self.network, Sequences(size, steps, rows), scratch_bytes, gradient_layers)

    def can_run(self, sequences: Sequences, training: bool) -> bool:
        return sequences.rows <= MOST_ROWS and self._has_tilings(sequences.size, training)

    def is_fastest(self, sequences: Sequences, training: bool) -> bool:
        return sequences.rows <= MOST_ROWS and sequences.steps >= self._fewest_steps(sequences.size, training)

    def reserve_bytes(self, rows: int, size: int) -> int:
        row_bytes, other_bytes = self._reserve_bound
        return rows * row_bytes + other_bytes

    def workspace_bytes(self, sequences: Sequences, training: bool, backward: bool) -> int:
        fixed = self._pass(sequences.size, sequences.steps, training or backward, backward).areas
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
        setup = Setup(filled=mailboxes, filled_packets=mailbox_packets)
        return table_fields(tables, steps, size, has_lengths=True), setup

    def _of_layer(self, addresses: Addresses, layer: int) -> Parameters:
        """A layer's parameters or their gradients, from those of all layers in PyTorch's order."""
        own = addresses[layer * self._layer_parameters : (layer + 1) * self._layer_parameters]
        stride = self._direction_parameters
        biases: list[int] = []
        for first in range(_BIAS_IH, _BIAS_IH + len(own), stride):
            biases += own[first : first + 2] if self.network.bias else (0, 0)
        return Parameters(own[_WEIGHT_IH::stride], own[_WEIGHT_HH::stride], biases)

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
        stack, fixed, _ = self._pass(size, steps, reserve != 0, False)
        areas = self._row_areas(size, steps, rows, False)
        kept = self._reserve(rows) if reserve else None
        base = workspace + fixed.nbytes
        spare_rows = areas.rows.at(base)
        # The kernel stores two values at a time, so a y that is not aligned to a pair gets a copy.
        last_output = spare_rows if y % self._pair_bytes else y
        # One step from a zero state has no recurrent product, so the kernel does not read the weights.
        packs = stack.recurrence.reads_packed and (hx or steps > 1)

        layers = []
        for layer in range(net.num_layers):
            if layer == net.num_layers - 1:
                output = last_output
            elif kept:
                output = kept.outputs.at(reserve, layer)
            else:
                output = spare_rows
            saved = kept.saved.at(reserve, layer) if kept else 0
            layers.append(
                ForwardLayer(self._of_layer(parameters, layer), fixed.packed.at(workspace, layer), output, saved)
            )

        with self._tools.lock:
            schedule, setup = self._start(sequences, fixed, workspace, areas.tables.at(base), stream)
            matrices = parameters[_WEIGHT_HH :: self._direction_parameters]
            self._helpers.prepare(stream, setup, matrices, forward=layers[0].packed if packs else 0)
            work = Work(stream, schedule, rows, Room(setup.filled, areas.scratch.at(base)), seed)
            stack.forward(work, layers, x, areas.gates.at(base), (hx, cx, hy, cy))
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
        stack, fixed, _ = self._pass(size, steps, True, True)
        recurrence = stack.recurrence
        areas = self._row_areas(size, steps, rows, True)
        kept = self._reserve(rows)
        base = workspace + fixed.nbytes
        spare_rows = areas.rows.at(base)
        layers = [
            BackwardLayer(
                self._of_layer(parameters, layer),
                fixed.packed.at(workspace, layer),
                kept.saved.at(reserve, layer),
                areas.gates.at(base, layer % recurrence.layers),
                areas.d_recurrent.at(base, layer % recurrence.layers),
                fixed.d_biases.at(workspace) + layer * fixed.bias_layer_bytes,
            )
            for layer in range(net.num_layers)
        ]
        matrices = parameters[lowest * self._layer_parameters + _WEIGHT_HH :: self._direction_parameters]

        with self._tools.lock:
            schedule, setup = self._start(sequences, fixed, workspace, areas.tables.at(base), stream)
            packed = layers[lowest].packed if recurrence.reads_packed else 0
            self._helpers.prepare(stream, setup, matrices, backward=packed)
            if not dy:
                self._helpers.zero(stream, spare_rows, areas.rows.nbytes)
            work = Work(stream, schedule, rows, Room(setup.filled, areas.scratch.at(base)), seed)
            bias_gradients: list[int] = []
            for index in stack.backward(work, layers, lowest, dy or spare_rows, spare_rows, (dhy, dcy, dhx, dcx)):
                layer = layers[index]
                layer_input = kept.outputs.at(reserve, index - 1) if index > 0 else x
                weight_ih, weight_hh, biases = self._of_layer(gradients, index)
                products.input_weight_gradients(stream, index, rows, layer.d_gates, layer_input, weight_ih)
                products.recurrent_weight_gradients(stream, rows, layer.d_recurrent, layer.saved, weight_hh)
                bias_gradients = [*biases, *bias_gradients]
            if dx:
                stack.input_gradient(work, 0, layers[0], dx)
            if any(bias_gradients):
                self._helpers.sum_biases(stream, layers[lowest].d_biases, recurrence.bias_parts, bias_gradients)

    def dropout_mask(self, sequences: Sequences, layer: int, seed: int, stream: int) -> Array:
        with self._tools.lock:
            return self._helpers.dropout_mask(stream, sequences.rows, layer, seed)
