"""A problem on our own kernels."""

from collections.abc import Sequence

import numpy as np

from pymiopen.backends.base import Call
from pymiopen.backends.cuda.bulk_tiling import AnyTiling
from pymiopen.backends.cuda.helpers import Helpers
from pymiopen.backends.cuda.memory import Mailboxes, Reserve, WeightAreas, Workspace
from pymiopen.backends.cuda.products import Products
from pymiopen.backends.cuda.recurrence import Room
from pymiopen.backends.cuda.schedule import Schedule
from pymiopen.backends.cuda.stack import BackwardLayer, ForwardLayer, Parameters, Stack, Work
from pymiopen.backends.cuda.tiling import SAVED
from pymiopen.backends.cuda.tools import Tools
from pymiopen.backends.graphs import Addresses, GraphedPlan
from pymiopen.devices.array import DeviceArray
from pymiopen.ops.base import Pass
from pymiopen.ops.rnn.problem import Network, Problem
from pymiopen.ops.rnn.weights import blocks
from pymiopen.support.types import Array

_FORWARD = ("x", "y", "hx", "cx", "hy", "cy", "w")
_BACKWARD_DATA = ("dy", "dx", "dhy", "dcy", "dhx", "dcx", "w")
_BACKWARD_WEIGHTS = ("x", "dw")


def _parameter_offsets(net: Network) -> list[Parameters]:
    """For each layer, in bytes from the start of the flat weights."""
    layers = [Parameters([], [], []) for _ in range(net.num_layers)]
    for block in sorted(blocks(net), key=lambda block: block.direction):
        weight_ih, weight_hh, biases = layers[block.layer]
        offset = block.offset * net.numpy_dtype.itemsize
        if block.is_bias:
            biases = [*biases, offset]
        elif block.kind == "weight_hh":
            weight_hh = [*weight_hh, offset]
        elif block.direction == 0 and net.input_columns(block.layer):
            weight_ih = [offset]  # the reverse direction's follows it, so one product serves both
        layers[block.layer] = Parameters(weight_ih, weight_hh, biases)
    return layers


