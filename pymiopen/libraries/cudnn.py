"""cuDNN 9: finding it, and the few functions that RNNs need."""

import importlib.metadata
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint64, c_void_p
from functools import cache

from pymiopen.errors import BackendUnavailableError, UnsupportedError, failed_call
from pymiopen.libraries.nvidia import Library, Prototype, version_text
from pymiopen.support.resource import Resource

_PROTOTYPES: dict[str, Prototype] = {
    "Create": {"handle": c_void_p},
    "Destroy": {"handle": c_void_p},
    "CreateTensorDescriptor": {"tensorDesc": c_void_p},
    "DestroyTensorDescriptor": {"tensorDesc": c_void_p},
    "CreateDropoutDescriptor": {"dropoutDesc": c_void_p},
    "DestroyDropoutDescriptor": {"dropoutDesc": c_void_p},
    "CreateRNNDescriptor": {"rnnDesc": c_void_p},
    "DestroyRNNDescriptor": {"rnnDesc": c_void_p},
    "CreateRNNDataDescriptor": {"rnnDataDesc": c_void_p},
    "DestroyRNNDataDescriptor": {"rnnDataDesc": c_void_p},
    "SetStream": {"handle": c_void_p, "streamId": c_void_p},
    "SetTensorNdDescriptor": {
        "tensorDesc": c_void_p,
        "dataType": c_int,
        "nbDims": c_int,
        "dimA": c_void_p,
        "strideA": c_void_p,
    },
    "DropoutGetStatesSize": {"handle": c_void_p, "sizeInBytes": c_void_p},
    "SetDropoutDescriptor": {
        "dropoutDesc": c_void_p,
        "handle": c_void_p,
        "dropout": c_float,
        "states": c_void_p,
        "stateSizeInBytes": c_size_t,
        "seed": c_uint64,
    },
    "SetRNNDescriptor_v8": {
        "rnnDesc": c_void_p,
        "algo": c_int,
        "cellMode": c_int,
        "biasMode": c_int,
        "dirMode": c_int,
        "inputMode": c_int,
        "dataType": c_int,
        "mathPrec": c_int,
        "mathType": c_int,
        "inputSize": c_int,
        "hiddenSize": c_int,
        "projSize": c_int,
        "numLayers": c_int,
        "dropoutDesc": c_void_p,
        "auxFlags": c_int,
    },
    "BuildRNNDynamic": {"handle": c_void_p, "rnnDesc": c_void_p, "miniBatch": c_int},
    "SetRNNDataDescriptor": {
        "rnnDataDesc": c_void_p,
        "dataType": c_int,
        "layout": c_int,
        "maxSeqLength": c_int,
        "batchSize": c_int,
        "vectorSize": c_int,
        "seqLengthArray": c_void_p,
        "paddingFill": c_void_p,
    },
    "GetRNNWeightSpaceSize": {"handle": c_void_p, "rnnDesc": c_void_p, "weightSpaceSize": c_void_p},
    "GetRNNWeightParams": {
        "handle": c_void_p,
        "rnnDesc": c_void_p,
        "pseudoLayer": c_int,
        "weightSpaceSize": c_size_t,
        "weightSpace": c_void_p,
        "linLayerID": c_int,
        "mDesc": c_void_p,
        "mAddr": c_void_p,
        "bDesc": c_void_p,
        "bAddr": c_void_p,
    },
    "GetRNNTempSpaceSizes": {
        "handle": c_void_p,
        "rnnDesc": c_void_p,
        "fwdMode": c_int,
        "xDesc": c_void_p,
        "workSpaceSize": c_void_p,
        "reserveSpaceSize": c_void_p,
    },
    "RNNForward": {
        "handle": c_void_p,
        "rnnDesc": c_void_p,
        "fwdMode": c_int,
        "devSeqLengths": c_void_p,
        "xDesc": c_void_p,
        "x": c_void_p,
        "yDesc": c_void_p,
        "y": c_void_p,
        "hDesc": c_void_p,
        "hx": c_void_p,
        "hy": c_void_p,
        "cDesc": c_void_p,
        "cx": c_void_p,
        "cy": c_void_p,
        "weightSpaceSize": c_size_t,
        "weightSpace": c_void_p,
        "workSpaceSize": c_size_t,
        "workSpace": c_void_p,
        "reserveSpaceSize": c_size_t,
        "reserveSpace": c_void_p,
    },
    "RNNBackwardData_v8": {
        "handle": c_void_p,
        "rnnDesc": c_void_p,
        "devSeqLengths": c_void_p,
        "yDesc": c_void_p,
        "y": c_void_p,
        "dy": c_void_p,
        "xDesc": c_void_p,
        "dx": c_void_p,
        "hDesc": c_void_p,
        "hx": c_void_p,
        "dhy": c_void_p,
        "dhx": c_void_p,
        "cDesc": c_void_p,
        "cx": c_void_p,
        "dcy": c_void_p,
        "dcx": c_void_p,
        "weightSpaceSize": c_size_t,
        "weightSpace": c_void_p,
        "workSpaceSize": c_size_t,
        "workSpace": c_void_p,
        "reserveSpaceSize": c_size_t,
        "reserveSpace": c_void_p,
    },
    "RNNBackwardWeights_v8": {
        "handle": c_void_p,
        "rnnDesc": c_void_p,
        "addGrad": c_int,
        "devSeqLengths": c_void_p,
        "xDesc": c_void_p,
        "x": c_void_p,
        "hDesc": c_void_p,
        "hx": c_void_p,
        "yDesc": c_void_p,
        "y": c_void_p,
        "weightSpaceSize": c_size_t,
        "dweightSpace": c_void_p,
        "workSpaceSize": c_size_t,
        "workSpace": c_void_p,
        "reserveSpaceSize": c_size_t,
        "reserveSpace": c_void_p,
    },
}

