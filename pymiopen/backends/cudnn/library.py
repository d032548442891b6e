"""cuDNN 9: finding it, and the few functions that RNNs need."""

import ctypes
import importlib
import threading
from functools import cache, partial
from typing import Any

from pymiopen._limits import without_truncation
from pymiopen._resource import Resource
from pymiopen.backends.cudnn.device import HINT, cuda_device
from pymiopen.errors import BackendUnavailableError, DeviceError, OutOfMemoryError, UnsupportedError

# Parameters: pointer, int, size_t, float, 64-bit seed.
_TYPES: dict[str, Any] = {
    "p": ctypes.c_void_p,
    "i": ctypes.c_int,
    "z": ctypes.c_size_t,
    "f": ctypes.c_float,
    "s": ctypes.c_uint64,
}
_KINDS = ("", "TensorDescriptor", "DropoutDescriptor", "RNNDescriptor", "RNNDataDescriptor")
_PROTOTYPES = {
    **{f"{verb}{kind}": "p" for verb in ("Create", "Destroy") for kind in _KINDS},
    "SetStream": "pp",
    "SetTensorNdDescriptor": "p ii pp",
    "DropoutGetStatesSize": "pp",
    "SetDropoutDescriptor": "pp f pz s",
    "SetRNNDescriptor_v8": "p iiiiiiii iiii p i",
    "BuildRNNDynamic": "pp i",
    "SetRNNDataDescriptor": "p iiiii pp",
    "GetRNNWeightSpaceSize": "ppp",
    "GetRNNWeightParams": "pp i zp i pp pp",
    "GetRNNTempSpaceSizes": "pp i p pp",
    "RNNForward": "pp i p pp pp ppp ppp zp zp zp",
    "RNNBackwardData_v8": "pp p ppp pp pppp pppp zp zp zp",
    "RNNBackwardWeights_v8": "pp i p pp pp pp zp zp zp",
}
_ALLOCATION_FAILED = (4003, 4004)
_NOT_SUPPORTED = range(3000, 4000)


class Cudnn:
    """The library. Each function is an attribute without the `cudnn` prefix, and raises on a bad status."""

    def __init__(self) -> None:
        try:
            load = importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib
            load("cublasLt")  # cuDNN opens it by name, which finds a wheel's copy only if it is loaded already
            self.path: str = load("cudnn").abs_path or "libcudnn.so.9"
            self._dll = ctypes.CDLL(self.path)
        except (ImportError, RuntimeError, OSError) as error:
            reason, *tried = [line.strip() for line in str(error).splitlines()] or [repr(error)]
            raise BackendUnavailableError(
                f"cuDNN cannot be loaded: {reason}", tried=tried, hint=HINT, broken=True
            ) from None
        self._dll.cudnnGetErrorString.restype = ctypes.c_char_p
        number = self._dll.cudnnGetVersion()
        if number < 90000:
            raise BackendUnavailableError(f"{self.path} is older than cuDNN 9", hint=HINT, broken=True)
        self.version = f"{number // 10000}.{number // 100 % 100}.{number % 100}"

    def __getattr__(self, name: str) -> Any:
        if name not in _PROTOTYPES:
            raise AttributeError(name)
        function = self._dll[f"cudnn{name}"]
        function.argtypes = without_truncation(_TYPES[letter] for letter in _PROTOTYPES[name].replace(" ", ""))
        function.restype = partial(self._check, name)
        setattr(self, name, function)
        return function

    def _check(self, name: str, status: int) -> None:
        if status:
            message = f"cudnn{name} failed with {self._dll.cudnnGetErrorString(status).decode()}"
            if status in _NOT_SUPPORTED:
                raise UnsupportedError(message)
            raise (OutOfMemoryError if status in _ALLOCATION_FAILED else DeviceError)(message)

    def create(self, kind: str, owner: object = None) -> Resource:
        pointer = ctypes.c_void_p()
        getattr(self, f"Create{kind}")(ctypes.byref(pointer))
        return Resource(pointer.value or 0, getattr(self, f"Destroy{kind}"), owner=owner)

    def size(self, function: str, *arguments: object) -> int:
        """Call a function whose last parameter receives a size_t."""
        result = ctypes.c_size_t()
        getattr(self, function)(*arguments, ctypes.byref(result))
        return result.value


load_cudnn = cache(Cudnn)


class Handle:
    """A cuDNN handle on one device. Hold `lock` from `on` to the end of the call."""

    def __init__(self, index: int) -> None:
        self.device, self.cudnn, self.lock = cuda_device(index), load_cudnn(), threading.RLock()
        self.device.activate()
        self._handle = self.cudnn.create("")

    def on(self, stream: int) -> int:
        """The handle's pointer, set to queue on that stream."""
        self.device.activate()
        self.cudnn.SetStream(self._handle.pointer, stream)
        return self._handle.pointer
