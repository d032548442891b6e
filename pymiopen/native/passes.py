"""MIOpen's RNN passes for users: arrays are checked, the workspace is provided, and a wrong order is refused."""

import dataclasses
import math
import operator
import os
import weakref
from collections.abc import Sequence
from typing import Any

from pymiopen.devices.array import DeviceArray
from pymiopen.errors import UnsupportedError
from pymiopen.libraries.miopen import load_library
from pymiopen.native.handle import Handle
from pymiopen.native.rnn_calls import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD, RnnCalls, SequenceCalls, StepCalls
from pymiopen.native.rnn_descriptor import RNNDescriptor
from pymiopen.native.tensors import SeqTensorDescriptor, TensorDescriptor, array_pointer
from pymiopen.ops.rnn.faults import LOST_DROPOUT, loses_dropout
from pymiopen.support.resource import Resource
from pymiopen.support.types import Array

_STATES = ("hx", "cx", "hy", "cy", "dhx", "dcx", "dhy", "dcy")
_checked_properties = operator.attrgetter("pointer", "size", "dtype", "device")


class Reserve(DeviceArray):
    """What a training forward keeps for the backward passes. Get one from `new_reserve`."""

    maker: object = None  # the token of the passes that made it
    is_filled = False  # by a forward pass whose backward pass has not run yet


