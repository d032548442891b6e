"""MIOpen's RNN calls on raw addresses, with the repairs that they need. The caller checks and owns all memory."""

import ctypes
import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pymiopen import _capi
from pymiopen.devices.array import DeviceArray
from pymiopen.errors import UnsupportedError
from pymiopen.libraries.miopen import load_library
from pymiopen.libraries.miopen_status import BadParmError, NotSupportedError
from pymiopen.native.activation_keys import take_keys
from pymiopen.native.empty_sequences import EmptySequences
from pymiopen.native.handle import Handle, stream_of
from pymiopen.native.rnn_descriptor import RNNDescriptor, explained
from pymiopen.native.tensors import SeqTensorDescriptor, TensorDescriptor, pointer_of
from pymiopen.ops.rnn.problem import Batch, Layout, Problem
from pymiopen.support.resource import Resource
from pymiopen.support.types import Array

# The arrays whose addresses each pass takes, in order. The workspace and the reserve follow them.
FORWARD = ("x", "w", "y", "hx", "cx", "hy", "cy")
BACKWARD_DATA = ("y", "dy", "w", "dx", "hx", "cx", "dhy", "dcy", "dhx", "dcx")
BACKWARD_WEIGHTS = ("x", "y", "dw", "hx")

Addresses = Sequence[int]  # 0 for an absent state
_BoundCall = Callable[[], object]


class _LastCall(NamedTuple):
    """Converting a call's arguments costs more than all the rest, so the last ones are kept."""

    key: object = None
    call: _BoundCall = object


class RnnCalls(Resource, ABC):
    """What the per-step and the sequence-tensor calls share. Work is queued on the handle's stream.

    An absent input state means zeros, an absent output state is not computed, and padding in `y` and `dx` becomes zero.
    """

    workspace_size: int
    reserve_size: int
    inference_needs_reserve = False
    _clears_padding = False

    def __init__(self, handle: Handle, rnn: RNNDescriptor, problem: Problem, descriptors: list[Resource]) -> None:
        net = problem.network
        self.problem = problem
        self.device = handle.device
        self._library = load_library()
        self._algorithm = rnn.algorithm
        self._dropout = rnn.dropout if net.dropout else None
        self._empty = EmptySequences(problem, self.device)
        self._last_forward = self._last_backward_data = self._last_backward_weights = _LastCall()
        state = TensorDescriptor(problem.shapes["hx"], net.dtype)
        # A null hx is not a zero hx: MIOpen would leave the recurrent bias out of the first step.
        zeros = DeviceArray.zeros(problem.shapes["hx"], net.dtype, self.device)
        self._handle, self._rnn, self._state = handle.pointer, rnn.pointer, state.pointer
        self._zero_h = zeros.pointer
        self._zero_c = zeros.pointer if net.mode == "lstm" else 0
        super().__init__(0, parents=[handle, rnn, state, zeros, *descriptors])
        self.key_collision = take_keys(handle, dataclasses.replace(problem, algorithm=rnn.algorithm))

    @property
    def stream(self) -> int:
        return stream_of(self._handle)

    def _clear(self, name: str, address: int) -> None:
        nbytes = math.prod(self.problem.shapes[name]) * self.problem.network.numpy_dtype.itemsize
        self.device.fill(address, 0, nbytes, self.stream)

    def _queue(self, call: _BoundCall, h: int = 0, new_h: int = 0, c: int = 0, new_c: int = 0) -> None:
        """The states are those that empty sequences pass through."""
        try:
            call()
            if self._empty.exist:
                stream = self.stream
                self._empty.pass_through(h, new_h, stream)
                self._empty.pass_through(c, new_c, stream)
        except BaseException:
            # Part of the work is queued, perhaps on MIOpen's own streams, and the caller is about to drop its arrays.
            self.device.drain()
            raise

    def forward(self, addresses: Addresses, training: bool, seed: int | None) -> None:
        """Without `seed`, dropout takes the next one."""
        x, w, y, hx, cx, hy, cy, workspace, reserve = addresses
        if self._last_forward.key != (addresses, training):
            call = self._bind_forward(
                training, x, w, y, hx or self._zero_h, cx or self._zero_c, hy, cy, workspace, reserve
            )
            self._last_forward = _LastCall((addresses, training), call)
        self.device.activate()
        if self._clears_padding:
            self._clear("y", y)
        if self._dropout is not None:
            self._dropout.use_seed(seed, drawing=training and self.problem.network.num_layers > 1)
        try:
            self._queue(self._last_forward.call, hx, hy, cx, cy)
        except (BadParmError, NotSupportedError) as error:
            raise explained(error, self.problem.network, self._algorithm, self._library.version) from None

    def backward_data(self, addresses: Addresses) -> None:
        """It overwrites the reserve, so it can run only once for each training forward."""
        y, dy, w, dx, hx, cx, dhy, dcy, dhx, dcx, workspace, reserve = addresses
        if self._last_backward_data.key != addresses:
            given = hx or self._zero_h, cx or self._zero_c, dhy or self._zero_h, dcy or self._zero_c
            call = self._bind_backward_data(y, dy, w, dx, *given, dhx, dcx, workspace, reserve)
            self._last_backward_data = _LastCall(addresses, call)
        self.device.activate()
        if self._clears_padding:
            self._clear("dx", dx)
        self._queue(self._last_backward_data.call, dhy, dhx, dcy, dcx)

    def backward_weights(self, addresses: Addresses) -> None:
        """It reads what `backward_data` left in the workspace, and may overwrite that."""
        if self._last_backward_weights.key != addresses:
            x, y, dw, hx, workspace, reserve = addresses
            call = self._bind_backward_weights(x, y, dw, hx or self._zero_h, workspace, reserve)
            self._last_backward_weights = _LastCall(addresses, call)
        self.device.activate()
        self._queue(self._last_backward_weights.call)

    def dropout_masks(self, reserve: DeviceArray) -> Array:
        """Bytes `[layers - 1, rows, directions * H]`. They end the part of the reserve that this batch uses."""
        net, rows = self.problem.network, self.problem.batch.rows
        shape = (net.num_layers - 1, rows, net.output_size)
        end = self.reserve_size * rows // self._reserved_rows
        return reserve.view(shape, "uint8", end - math.prod(shape)).numpy(self.stream)

    def layer_outputs(self, reserve: DeviceArray) -> Array:
        """For ReLU and tanh: `[layers, rows, directions * H]`. They follow the pre-activations, of the same size."""
        net = self.problem.network
        shape = (net.num_layers, self.problem.batch.rows, net.output_size)
        offset = math.prod(shape) * net.numpy_dtype.itemsize
        return reserve.view(shape, net.dtype, offset).numpy(self.stream)

    @property
    @abstractmethod
    def _reserved_rows(self) -> int:
        """The number of rows that MIOpen sized the reserve for."""

    @abstractmethod
    def _bind_forward(self, training: bool, *addresses: int) -> _BoundCall: ...

    @abstractmethod
    def _bind_backward_data(self, *addresses: int) -> _BoundCall: ...

    @abstractmethod
    def _bind_backward_weights(self, *addresses: int) -> _BoundCall: ...


