"""A problem on our own kernels. For each layer, cuBLAS does what all steps can do at once, and one kernel the rest."""

import struct
from collections.abc import Sequence
from functools import partial

import numpy as np

from pymiopen.backends.base import Call
from pymiopen.backends.cuda.memory import Reserve, WeightAreas, Workspace
from pymiopen.backends.cuda.recurrence import Recurrence
from pymiopen.backends.cuda.schedule import Schedule
from pymiopen.backends.cuda.tiling import SAVED, Tiling, biases, ceil_div
from pymiopen.backends.cuda.tools import Tools
from pymiopen.backends.graphs import GraphedPlan, Pointers, pointers_of
from pymiopen.devices.array import Array, DeviceArray, Recycler
from pymiopen.libraries.cublas import Matrix
from pymiopen.ops.rnn.problem import Pass, Problem
from pymiopen.ops.rnn.weights import blocks

_SMALL_WORK, _SMALL_DEPTH = 1 << 20, 256  # up to these multiply-adds, cuBLAS takes longer to start than to multiply


class CudaPlan(GraphedPlan):
    """`tilings` holds the forward pass's, and in training the backward pass's."""

    def __init__(self, tools: Tools, problem: Problem, tilings: Sequence[Tiling]) -> None:
        ways = ", ".join(f"{name} {tiling}" for name, tiling in zip(("forward", "backward"), tilings, strict=False))
        super().__init__(problem, f"own kernels ({ways})", tools.device, tools.lock)
        self._net = net = problem.network
        self._rows = problem.batch.rows
        self._blas, self._helper = tools.blas, partial(tools.kernels.run_helper, net.dtype)
        tools.kernels.load_for(tilings)
        self._recurrences = [Recurrence(tools.kernels, tiling, problem.batch.size) for tiling in tilings]
        self._schedule = Schedule(problem.batch, tools.device)
        has_padding, mailboxes = self._schedule.has_padding, [each.mailbox_bytes for each in self._recurrences]
        self._weights, self._reserve = WeightAreas(net), Reserve(problem, has_padding)
        self._work = Workspace(problem, has_padding, mailboxes, self._recurrences[-1].bias_parts)
        self._workspace = tools.device.allocate(self._work.nbytes)
        if self._work.zeroed_bytes:
            tools.device.fill(self._workspace.pointer, 0, self._work.zeroed_bytes)
            tools.device.synchronize()
        self.workspace_bytes, self.reserve_bytes = self._work.nbytes, 0 if problem.inference else self._reserve.nbytes
        self._reserves = Recycler(partial(DeviceArray, self.reserve_bytes, np.uint8, tools.device))
        self._itemsize, self._drops = net.numpy_dtype.itemsize, problem.drops
        self._offsets = {(b.kind, b.layer): b.offset * self._itemsize for b in blocks(net) if not b.direction}

    def new_reserve(self) -> DeviceArray:
        return self._reserves.take()

    def _begin(self, stream: int) -> int:
        """The workspace's address, with cuBLAS set for the stream."""
        work = self._workspace.pointer
        self._blas.use(stream, self._work.blas.at(work), self._work.blas.nbytes)
        return work

    def _multiply(
        self, stream: int, a: Matrix, b: Matrix, c: Matrix, shape: tuple[int, int, int], count: int = 1
    ) -> None:
        rows, columns, depth = shape
        if depth > _SMALL_DEPTH or rows * columns * max(depth, 8) * count > _SMALL_WORK:
            self._blas.multiply(self._net.dtype, a, b, c, shape, count)
        else:
            operands = (field for m in (a, b, c) for field in (m.pointer, m.batch_stride, *m.strides))
            self._helper("small_product", stream, (ceil_div(rows * columns * count, 4), 1), *operands, *shape, count)

    def _states(self, layer: int, *pointers: int) -> list[int]:
        offset = layer * self.problem.batch.size * self._net.output_size * self._itemsize
        return [pointer and pointer + offset for pointer in pointers]

    def _move_rows(self, stream: int, padded: int, packed: int, width: int, to_padded: bool) -> None:
        schedule, batch = self._schedule, self.problem.batch
        job = *schedule.fields, padded, packed, width, *schedule.strides, to_padded
        self._helper("move_rows", stream, (batch.steps * batch.size, width), *job)

    def _packed(self, stream: int, rows: int, room: int, width: int) -> int:
        """The address of the caller's rows without padding."""
        if not self._schedule.has_padding:
            return rows
        self._move_rows(stream, rows, room, width, False)
        return room

    def _drop(self, stream: int, values: int, layer: int, reserve: int, scale: float) -> None:
        (scale_bits,) = struct.unpack("<I", struct.pack("<f", scale))
        extent = self._rows, self._net.output_size
        job = values, self._reserve.seed.at(reserve), *extent, layer
        self._helper("dropout", stream, extent, *job, int(self._net.dropout * 2**24), scale_bits)

    def _skip(self, kernel: str, stream: int, x: int, gates: int) -> None:
        extent = self._rows, self._net.hidden_size
        self._helper(kernel, stream, extent, x, gates, *extent, self._net.gates * self._net.directions)

    def forward(self, call: Call) -> None:
        if self._drops:
            seed = self._reserve.seed.at(call.reserve.pointer)
            self._device.call("cuMemsetD32Async", seed, call.seed % 2**32, 1, call.stream)
            self._device.call("cuMemsetD32Async", seed + 4, call.seed >> 32, 1, call.stream)
        arrays = call.x, call.y, call.hx, call.cx, call.hy, call.cy, call.weights.packed, call.reserve
        self._run(Pass.FORWARD, self._forward, call, pointers_of(*arrays))

    def _forward(self, call: Call, pointers: Pointers, stream: int) -> None:
        (x, y, hx, cx, hy, cy, w, reserve), net, work = pointers, self._net, self._begin(stream)
        gates, width, flat = self._work.gates.at(work), net.gates * net.output_size, self._weights.flat.at(w)
        room = self._reserve.packed_x.at(reserve) if reserve else self._work.packed_x.at(work)
        rows = self._packed(stream, x, room, net.input_size)
        for layer in range(net.num_layers):
            if columns := net.input_columns(layer):
                matrix = Matrix(flat + self._offsets["weight_ih", layer], columns, transposed=True)
                shape = self._rows, width, columns
                self._multiply(stream, Matrix(rows, columns), matrix, Matrix(gates, width), shape)
            else:
                self._skip("spread_input", stream, rows, gates)
            is_last, rows = layer == net.num_layers - 1, self._work.rows.at(work)
            if is_last and not self._schedule.has_padding:
                rows = y
            elif reserve and not is_last:
                rows = self._reserve.outputs.at(reserve, layer)
            self._recurrences[0](
                stream, self._schedule, self._work.mailboxes[0].at(work), self._weights.forward.at(w, layer), gates,
                flat + self._offsets["bias_ih", layer] if net.bias else 0, *self._states(layer, hx, cx),
                rows, *self._states(layer, hy, cy), reserve and self._reserve.saved.at(reserve, layer),
            )  # fmt: skip
            if self._drops and not is_last:
                self._drop(stream, rows, layer, reserve, net.dropout_scale)
        if self._schedule.has_padding:
            self._move_rows(stream, y, rows, net.output_size, True)

    def backward_data(self, call: Call) -> None:
        arrays = call.dy, call.dx, call.dhy, call.dcy, call.dhx, call.dcx, call.weights.packed, call.reserve
        self._run(Pass.BACKWARD_DATA, self._backward_data, call, pointers_of(*arrays))

    def _backward_data(self, call: Call, pointers: Pointers, stream: int) -> None:
        (dy, dx, *states, w, reserve), net, work = pointers, self._net, self._begin(stream)
        width = net.gates * net.output_size
        packed_dx = self._work.packed_x.at(work) if self._schedule.has_padding else dx
        rows = self._packed(stream, dy, self._work.rows.at(work), net.output_size)
        for layer in reversed(range(net.num_layers)):
            gates = self._work.gates.at(work, layer)
            self._recurrences[1](
                stream, self._schedule, self._work.mailboxes[1].at(work), self._weights.backward.at(w, layer),
                self._reserve.saved.at(reserve, layer), rows, *self._states(layer, *states), gates,
                self._work.d_recurrent.at(work, layer), self._work.d_biases.at(work) + layer * self._work.bias_part,
            )  # fmt: skip
            rows = self._work.rows.at(work) if layer else packed_dx
            if columns := net.input_columns(layer):
                matrix = Matrix(self._weights.flat.at(w) + self._offsets["weight_ih", layer], columns)
                shape = self._rows, columns, width
                self._multiply(stream, Matrix(gates, width), matrix, Matrix(rows, columns), shape)
            else:
                self._skip("sum_gates", stream, rows, gates)
            if self._drops and layer:
                self._drop(stream, rows, layer - 1, reserve, net.dropout_scale)
        if self._schedule.has_padding:
            self._move_rows(stream, dx, rows, net.input_size, True)

    def backward_weights(self, call: Call) -> None:
        self._run(Pass.BACKWARD_WEIGHTS, self._backward_weights, call, pointers_of(call.x, call.dw, call.reserve))

    def _backward_weights(self, call: Call, pointers: Pointers, stream: int) -> None:
        (x, dw, reserve), net, work = pointers, self._net, self._begin(stream)
        hidden, height, width = net.hidden_size, net.gates * net.hidden_size, net.gates * net.output_size
        rows = self._reserve.packed_x.at(reserve) if self._schedule.has_padding else x
        for layer in range(net.num_layers):
            if columns := net.input_columns(layer):
                self._multiply(
                    stream, Matrix(self._work.gates.at(work, layer), width, transposed=True), Matrix(rows, columns),
                    Matrix(dw + self._offsets["weight_ih", layer], columns), (width, columns, self._rows),
                )  # fmt: skip
            saved = SAVED[net.mode] * hidden
            previous_h = self._reserve.saved.at(reserve, layer) + (saved - hidden) * self._itemsize
            self._multiply(
                stream, Matrix(self._work.d_recurrent.at(work, layer), width, height, transposed=True),
                Matrix(previous_h, net.directions * saved, saved),
                Matrix(dw + self._offsets["weight_hh", layer], hidden, height * hidden),
                (height, hidden, self._rows), net.directions,
            )  # fmt: skip
            rows = self._reserve.outputs.at(reserve, layer)
        if net.bias:
            self._helper(
                "sum_biases", stream, (ceil_div(net.num_layers * biases(net.mode) * net.output_size, 4), 1),
                self._work.d_biases.at(work), dw + self._offsets["bias_ih", 0], net.num_layers,
                self._recurrences[1].bias_parts, net.directions, net.gates, biases(net.mode), hidden,
            )  # fmt: skip

    def _in_packed_order(self, layers: list[Array]) -> Array:
        batch, stacked = self.problem.batch, np.stack(layers).reshape(len(layers), self._rows, -1)
        return stacked[:, batch.row_index] if batch.is_full else stacked

    def dropout_masks(self, call: Call) -> Array | None:
        ones, masks = np.ones((self._rows, self._net.output_size), self._net.numpy_dtype), []
        for layer in range(self._net.num_layers - 1):
            values = DeviceArray.from_numpy(ones, self._device)
            with self._lock:
                self._drop(call.stream, values.pointer, layer, call.reserve.pointer, 1)
            masks.append(values.numpy(call.stream) != 0)
        return self._in_packed_order(masks)

    def relu_gates(self, call: Call) -> Array | None:
        net = self._net
        shape = self._rows, net.directions, SAVED[net.mode], net.hidden_size
        saved = (
            call.reserve.view(shape, net.dtype, self._reserve.saved.at(0, layer)) for layer in range(net.num_layers)
        )
        return self._in_packed_order([layer.numpy(call.stream)[:, :, 0].astype(np.float32) > 0 for layer in saved])