class CudaPlan(GraphedPlan):
    """`tilings` holds the forward pass's, and in training the backward pass's."""

    def __init__(self, tools: Tools, problem: Problem, tilings: Sequence[AnyTiling]) -> None:
        ways = ", ".join(f"{name} {tiling}" for name, tiling in zip(("forward", "backward"), tilings, strict=False))
        super().__init__(problem, f"own kernels ({ways})", tools.device, tools.lock)
        self._net = net = problem.network
        self._rows = problem.batch.rows
        self._drops = problem.drops
        self._offsets = _parameter_offsets(net)

        self._blas = tools.blas
        self._stacks = [Stack(tools, net, tiling, problem.batch.size, torch_order=False) for tiling in tilings]
        recurrences = [stack.recurrence for stack in self._stacks]
        self._bias_parts = recurrences[-1].bias_parts
        self._schedule = Schedule(problem.batch, tools.device)
        self._helpers = Helpers(tools, net)
        self._products = Products(tools, net)
        self._has_padding = self._schedule.has_padding

        self._weights = WeightAreas(net)
        self._reserve = Reserve(net, self._rows, self._has_padding)
        scratch_bytes = max(recurrence.scratch_bytes(problem.batch.steps, self._rows) for recurrence in recurrences)
        self._work = Workspace(problem, self._has_padding, self._bias_parts, scratch_bytes)
        self.workspace_bytes = self._work.nbytes
        self.reserve_bytes = 0 if problem.inference else self._reserve.nbytes

        # The mailboxes are zeroed once, and each launch goes on from what the last one left, so the plan holds them.
        mailboxes = Mailboxes([recurrence.mailbox_bytes for recurrence in recurrences])
        self.held_bytes = mailboxes.nbytes
        self._mailboxes = [0] * len(tilings)
        if mailboxes.nbytes:
            self._mailbox_memory = DeviceArray.zeros(mailboxes.nbytes, np.uint8, tools.device)
            self._mailboxes = [area.at(self._mailbox_memory.pointer) for area in mailboxes.areas]

    def _set_up_blas(self, stream: int, workspace: int) -> None:
        self._blas.use(stream, self._work.blas.at(workspace), self._work.blas.nbytes)

    def _parameters(self, layer: int, flat: int) -> Parameters:
        """In the flat weights, or in their gradient."""
        weight_ih, weight_hh, biases = ([flat + offset for offset in offsets] for offsets in self._offsets[layer])
        return Parameters(weight_ih, weight_hh, biases or [0, 0] * self._net.directions)

    def _work_of(self, stream: int, mailboxes: int, workspace: int, reserve: int) -> Work:
        seed = self._reserve.seed.at(reserve) if self._drops else 0
        return Work(stream, self._schedule.fields, self._rows, Room(mailboxes, self._work.scratch.at(workspace)), seed)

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
        net = self._net
        self._set_up_blas(stream, workspace)
        layers = [
            ForwardLayer(
                self._parameters(layer, self._weights.flat.at(w)),
                self._weights.forward.at(w, layer),
                self._output_room(layer, y, workspace, reserve),
                self._reserve.saved.at(reserve, layer) if reserve else 0,
            )
            for layer in range(net.num_layers)
        ]
        room_for_x = self._reserve.packed_x.at(reserve) if reserve else self._work.packed_x.at(workspace)
        packed_x = self._helpers.without_padding(stream, self._schedule, x, room_for_x, net.input_size)
        work = self._work_of(stream, self._mailboxes[0], workspace, reserve)
        self._stacks[0].forward(work, layers, packed_x, self._work.gates.at(workspace), (hx, cx, hy, cy))
        if self._has_padding:
            self._helpers.add_padding(stream, self._schedule, layers[-1].output, y, net.output_size)

    def _backward_data(self, addresses: Addresses, stream: int) -> None:
        dy, dx, dhy, dcy, dhx, dcx, w, workspace, reserve = addresses
        net, stack = self._net, self._stacks[1]
        self._set_up_blas(stream, workspace)
        layers = [
            BackwardLayer(
                self._parameters(layer, self._weights.flat.at(w)),
                self._weights.backward.at(w, layer),
                self._reserve.saved.at(reserve, layer),
                self._work.gates.at(workspace, layer),
                self._work.d_recurrent.at(workspace, layer),
                self._work.d_biases.at(workspace) + layer * self._work.bias_layer_bytes,
            )
            for layer in range(net.num_layers)
        ]
        spare = self._work.rows.at(workspace)
        packed_dy = self._helpers.without_padding(stream, self._schedule, dy, spare, net.output_size)
        packed_dx = self._work.packed_x.at(workspace) if self._has_padding else dx
        work = self._work_of(stream, self._mailboxes[1], workspace, reserve)
        for layer in stack.backward(work, layers, 0, packed_dy, spare, (dhy, dcy, dhx, dcx)):
            if layer == 0:
                stack.input_gradient(work, 0, layers[0], packed_dx)
        if self._has_padding:
            self._helpers.add_padding(stream, self._schedule, packed_dx, dx, net.input_size)

    def _backward_weights(self, addresses: Addresses, stream: int) -> None:
        x, dw, workspace, reserve = addresses
        self._set_up_blas(stream, workspace)
        layer_input = self._reserve.packed_x.at(reserve) if self._has_padding else x
        bias_gradients: list[int] = []
        for layer in range(self._net.num_layers):
            weight_ih, weight_hh, biases = self._parameters(layer, dw)
            if weight_ih:
                d_gates = self._work.gates.at(workspace, layer)
                self._products.input_weight_gradients(stream, layer, self._rows, d_gates, layer_input, weight_ih)
            d_recurrent = self._work.d_recurrent.at(workspace, layer)
            saved = self._reserve.saved.at(reserve, layer)
            # The reverse direction's follows the forward one's, so one batched product serves both.
            self._products.recurrent_weight_gradients(stream, self._rows, d_recurrent, saved, weight_hh[:1])
            layer_input = self._reserve.outputs.at(reserve, layer)
            bias_gradients += biases
        if self._net.bias:
            self._helpers.sum_biases(stream, self._work.d_biases.at(workspace), self._bias_parts, bias_gradients)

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