def _check_arguments(handle: Handle, rnn: RNNDescriptor) -> None:
    pointer_of("handle", handle, Handle)
    pointer_of("rnn", rnn, RNNDescriptor)
    if rnn.dropout is not None and rnn.dropout.device is not handle.device:
        raise ValueError(f"the RNN's dropout states are on {rnn.dropout.device}, not on {handle.device}")


def _check_input(rnn: RNNDescriptor, width: int, dtype: object) -> None:
    if dtype != rnn.network.numpy_dtype:
        raise TypeError(f"the input is described as {dtype}, but the RNN is {rnn.network.dtype}")
    if width != rnn.network.input_size:
        raise ValueError(f"the input is described as {width} wide, but the RNN takes {rnn.network.input_size}")


def _batch_size(rnn: RNNDescriptor, desc: TensorDescriptor) -> int:
    pointer_of("each of x_descs", desc, TensorDescriptor)
    shape = desc.shape
    if len(shape) != 2 or desc.strides != (shape[1], 1):
        raise ValueError(f"each of x_descs must be a packed [batch size, W] matrix, not {shape}")
    _check_input(rnn, shape[1], desc.dtype)
    return shape[0]


class StepCalls(RnnCalls):
    """The calls that take one `[batch size, W]` descriptor for each step."""

    def __init__(self, handle: Handle, rnn: RNNDescriptor, x_descs: Sequence[TensorDescriptor]) -> None:
        _check_arguments(handle, rnn)
        net = rnn.network
        size_of = {desc: _batch_size(rnn, desc) for desc in dict.fromkeys(x_descs)}
        sizes = [size_of[desc] for desc in x_descs]
        self._steps = len(sizes)
        batch = Batch.from_batch_sizes(sizes, self._steps, rnn.step_layout)
        y_descs = {size: TensorDescriptor((size, net.output_size), net.dtype) for size in set(sizes)}
        w_desc = rnn.params_descriptor(handle)
        self._w_desc = w_desc.pointer
        self._x = (ctypes.c_void_p * self._steps)(*(desc.pointer for desc in x_descs))
        self._y = (ctypes.c_void_p * self._steps)(*(y_descs[size].pointer for size in sizes))
        # Unlike the sequence calls, these cannot be told what to put in the padding.
        self._clears_padding = batch.layout is Layout.PADDED and not batch.is_full

        def query(function: str) -> int:
            return load_library().size(function, handle.pointer, rnn.pointer, self._steps, self._x)

        self.workspace_size = query("miopenGetRNNWorkspaceSize")
        self.reserve_size = query("miopenGetRNNTrainingReserveSize")
        self.input_nbytes = query("miopenGetRNNInputTensorSize")
        self.state_nbytes = query("miopenGetRNNHiddenTensorSize")
        super().__init__(handle, rnn, Problem(net, batch), [w_desc, *size_of, *y_descs.values()])

    @property
    def _reserved_rows(self) -> int:
        return self.problem.batch.rows

    # In the calls below, each line holds one descriptor and the arrays that it describes.

    def _bind_forward(self, training: bool, *addresses: int) -> _BoundCall:
        x, w, y, hx, cx, hy, cy, workspace, reserve = addresses
        arguments = (
            self._handle, self._rnn, self._steps,
            self._x, x,
            self._state, hx,
            self._state, cx,
            self._w_desc, w,
            self._y, y,
            self._state, hy,
            self._state, cy,
            workspace, self.workspace_size,
        )  # fmt: skip
        if training:
            return self._library.prepare("miopenRNNForwardTraining", *arguments, reserve, self.reserve_size)
        return self._library.prepare("miopenRNNForwardInference", *arguments)

    def _bind_backward_data(self, *addresses: int) -> _BoundCall:
        y, dy, w, dx, hx, cx, dhy, dcy, dhx, dcx, workspace, reserve = addresses
        return self._library.prepare(
            "miopenRNNBackwardData", self._handle, self._rnn, self._steps,
            self._y, y,
            self._y, dy,
            self._state, dhy,
            self._state, dcy,
            self._w_desc, w,
            self._state, hx,
            self._state, cx,
            self._x, dx,
            self._state, dhx,
            self._state, dcx,
            workspace, self.workspace_size,
            reserve, self.reserve_size,
        )  # fmt: skip

    def _bind_backward_weights(self, *addresses: int) -> _BoundCall:
        x, y, dw, hx, workspace, reserve = addresses
        return self._library.prepare(
            "miopenRNNBackwardWeights", self._handle, self._rnn, self._steps,
            self._x, x,
            self._state, hx,
            self._y, y,
            self._w_desc, dw,
            workspace, self.workspace_size,
            reserve, self.reserve_size,
        )  # fmt: skip


