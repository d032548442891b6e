"""A problem on one of cuDNN's algorithms."""

import ctypes
import math

from pymiopen.backends import cudnn_reserve
from pymiopen.backends.base import Call, aligned
from pymiopen.backends.cudnn import descriptors
from pymiopen.backends.cudnn.descriptors import Dropout
from pymiopen.backends.cudnn.handle import Handle
from pymiopen.backends.cudnn.weights import weight_layout
from pymiopen.backends.graphs import Addresses, GraphedPlan
from pymiopen.devices.array import DeviceArray
from pymiopen.errors import UnsupportedError
from pymiopen.native.empty_sequences import EmptySequences
from pymiopen.ops.base import Pass
from pymiopen.ops.rnn.problem import Layout, Problem
from pymiopen.support.resource import Resource
from pymiopen.support.types import Array

_FORWARD = ("x", "y", "hx", "hy", "cx", "cy", "w")
_BACKWARD_DATA = ("y", "dy", "dx", "hx", "dhy", "dhx", "cx", "dcy", "dcx", "w")
_BACKWARD_WEIGHTS = ("x", "hx", "y", "dw")
_ADD_TO_GRADIENT = 0  # CUDNN_WGRAD_MODE_ADD, the only mode that cuDNN runs


class CudnnPlan(GraphedPlan):
    def __init__(self, handle: Handle, problem: Problem, algorithm: str) -> None:
        super().__init__(problem, f"cuDNN {handle.cudnn.version}, {algorithm} algorithm", handle.device, handle.lock)
        net, batch = problem.network, problem.batch
        self._handle = handle
        self._cudnn = handle.cudnn
        self._training = not problem.inference
        self._drops = problem.drops
        self._dropout = Dropout(handle, net.dropout if problem.drops else 0)
        self._empty = EmptySequences(problem, handle.device)
        self._weights = weight_layout(handle, net)

        # With no padding the two layouts are the same bytes, and only the packed one admits every algorithm.
        layout = Layout.PACKED if batch.layout is Layout.PADDED and batch.is_full else batch.layout
        self._has_padding = layout is not Layout.PACKED and not batch.is_full
        self._owned = (
            self._rnn_descriptor(algorithm, layout),
            descriptors.data_descriptor(handle, batch, layout, net.input_size, net.dtype),
            descriptors.data_descriptor(handle, batch, layout, net.output_size, net.dtype),
            descriptors.state_descriptor(handle, problem.shapes["hx"], net.dtype),
            DeviceArray.from_numpy(batch.lengths, handle.device),
        )
        self._rnn, self._x, self._y, self._state, self._lengths = (resource.pointer for resource in self._owned)

        workspace, reserve = ctypes.c_size_t(), ctypes.c_size_t()
        self._cudnn.GetRNNTempSpaceSizes(
            handle.on(0), self._rnn, self._training, self._x, ctypes.byref(workspace), ctypes.byref(reserve)
        )
        self._scratch_bytes = workspace.value  # cuDNN's part of the workspace
        self.workspace_bytes = workspace.value
        if self._training:
            self.reserve_bytes = reserve.value
            if not self._weights.is_like_ours:  # then dw is first computed in cuDNN's layout, in the workspace
                self.workspace_bytes = aligned(workspace.value) + self._weights.size

    def _rnn_descriptor(self, algorithm: str, layout: Layout) -> Resource:
        net = self.problem.network
        is_padded = layout is not Layout.PACKED
        if algorithm != "dynamic":
            return descriptors.rnn_descriptor(self._handle, net, algorithm, self._dropout, padded=is_padded)
        if is_padded or self._drops:
            raise UnsupportedError("cuDNN's dynamic algorithm is not set up for padded data or dropout")
        return descriptors.compiled_descriptor(self._handle, net, self.problem.batch.size)

    def _clear_padding(self, name: str, address: int, stream: int) -> None:
        if self._has_padding:
            nbytes = math.prod(self.problem.shapes[name]) * self.problem.network.numpy_dtype.itemsize
            self._device.fill(address, 0, nbytes, stream)

    def forward(self, call: Call) -> None:
        if self._drops:
            with self._handle.lock:
                self._dropout.restart(call.seed, call.stream)
        self._queue(Pass.FORWARD, self._forward, call, _FORWARD)

    def backward_data(self, call: Call) -> None:
        self._queue(Pass.BACKWARD_DATA, self._backward_data, call, _BACKWARD_DATA)

    def backward_weights(self, call: Call) -> None:
        self._queue(Pass.BACKWARD_WEIGHTS, self._backward_weights, call, _BACKWARD_WEIGHTS)

    # In the calls below, each line holds a descriptor or a size, and the arrays that it describes.

    def _forward(self, addresses: Addresses, stream: int) -> None:
        x, y, hx, hy, cx, cy, w, workspace, reserve = addresses
        self._clear_padding("y", y, stream)
        self._cudnn.RNNForward(
            self._handle.on(stream), self._rnn, self._training, self._lengths,
            self._x, x,
            self._y, y,
            self._state, hx, hy,
            self._state, cx, cy,
            self._weights.size, w,
            self._scratch_bytes, workspace,
            self.reserve_bytes, reserve,
        )  # fmt: skip
        self._empty.pass_through(hx, hy, stream)
        self._empty.pass_through(cx, cy, stream)

    def _backward_data(self, addresses: Addresses, stream: int) -> None:
        y, dy, dx, hx, dhy, dhx, cx, dcy, dcx, w, workspace, reserve = addresses
        self._clear_padding("dx", dx, stream)
        self._cudnn.RNNBackwardData_v8(
            self._handle.on(stream), self._rnn, self._lengths,
            self._y, y, dy,
            self._x, dx,
            self._state, hx, dhy, dhx,
            self._state, cx, dcy, dcx,
            self._weights.size, w,
            self._scratch_bytes, workspace,
            self.reserve_bytes, reserve,
        )  # fmt: skip
        self._empty.pass_through(dhy, dhx, stream)
        self._empty.pass_through(dcy, dcx, stream)

    def _backward_weights(self, addresses: Addresses, stream: int) -> None:
        x, hx, y, dw, workspace, reserve = addresses
        is_direct = self._weights.is_like_ours
        target = dw if is_direct else workspace + aligned(self._scratch_bytes)
        self._device.fill(target, 0, self._weights.size, stream)
        self._cudnn.RNNBackwardWeights_v8(
            self._handle.on(stream), self._rnn, _ADD_TO_GRADIENT, self._lengths,
            self._x, x,
            self._state, hx,
            self._y, y,
            self._weights.size, target,
            self._scratch_bytes, workspace,
            self.reserve_bytes, reserve,
        )  # fmt: skip
        if not is_direct:
            for ours, theirs, size in self._weights.spans:
                self._device.copy(dw + ours, target + theirs, size, stream)

    def choices(self, call: Call) -> dict[str, Array]:
        found = super().choices(call)
        masks = cudnn_reserve.dropout_masks(self.problem, call) if self._drops else None
        if masks is not None:
            found |= dict(zip(("masks", "reverse_masks"), masks, strict=False))
        return found

    def relu_gates(self, call: Call) -> Array | None:
        assert call.reserve is not None
        y = self.problem.batch.pack(call.tensors["y"].numpy(call.stream))
        return cudnn_reserve.relu_gates(self.problem, call.reserve, y, call.stream)
