"""MIOpen's RNN passes, through its per-step calls and its sequence-tensor calls."""

import ctypes
import math
import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from pymiopen import _capi
from pymiopen.devices.array import Array, DeviceArray
from pymiopen.errors import UnsupportedError
from pymiopen.libraries.miopen_status import BadParmError, NotSupportedError
from pymiopen.native.handle import Handle
from pymiopen.native.rnn_descriptor import RNNDescriptor
from pymiopen.native.tensors import SeqTensorDescriptor, TensorDescriptor, array_pointer, pointer_of
from pymiopen.ops.rnn.faults import LOST_DROPOUT, loses_dropout
from pymiopen.ops.rnn.problem import Batch, Layout, Problem
from pymiopen.ops.rnn.states import empty_state_spans, pass_through
from pymiopen.support.resource import Resource

_Optional = DeviceArray | None
_Prepared = Callable[[], object]
# Each pass's arrays, in the order of its _prepare method.
_ARRAYS = {
    "forward": ("x", "w", "y", "hx", "cx", "hy", "cy", "reserve"),
    "backward_data": ("y", "dy", "w", "dx", "hx", "cx", "dhy", "dcy", "dhx", "dcx", "reserve"),
    "backward_weights": ("x", "y", "dw", "hx", "reserve"),
}
_INPUT_STATES, _OUTPUT_STATES = ("hx", "cx", "dhy", "dcy"), ("hy", "cy", "dhx", "dcx")


class Reserve(DeviceArray):
    """What a training forward keeps for the backward passes. Get one from `new_reserve`."""

    _passes: object = None  # the token of the passes that made it
    _filled = False  # by a forward pass that no backward pass has used yet


