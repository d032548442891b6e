"""miopenPoolingDescriptor_t."""

import math
import weakref
from collections.abc import Sequence

import numpy as np

from pymiopen.devices.array import DeviceArray
from pymiopen.libraries.miopen import load_library
from pymiopen.native.handle import Handle
from pymiopen.native.tensors import ONE, ZERO, TensorDescriptor, array_pointer, descriptor_of, pointer_of
from pymiopen.ops.base import TensorSpec
from pymiopen.ops.images import memory_order, packed_layouts
from pymiopen.ops.pool.flags import DTYPES
from pymiopen.ops.pool.problem import INDEX_BITS, MODES, check_windows, least_index_bits, usual_output
from pymiopen.support.checks import per_axis
from pymiopen.support.resource import Resource
from pymiopen.support.types import Shape

_BYTE = np.dtype(np.uint8)
_ALIGNMENT_ROOM = 1024  # more than MIOpen leaves between the parts of a workspace


def _input_tensor(desc: TensorDescriptor) -> TensorSpec:
    """MIOpen sizes the workspace for packed tensors, and would write past it for one with gaps."""
    shape, dtype = desc.shape, desc.dtype
    if dtype.name not in DTYPES.values():
        raise TypeError(f"pooling takes {' or '.join(DTYPES.values())}, not {dtype}")
    if len(shape) not in (4, 5):
        raise ValueError(f"pooling takes [N, C, H, W] or [N, C, D, H, W], not the shape {shape}")
    layouts = packed_layouts(shape, desc.strides)
    if not layouts:
        raise ValueError(f"pooling takes a packed tensor with channels first or last, not strides {desc.strides}")
    return TensorSpec(shape, dtype, order=memory_order(len(shape), layouts[0]))


def _index_bits(wanted: int | None, counted: Shape) -> int:
    """MIOpen's own default is 8 bits, whatever the indices count."""
    least = least_index_bits(counted)
    if wanted is None:
        return least
    if wanted not in INDEX_BITS:
        raise ValueError(f"index_bits must be one of {', '.join(map(str, INDEX_BITS))}, not {wanted!r}")
    if wanted < least:
        raise ValueError(f"indices for {math.prod(counted)} places need index_bits={least}, not {wanted}")
    return wanted


