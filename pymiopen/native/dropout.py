"""miopenDropoutDescriptor_t."""

import ctypes
from typing import NamedTuple

from pymiopen import _capi
from pymiopen.devices.array import DeviceArray, numpy_dtype
from pymiopen.libraries.miopen import load_library
from pymiopen.native.handle import Handle
from pymiopen.native.tensors import TensorDescriptor, array_pointer, pointer_of
from pymiopen.ops.rnn.problem import checked_int, checked_rate
from pymiopen.support.resource import Resource

_LAST_SEED = 2**64 - 1


class _Settings(NamedTuple):
    rate: float
    seed: int


class DropoutDescriptor(Resource):
    """A dropout rate, a seed, and the generator states on the handle's device.

    MIOpen draws the same mask from the same seed every time, so each call that names no seed takes the next one,
    starting at `seed`. The states are first computed when a mask is drawn, because that kernel is slow to build and
    fails on some installs.
    """

    def __init__(self, handle: Handle, rate: float, seed: int = 0) -> None:
        self._library, self._handle, self._rate = load_library(), handle, checked_rate(rate)
        self._next_seed = checked_int("seed", seed, 0, _LAST_SEED)
        self._named_seed: int | None = None
        self._states_seed: int | None = None
        size = self._library.size("miopenDropoutGetStatesSize", pointer_of("handle", handle, Handle))
        with (
            DeviceArray(size, "uint8", handle.device) as states,
            self._library.create("DropoutDescriptor", [states, handle]) as native,
        ):
            self._pointer, self._states = native.pointer, (states.pointer, size)
            self._use_seed(self._next_seed, drawing=False)
            super().__init__(native.pointer, parents=[native])

    def _use_seed(self, seed: int | None, drawing: bool) -> None:
        """Give the descriptor a seed, or the next one; with `drawing`, bring the states in line with it."""
        seed = self._next_seed if seed is None else checked_int("seed", seed, 0, _LAST_SEED)
        compute = drawing and seed != self._states_seed
        if compute or seed != self._named_seed:
            function = (
                self._library.miopenSetDropoutDescriptor if compute else self._library.miopenRestoreDropoutDescriptor
            )
            self._handle.device.activate()
            function(
                self._pointer, self._handle._pointer, self._rate, *self._states, seed, False, False,
                _capi.MIOPEN_RNG_PSEUDO_XORWOW,
            )  # fmt: skip
            self._named_seed = seed
            if compute:
                self._states_seed = seed
                # A pass on another handle's stream must not start before the states are written.
                self._handle.device.synchronize(self._handle._stream)
        if drawing:
            self._next_seed = (seed + 1) & _LAST_SEED

    def _get(self) -> _Settings:
        rate, seed = ctypes.c_float(), ctypes.c_ulonglong()
        unused = ctypes.c_bool(), ctypes.c_bool(), ctypes.c_int()
        self._library.miopenGetDropoutDescriptor(
            self.pointer, self._handle._pointer, rate, ctypes.c_void_p(), seed, *unused
        )
        return _Settings(round(rate.value, 6), seed.value)

    @property
    def rate(self) -> float:
        return self._get().rate

    @property
    def seed(self) -> int:
        """The seed that the library holds: that of the last call."""
        return self._get().seed

    def forward(self, desc: TensorDescriptor, x: DeviceArray, y: DeviceArray, seed: int | None = None) -> DeviceArray:
        """Dropout on its own, from `x` to `y`. Returns the mask, one byte an element, for `backward`."""
        size = self._library.size("miopenDropoutGetReserveSpaceSize", pointer_of("desc", desc, TensorDescriptor))
        mask = DeviceArray(size, "uint8", self._handle.device)
        arguments = self._arguments(desc, {"x": x, "y": y}, mask)
        self._use_seed(seed, drawing=True)
        self._library.miopenDropoutForward(*arguments)
        return mask

    def backward(self, desc: TensorDescriptor, dy: DeviceArray, dx: DeviceArray, mask: DeviceArray) -> None:
        pointer_of("desc", desc, TensorDescriptor)
        self._library.miopenDropoutBackward(*self._arguments(desc, {"dy": dy, "dx": dx}, mask))

    def _arguments(self, desc: TensorDescriptor, arrays: dict[str, DeviceArray], mask: DeviceArray) -> list[int]:
        device, dtype = self._handle.device, desc.dtype
        device.activate()
        arguments = [self._handle._pointer, self.pointer, desc.pointer]
        for name, array in arrays.items():
            arguments += [desc.pointer, array_pointer(name, array, desc.nbytes // dtype.itemsize, dtype, device)]
        size = self._library.size("miopenDropoutGetReserveSpaceSize", desc.pointer)
        return [*arguments, array_pointer("mask", mask, size, numpy_dtype("uint8"), device), size]