class _Passes(Resource, ABC):
    """The checks and repairs that both families of calls need. Descriptors and the workspace are made once.

    Arrays are checked for type, device and element count. An absent input state means zeros, an absent output state
    is not computed, and padding in `y` and `dx` becomes zero. Calls are queued on the handle's stream.
    """

    workspace_size: int
    reserve_size: int
    _clears_padding = False

    def __init__(self, handle: Handle, rnn: RNNDescriptor, problem: Problem, owned: list[Resource]) -> None:
        """Subclasses call this once they know both sizes. `owned` is what they built, and is closed here."""
        net, shapes = rnn.network, problem.shapes
        self.problem, self._handle, self._rnn, self._device = problem, handle, rnn, handle.device
        self._dtype, self._sizes = net.numpy_dtype, {name: math.prod(shape) for name, shape in shapes.items()}
        self._last: dict[str, tuple[object, Any]] = dict.fromkeys(_ARRAYS, (None, None))
        self._empty_spans = empty_state_spans(problem)
        self._dropout = rnn._dropout if net.dropout else None
        self._token = object()
        self._refuses_training = loses_dropout(
            replace(problem, algorithm=rnn._algorithm), rnn._library.version, os.environ
        )
        self._awaiting_weights: weakref.ref[Reserve] | None = None  # whose gradients are in the workspace
        with ExitStack() as stack:
            for resource in owned:
                stack.enter_context(resource)
            state = stack.enter_context(TensorDescriptor(shapes["hx"], net.dtype))
            workspace = stack.enter_context(DeviceArray(self.workspace_size, "uint8", self._device))
            # A null hx is not a zero hx: MIOpen would leave the recurrent bias out of the first step.
            zeros = stack.enter_context(DeviceArray.zeros(shapes["hx"], net.dtype, self._device))
            self._state, self._zeros = state.pointer, zeros.pointer
            self._head, self._workspace = (handle.pointer, rnn.pointer), (workspace.pointer, self.workspace_size)
            super().__init__(0, parents=[handle, rnn, state, workspace, zeros, *owned])

    def new_reserve(self) -> Reserve:
        self._open_claim()
        reserve = Reserve(self.reserve_size, "uint8", self._device)
        reserve._passes = self._token
        reserve._identity = reserve._identity, self._token
        return reserve

    def _check_reserve(self, reserve: object) -> None:
        if not isinstance(reserve, Reserve) or reserve._passes is not self._token:
            raise ValueError("reserve must come from this object's new_reserve()")

    def _pointer_for(self, step: str, name: str, array: Any) -> int:
        if name == "reserve":
            if array is None and step == "forward":
                return 0
            self._check_reserve(array)
            if self._refuses_training:
                raise UnsupportedError(LOST_DROPOUT)
            return int(array.pointer)
        if name not in self._sizes:
            if array is not None:
                raise ValueError(f"only an LSTM has {name}")
            return 0
        if array is None and name in _INPUT_STATES + _OUTPUT_STATES:
            return self._zeros if name in _INPUT_STATES else 0
        return array_pointer(name, array, self._sizes[name], self._dtype, self._device)

    def _prepared(self, step: str, *arrays: Any) -> _Prepared:
        """The pass, ready to call. Arrays like the last call's need no second check."""
        if self._claim is None:
            self._open_claim()
        try:
            identities = [None if array is None else array._identity for array in arrays]
        except AttributeError:
            identities = []
        last, call = self._last[step]
        if identities != last:
            pointers = [self._pointer_for(step, *pair) for pair in zip(_ARRAYS[step], arrays, strict=True)]
            call = getattr(self, f"_prepare_{step}")(*pointers)
            self._last[step] = identities, call
        self._device.activate()
        return call  # type: ignore[no-any-return]

    def _run(self, call: _Prepared, *states: _Optional) -> None:
        """Queue a pass. `states` are h, the new h, c and the new c, which empty sequences pass through."""
        try:
            call()
            if states and self._empty_spans:
                h, new_h, c, new_c = states
                pass_through(self._empty_spans, h, new_h, self._handle._stream)
                pass_through(self._empty_spans, c, new_c, self._handle._stream)
        except BaseException:
            # Part of the work is queued, perhaps on MIOpen's own streams, and the caller is about to drop its arrays.
            self._device._drain()
            raise

    def forward(
        self,
        x: DeviceArray,
        w: DeviceArray,
        y: DeviceArray,
        hx: _Optional = None,
        cx: _Optional = None,
        hy: _Optional = None,
        cy: _Optional = None,
        reserve: Reserve | None = None,
        seed: int | None = None,
    ) -> None:
        """A training forward pass if given a `reserve`, else inference. Without `seed`, dropout takes a new one."""
        call = self._prepared("forward", x, w, y, hx, cx, hy, cy, reserve)
        self._awaiting_weights = None
        if reserve is not None:
            reserve._filled = False
        if self._clears_padding:
            self._device.fill(y.pointer, 0, y.nbytes, self._handle._stream)
        if self._dropout is not None:
            self._dropout._use_seed(seed, drawing=reserve is not None and self._rnn.network.num_layers > 1)
        try:
            self._run(call, hx, hy, cx, cy)
        except (BadParmError, NotSupportedError) as error:
            raise self._rnn._explained(error) from None
        if reserve is not None:
            reserve._filled = True

    def backward_data(
        self,
        y: DeviceArray,
        dy: DeviceArray,
        w: DeviceArray,
        dx: DeviceArray,
        reserve: Reserve,
        hx: _Optional = None,
        cx: _Optional = None,
        dhy: _Optional = None,
        dcy: _Optional = None,
        dhx: _Optional = None,
        dcx: _Optional = None,
    ) -> None:
        """Once for each training forward: MIOpen overwrites the reserve, so a repeat would give wrong gradients."""
        call = self._prepared("backward_data", y, dy, w, dx, hx, cx, dhy, dcy, dhx, dcx, reserve)
        if not reserve._filled:
            raise ValueError("backward_data needs a training forward with this reserve before each call")
        reserve._filled, self._awaiting_weights = False, None
        if self._clears_padding:
            self._device.fill(dx.pointer, 0, dx.nbytes, self._handle._stream)
        self._run(call, dhy, dhx, dcy, dcx)
        self._awaiting_weights = weakref.ref(reserve)

    def backward_weights(
        self, x: DeviceArray, y: DeviceArray, dw: DeviceArray, reserve: Reserve, hx: _Optional = None
    ) -> None:
        """Overwrite `dw`. It must directly follow `backward_data`, whose workspace it reads and may overwrite."""
        call = self._prepared("backward_weights", x, y, dw, hx, reserve)
        if self._awaiting_weights is None or self._awaiting_weights() is not reserve:
            raise ValueError("backward_weights must directly follow backward_data with this reserve, once")
        self._awaiting_weights = None
        self._run(call)

    def _read(self, reserve: Reserve, shape: tuple[int, ...], dtype: Any, byte_offset: int) -> Array:
        self._check_reserve(reserve)
        if not reserve._filled:
            raise ValueError("the reserve can be read only between a training forward and backward_data")
        return reserve.view(shape, dtype, byte_offset).numpy(self._handle._stream)

    def dropout_masks(self, reserve: Reserve) -> Array:
        """What a training forward kept, as bytes `[layers - 1, rows, directions * H]` with rows in packed order."""
        net, batch = self._rnn.network, self.problem.batch
        if not net.dropout:
            raise ValueError("this RNN has no dropout")
        shape = (net.num_layers - 1, batch.rows, net.output_size)
        end = self.reserve_size * batch.rows // self._reserved_rows
        return self._read(reserve, shape, "uint8", end - math.prod(shape))

    def layer_outputs(self, reserve: Reserve) -> Array:
        """Each layer's output in a ReLU or tanh RNN, as `[layers, rows, directions * H]` with rows in packed order."""
        net = self._rnn.network
        if net.gates > 1:
            raise ValueError(f"layer outputs can be read for relu and tanh, not for {net.mode}")
        shape = (net.num_layers, self.problem.batch.rows, net.output_size)
        return self._read(reserve, shape, self._dtype, math.prod(shape) * self._dtype.itemsize)

    @property
    def _reserved_rows(self) -> int:
        """The number of rows that MIOpen sized the reserve for."""
        return self.problem.batch.rows

    @abstractmethod
    def _prepare_forward(
        self, x: int, w: int, y: int, hx: int, cx: int, hy: int, cy: int, reserve: int
    ) -> _Prepared: ...

    @abstractmethod
    def _prepare_backward_data(
        self, y: int, dy: int, w: int, dx: int, hx: int, cx: int, dhy: int, dcy: int, dhx: int, dcx: int, reserve: int
    ) -> _Prepared: ...

    @abstractmethod
    def _prepare_backward_weights(self, x: int, y: int, dw: int, hx: int, reserve: int) -> _Prepared: ...


