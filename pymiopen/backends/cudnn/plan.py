"""A problem on one of cuDNN's algorithms."""

import ctypes
import math
from functools import partial

import numpy as np

from pymiopen.backends.base import Call
from pymiopen.backends.cudnn import descriptors
from pymiopen.backends.cudnn.descriptors import Dropout
from pymiopen.backends.graphs import GraphedPlan, Pointers, pointers_of
from pymiopen.devices.array import Array, DeviceArray, Recycler
from pymiopen.errors import UnsupportedError
from pymiopen.libraries.cudnn import Handle
from pymiopen.ops.rnn.problem import Layout, Pass, Problem
from pymiopen.ops.rnn.states import empty_state_spans, pass_through
from pymiopen.support.resource import Resource


def _pointers(call: Call, *arrays: DeviceArray | None) -> Pointers:
    return pointers_of(*arrays, call.weights.array, call.reserve)


class CudnnPlan(GraphedPlan):
    def __init__(self, handle: Handle, problem: Problem, algorithm: str) -> None:
        super().__init__(problem, f"cuDNN {handle.cudnn.version}, {algorithm} algorithm", handle.device, handle.lock)
        net, batch, device = problem.network, problem.batch, handle.device
        self._handle, self._cudnn = handle, handle.cudnn
        # With no padding the two layouts are the same bytes, and only the packed one admits every algorithm.
        layout = Layout.PACKED if batch.layout is Layout.PADDED and batch.is_full else batch.layout
        self._has_padding = layout is not Layout.PACKED and not batch.is_full
        self._empty_spans = empty_state_spans(problem)
        self._dropout = Dropout(handle, net.dropout if problem.drops else 0)
        self._drops = problem.drops
        if algorithm == "dynamic" and layout is Layout.PACKED and not problem.drops:
            rnn = descriptors.compiled_descriptor(handle, net, batch.size)
        elif algorithm == "dynamic":
            raise UnsupportedError("cuDNN's dynamic algorithm is not set up for padded data or dropout")
        else:
            rnn = descriptors.rnn_descriptor(handle, net, algorithm, self._dropout, padded=layout is not Layout.PACKED)
        self._owned = (
            rnn,
            descriptors.data_descriptor(handle, batch, layout, net.input_size, net.dtype),
            descriptors.data_descriptor(handle, batch, layout, net.output_size, net.dtype),
            descriptors.state_descriptor(handle, problem.shapes["hx"], net.dtype),
            DeviceArray.from_numpy(batch.lengths, device),
        )
        self._rnn, self._x, self._y, self._state, self._lengths = (resource.pointer for resource in self._owned)
        workspace, reserve, self._training = ctypes.c_size_t(), ctypes.c_size_t(), not problem.inference
        self._cudnn.GetRNNTempSpaceSizes(
            handle.on(0), self._rnn, self._training, self._x, ctypes.byref(workspace), ctypes.byref(reserve)
        )
        self._workspace = device.allocate(workspace.value)
        self._space = workspace.value, self._workspace.pointer, reserve.value * self._training
        self.workspace_bytes, _, self.reserve_bytes = self._space
        self._reserves = Recycler(partial(DeviceArray, reserve.value, np.uint8, device))
        self._their_dw: Resource | None = None

    def new_reserve(self) -> DeviceArray:
        return self._reserves.take()

    def forward(self, call: Call) -> None:
        if self._drops:
            with self._handle.lock:
                self._dropout.restart(call.seed, call.stream)
        self._run(
            Pass.FORWARD, self._forward, call, _pointers(call, call.x, call.y, call.hx, call.hy, call.cx, call.cy)
        )

    def _forward(self, call: Call, pointers: Pointers, stream: int) -> None:
        x, y, hx, hy, cx, cy, w, reserve = pointers
        if self._has_padding:
            self._device.fill(y, 0, call.y.nbytes, stream)
        self._cudnn.RNNForward(
            self._handle.on(stream), self._rnn, self._training, self._lengths, self._x, x, self._y, y,
            self._state, hx, hy, self._state, cx, cy, call.weights.size, w, *self._space, reserve,
        )  # fmt: skip
        pass_through(self._empty_spans, call.hx, call.hy, stream)
        pass_through(self._empty_spans, call.cx, call.cy, stream)

    def backward_data(self, call: Call) -> None:
        arrays = call.y, call.dy, call.dx, call.hx, call.dhy, call.dhx, call.cx, call.dcy, call.dcx
        self._run(Pass.BACKWARD_DATA, self._backward_data, call, _pointers(call, *arrays))

    def _backward_data(self, call: Call, pointers: Pointers, stream: int) -> None:
        y, dy, dx, hx, dhy, dhx, cx, dcy, dcx, w, reserve = pointers
        if self._has_padding:
            self._device.fill(dx, 0, call.x.nbytes, stream)
        self._cudnn.RNNBackwardData_v8(
            self._handle.on(stream), self._rnn, self._lengths, self._y, y, dy, self._x, dx,
            self._state, hx, dhy, dhx, self._state, cx, dcy, dcx, call.weights.size, w, *self._space, reserve,
        )  # fmt: skip
        pass_through(self._empty_spans, call.dhy, call.dhx, stream)
        pass_through(self._empty_spans, call.dcy, call.dcx, stream)

    def backward_weights(self, call: Call) -> None:
        self._run(
            Pass.BACKWARD_WEIGHTS, self._backward_weights, call, _pointers(call, call.x, call.hx, call.y, call.dw)
        )

    def _backward_weights(self, call: Call, pointers: Pointers, stream: int) -> None:
        (x, hx, y, dw, _, reserve), weights = pointers, call.weights
        same_layout = weights.spans == [(0, 0, weights.size)]
        if not same_layout and self._their_dw is None:
            self._their_dw = self._device.allocate(weights.size)
        target = dw if self._their_dw is None else self._their_dw.pointer
        self._device.fill(target, 0, weights.size, stream)  # cuDNN can only add to it
        self._cudnn.RNNBackwardWeights_v8(
            self._handle.on(stream), self._rnn, 0, self._lengths, self._x, x, self._state, hx, self._y, y,
            weights.size, target, *self._space, reserve,
        )  # fmt: skip
        for ours, theirs, size in () if same_layout else weights.spans:
            self._device.copy(dw + ours, target + theirs, size, stream)

    def relu_gates(self, call: Call) -> Array | None:
        """cuDNN lets the gradient through at exactly zero, which fp16 often hits, so outputs would not tell.

        The reserve holds the lower layers' outputs, then the pre-activations. That is not documented, so the last
        layer's are checked against y.
        """
        net, batch = self.problem.network, self.problem.batch
        layer_bytes = batch.rows * net.output_size * net.numpy_dtype.itemsize
        offset = math.ceil((net.num_layers - 1) * layer_bytes / 32) * 32
        if self._drops or offset + net.num_layers * layer_bytes > call.reserve.nbytes:
            return None
        shape = net.num_layers, net.directions, batch.rows, net.hidden_size
        z: Array = call.reserve.view(shape, net.dtype, offset).numpy(call.stream).astype(np.float32)
        z = z.swapaxes(1, 2).reshape(net.num_layers, batch.rows, net.output_size)
        y = batch.pack(call.y.numpy(call.stream)).astype(np.float32)
        return z >= 0 if np.array_equal(np.maximum(z[-1], 0), y) else None