class PoolingDescriptor(Resource):
    """Pooling of tensors like `desc`, which is [N, C, H, W] or [N, C, D, H, W], with the channels first or last.

    `mode` is "max"; "avg", the mean of the inputs in a window; or "avg_in", which divides by the whole window's size.
    `window`, `stride`, `padding` and `output` are one number, or one for each spatial axis. As in PyTorch, `stride`
    defaults to the window. `output` is y's size; a larger one than the default lets windows reach past the padding.
    y has x's layout. Calls are queued on the handle's stream, and overwrite their outputs.

    `image_indices` and `index_bits` say how max pooling notes its winners in the workspace. 3-D needs image indices.
    """

    def __init__(
        self,
        handle: Handle,
        desc: TensorDescriptor,
        window: int | Sequence[int],
        mode: str = "max",
        *,
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        output: int | Sequence[int] | None = None,
        image_indices: bool = False,
        index_bits: int | None = None,
    ) -> None:
        self._handle = pointer_of("handle", handle, Handle)
        pointer_of("desc", desc, TensorDescriptor)
        if mode not in MODES:
            raise ValueError(f"mode must be one of {', '.join(MODES)}, not {mode!r}")
        self.device = handle.device
        self._is_max = mode == "max"
        self._x = x = _input_tensor(desc)
        image = x.shape[2:]
        count = len(image)
        window = per_axis("window", window, count)
        stride = window if stride is None else per_axis("stride", stride, count)
        padding = per_axis("padding", padding, count, 0)
        output = usual_output(image, window, padding, stride) if output is None else per_axis("output", output, count)
        check_windows(image, window, padding, stride, output)
        self._y = x._replace(shape=(*x.shape[:2], *output))
        image_indices = bool(image_indices) or count == 3
        self._index_bits = _index_bits(index_bits, image if image_indices else window) if self._is_max else 8
        self._with_indices: weakref.WeakSet[DeviceArray] = weakref.WeakSet()  # workspaces that `backward` may take

        self._library = library = load_library()
        with (
            library.create("PoolingDescriptor") as native,
            descriptor_of(x) as x_desc,
            descriptor_of(self._y) as y_desc,
        ):
            library.miopenSetNdPoolingDescriptor(native.pointer, MODES.index(mode), count, window, padding, stride)
            # These two come second, since that call resets them.
            library.miopenSetPoolingIndexType(native.pointer, INDEX_BITS.index(self._index_bits))
            library.miopenSetPoolingWorkSpaceIndexMode(native.pointer, int(image_indices))
            self._x_desc, self._y_desc = x_desc.pointer, y_desc.pointer
            self._workspace_size = self._needed_workspace(native.pointer)
            super().__init__(native.pointer, parents=[handle, native, x_desc, y_desc])

    def _needed_workspace(self, pointer: int) -> int:
        """With the channels last, MIOpen copies x and y into it. It is not told x, and guesses twice the size of y."""
        reported = self._library.size("miopenPoolingGetWorkSpaceSizeV2", pointer, self._y_desc)
        if self._x.order is None:
            return reported
        indices = self._y.size * self._index_bits // 8 if self._is_max else 0
        return max(reported, indices + self._x.nbytes + self._y.nbytes + _ALIGNMENT_ROOM)

    @property
    def output_shape(self) -> Shape:
        """Of y, as [N, C, (D,) H, W] whatever its layout."""
        return self._y.shape

    @property
    def workspace_size(self) -> int:
        """In bytes."""
        return self._workspace_size

    def _described(self, name: str, array: DeviceArray) -> tuple[int, int]:
        """The descriptor and the address of x, y or a gradient of theirs."""
        desc, tensor = (self._x_desc, self._x) if name in ("x", "dx") else (self._y_desc, self._y)
        return desc, array_pointer(name, array, tensor.size, tensor.dtype, self.device)

    def _workspace_pointer(self, workspace: DeviceArray) -> int:
        return array_pointer("workspace", workspace, self._workspace_size, _BYTE, self.device)

    def forward(
        self, x: DeviceArray, y: DeviceArray, workspace: DeviceArray | None = None, *, training: bool = True
    ) -> DeviceArray:
        """Returns the workspace, for `backward`; a new one unless a uint8 array of `workspace_size` is given.

        With `training=False`, max pooling does not note its winners, and no backward pass can follow.
        """
        pointer, source, target = self.pointer, self._described("x", x), self._described("y", y)
        if workspace is None:
            workspace = DeviceArray(self._workspace_size, _BYTE, self.device)
        address = self._workspace_pointer(workspace)
        self._with_indices.discard(workspace)
        self.device.activate()
        self._library.miopenPoolingForward(
            self._handle, pointer, ONE, *source, ZERO, *target, bool(training), address, self._workspace_size
        )
        if training:
            self._with_indices.add(workspace)
        return workspace

    def backward(
        self, x: DeviceArray, y: DeviceArray, dy: DeviceArray, dx: DeviceArray, workspace: DeviceArray
    ) -> None:
        """x, y and the workspace are those of the forward pass."""
        pointer, address = self.pointer, self._workspace_pointer(workspace)
        if self._is_max and workspace not in self._with_indices:  # MIOpen would succeed, with a wrong gradient
            raise ValueError("max pooling's backward pass needs the workspace of its forward pass with training=True")
        self.device.activate()
        self._library.miopenPoolingBackward(
            self._handle,
            pointer,
            ONE,
            *self._described("y", y),
            *self._described("dy", dy),
            *self._described("x", x),
            ZERO,
            *self._described("dx", dx),
            address,
        )