def _check_arguments(handle: Handle, rnn: RNNDescriptor) -> None:
    pointer_of("handle", handle, Handle)
    pointer_of("rnn", rnn, RNNDescriptor)
    if rnn._dropout is not None and rnn._dropout._handle.device is not handle.device:
        raise ValueError(f"the RNN's dropout states are on {rnn._dropout._handle.device}, not on {handle.device}")


def _check_input(rnn: RNNDescriptor, width: int, dtype: Any) -> None:
    if dtype != rnn.network.numpy_dtype:
        raise TypeError(f"the input is described as {dtype}, but the RNN is {rnn.network.dtype}")
    if width != rnn.network.input_size:
        raise ValueError(f"the input is described as {width} wide, but the RNN takes {rnn.network.input_size}")


class StepPasses(_Passes):
    """The passes that take one `[batch size, W]` descriptor for each step, as the `rnn` command does."""

    def __init__(self, handle: Handle, rnn: RNNDescriptor, x_descs: Sequence[TensorDescriptor]) -> None:
        _check_arguments(handle, rnn)
        net, self._library, size_of = rnn.network, rnn._library, {}
        for desc in dict.fromkeys(x_descs):
            pointer_of("each of x_descs", desc, TensorDescriptor)
            if len(desc.shape) != 2 or desc.strides != (desc.shape[1], 1):
                raise ValueError(f"each of x_descs must be a packed [batch size, W] matrix, not {desc.shape}")
            _check_input(rnn, desc.shape[1], desc.dtype)
            size_of[desc] = desc.shape[0]
        sizes, steps = [size_of[desc] for desc in x_descs], len(x_descs)
        batch = Batch.from_batch_sizes(sizes, steps, Layout.PADDED if rnn._padded else Layout.PACKED)
        y_descs = {size: TensorDescriptor((size, net.output_size), net.dtype) for size in set(sizes)}
        w_desc = rnn.params_descriptor(handle)
        self._steps, self._w_desc = steps, w_desc.pointer
        self._x = (ctypes.c_void_p * steps)(*(desc.pointer for desc in x_descs))
        self._y = (ctypes.c_void_p * steps)(*(y_descs[size].pointer for size in sizes))
        self._clears_padding = rnn._padded and not batch.is_full  # these calls have no padding marker
        head = handle.pointer, rnn.pointer, steps
        self.workspace_size = self._library.size("miopenGetRNNWorkspaceSize", *head, self._x)
        self.reserve_size = self._library.size("miopenGetRNNTrainingReserveSize", *head, self._x)
        self.input_nbytes = self._library.size("miopenGetRNNInputTensorSize", *head, self._x)
        self.state_nbytes = self._library.size("miopenGetRNNHiddenTensorSize", *head, self._x)
        super().__init__(handle, rnn, Problem(net, batch), [w_desc, *y_descs.values(), Resource(0, parents=size_of)])

    def _prepare_forward(self, x: int, w: int, y: int, hx: int, cx: int, hy: int, cy: int, reserve: int) -> _Prepared:
        state = self._state
        arguments = (
            *self._head, self._steps, self._x, x, state, hx, state, cx, self._w_desc, w,
            self._y, y, state, hy, state, cy, *self._workspace,
        )  # fmt: skip
        if reserve:
            return self._library.prepare("miopenRNNForwardTraining", *arguments, reserve, self.reserve_size)
        return self._library.prepare("miopenRNNForwardInference", *arguments)

    def _prepare_backward_data(
        self, y: int, dy: int, w: int, dx: int, hx: int, cx: int, dhy: int, dcy: int, dhx: int, dcx: int, reserve: int
    ) -> _Prepared:
        state = self._state
        return self._library.prepare(
            "miopenRNNBackwardData",
            *self._head, self._steps, self._y, y, self._y, dy, state, dhy, state, dcy, self._w_desc, w,
            state, hx, state, cx, self._x, dx, state, dhx, state, dcx, *self._workspace, reserve, self.reserve_size,
        )  # fmt: skip

    def _prepare_backward_weights(self, x: int, y: int, dw: int, hx: int, reserve: int) -> _Prepared:
        return self._library.prepare(
            "miopenRNNBackwardWeights",
            *self._head, self._steps, self._x, x, self._state, hx, self._y, y, self._w_desc, dw,
            *self._workspace, reserve, self.reserve_size,
        )  # fmt: skip


