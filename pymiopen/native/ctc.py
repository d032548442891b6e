"""miopenCTCLossDescriptor_t."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pymiopen import _capi
from pymiopen.devices.array import DeviceArray
from pymiopen.libraries.miopen import load_library
from pymiopen.native import softmax
from pymiopen.native.handle import Handle, stream_of
from pymiopen.native.tensors import TensorDescriptor, array_pointer, pointer_of
from pymiopen.ops.ctc.labels import check_labels
from pymiopen.support.checks import INT_MAX, checked_int, converted
from pymiopen.support.resource import Resource
from pymiopen.support.types import Array, Shape

_FLOAT32 = np.dtype(np.float32)
_ALGORITHM = _capi.MIOPEN_CTC_LOSS_ALGO_DETERMINISTIC


class Targets(NamedTuple):
    """Labels and lengths that have been checked against a shape of x, in the form that MIOpen takes."""

    checked_by: "CTCLossDescriptor"
    shape: Shape
    desc: TensorDescriptor
    lists: tuple[Any, ...]  # C arrays of the labels, their lengths and the input lengths
    has_padding: bool
    workspace_bytes: int


def _integers(name: str, values: ArrayLike) -> Array:
    array = converted(name, values, np.dtype(np.int32))
    if array.ndim != 1:
        raise ValueError(f"{name} must have one axis, not shape {array.shape}")
    return array.copy()


def _lengths(name: str, values: ArrayLike, batch: int) -> Array:
    lengths = _integers(name, values)
    if len(lengths) != batch:
        raise ValueError(f"{name} must have a value for each of x's {batch} sequences, not {len(lengths)}")
    return lengths


def limit_exceeded(shape: Shape, label_lengths: Sequence[int], apply_softmax: bool) -> str:
    """Why MIOpen cannot run a valid problem. Empty if it can."""
    if 0 in label_lengths:
        return f"sequence {label_lengths.index(0)} has no labels, and MIOpen would then read stray memory"
    steps, batch, classes = shape
    states = 2 * max(label_lengths) + 1
    values = batch * (4 + steps * classes + (steps + 3) * states) + sum(label_lengths)
    if values > INT_MAX:
        return f"MIOpen's CTC loss can index a workspace of {INT_MAX:,} values, and this needs {values:,}"
    if apply_softmax and (reason := softmax.limit_exceeded((steps * batch, classes), "channel")):
        return f"each step of each sequence is an image of the softmax layer, and {reason}"
    return ""


class CTCLossDescriptor(Resource):
    """The CTC loss and its gradient, in float32. x and dx are [steps, sequences, classes].

    With `apply_softmax`, x holds logits, and dx is the gradient with respect to them. Without, x holds the logarithms
    of probabilities, and dx is the gradient with respect to the probabilities.
    """

    def __init__(self, handle: Handle, blank: int = 0, apply_softmax: bool = True) -> None:
        self._library = load_library()
        self._handle = pointer_of("handle", handle, Handle)
        self.device = handle.device
        self._blank = checked_int("blank", blank, 0)
        with self._library.create("CTCLossDescriptor", [handle]) as native:
            self._library.miopenSetCTCLossDescriptor(
                native.pointer, _capi.miopenFloat, self._blank, bool(apply_softmax)
            )
            super().__init__(native.pointer, parents=[native])

    def _get(self) -> tuple[int, bool]:
        data_type, blank, apply_softmax = ctypes.c_int(), ctypes.c_int(), ctypes.c_bool()
        self._library.miopenGetCTCLossDescriptor(self.pointer, data_type, blank, apply_softmax)
        return blank.value, apply_softmax.value

    @property
    def blank(self) -> int:
        return self._get()[0]

    @property
    def apply_softmax(self) -> bool:
        return self._get()[1]

    def targets(
        self, shape: Sequence[int], labels: ArrayLike, label_lengths: ArrayLike, input_lengths: ArrayLike
    ) -> Targets:
        """For `loss`, with an x of that shape. All three are on the host; `labels` has one sequence after another."""
        sizes = tuple(checked_int("a tensor's size", size) for size in shape)
        if len(sizes) != 3:
            raise ValueError(f"shape must be [steps, sequences, classes], not {sizes}")
        steps, batch, classes = sizes
        if self._blank >= classes:
            raise ValueError(f"the blank is class {self._blank}, but x has only {classes} classes")
        flat = _integers("labels", labels)
        counts = _lengths("label_lengths", label_lengths, batch)
        durations = _lengths("input_lengths", input_lengths, batch)
        checked_int("a label length", counts.min(), 0)
        for duration in durations.min(), durations.max():
            checked_int("an input length", duration, 1, steps)
        if reason := limit_exceeded(sizes, counts.tolist(), self.apply_softmax):
            raise ValueError(reason)
        check_labels(flat, counts.tolist(), durations.tolist(), classes, self._blank)
        desc = TensorDescriptor(sizes, _FLOAT32)
        lists = tuple(np.ctypeslib.as_ctypes(array) for array in (flat, counts, durations))
        workspace_bytes = self._library.size(
            "miopenGetCTCLossWorkspaceSize", self._handle, desc.pointer, desc.pointer, *lists, _ALGORITHM, self.pointer
        )
        return Targets(self, sizes, desc, lists, bool(durations.min() < steps), workspace_bytes)

    def _workspace_pointer(self, workspace: DeviceArray, needed: int) -> int:
        """MIOpen ignores the size that it is given."""
        pointer_of("workspace", workspace, DeviceArray)
        if workspace.nbytes < needed:
            raise ValueError(f"workspace must have at least {needed} bytes, not {workspace.nbytes}")
        return array_pointer("workspace", workspace, workspace.size, workspace.dtype, self.device)

    def loss(
        self, x: DeviceArray, targets: Targets, loss: DeviceArray, dx: DeviceArray, workspace: DeviceArray | None = None
    ) -> None:
        """Write each sequence's loss, and its gradient, which is zero past the sequence's end.

        It first waits for the handle's stream. A workspace of `targets.workspace_bytes` saves allocating one.
        """
        if not isinstance(targets, Targets) or targets.checked_by is not self:
            raise TypeError("targets must come from this descriptor's targets()")
        device, desc, size = self.device, targets.desc.pointer, math.prod(targets.shape)
        x_pointer = array_pointer("x", x, size, _FLOAT32, device)
        dx_pointer = array_pointer("dx", dx, size, _FLOAT32, device)
        loss_pointer = array_pointer("loss", loss, targets.shape[1], _FLOAT32, device)
        if abs(x_pointer - dx_pointer) < x.nbytes:
            raise ValueError("dx must not share memory with x, which MIOpen still reads while it writes dx")
        if workspace is None:
            workspace = DeviceArray(targets.workspace_bytes, np.uint8, device)
        workspace_pointer = self._workspace_pointer(workspace, targets.workspace_bytes)
        device.activate()
        stream = stream_of(self._handle)
        # MIOpen copies the labels into the workspace at once, even if the stream's earlier work still uses it.
        device.synchronize(stream)
        if targets.has_padding:
            device.fill(dx_pointer, 0, dx.nbytes, stream)  # MIOpen leaves those steps as they were
        self._library.miopenCTCLoss(
            self._handle, desc, x_pointer, *targets.lists, loss_pointer, desc, dx_pointer,
            _ALGORITHM, self.pointer, workspace_pointer, targets.workspace_bytes,
        )  # fmt: skip
