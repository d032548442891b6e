"""What each parameter of miopen.h means, where its C type does not say: the header calls many things `void*`."""

import ctypes
import keyword
import re
from typing import Any, NamedTuple

from pymiopen import _capi
from pymiopen.libraries.binding import Signature
from pymiopen.libraries.integers import INTEGERS
from pymiopen.libraries.parameters import (
    Arguments,
    ArrayCheck,
    Destroyed,
    DeviceMemory,
    InputArray,
    Integer,
    Lookup,
    Output,
    Parameter,
    Pointer,
)
from pymiopen.libraries.scaling import ScalingFactor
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
_COUNTS = ("nbDims", "num_lens", "spatialDim", "sequenceLen", "seqLen", "batchSize", "xCount", "indexCount")
_OWN_COUNTS = {"dims": "dimCount", "slices": "sliceCount"}  # the arrays that go by another one
_VALUES = {ctypes.c_bool: "a bool", ctypes.c_float: "a number", ctypes.c_double: "a number"}
# Added to a buffer's name, each gives the name of its size in bytes, as in workSpaceSize.
_SIZE_SUFFIXES = ("Size", "NumBytes", "SizeInBytes")
_FLOAT_TYPES = {
    _capi.miopenHalf: "float16",
    _capi.miopenBFloat16: "bfloat16",
    _capi.miopenFloat: "float32",
    _capi.miopenDouble: "float64",
}
_MOST_MEMBERS_SHOWN = 12  # of an enum

# MIOpen crashes on some null pointers, which these tables help to refuse. It checks or accepts the others.
# In functions whose names begin like this, the handle and every descriptor are needed.
_NEED_DESCRIPTORS = re.compile(
    "miopen(Activation|BatchNormalization|Convolution|CTCLoss|FindConvolution|LRN|Pooling|ReduceTensor|RNN|Softmax)"
)
_TAKE_NULL_FACTORS = ("miopenLRN", "miopenSetOpArgs", "miopenConvolutionBiasActivation")  # how their names begin
_OPTIONAL_ARRAYS = {
    ("miopenSetTensorDescriptor", "stridesA"),
    ("miopenSetTensorDescriptorV2", "stridesA"),
    ("miopenRNNBackwardData", "yDesc"),
}
_UNCHECKED_BUFFERS = {
    "miopenActivationForward": ("x", "y"),
    "miopenActivationBackward": ("dy", "dx"),
    "miopenLRNForward": ("x", "y"),
    "miopenLRNBackward": ("dy", "dx"),
    "miopenPoolingForward": ("x", "y"),
    "miopenPoolingBackward": ("dy", "dx"),
}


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


class _Declared(NamedTuple):
    position: int
    c_type: str
    ctype: Any


def signature_of(function: str, prototype: _capi.Function, library: Any) -> Signature:
    """Its parameters use `library` to ask about the tensor descriptors that a call is given."""
    if prototype.parameters:
        declaration = _Declaration(function, prototype, library)
        parameters = [declaration.parameter(name) for name in declaration.declared]
    else:  # it has none, or a user declared it
        parameters = [_unnamed(function, number, ctype) for number, ctype in enumerate(prototype.argtypes, 1)]
    return Signature(function, parameters, prototype.argtypes)


def _unnamed(function: str, number: int, ctype: Any) -> Parameter:
    name, c_type = f"argument{number}", getattr(ctype, "__name__", repr(ctype))
    if ctype in INTEGERS:
        return Integer(function, name, c_type, ctype)
    return Parameter(function, name, c_type, ctype, f"a {c_type}")


def _opaque(function: str, name: str, c_type: str) -> Pointer:
    """A handle, a descriptor or another of the library's objects."""
    if c_type == "miopenAcceleratorQueue_t":  # HIP gives small numbers to its built-in streams
        return Pointer(function, name, c_type, "a Stream or its address", "Stream", lowest=0)
    kind = c_type.removeprefix("miopen").removesuffix("_t")
    if "Destroy" in function:
        return Destroyed(function, name, c_type, "the address of an object that no wrapper owns", kind)
    article = "an" if kind.startswith(("A", "O", "RNN", "LRN", "Mha")) else "a"
    return Pointer(function, name, c_type, f"{article} {kind} or its address", kind)


def _integer_in_words(c_type: str) -> str:
    if c_type not in _capi.ENUMS:
        return "an integer"
    members = _capi.ENUMS[c_type].split()
    if len(members) > _MOST_MEMBERS_SHOWN:
        return f"a constant such as _capi.{members[0]}"
    return f"one of _capi's {', '.join(members)}"


def _too_small(array: Any, source: str, needed: int) -> str | None:
    return f"has {array.nbytes} bytes, but {source} needs {needed}" if array.nbytes < needed else None