class SequencePasses(_Passes):
    """The passes that take a sequence tensor, as the `rnn_seq` command does. `y` has the layout of `x`."""

    def __init__(self, handle: Handle, rnn: RNNDescriptor, x_desc: SeqTensorDescriptor) -> None:
        _check_arguments(handle, rnn)
        self._x = pointer_of("x_desc", x_desc, SeqTensorDescriptor)
        _check_input(rnn, x_desc.vector_size, x_desc.dtype)
        net, batch, self._library = rnn.network, x_desc.batch, rnn._library
        if not batch.rows:
            raise UnsupportedError("MIOpen needs at least one sequence that has a step")
        y_desc = SeqTensorDescriptor(batch.lengths.tolist(), net.output_size, batch.layout, batch.steps, net.dtype)
        self._y, self._w_bytes = y_desc.pointer, rnn.params_size(handle)
        self.workspace_size = self.reserve_size = 0
        for mode in _capi.miopenRNNInference, _capi.miopenRNNTraining:
            workspace, reserve = ctypes.c_size_t(), ctypes.c_size_t()
            self._library.miopenGetRNNTempSpaceSizes(handle.pointer, rnn.pointer, self._x, mode, workspace, reserve)
            self.workspace_size, self.reserve_size = max(self.workspace_size, workspace.value), reserve.value
        self._spare_reserve: Reserve | None = None
        super().__init__(handle, rnn, Problem(net, batch, sequence_api=True), [y_desc, Resource(0, parents=[x_desc])])

    def close(self) -> None:
        self._spare_reserve = None
        super().close()

    @property
    def _reserved_rows(self) -> int:
        return self.problem.batch.size * self.problem.batch.steps

    def _prepare_forward(self, x: int, w: int, y: int, hx: int, cx: int, hy: int, cy: int, reserve: int) -> _Prepared:
        mode = _capi.miopenRNNTraining if reserve else _capi.miopenRNNInference
        if not reserve:  # inference reports no reserve size, yet demands the training one
            self._spare_reserve = self._spare_reserve or self.new_reserve()
            reserve = self._spare_reserve.pointer
        return self._library.prepare(
            "miopenRNNForward",
            *self._head, mode, self._x, x, self._state, hx, hy, self._state, cx, cy, self._y, y, w, self._w_bytes,
            *self._workspace, reserve, self.reserve_size,
        )  # fmt: skip

    def _prepare_backward_data(
        self, y: int, dy: int, w: int, dx: int, hx: int, cx: int, dhy: int, dcy: int, dhx: int, dcx: int, reserve: int
    ) -> _Prepared:
        return self._library.prepare(
            "miopenRNNBackwardSeqData",
            *self._head, self._y, y, dy, self._state, hx, dhy, dhx, self._state, cx, dcy, dcx, self._x, dx,
            w, self._w_bytes, *self._workspace, reserve, self.reserve_size,
        )  # fmt: skip

    def _prepare_backward_weights(self, x: int, y: int, dw: int, hx: int, reserve: int) -> _Prepared:
        return self._library.prepare(
            "miopenRNNBackwardWeightsSeqTensor",
            *self._head, self._x, x, self._state, hx, self._y, y, dw, self._w_bytes,
            *self._workspace, reserve, self.reserve_size,
        )  # fmt: skip
