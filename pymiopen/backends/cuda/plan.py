"""A problem on our own kernels. For each layer, cuBLAS does what all steps can do at once, and one kernel the rest."""

from collections.abc import Sequence

import numpy as np

from pymiopen.backends.base import Call
from pymiopen.backends.cuda.helpers import Helpers
from pymiopen.backends.cuda.memory import Mailboxes, Reserve, WeightAreas, Workspace, layer_states
from pymiopen.backends.cuda.products import Products
from pymiopen.backends.cuda.recurrence import Recurrence
from pymiopen.backends.cuda.schedule import Schedule
from pymiopen.backends.cuda.tiling import SAVED, Tiling
from pymiopen.backends.cuda.tools import Tools
from pymiopen.backends.graphs import Addresses, GraphedPlan
from pymiopen.devices.array import DeviceArray
from pymiopen.ops.base import Pass
from pymiopen.ops.rnn.problem import Problem
from pymiopen.ops.rnn.weights import blocks
from pymiopen.support.types import Array

_FORWARD = ("x", "y", "hx", "cx", "hy", "cy", "w")
_BACKWARD_DATA = ("dy", "dx", "dhy", "dcy", "dhx", "dcx", "w")
_BACKWARD_WEIGHTS = ("x", "dw")


class CudaPlan(GraphedPlan):
    """`tilings` holds the forward pass's, and in training the backward pass's."""

    def __init__(self, tools: Tools, problem: Problem, tilings: Sequence[Tiling]) -> None:
        ways = ", ".join(f"{name} {tiling}" for name, tiling in zip(("forward", "backward"), tilings, strict=False))
        super().__init__(problem, f"own kernels ({ways})", tools.device, tools.lock)
        self._net = net = problem.network
        self._rows = problem.batch.rows
        self._drops = problem.drops
        self._itemsize = net.numpy_dtype.itemsize
        self._state_bytes = problem.batch.size * net.output_size * self._itemsize  # of one layer
        # In the flat weights, in bytes. The reverse direction's block follows the forward one's.
        self._offsets = {(b.kind, b.layer): b.offset * self._itemsize for b in blocks(net) if b.direction == 0}
        # For each layer, in the kernels' order: by direction, and then by side.
        self._bias_offsets: list[list[int]] = [[] for _ in range(net.num_layers)]
        for block in sorted(blocks(net), key=lambda block: block.direction):
            if block.is_bias:
                self._bias_offsets[block.layer].append(block.offset * self._itemsize)

        tools.kernels.load_for(tilings)
        self._blas = tools.blas
        self._recurrences = [Recurrence(tools.kernels, tiling, problem.batch.size) for tiling in tilings]
        self._schedule = Schedule(problem.batch, tools.device)
        self._helpers = Helpers(tools, net)
        self._products = Products(tools, net)
        self._has_padding = self._schedule.has_padding

        self._weights = WeightAreas(net)
        self._reserve = Reserve(net, self._rows, self._has_padding)
        self._work = Workspace(problem, self._has_padding, self._recurrences[-1].bias_parts)
        self.workspace_bytes = self._work.nbytes
        self.reserve_bytes = 0 if problem.inference else self._reserve.nbytes

        # The mailboxes are zeroed once, and each launch goes on from what the last one left, so the plan holds them.
        mailboxes = Mailboxes([recurrence.mailbox_bytes for recurrence in self._recurrences])
        self.held_bytes = mailboxes.nbytes
        self._mailboxes = [0] * len(tilings)
        if mailboxes.nbytes:
            self._mailbox_memory = DeviceArray.zeros(mailboxes.nbytes, np.uint8, tools.device)
            self._mailboxes = [area.at(self._mailbox_memory.pointer) for area in mailboxes.areas]

    def _set_up_blas(self, stream: int, workspace: int) -> None:
        self._blas.use(stream, self._work.blas.at(workspace), self._work.blas.nbytes)

    def _biases_of(self, layer: int, flat: int) -> list[int]:
        """The addresses of one layer's biases, or of their gradients. Without biases they are 0."""
        if not self._net.bias:
            return [0, 0] * self._net.directions
        return [flat + offset for offset in self._bias_offsets[layer]]

    def forward(self, call: Call) -> None:
        if self._drops:
            # The seed goes to memory outside the graph, so that one graph serves every seed.
            assert call.reserve is not None
            address = self._reserve.seed.at(call.reserve.pointer)
            high, low = divmod(call.seed, 2**32)
            self._device.call("cuMemsetD32Async", address, low, 1, call.stream)
            self._device.call("cuMemsetD32Async", address + 4, high, 1, call.stream)
        self._queue(Pass.FORWARD, self._forward, call, _FORWARD)

    def backward_data(self, call: Call) -> None:
        self._queue(Pass.BACKWARD_DATA, self._backward_data, call, _BACKWARD_DATA)

    def backward_weights(self, call: Call) -> None:
        self._queue(Pass.BACKWARD_WEIGHTS, self._backward_weights, call, _BACKWARD_WEIGHTS)

    def _output_room(self, layer: int, y: int, workspace: int, reserve: int) -> int:
        is_last = layer == self._net.num_layers - 1
        if is_last and not self._has_padding:
            return y
        if reserve and not is_last:
            return self._reserve.outputs.at(reserve, layer)
        return self._work.rows.at(workspace)

    def _forward(self, addresses: Addresses, stream: int) -> None:
        x, y, hx, cx, hy, cy, w, workspace, reserve = addresses
        net, helpers = self._net, self._helpers
        self._set_up_blas(stream, workspace)
        flat = self._weights.flat.at(w)
        gates = self._work.gates.at(workspace)
        room_for_x = self._reserve.packed_x.at(reserve) if reserve else self._work.packed_x.at(workspace)
        # Each layer's input, then its output.
        rows = helpers.without_padding(stream, self._schedule, x, room_for_x, net.input_size)
        for layer in range(net.num_layers):
            if net.input_columns(layer):
                weights = [flat + self._offsets["weight_ih", layer]]
                self._products.project(stream, layer, self._rows, rows, weights, gates)
            else:
                helpers.spread_input(stream, self._rows, rows, gates)
            rows = self._output_room(layer, y, workspace, reserve)
            self._recurrences[0](  # the fields of ForwardJob
                stream,
                self._schedule.fields,
                self._mailboxes[0],
                self._weights.forward.at(w, layer),
                gates,
                *self._biases_of(layer, flat),
                *layer_states(layer, self._state_bytes, hx, cx),
                rows,
                *layer_states(layer, self._state_bytes, hy, cy),
                self._reserve.saved.at(reserve, layer) if reserve else 0,
            )
            if self._drops and layer < net.num_layers - 1:
                helpers.drop(stream, self._rows, rows, layer, self._reserve.seed.at(reserve), net.dropout_scale)
        if self._has_padding:
            helpers.add_padding(stream, self._schedule, rows, y, net.output_size)

    def _backward_data(self, addresses: Addresses, stream: int) -> None:
        dy, dx, dhy, dcy, dhx, dcx, w, workspace, reserve = addresses
        net, helpers = self._net, self._helpers
        self._set_up_blas(stream, workspace)
        flat = self._weights.flat.at(w)
        packed_dx = self._work.packed_x.at(workspace) if self._has_padding else dx
        # The gradient of each layer's output, then of its input.
        rows = helpers.without_padding(stream, self._schedule, dy, self._work.rows.at(workspace), net.output_size)
        for layer in reversed(range(net.num_layers)):
            d_gates = self._work.gates.at(workspace, layer)
            self._recurrences[1](  # the fields of BackwardJob
                stream,
                self._schedule.fields,
                self._mailboxes[1],
                self._weights.backward.at(w, layer),
                self._reserve.saved.at(reserve, layer),
                rows,
                *layer_states(layer, self._state_bytes, dhy, dcy, dhx, dcx),
                d_gates,
                self._work.d_recurrent.at(workspace, layer),
                self._work.d_biases.at(workspace) + layer * self._work.bias_layer_bytes,
            )
            rows = self._work.rows.at(workspace) if layer > 0 else packed_dx
            if net.input_columns(layer):
                weights = [flat + self._offsets["weight_ih", layer]]
                self._products.input_gradient(stream, layer, self._rows, d_gates, weights, rows)
            else:
                helpers.sum_gates(stream, self._rows, rows, d_gates)
            if self._drops and layer > 0:
                helpers.drop(stream, self._rows, rows, layer - 1, self._reserve.seed.at(reserve), net.dropout_scale)
        if self._has_padding:
            helpers.add_padding(stream, self._schedule, rows, dx, net.input_size)

    def _backward_weights(self, addresses: Addresses, stream: int) -> None:
        x, dw, workspace, reserve = addresses
        net = self._net
        self._set_up_blas(stream, workspace)
        layer_input = self._reserve.packed_x.at(reserve) if self._has_padding else x
        for layer in range(net.num_layers):
            if net.input_columns(layer):
                d_gates = self._work.gates.at(workspace, layer)
                gradients = [dw + self._offsets["weight_ih", layer]]
                self._products.input_weight_gradients(stream, layer, self._rows, d_gates, layer_input, gradients)
            d_recurrent = self._work.d_recurrent.at(workspace, layer)
            saved = self._reserve.saved.at(reserve, layer)
            gradients = [dw + self._offsets["weight_hh", layer]]
            self._products.recurrent_weight_gradients(stream, self._rows, d_recurrent, saved, gradients)
            layer_input = self._reserve.outputs.at(reserve, layer)
        if net.bias:
            gradients = [address for layer in range(net.num_layers) for address in self._biases_of(layer, dw)]
            parts = self._work.d_biases.at(workspace)
            self._helpers.sum_biases(stream, parts, self._recurrences[1].bias_parts, gradients)

    def _in_packed_order(self, layers: list[Array]) -> Array:
        """The kernels work on a full batch as it lies, and on any other in packed order."""
        batch = self.problem.batch
        stacked = np.stack(layers).reshape(len(layers), self._rows, -1)
        return stacked[:, batch.row_index] if batch.is_full else stacked

    def dropout_masks(self, call: Call) -> Array:
        assert call.reserve is not None
        seed = self._reserve.seed.at(call.reserve.pointer)
        layers = range(self._net.num_layers - 1)
        with self._lock:
            masks = [self._helpers.dropout_mask(call.stream, self._rows, layer, seed) for layer in layers]
        return self._in_packed_order(masks)

    def relu_gates(self, call: Call) -> Array:
        assert call.reserve is not None
        net = self._net
        shape = self._rows, net.directions, SAVED[net.mode], net.hidden_size
        gates = []
        for layer in range(net.num_layers):
            saved = call.reserve.view(shape, net.dtype, self._reserve.saved.at(0, layer)).numpy(call.stream)
            slopes = saved[:, :, 0]
            gates.append(slopes.astype(np.float32) > 0)
        return self._in_packed_order(gates)