_HINT = "install pymiopen's `cudnn` extra: pip install '.[cudnn]'"
_CUDA_12_WHEEL = "nvidia-cudnn-cu12"  # its files have the same paths as those of the extra's wheel
_OLDEST_VERSION = 90000  # 9.0.0

# Values of cudnnStatus_t.
_NOT_SUPPORTED = range(3000, 4000)  # CUDNN_STATUS_NOT_SUPPORTED and its variants
_ALLOCATION_FAILED = (4003, 4004)  # on the host, and on the device


class Cudnn(Library):
    """Get it from `load_cudnn`."""

    prefix = "cudnn"
    title = "cuDNN"
    soname = "libcudnn.so.9"
    prototypes = _PROTOTYPES

    def __init__(self) -> None:
        # cuDNN opens cublasLt by name, which finds a wheel's copy only if that copy is loaded already.
        super().__init__("cublasLt")
        self._dll.cudnnGetErrorString.restype = c_char_p
        number = self._dll.cudnnGetVersion()
        if number < _OLDEST_VERSION:
            raise BackendUnavailableError(f"{self.path} is older than cuDNN 9", hint=self._hint(), broken=True)
        self.version = version_text(number)

    def _hint(self) -> str:
        try:
            importlib.metadata.distribution(_CUDA_12_WHEEL)
        except importlib.metadata.PackageNotFoundError:
            return _HINT
        return f"in another environment, since here it would overwrite {_CUDA_12_WHEEL}, {_HINT}"

    def _error(self, function: str, status: int) -> Exception:
        name = self._dll.cudnnGetErrorString(status).decode()
        error = failed_call(function, name, out_of_memory=status in _ALLOCATION_FAILED)
        if status in _NOT_SUPPORTED:
            return UnsupportedError(str(error))
        return error

    def create(self, kind: str, owner: object = None) -> Resource:
        """A new object from cudnnCreate<kind>, which cudnnDestroy<kind> will release. It keeps `owner` alive."""
        pointer = c_void_p()
        getattr(self, f"Create{kind}")(byref(pointer))
        return Resource(pointer.value or 0, getattr(self, f"Destroy{kind}"), owner=owner)

    def size(self, function: str, *arguments: object) -> int:
        """Call a function whose last parameter receives a size_t."""
        result = c_size_t()
        getattr(self, function)(*arguments, byref(result))
        return result.value


load_cudnn = cache(Cudnn)
