"""A pass through all the layers: for each, the products that take all steps at once, and the recurrence.

Plans and direct passes both use it. They differ in where the arrays lie, so they give it the addresses.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pymiopen.backends.cuda.bulk_tiling import AnyTiling, BulkTiling
from pymiopen.backends.cuda.helpers import Helpers
from pymiopen.backends.cuda.products import Products
from pymiopen.backends.cuda.recurrence import BulkRecurrence, LayerJob, Recurrence, Room
from pymiopen.backends.cuda.schedule import ScheduleFields
from pymiopen.backends.cuda.tools import Tools
from pymiopen.backends.cuda.wavefront import Wavefront
from pymiopen.ops.rnn.problem import Network


class Parameters(NamedTuple):
    """One layer's, or their gradients. A gradient at address 0 is not computed."""

    weight_ih: Sequence[int]  # as `Products` takes them; with skip input the first layer has none
    weight_hh: Sequence[int]  # for each direction
    biases: Sequence[int]  # for each direction the input side's, then the recurrent side's; 0 without biases


class ForwardLayer(NamedTuple):
    parameters: Parameters
    packed: int
    output: int
    saved: int  # 0 in inference


class BackwardLayer(NamedTuple):
    parameters: Parameters
    packed: int
    saved: int
    d_gates: int
    d_recurrent: int
    d_biases: int


class Work(NamedTuple):
    """What all the layers of a pass share."""

    stream: int
    schedule: ScheduleFields
    rows: int
    room: Room
    seed: int  # its address, or 0 for no dropout


def recurrence_for(tools: Tools, net: Network, tiling: AnyTiling, sequences: int, torch_order: bool) -> Recurrence:
    if isinstance(tiling, BulkTiling):
        return BulkRecurrence(tools, net, tiling, sequences, torch_order)
    if tiling.sweep.layers > 1:
        return Wavefront(tools, net, tiling, sequences, torch_order)
    return Recurrence(tools, tiling, sequences, torch_order)


class Stack:
    """For one tiling, and so for one of the two passes. Hold the lock of `tools`, and call `tools.blas.use` first.

    A `wave` is the layers that the recurrence takes at once, which is mostly one.
    """

    def __init__(self, tools: Tools, net: Network, tiling: AnyTiling, sequences: int, torch_order: bool) -> None:
        self.recurrence = recurrence_for(tools, net, tiling, sequences, torch_order)
        self._helpers = Helpers(tools, net)
        self._products = Products(tools, net)
        self._state_bytes = sequences * net.output_size * net.numpy_dtype.itemsize  # of one layer

    def _waves(self, layers: range) -> list[range]:
        size = self.recurrence.layers
        return [layers[first : first + size] for first in range(0, len(layers), size)]

    def _own_states(self, layer: int, states: Sequence[int]) -> list[int]:
        """One layer's part of each state array. An absent one stays 0."""
        return [address + layer * self._state_bytes if address else 0 for address in states]

    def forward(self, work: Work, layers: Sequence[ForwardLayer], x: int, gates: int, states: Sequence[int]) -> None:
        """`states` are hx, cx, hy and cy. `gates` is room for one layer's. In inference, outputs may share room."""
        stream, rows = work.stream, work.rows
        layer_input = x
        for wave in self._waves(range(len(layers))):
            first, last = wave[0], wave[-1]
            if weights := layers[first].parameters.weight_ih:
                self._products.project(stream, first, rows, layer_input, weights, gates)
            else:
                self._helpers.spread_input(stream, rows, layer_input, gates)

            jobs = []
            for index in wave:
                parameters, packed, output, saved = layers[index]
                hx, cx, hy, cy = self._own_states(index, states)
                y = output if saved or index == last else 0
                job = LayerJob(packed, parameters.weight_hh, gates, (*parameters.biases, hx, cx, y, hy, cy, saved))
                if index != last:
                    (next_matrix,) = layers[index + 1].parameters.weight_ih
                    job = job._replace(next_matrix=next_matrix, dropout=self._helpers.dropout(index, work.seed))
                jobs.append(job)
            self.recurrence(stream, work.schedule, rows, work.room, jobs)

            layer_input = layers[last].output
            if work.seed and last < len(layers) - 1:
                self._helpers.drop(stream, rows, layer_input, last, work.seed)

    def backward(
        self, work: Work, layers: Sequence[BackwardLayer], lowest: int, dy: int, spare: int, states: Sequence[int]
    ) -> Iterator[int]:
        """Goes down to layer `lowest`, and yields each layer once the work for its gates' gradients is queued.

        `states` are dhy, dcy, dhx and dcx. `spare` is room for one layer's dy. Layers of different waves may share the
        room for their gates' gradients.
        """
        stream, rows = work.stream, work.rows
        d_output = dy
        for wave in self._waves(range(len(layers) - 1, lowest - 1, -1)):
            last = wave[-1]
            jobs = []
            for index in wave:
                parameters, packed, saved, *results = layers[index]
                fields = saved, *self._own_states(index, states), *results
                job = LayerJob(packed, parameters.weight_hh, d_output, fields)
                if index != last:
                    (next_matrix,) = parameters.weight_ih
                    job = job._replace(next_matrix=next_matrix, dropout=self._helpers.dropout(index - 1, work.seed))
                jobs.append(job)
            self.recurrence(stream, work.schedule, rows, work.room, jobs)
            yield from wave

            if last > lowest:
                d_output = spare
                self.input_gradient(work, last, layers[last], d_output)
                if work.seed:
                    self._helpers.drop(stream, rows, d_output, last - 1, work.seed)

    def input_gradient(self, work: Work, index: int, layer: BackwardLayer, dx: int) -> None:
        if weights := layer.parameters.weight_ih:
            self._products.input_gradient(work.stream, index, work.rows, layer.d_gates, weights, dx)
        else:
            self._helpers.sum_gates(work.stream, work.rows, dx, layer.d_gates)
