"""miopenActivationDescriptor_t."""

import math
import numbers
from typing import Any

from pymiopen.devices.array import DeviceArray
from pymiopen.errors import UnsupportedError
from pymiopen.libraries.miopen import load_library
from pymiopen.native.activation_keys import take_tensor_key
from pymiopen.native.handle import Handle
from pymiopen.native.tensors import ONE, ZERO, TensorDescriptor, array_pointer, descriptor_of, pointer_of
from pymiopen.ops.activ.flags import DTYPES
from pymiopen.ops.activ.problem import MODES, PARAMETERS
from pymiopen.ops.base import TensorSpec
from pymiopen.support.resource import Resource

# The alpha and beta of a call, which are not the function's parameters. MIOpen refuses any other values.
_LAST_WITHOUT_CLAMP = (3, 5, 1)  # 3.4 has no code for the mode, and 3.5.1's does not compile
_MOST_ELEMENTS = 2**32 - 1  # the kernels' index has 32 bits
# What a parameter is unless it is given. The others have no value that most people would expect.
_DEFAULTS = {
    "tanh": {"alpha": 1.0, "beta": 1.0},  # with MIOpen's zeros, y would be zero
    "power": {"alpha": 0.0, "beta": 1.0},
    "leaky_relu": {"alpha": 0.01},
    "elu": {"alpha": 1.0},
}


def _parameter(mode: str, name: str, value: Any) -> float:
    if name not in PARAMETERS[mode]:
        if value is not None:
            raise TypeError(f"{mode} takes no {name}")
        return 0.0
    if value is None:
        value = _DEFAULTS.get(mode, {}).get(name)
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{mode} needs a number for {name}, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def _as_image(desc: TensorDescriptor) -> TensorSpec:
    """The same memory as [N, C, H, W]. MIOpen's log has four lengths, and with fewer it reads past their end."""
    shape, dtype = desc.shape, desc.dtype
    if dtype.name not in DTYPES.values():
        raise TypeError(f"activation takes {' or '.join(DTYPES.values())}, not {dtype}")
    span = 1
    for stride, size in sorted(zip(desc.strides, shape, strict=True)):
        if size > 1 and stride != span:
            raise ValueError(f"activation takes a packed tensor, not strides {desc.strides}")
        span *= size
    if span > _MOST_ELEMENTS:
        raise UnsupportedError(f"MIOpen's activation takes at most {_MOST_ELEMENTS:,} elements, not {span:,}")
    if len(shape) > 4:
        return TensorSpec((*shape[:2], math.prod(shape[2:-1]), shape[-1]), dtype)
    return TensorSpec(shape + (1,) * (4 - len(shape)), dtype)


class ActivationDescriptor(Resource):
    """A function of each element, for tensors like `desc`. That may have any shape, and its axes in any order.

    `mode` is one of these. A parameter with a value here has that default.

    - "identity", "relu", "sigmoid", "softplus" and "abs"
    - "tanh": `beta * tanh(alpha * x)`, with alpha 1 and beta 1
    - "power": `(alpha + beta * x) ** gamma`, with alpha 0 and beta 1. MIOpen gives 0 unless the base is positive
    - "clipped_relu": a ReLU that stops at alpha
    - "leaky_relu" and "elu": alpha is the slope just below zero, 0.01 and 1
    - "clamp": x held from alpha to beta. MIOpen up to 3.5.1 cannot run it

    Calls are queued on the handle's stream, and overwrite their outputs.
    """

    def __init__(
        self,
        handle: Handle,
        desc: TensorDescriptor,
        mode: str = "relu",
        *,
        alpha: float | None = None,
        beta: float | None = None,
        gamma: float | None = None,
    ) -> None:
        self._handle = pointer_of("handle", handle, Handle)
        pointer_of("desc", desc, TensorDescriptor)
        if mode not in MODES:
            raise ValueError(f"mode must be one of {', '.join(MODES)}, not {mode!r}")
        given = {"alpha": alpha, "beta": beta, "gamma": gamma}
        parameters = [_parameter(mode, name, value) for name, value in given.items()]
        self.device = handle.device
        self._tensor = _as_image(desc)
        self._library = library = load_library()
        if mode == "clamp" and library.version <= _LAST_WITHOUT_CLAMP:
            raise UnsupportedError("up to 3.5.1, MIOpen has no working kernel for clamp, which is mode 10")
        if collision := take_tensor_key(handle, mode, self._tensor):
            raise UnsupportedError(f"{collision}; use another Handle for one of them")
        with library.create("ActivationDescriptor") as native, descriptor_of(self._tensor) as image_desc:
            library.miopenSetActivationDescriptor(native.pointer, MODES.index(mode), *parameters)
            self._desc = image_desc.pointer
            super().__init__(native.pointer, parents=[handle, native, image_desc])

    def _described(self, name: str, array: DeviceArray) -> tuple[int, int]:
        return self._desc, array_pointer(name, array, self._tensor.size, self._tensor.dtype, self.device)

    def forward(self, x: DeviceArray, y: DeviceArray) -> None:
        """y may be x."""
        self.device.activate()
        self._library.miopenActivationForward(
            self._handle, self.pointer, ONE, *self._described("x", x), ZERO, *self._described("y", y)
        )

    def backward(self, x: DeviceArray, y: DeviceArray, dy: DeviceArray, dx: DeviceArray) -> None:
        """x and y are those of the forward pass. For "power", MIOpen ignores dy: dx is then only the slope."""
        self.device.activate()
        self._library.miopenActivationBackward(
            self._handle,
            self.pointer,
            ONE,
            *self._described("y", y),
            *self._described("dy", dy),
            *self._described("x", x),
            ZERO,
            *self._described("dx", dx),
        )
