"""MIOpen's RNN passes for users: arrays are checked, the workspace is provided, and a wrong order is refused."""

import dataclasses
import math
import operator
import os
import warnings
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from pymiopen.devices.array import DeviceArray
from pymiopen.errors import UnsupportedError
from pymiopen.libraries.miopen import load_library
from pymiopen.native.handle import Handle
from pymiopen.native.rnn_calls import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD, RnnCalls, SequenceCalls, StepCalls
from pymiopen.native.rnn_descriptor import RNNDescriptor
from pymiopen.native.tensors import SeqTensorDescriptor, TensorDescriptor, array_pointer
from pymiopen.ops.rnn.faults import bias_race, lost_dropout
from pymiopen.support.arrays import same_bits
from pymiopen.support.resource import Resource
from pymiopen.support.types import Array

_STATES = ("hx", "cx", "hy", "cy", "dhx", "dcx", "dhy", "dcy")
_checked_properties = operator.attrgetter("pointer", "size", "dtype", "device")


class Reserve(DeviceArray):
    """What a training forward keeps for the backward passes. Get one from `new_reserve`."""

    maker: object = None  # the token of the passes that made it
    is_filled = False  # by a forward pass whose backward pass has not run yet
    forward_arrays: Mapping[str, DeviceArray | None] = {}  # those of that pass that the backward passes take again


class _Passes(Resource):
    """Arrays are checked for type, device and element count. Calls are queued on the handle's stream.

    An absent input state means zeros, an absent output state is not computed, and padding in `y` and `dx` becomes zero.
    The backward passes take their forward pass's `x`, `w`, `y`, `hx` and `cx`, or copies. Do not overwrite them.
    """

    def __init__(self, calls: RnnCalls, algorithm: int) -> None:
        self.problem = calls.problem
        self.workspace_size = calls.workspace_size
        self.reserve_size = calls.reserve_size
        self._calls = calls
        self._token = object()
        release = load_library().version
        training = dataclasses.replace(self.problem, algorithm=algorithm)
        self._lost_dropout = lost_dropout(training, release, os.environ)
        self._training_race = bias_race(training, release, os.environ)
        self._inference_race = bias_race(dataclasses.replace(training, inference=True), release, os.environ)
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
        if self._lost_dropout:
            raise UnsupportedError(self._lost_dropout)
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

    def _has_same_values(self, given: DeviceArray | None, original: DeviceArray | None) -> bool:
        """None means zeros. It may wait for the stream and copy both to the host."""
        if original is not None and original.closed:
            return given is not None  # there is nothing left to compare with
        stream = self._calls.stream
        if given is None or original is None:
            return not any(array.numpy(stream).any() for array in (given, original) if array is not None)
        if given.pointer == original.pointer:
            return True
        return same_bits(given.numpy(stream), original.numpy(stream))

    def _check_against_forward(self, reserve: Reserve, **arrays: DeviceArray | None) -> None:
        """From other values MIOpen would compute wrong gradients, with no error."""
        for name, given in arrays.items():
            original = reserve.forward_arrays[name]
            if given is original or self._has_same_values(given, original):
                continue
            if given is None:
                raise ValueError(f"{name} is missing, but the forward pass had one")
            if original is None:
                raise ValueError(f"{name} must be None or zeros, because the forward pass had none")
            raise ValueError(f"{name} differs from the {name} of the forward pass")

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
        race = self._inference_race if reserve is None else self._training_race
        if race:
            warnings.warn(race, RuntimeWarning, stacklevel=2)
        if self._calls.key_collision:
            warnings.warn(f"{self._calls.key_collision}; use another Handle", RuntimeWarning, stacklevel=2)
        self._awaiting_weights = None
        self._calls.forward(addresses, reserve is not None, seed)
        if reserve is not None:
            reserve.is_filled = True
            reserve.forward_arrays = {"x": x, "w": w, "y": y, "hx": hx, "cx": cx}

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
        self._check_against_forward(reserve, y=y, w=w, hx=hx, cx=cx)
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
        self._check_against_forward(reserve, x=x, y=y, hx=hx)
        self._awaiting_weights = None
        reserve.forward_arrays = {}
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