class _Passes(Resource):
    """Arrays are checked for type, device and element count. Calls are queued on the handle's stream.

    An absent input state means zeros, an absent output state is not computed, and padding in `y` and `dx` becomes zero.
    """

    def __init__(self, calls: RnnCalls, algorithm: int) -> None:
        self.problem = calls.problem
        self.workspace_size = calls.workspace_size
        self.reserve_size = calls.reserve_size
        self._calls = calls
        self._token = object()
        as_set_up = dataclasses.replace(self.problem, algorithm=algorithm)
        self._loses_dropout = loses_dropout(as_set_up, load_library().version, os.environ)
        self._last_checked: dict[tuple[str, ...], tuple[object, list[int]]] = {}
        self._awaiting_weights: weakref.ref[Reserve] | None = None  # the reserve whose gradients are in the workspace
        self._inference_reserve: Reserve | None = None
        # Closing both leaves this object the only owner, so that its own `close` frees them.
        with calls, DeviceArray(self.workspace_size, "uint8", calls.device) as workspace:
            self._workspace = workspace.pointer
            super().__init__(0, parents=[calls, workspace])

    def close(self) -> None:
        self._inference_reserve = None
        super().close()

    def new_reserve(self) -> Reserve:
        self.claim()  # raises if this is closed
        reserve = Reserve(self.reserve_size, "uint8", self._calls.device)
        reserve.maker = self._token
        return reserve

    def _check_maker(self, reserve: object) -> None:
        if not isinstance(reserve, Reserve) or reserve.maker is not self._token:
            raise ValueError("reserve must come from this object's new_reserve()")

    def _training_reserve_address(self, reserve: Reserve) -> int:
        self._check_maker(reserve)
        if self._loses_dropout:
            raise UnsupportedError(LOST_DROPOUT)
        return reserve.pointer

    def _inference_reserve_address(self) -> int:
        if not self._calls.inference_needs_reserve:
            return 0
        if self._inference_reserve is None:
            self._inference_reserve = self.new_reserve()
        return self._inference_reserve.pointer

    def _checked_address(self, name: str, array: Any) -> int:
        if array is None and name in _STATES:
            return 0
        if name not in self.problem.shapes:
            raise ValueError(f"only an LSTM has {name}")
        size = math.prod(self.problem.shapes[name])
        return array_pointer(name, array, size, self.problem.network.numpy_dtype, self._calls.device)

    def _addresses(self, names: tuple[str, ...], *arrays: Any) -> list[int]:
        """The arrays' addresses, and the workspace's. Arrays like the last call's need no second check."""
        self.claim()  # raises if this is closed
        try:
            properties = [None if array is None else _checked_properties(array) for array in arrays]
        except AttributeError:  # not an array, which the check below reports
            properties = []
        last_properties, addresses = self._last_checked.get(names, (None, []))
        if properties != last_properties:
            addresses = [self._checked_address(name, array) for name, array in zip(names, arrays, strict=True)]
            addresses.append(self._workspace)
            self._last_checked[names] = properties, addresses
        return addresses

    def forward(
        self,
        x: DeviceArray,
        w: DeviceArray,
        y: DeviceArray,
        hx: DeviceArray | None = None,
        cx: DeviceArray | None = None,
        hy: DeviceArray | None = None,
        cy: DeviceArray | None = None,
        reserve: Reserve | None = None,
        seed: int | None = None,
    ) -> None:
        """A training forward pass if given a `reserve`, else inference. Without `seed`, dropout takes a new one."""
        addresses = self._addresses(FORWARD, x, w, y, hx, cx, hy, cy)
        if reserve is None:
            addresses = [*addresses, self._inference_reserve_address()]
        else:
            addresses = [*addresses, self._training_reserve_address(reserve)]
            reserve.is_filled = False  # in case the pass fails
        self._awaiting_weights = None
        self._calls.forward(addresses, reserve is not None, seed)
        if reserve is not None:
            reserve.is_filled = True

    def backward_data(
        self,
        y: DeviceArray,
        dy: DeviceArray,
        w: DeviceArray,
        dx: DeviceArray,
        reserve: Reserve,
        hx: DeviceArray | None = None,
        cx: DeviceArray | None = None,
        dhy: DeviceArray | None = None,
        dcy: DeviceArray | None = None,
        dhx: DeviceArray | None = None,
        dcx: DeviceArray | None = None,
    ) -> None:
        """Once for each training forward: MIOpen overwrites the reserve, so a repeat would give wrong gradients."""
        addresses = self._addresses(BACKWARD_DATA, y, dy, w, dx, hx, cx, dhy, dcy, dhx, dcx)
        addresses = [*addresses, self._training_reserve_address(reserve)]
        if not reserve.is_filled:
            raise ValueError("backward_data needs a training forward with this reserve before each call")
        reserve.is_filled = False
        self._awaiting_weights = None
        self._calls.backward_data(addresses)
        self._awaiting_weights = weakref.ref(reserve)

    def backward_weights(
        self, x: DeviceArray, y: DeviceArray, dw: DeviceArray, reserve: Reserve, hx: DeviceArray | None = None
    ) -> None:
        """Overwrite `dw`. It must directly follow `backward_data`, whose workspace it reads and may overwrite."""
        addresses = [*self._addresses(BACKWARD_WEIGHTS, x, y, dw, hx), self._training_reserve_address(reserve)]
        if self._awaiting_weights is None or self._awaiting_weights() is not reserve:
            raise ValueError("backward_weights must directly follow backward_data with this reserve, once")
        self._awaiting_weights = None
        self._calls.backward_weights(addresses)

    def _check_readable(self, reserve: Reserve) -> None:
        self.claim()  # raises if this is closed
        self._check_maker(reserve)
        if not reserve.is_filled:
            raise ValueError("the reserve can be read only between a training forward and backward_data")

    def dropout_masks(self, reserve: Reserve) -> Array:
        """What a training forward kept, as bytes `[layers - 1, rows, directions * H]` with rows in packed order."""
        if not self.problem.network.dropout:
            raise ValueError("this RNN has no dropout")
        self._check_readable(reserve)
        return self._calls.dropout_masks(reserve)

    def layer_outputs(self, reserve: Reserve) -> Array:
        """Each layer's output in a ReLU or tanh RNN, as `[layers, rows, directions * H]` with rows in packed order."""
        if self.problem.network.gates > 1:
            raise ValueError(f"layer outputs can be read for relu and tanh, not for {self.problem.network.mode}")
        self._check_readable(reserve)
        return self._calls.layer_outputs(reserve)


class StepPasses(_Passes):
    """The passes that take one `[batch size, W]` descriptor for each step, as the `rnn` command does."""

    def __init__(self, handle: Handle, rnn: RNNDescriptor, x_descs: Sequence[TensorDescriptor]) -> None:
        calls = StepCalls(handle, rnn, x_descs)
        self.input_nbytes = calls.input_nbytes
        self.state_nbytes = calls.state_nbytes
        super().__init__(calls, rnn.algorithm)


class SequencePasses(_Passes):
    """The passes that take a sequence tensor, as the `rnn_seq` command does. `y` has the layout of `x`."""

    def __init__(self, handle: Handle, rnn: RNNDescriptor, x_desc: SeqTensorDescriptor) -> None:
        super().__init__(SequenceCalls(handle, rnn, x_desc), rnn.algorithm)
