"""DLPack capsules, read and written with ctypes.

No Python callback serves as a deleter, because one that runs during an exception or at interpreter exit can crash. A
capsule that we read stays unconsumed, so that its own destructor releases it, and one that we write is NumPy's.
"""

import ctypes
from typing import Any, NamedTuple

import numpy as np

CPU, CUDA, ROCM = 1, 2, 10
_SAME_MEMORY = {3: CPU, 11: CPU, 13: CUDA}  # pinned and managed memory
_NAMES = {CUDA: "CUDA device", ROCM: "ROCm device"}
_TYPE_CODES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_BFLOAT = 4
_READ_ONLY = 1
_VERSIONED = b"dltensor_versioned"
_VERSIONED_HEAD_BYTES = 32  # before the tensor: the version, the owner, the deleter, and last 8 bytes of flags
_CUDA_DEFAULT_STREAM = 1  # as DLPack numbers it; ROCm's is 0
_NUMPY_IS_VERSIONED = np.lib.NumpyVersion(np.__version__) >= "2.1.0"


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_index", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_open = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Loan(NamedTuple):
    """Another library's memory, which stays valid as long as `capsule` lives."""

    pointer: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in elements; None if contiguous
    dtype: str
    is_read_only: bool
    capsule: object


def place_of(array: Any) -> tuple[int, int]:
    """The kind and index of the device that an array is on."""
    kind, index = array.__dlpack_device__()
    kind = _SAME_MEMORY.get(int(kind), int(kind))
    return kind, 0 if kind == CPU else int(index)


def place_name(kind: int, index: int) -> str:
    if kind == CPU:
        return "the CPU"
    return f"{_NAMES[kind]} {index}" if kind in _NAMES else f"DLPack device type {kind}, number {index}"


def _tensor_in(capsule: object) -> _Tensor:
    name = _name_of(capsule)
    if name not in (b"dltensor", _VERSIONED):
        raise TypeError(f"__dlpack__ gave a capsule named {name!r}, not an unused tensor")
    offset = _VERSIONED_HEAD_BYTES if name == _VERSIONED else 0
    return _Tensor.from_address(_open(capsule, name) + offset)


def _is_read_only(capsule: object) -> bool:
    if _name_of(capsule) != _VERSIONED:
        return False
    flags = ctypes.c_uint64.from_address(_open(capsule, _VERSIONED) + _VERSIONED_HEAD_BYTES - 8)
    return bool(flags.value & _READ_ONLY)


def _stream_number(kind: int, stream: int) -> int | None:
    """What `__dlpack__` takes for a stream's address."""
    if kind == CPU:
        return None
    return _CUDA_DEFAULT_STREAM if kind == CUDA and stream == 0 else stream


def _is_contiguous(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    packed = 1
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if size != 1 and stride != packed:
            return 0 in shape
        packed *= size
    return True


def borrow(array: Any, kind: int, stream: int) -> Loan:
    """Another library's array. That library makes `stream` wait for the work that fills it."""
    if getattr(array, "requires_grad", False):
        array = array.detach()
    wanted = _stream_number(kind, stream)
    try:
        capsule = array.__dlpack__(stream=wanted, max_version=(1, 0))
    except TypeError:  # a producer from before DLPack 1.0
        capsule = array.__dlpack__(stream=wanted)
    tensor = _tensor_in(capsule)
    if tensor.code not in _TYPE_CODES or tensor.lanes != 1:
        raise TypeError(f"DLPack type {tensor.code} of {tensor.bits} bits has no NumPy counterpart")
    dtype = f"{_TYPE_CODES[tensor.code]}{tensor.bits}".replace("bool8", "bool")
    shape = tuple(tensor.shape[: tensor.rank])
    strides = tuple(tensor.strides[: tensor.rank]) if tensor.strides else None
    strides = None if strides is None or _is_contiguous(shape, strides) else strides
    return Loan((tensor.data or 0) + tensor.byte_offset, shape, strides, dtype, _is_read_only(capsule), capsule)


def consumer_stream(kind: int, stream: int | None) -> int | None:
    """The address of the stream that a consumer names, or None if it wants no synchronisation."""
    if kind == CPU or stream == -1:
        return None
    return 0 if stream is None or (kind == CUDA and stream == _CUDA_DEFAULT_STREAM) else int(stream)


def lend(memory: Any, place: tuple[int, int], max_version: tuple[int, int] | None) -> object:
    """A capsule of a NumPy array whose address is really on that device. NumPy never reads through it."""
    is_bfloat = memory.dtype.name == "bfloat16"
    options = {"max_version": max_version} if _NUMPY_IS_VERSIONED else {}
    capsule = (memory.view(np.uint16) if is_bfloat else memory).__dlpack__(**options)
    tensor = _tensor_in(capsule)
    tensor.device_type, tensor.device_index = place
    if is_bfloat:
        tensor.code = _BFLOAT
    return capsule
