"""miopenDropoutDescriptor_t."""

import ctypes
import os
from collections.abc import Callable

from pymiopen import _capi
from pymiopen.devices.array import DeviceArray
from pymiopen.libraries.miopen import load_library
from pymiopen.native.handle import Handle, stream_of
from pymiopen.native.tensors import TensorDescriptor, array_pointer, pointer_of
from pymiopen.ops.rnn.faults import is_on
from pymiopen.support.checks import checked_rate, checked_seed, next_seed
from pymiopen.support.resource import Resource
from pymiopen.support.types import numpy_dtype


class DropoutDescriptor(Resource):
    """A dropout rate, a seed, and the generator states on the handle's device.

    MIOpen draws the same mask from the same seed every time, so each call that names no seed takes the next one,
    starting at `seed`. The states are first computed when a mask is drawn, because that kernel is slow to build and
    fails on some installs.
    """

    def __init__(self, handle: Handle, rate: float, seed: int = 0) -> None:
        self._library = load_library()
        self._rate = checked_rate(rate)
        self._next_seed = checked_seed(seed)
        self._handle = pointer_of("handle", handle, Handle)
        self.device = handle.device
        self._is_logged = is_on(os.environ.get("MIOPEN_ENABLE_LOGGING_CMD"))
        self._descriptor_seed: int | None = None
        self._states_seed: int | None = None  # the seed that the generator's states were computed from
        self._states_size = self._library.size("miopenDropoutGetStatesSize", self._handle)
        with (
            DeviceArray(self._states_size, "uint8", self.device) as states,
            self._library.create("DropoutDescriptor", [states, handle]) as native,
        ):
            self._pointer, self._states = native.pointer, states.pointer
            self.use_seed(self._next_seed, drawing=False)
            super().__init__(native.pointer, parents=[native])

    def _set(self, function: Callable[..., object], seed: int) -> None:
        use_mask = state_evolves = False
        self.device.activate()
        function(
            self._pointer, self._handle, self._rate, self._states, self._states_size, seed,
            use_mask, state_evolves, _capi.MIOPEN_RNG_PSEUDO_XORWOW,
        )  # fmt: skip
        self._descriptor_seed = seed

    def use_seed(self, seed: int | None, drawing: bool) -> None:
        """Prepare for a call with that seed, or with the next one. `drawing` says that the call will draw a mask."""
        seed = self._next_seed if seed is None else checked_seed(seed)
        if drawing and seed != self._states_seed:
            self._set(self._library.miopenSetDropoutDescriptor, seed)  # this one also computes the states
            self._states_seed = seed
            # A pass on another handle's stream must not start before the states are written.
            self.device.synchronize(stream_of(self._handle))
        # The states alone decide the mask. The descriptor's seed goes only into the command log and the kernel cache's
        # key, where each new one would add entries for good.
        shown_seed = seed if self._is_logged else 0
        if shown_seed != self._descriptor_seed:
            self._set(self._library.miopenRestoreDropoutDescriptor, shown_seed)
        self._last_seed = seed
        if drawing:
            self._next_seed = next_seed(seed)

    @property
    def rate(self) -> float:
        rate, seed = ctypes.c_float(), ctypes.c_ulonglong()
        states, use_mask, state_evolves, generator = ctypes.c_void_p(), ctypes.c_bool(), ctypes.c_bool(), ctypes.c_int()
        self._library.miopenGetDropoutDescriptor(
            self.pointer, self._handle, rate, states, seed, use_mask, state_evolves, generator
        )
        return round(rate.value, 6)

    @property
    def seed(self) -> int:
        """The seed of the last call."""
        self.claim()  # raises if this is closed
        return self._last_seed

    def forward(self, desc: TensorDescriptor, x: DeviceArray, y: DeviceArray, seed: int | None = None) -> DeviceArray:
        """Dropout on its own, from `x` to `y`. Returns the mask, one byte an element, for `backward`."""
        size = self._library.size("miopenDropoutGetReserveSpaceSize", pointer_of("desc", desc, TensorDescriptor))
        mask = DeviceArray(size, "uint8", self.device)
        arguments = self._arguments(desc, {"x": x, "y": y}, mask)
        self.use_seed(seed, drawing=True)
        self._library.miopenDropoutForward(*arguments)
        return mask

    def backward(self, desc: TensorDescriptor, dy: DeviceArray, dx: DeviceArray, mask: DeviceArray) -> None:
        pointer_of("desc", desc, TensorDescriptor)
        self._library.miopenDropoutBackward(*self._arguments(desc, {"dy": dy, "dx": dx}, mask))

    def _arguments(self, desc: TensorDescriptor, arrays: dict[str, DeviceArray], mask: DeviceArray) -> list[int]:
        device, dtype = self.device, desc.dtype
        device.activate()
        noise_shape = desc.pointer  # the mask has an element for each value
        arguments = [self._handle, self.pointer, noise_shape]
        for name, array in arrays.items():
            arguments += [desc.pointer, array_pointer(name, array, desc.nbytes // dtype.itemsize, dtype, device)]
        size = self._library.size("miopenDropoutGetReserveSpaceSize", desc.pointer)
        return [*arguments, array_pointer("mask", mask, size, numpy_dtype("uint8"), device), size]
