"""cuDNN 9: finding it, and the few functions that RNNs need."""

import ctypes
from functools import cache

from pymiopen.errors import BackendUnavailableError, DeviceError, OutOfMemoryError, UnsupportedError
from pymiopen.libraries.cuda_driver import HINT
from pymiopen.libraries.nvidia import Library, version_text
from pymiopen.support.resource import Resource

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


class Cudnn(Library):
    prefix, title, soname, prototypes = "cudnn", "cuDNN", "libcudnn.so.9", _PROTOTYPES

    def __init__(self) -> None:
        super().__init__("cublasLt")  # cuDNN opens it by name, which finds a wheel's copy only if it is loaded already
        self._dll.cudnnGetErrorString.restype = ctypes.c_char_p
        number = self._dll.cudnnGetVersion()
        if number < 90000:
            raise BackendUnavailableError(f"{self.path} is older than cuDNN 9", hint=HINT, broken=True)
        self.version = version_text(number)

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