class _Declaration:
    """One function's parameters, some of which are checked against others."""

    def __init__(self, function: str, prototype: _capi.Function, library: Any) -> None:
        self._function = function
        self._library = library
        self.declared: dict[str, _Declared] = {}
        for position, text in enumerate(prototype.parameters.split(", ")):
            c_type, _, name = text.rpartition(" ")
            name = f"{name}_" if keyword.iskeyword(name) else name
            self.declared[name] = _Declared(position, c_type, prototype.argtypes[position])

    def parameter(self, name: str) -> Parameter:
        parameter = self._by_type(name)
        parameter.required = self._is_required(parameter)
        return parameter

    def _is_required(self, parameter: Parameter) -> bool:
        function, name = self._function, parameter.name
        if isinstance(parameter, ScalingFactor):
            return not function.startswith(_TAKE_NULL_FACTORS)
        if isinstance(parameter, InputArray):
            return (function, name) not in _OPTIONAL_ARRAYS
        if parameter.c_type.endswith(("Descriptor_t", "Handle_t")):
            return _NEED_DESCRIPTORS.match(function) is not None
        return name in _UNCHECKED_BUFFERS.get(function, ())

    def _by_type(self, name: str) -> Parameter:
        function = self._function
        _, c_type, ctype = self.declared[name]
        if c_type in ("void*", "const void*") or (function, name) in _TYPED_DEVICE_MEMORY:
            return self._memory(name, c_type)
        if ctype is ctypes.c_void_p:
            return _opaque(function, name, c_type)
        if ctype in INTEGERS:
            return Integer(function, name, c_type, ctype, _integer_in_words(c_type))
        if ctype is ctypes.c_char_p:
            takes = "bytes" if c_type.startswith("const") else "a buffer from ctypes.create_string_buffer"
        elif c_type.endswith("*"):
            return self._array(name, c_type, ctype)
        else:
            takes = _VALUES.get(ctype, f"a _capi.{c_type}")
        return Parameter(function, name, c_type, ctype, takes)

    def _memory(self, name: str, c_type: str) -> Pointer:
        function = self._function
        if _FACTOR.fullmatch(name):
            return ScalingFactor(function, name, c_type, self._factor_type(), (function, name) in _NULL_MEANS_ONE)
        if name == "allocatorContext":
            return Pointer(function, name, c_type, "a pointer", lowest=-(2**63))
        if name in _HOST_MEMORY:
            return Pointer(function, name, c_type, "a pointer to host memory, such as ctypes.byref(value)")
        return DeviceMemory(function, name, c_type, self._array_check(name))

    def _array(self, name: str, c_type: str, ctype: Any) -> Parameter:
        function = self._function
        is_input = c_type.startswith("const ") or name == "xDesc"  # two RNN size queries leave the const out
        element: Integer | Pointer
        if c_type == "const void* const*":
            element = DeviceMemory(function, name, "const void*")
        elif is_input and ctype._type_ is ctypes.c_void_p:
            element = _opaque(function, name, c_type.removeprefix("const ").removesuffix("*"))
        elif is_input and ctype._type_ in INTEGERS:
            element = Integer(function, name, c_type, ctype._type_)
        else:
            return Output(function, name, c_type, ctype)
        count = self._first_integer(_OWN_COUNTS.get(name, ""), *_COUNTS)
        return InputArray(c_type, ctype, element, count, self._value_of(count) if count else None)

    def _value_of(self, name: str) -> Lookup:
        """Looks up the argument of an integer or opaque parameter."""
        position = self.declared[name].position
        parameter = self.parameter(name)
        assert isinstance(parameter, (Integer, Pointer))
        return lambda arguments, claims: parameter.item(arguments[position], claims)

    def _first_integer(self, *names: str) -> str:
        """The first of these that is an integer parameter, or "" if none is."""
        return next((name for name in names if name in self.declared and self.declared[name].ctype in INTEGERS), "")

    def _data_type(self, descriptor: int) -> int:
        data_type = _capi.miopenDataType_t()
        self._library.miopenGetTensorDescriptor(descriptor, data_type, None, None)
        return data_type.value

    def _array_check(self, buffer: str) -> ArrayCheck | None:
        """x must fit xDesc, A must fit aDesc, and workSpace must fit workSpaceSize."""
        descriptor = f"{buffer.lower() if len(buffer) == 1 else buffer}Desc"
        if descriptor in self.declared and self.declared[descriptor].c_type == "miopenTensorDescriptor_t":
            return self._check_by_descriptor(descriptor)
        size = self._first_integer(*(buffer + suffix for suffix in _SIZE_SUFFIXES))
        return self._check_by_size(size) if size else None

    def _check_by_descriptor(self, name: str) -> ArrayCheck:
        descriptor_in = self._value_of(name)

        def check(array: Any, arguments: Arguments, claims: list[Claim]) -> str | None:
            descriptor = descriptor_in(arguments, claims)
            if not descriptor:  # the call itself reports that, if it is wrong
                return None
            held, described = array.dtype.type.__name__, _FLOAT_TYPES.get(self._data_type(descriptor))
            # An array of integers may be plain storage for any type.
            if described and held != described and held in _FLOAT_TYPES.values():
                return f"holds {held}, but {name} says {described}"
            return _too_small(array, name, self._library.size("miopenGetTensorNumBytes", descriptor))

        return check

    def _check_by_size(self, name: str) -> ArrayCheck:
        size_in = self._value_of(name)
        return lambda array, arguments, claims: _too_small(array, name, size_in(arguments, claims))

    def _factor_type(self) -> Lookup:
        if self._function not in _FACTOR_TYPES:
            return lambda arguments, claims: _capi.miopenFloat
        name, rule = _FACTOR_TYPES[self._function]
        descriptor_in = self._value_of(name)

        def data_type(arguments: Arguments, claims: list[Claim]) -> int:
            descriptor = descriptor_in(arguments, claims)
            return rule(self._data_type(descriptor)) if descriptor else _capi.miopenFloat

        return data_type
