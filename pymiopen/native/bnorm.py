"""Batch norm. MIOpen has no descriptor for it, so this class holds what its three calls share."""

import math
import numbers
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from pymiopen import _capi
from pymiopen.devices.array import DeviceArray
from pymiopen.libraries.miopen import load_library
from pymiopen.native.handle import Handle
from pymiopen.native.tensors import ONE, ZERO, TensorDescriptor, array_pointer, descriptor_of, pointer_of
from pymiopen.ops.base import TensorSpec
from pymiopen.ops.bnorm import faults
from pymiopen.ops.images import memory_order, packed_layouts, packed_strides
from pymiopen.support.resource import Resource
from pymiopen.support.types import DTYPES, Shape

_MODES = {"spatial": _capi.miopenBNSpatial, "per_activation": _capi.miopenBNPerActivation}
_FLOAT32 = np.dtype(np.float32)
_OVERWRITE = ONE, ZERO


def _checked_number(name: str, value: Any, most: float, allowed: str) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not (math.isfinite(value) and 0 <= float(value) <= most):
        raise ValueError(f"{name} must be {allowed}, not {value}")
    return float(value)


def _data_tensor(desc: TensorDescriptor) -> TensorSpec:
    """The tensor with 4 or 5 axes, which is all that MIOpen takes.

    With strides other than the two usual kinds, MIOpen ends the process, or reads the tensor as if it had those.
    """
    shape, dtype, strides = desc.shape, desc.dtype, desc.strides
    if dtype.name not in DTYPES:
        raise TypeError(f"batch norm takes {', '.join(DTYPES)}, not {dtype}")
    if not 2 <= len(shape) <= 5:
        raise ValueError(f"batch norm takes 2 to 5 dimensions, not the shape {shape}")
    padding = (1,) * (4 - len(shape))
    shape, strides = shape + padding, strides + padding
    layouts = packed_layouts(shape, strides)
    if not layouts:
        raise ValueError(f"batch norm takes a packed tensor with channels first or last, not strides {desc.strides}")
    # With one channel or one pixel, both fit. The exact strides then tell which was meant.
    exact = [channels_last for channels_last in layouts if packed_strides(shape, channels_last) == strides]
    return TensorSpec(shape, dtype, order=memory_order(len(shape), (exact or layouts)[0]))


def _without_depth(tensor: TensorSpec) -> TensorSpec:
    """An NDHWC tensor as an NHWC one, in which the depth is part of the height."""
    batch, channels, depth, height, width = tensor.shape
    return TensorSpec((batch, channels, depth * height, width), tensor.dtype, order=memory_order(4, channels_last=True))