class SequenceCalls(RnnCalls):
    """The calls that take a sequence tensor. `y` has the layout of `x`."""

    inference_needs_reserve = True  # MIOpen reports no reserve size for inference, yet demands the training one

    def __init__(self, handle: Handle, rnn: RNNDescriptor, x_desc: SeqTensorDescriptor) -> None:
        _check_arguments(handle, rnn)
        self._x = pointer_of("x_desc", x_desc, SeqTensorDescriptor)
        _check_input(rnn, x_desc.vector_size, x_desc.dtype)
        net, batch = rnn.network, x_desc.batch
        if not batch.rows:
            raise UnsupportedError("MIOpen needs at least one sequence that has a step")
        y_desc = SeqTensorDescriptor(batch.lengths.tolist(), net.output_size, batch.layout, batch.steps, net.dtype)
        self._y = y_desc.pointer
        self._w_bytes = rnn.params_size(handle)

        def sizes(mode: int) -> tuple[int, int]:
            workspace, reserve = ctypes.c_size_t(), ctypes.c_size_t()
            load_library().miopenGetRNNTempSpaceSizes(handle.pointer, rnn.pointer, self._x, mode, workspace, reserve)
            return workspace.value, reserve.value

        inference_workspace, _ = sizes(_capi.miopenRNNInference)
        training_workspace, self.reserve_size = sizes(_capi.miopenRNNTraining)
        self.workspace_size = max(inference_workspace, training_workspace)
        super().__init__(handle, rnn, Problem(net, batch, sequence_api=True), [x_desc, y_desc])

    @property
    def _reserved_rows(self) -> int:
        return self.problem.batch.size * self.problem.batch.steps

    def _bind_forward(self, training: bool, *addresses: int) -> _BoundCall:
        x, w, y, hx, cx, hy, cy, workspace, reserve = addresses
        mode = _capi.miopenRNNTraining if training else _capi.miopenRNNInference
        return self._library.prepare(
            "miopenRNNForward", self._handle, self._rnn, mode,
            self._x, x,
            self._state, hx, hy,
            self._state, cx, cy,
            self._y, y,
            w, self._w_bytes,
            workspace, self.workspace_size,
            reserve, self.reserve_size,
        )  # fmt: skip

    def _bind_backward_data(self, *addresses: int) -> _BoundCall:
        y, dy, w, dx, hx, cx, dhy, dcy, dhx, dcx, workspace, reserve = addresses
        return self._library.prepare(
            "miopenRNNBackwardSeqData", self._handle, self._rnn,
            self._y, y, dy,
            self._state, hx, dhy, dhx,
            self._state, cx, dcy, dcx,
            self._x, dx,
            w, self._w_bytes,
            workspace, self.workspace_size,
            reserve, self.reserve_size,
        )  # fmt: skip

    def _bind_backward_weights(self, *addresses: int) -> _BoundCall:
        x, y, dw, hx, workspace, reserve = addresses
        return self._library.prepare(
            "miopenRNNBackwardWeightsSeqTensor", self._handle, self._rnn,
            self._x, x,
            self._state, hx,
            self._y, y,
            dw, self._w_bytes,
            workspace, self.workspace_size,
            reserve, self.reserve_size,
        )  # fmt: skip
