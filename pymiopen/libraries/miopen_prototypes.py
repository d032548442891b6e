"""What each parameter of miopen.h means, where its C type does not say: the header calls many things `void*`."""

import ctypes
import keyword
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from pymiopen import _capi
from pymiopen.libraries.integers import INTEGERS
from pymiopen.libraries.miopen_status import BadParmError
from pymiopen.libraries.parameters import (
    Arguments,
    Callback,
    Destroyed,
    DeviceMemory,
    HostMemory,
    InputArray,
    Integer,
    Opaque,
    Output,
    Parameter,
    Pointer,
    Queue,
)
from pymiopen.libraries.scaling import ReadAs, ScalingFactor
from pymiopen.support.resource import Claim

# The name of a `void*` that is a scaling factor, such as alpha, beta, alpha2 or betaParamDiff.
_FACTOR = re.compile(r"(alpha|beta)(\d|[A-Z]\w*)?")
# Every other `void*` is device memory, except these, and allocatorContext, which MIOpen only hands back.
_HOST_MEMORY = ("paddingMarker", "arrayOfElements")
_TYPED_DEVICE_MEMORY = {("miopenKthvalueForward", "indices")}  # declared as size_t*
_NULL_MEANS_ONE = {
    ("miopenConvolutionBiasActivationForward", "alpha1"),
    ("miopenConvolutionBiasActivationForward", "alpha2"),
    ("miopenSetOpArgsConvForward", "alpha"),
}
# The parameters that give the length of a function's input arrays. No function has two of them.
_COUNTS = ("nbDims", "num_lens", "spatialDim", "sequenceLen", "batchSize", "xCount", "indexCount")
_OWN_COUNTS = {"dims": "dimCount", "slices": "sliceCount"}  # the arrays that go by another one


def _same(data_type: int) -> int:
    return data_type


def _double_or_float(data_type: int) -> int:
    return data_type if data_type == _capi.miopenDouble else _capi.miopenFloat


def _same_unless_int8(data_type: int) -> int:
    return _capi.miopenFloat if data_type == _capi.miopenInt8 else data_type


# MIOpen reads a factor as a float, except in these functions, where it depends on the type of one tensor.
_FACTOR_TYPES = {
    "miopenSetTensor": ("yDesc", _same),
    "miopenScaleTensor": ("yDesc", _same),
    "miopenTransformTensor": ("yDesc", _same_unless_int8),
    "miopenConvolutionForward": ("yDesc", _double_or_float),
    "miopenConvolutionBackwardData": ("dxDesc", _double_or_float),
    "miopenConvolutionBackwardWeights": ("dwDesc", _double_or_float),
    "miopenReduceTensor": ("aDesc", _double_or_float),
}

DataTypeOf = Callable[[object], int]  # asks the library for a tensor descriptor's miopenDataType_t


class _Declared(NamedTuple):
    position: int
    name: str
    c_type: str
    ctype: Any


def parameters_of(function: str, prototype: _capi.Function, data_type_of: DataTypeOf) -> list[Parameter]:
    if not prototype.parameters:  # it has none, or a user declared it
        return [_undeclared(function, number, ctype) for number, ctype in enumerate(prototype.argtypes, 1)]
    declared = {}
    for position, text in enumerate(prototype.parameters.split(", ")):
        c_type, _, name = text.rpartition(" ")
        name = f"{name}_" if keyword.iskeyword(name) else name
        declared[name] = _Declared(position, name, c_type, prototype.argtypes[position])
    return [_parameter(function, one, declared, data_type_of) for one in declared.values()]


def _undeclared(function: str, number: int, ctype: Any) -> Parameter:
    name, c_type = f"argument{number}", getattr(ctype, "__name__", repr(ctype))
    if ctype in INTEGERS:
        return Integer(function, name, c_type, ctype)
    return Parameter(function, name, c_type, ctype, f"a {c_type}")


def _parameter(function: str, one: _Declared, declared: dict[str, _Declared], data_type_of: DataTypeOf) -> Parameter:
    _, name, c_type, ctype = one
    if c_type in ("void*", "const void*") and _FACTOR.fullmatch(name):
        read_as = _factor_type(function, declared, data_type_of)
        return ScalingFactor(function, name, c_type, read_as, (function, name) in _NULL_MEANS_ONE)
    if ctype is ctypes.c_void_p or (function, name) in _TYPED_DEVICE_MEMORY:
        return _pointer(function, name, c_type)
    if ctype in INTEGERS:
        return Integer(function, name, c_type, ctype)
    if ctype is ctypes.c_char_p:
        takes = "bytes" if c_type.startswith("const") else "a buffer from ctypes.create_string_buffer"
        return Parameter(function, name, c_type, ctype, takes)
    if c_type.endswith("*"):
        return _array(function, one, declared)
    if hasattr(ctype, "_argtypes_"):
        return Callback(function, name, c_type, ctype)
    return Parameter(function, name, c_type, ctype, "a bool" if ctype is ctypes.c_bool else "a number")


def _pointer(function: str, name: str, c_type: str) -> Pointer:
    if c_type == "miopenAcceleratorQueue_t":
        return Queue(function, name, c_type, "Stream")
    if c_type.startswith("miopen"):
        if "Destroy" in function:
            return Destroyed(function, name, c_type)
        return Opaque(function, name, c_type, c_type.removeprefix("miopen").removesuffix("_t"))
    if name == "allocatorContext":
        return Pointer(function, name, c_type, "a pointer")
    if name in _HOST_MEMORY:
        return HostMemory(function, name, c_type)
    return DeviceMemory(function, name, c_type)


def _array(function: str, one: _Declared, declared: dict[str, _Declared]) -> Parameter:
    _, name, c_type, ctype = one
    element: Integer | Pointer
    if c_type == "const void* const*":
        element = DeviceMemory(function, name, "const void*")
    elif c_type.startswith("const ") and ctype._type_ is ctypes.c_void_p:
        element = _pointer(function, name, c_type.removeprefix("const ").removesuffix("*"))
    elif c_type.startswith("const ") and ctype._type_ in INTEGERS:
        element = Integer(function, name, c_type, ctype._type_)
    else:
        return Output(function, name, c_type, ctype)
    for count_name in _OWN_COUNTS.get(name), *_COUNTS:
        if count_name in declared:
            count = declared[count_name]
            counter = Integer(function, count.name, count.c_type, count.ctype)
            return InputArray(c_type, ctype, element, (count.position, counter))
    return InputArray(c_type, ctype, element, None)


def _factor_type(function: str, declared: dict[str, _Declared], data_type_of: DataTypeOf) -> ReadAs:
    if function not in _FACTOR_TYPES:
        return lambda arguments, claims: _capi.miopenFloat
    name, rule = _FACTOR_TYPES[function]
    position, _, c_type, _ = declared[name]
    descriptor = _pointer(function, name, c_type)

    def read_as(arguments: Arguments, claims: list[Claim]) -> int:
        address = descriptor.item(arguments[position], claims)
        try:
            return rule(data_type_of(address))
        except BadParmError:  # the descriptor is null, which the call itself will report
            return _capi.miopenFloat

    return read_as