class BatchNorm(Resource):
    """Batch norm for tensors like `desc`, which is [N, C] with up to three more axes.

    x, y and their gradients have that descriptor. All other arrays are float32 and have `parameter_shape`. `momentum`
    is the batch's share in the new running statistics. The defaults are PyTorch's. Calls are queued on the handle's
    stream, and overwrite their outputs. `pointer` is the tensor descriptor of the parameters.

    A release that gets NDHWC wrong is given the tensor as NHWC, and a call that meets another known fault of MIOpen's
    warns. `guard_faults=False` turns both off.
    """

    def __init__(
        self,
        handle: Handle,
        desc: TensorDescriptor,
        mode: str = "spatial",
        *,
        epsilon: float = 1e-5,
        momentum: float = 0.1,
        guard_faults: bool = True,
    ) -> None:
        self._handle = pointer_of("handle", handle, Handle)
        pointer_of("desc", desc, TensorDescriptor)
        if mode not in _MODES:
            raise ValueError(f"mode must be one of {', '.join(_MODES)}, not {mode!r}")
        self._mode = _MODES[mode]
        self.epsilon = epsilon
        self.momentum = momentum
        self.device = handle.device
        self._library = load_library()
        data = _data_tensor(desc)
        self._is_guarded = guard_faults and mode == "spatial"
        self._release = self._library.version
        if self._is_guarded and faults.takes_depth_for_channels(data, self._release):
            data = _without_depth(data)
        self._data = data
        self._data_size = data.size
        image = data.shape[2:] if mode == "per_activation" else (1,) * len(data.shape[2:])
        parameter = TensorSpec((1, data.shape[1], *image), _FLOAT32, order=data.order)
        self._parameter_size = parameter.size
        self._parameter_shape = desc.shape[1:] if mode == "per_activation" else desc.shape[1:2]
        if data.order is not None:
            self._parameter_shape = (*self._parameter_shape[1:], self._parameter_shape[0])
        with descriptor_of(data) as data_desc, descriptor_of(parameter) as parameter_desc:
            self._data_desc = data_desc.pointer
            super().__init__(parameter_desc.pointer, parents=[handle, data_desc, parameter_desc])

    @property
    def epsilon(self) -> float:
        return self._epsilon

    @epsilon.setter
    def epsilon(self, value: float) -> None:
        self._epsilon = _checked_number("epsilon", value, math.inf, "finite and at least 0")

    @property
    def momentum(self) -> float:
        return self._momentum

    @momentum.setter
    def momentum(self, value: float) -> None:
        self._momentum = _checked_number("momentum", value, 1, "between 0 and 1")

    @property
    def parameter_shape(self) -> Shape:
        """(C,) in spatial mode. Per activation it is the shape of one image, with its axes as they lie in memory."""
        return self._parameter_shape

    def _described(self, name: str, array: DeviceArray) -> tuple[int, int]:
        """The descriptor and the address of x, y or a gradient of theirs."""
        return self._data_desc, array_pointer(name, array, self._data_size, self._data.dtype, self.device)

    def _addresses(self, **parameters: DeviceArray | None) -> list[int]:
        size = self._parameter_size
        return [array_pointer(name, array, size, _FLOAT32, self.device) for name, array in parameters.items()]

    def _optional_pair(self, **statistics: DeviceArray | None) -> list[int]:
        """Given only one of the two, MIOpen would ignore it without a word."""
        absent = [name for name, array in statistics.items() if array is None]
        if len(absent) == 1:
            raise ValueError(f"{' and '.join(statistics)} go together, and {absent[0]} is missing")
        return [0, 0] if absent else self._addresses(**statistics)

    def _warn_of(self, find_fault: Callable[..., str | None], *arguments: bool) -> None:
        if self._is_guarded and (fault := find_fault(self._data, *arguments, self._release)):
            warnings.warn(fault, RuntimeWarning, stacklevel=3)

    def forward_training(
        self,
        x: DeviceArray,
        y: DeviceArray,
        scale: DeviceArray,
        bias: DeviceArray,
        *,
        running_mean: DeviceArray | None = None,
        running_var: DeviceArray | None = None,
        saved_mean: DeviceArray | None = None,
        saved_inv_std: DeviceArray | None = None,
    ) -> None:
        """Normalise by the batch's own statistics.

        The running statistics are updated in place, with the unbiased variance. The saved ones are written for
        `backward`: `saved_inv_std` is 1 / sqrt(biased variance + epsilon).
        """
        self._warn_of(faults.training_fault)
        self.device.activate()
        self._library.miopenBatchNormalizationForwardTraining(
            self._handle,
            self._mode,
            *_OVERWRITE,
            *self._described("x", x),
            *self._described("y", y),
            self.pointer,
            *self._addresses(scale=scale, bias=bias),
            self._momentum,
            *self._optional_pair(running_mean=running_mean, running_var=running_var),
            self._epsilon,
            *self._optional_pair(saved_mean=saved_mean, saved_inv_std=saved_inv_std),
        )

    def forward_inference(
        self,
        x: DeviceArray,
        y: DeviceArray,
        scale: DeviceArray,
        bias: DeviceArray,
        running_mean: DeviceArray | None,
        running_var: DeviceArray | None,
    ) -> None:
        """Normalise by the running statistics, or with None for both by the batch's own."""
        if running_mean is None:
            self._warn_of(faults.training_fault)
        self.device.activate()
        self._library.miopenBatchNormalizationForwardInference(
            self._handle,
            self._mode,
            *_OVERWRITE,
            *self._described("x", x),
            *self._described("y", y),
            self.pointer,
            *self._addresses(scale=scale, bias=bias),
            *self._optional_pair(running_mean=running_mean, running_var=running_var),
            self._epsilon,
        )

    def backward(
        self,
        x: DeviceArray,
        dy: DeviceArray,
        dx: DeviceArray,
        scale: DeviceArray,
        dscale: DeviceArray,
        dbias: DeviceArray,
        *,
        saved_mean: DeviceArray | None = None,
        saved_inv_std: DeviceArray | None = None,
    ) -> None:
        """The gradients of `forward_training`. Without its saved statistics, MIOpen computes them again."""
        self._warn_of(faults.backward_fault, saved_mean is not None)
        self.device.activate()
        self._library.miopenBatchNormalizationBackward(
            self._handle,
            self._mode,
            *_OVERWRITE,  # for dx
            *_OVERWRITE,  # for dscale and dbias
            *self._described("x", x),
            *self._described("dy", dy),
            *self._described("dx", dx),
            self.pointer,
            *self._addresses(scale=scale, dscale=dscale, dbias=dbias),
            self._epsilon,
            *self._optional_pair(saved_mean=saved_mean, saved_inv_std=saved_inv_std),
        )
