"""The kinds of C parameter in a raw call. Each converts an argument for ctypes, or refuses it by name."""

import ctypes
import operator
from collections.abc import Callable, Sequence
from typing import Any

from pymiopen import _capi
from pymiopen.errors import ClosedError
from pymiopen.libraries.integers import integer_range
from pymiopen.libraries.miopen_status import BadParmError
from pymiopen.support.resource import Claim, Resource

_LOWEST_ADDRESS = 2**16  # Linux leaves the first 64 KiB of a process unmapped
_DLPACK_ROCM = 10
# A wrapper's class is named after its C type: PoolingDescriptor wraps a miopenPoolingDescriptor_t.
_KINDS = {"DeviceArray", "Stream"} | {
    name.removeprefix("miopen").removesuffix("_t") for name, value in vars(_capi).items() if value is ctypes.c_void_p
}

Arguments = Sequence[Any]  # all those of one call, in order
# Works a number out from a call's other arguments, such as the length of an array.
Lookup = Callable[[Arguments, list[Claim]], int]
# Given a DeviceArray and the call's other arguments, says why the array does not fit them. None if it does.
ArrayCheck = Callable[[Any, Arguments, list[Claim]], str | None]


# Callers may catch what ctypes raises for these mistakes, or the built-in exception that describes them.
class ArgumentTypeError(ctypes.ArgumentError, TypeError):
    """An argument is the wrong kind of thing."""


class ArgumentValueError(ctypes.ArgumentError, ValueError):
    """An argument is the right kind of thing, with a value that cannot be used."""


class ArgumentRangeError(ArgumentValueError, OverflowError):
    """A number does not fit its C type."""


class ArgumentClosedError(ctypes.ArgumentError, ClosedError):
    """An argument is a wrapper that has been closed."""


class NullArgumentError(BadParmError):
    """A null pointer where MIOpen needs one. Where MIOpen notices that and does not crash, it says BadParm too."""

    def __init__(self, function: str, message: str) -> None:
        super().__init__(function, _capi.miopenStatusBadParm)
        self.args = (function, message)

    def __str__(self) -> str:
        return str(self.args[1])


def _kind_of(wrapper: Resource) -> str | None:
    """What a wrapper points to, or None if that is unknown. The classes are in higher layers, so they go by name."""
    for base in type(wrapper).__mro__:
        if base.__name__ in _KINDS:
            return base.__name__
    return None


class Parameter:
    """A parameter that takes what its ctypes type takes. Subclasses take more, or less."""

    # An int from `low` up to `high` needs no other check, so a caller in a hurry may give it to `from_param`.
    low = high = 0
    required = False  # whether a null pointer is refused

    def __init__(self, function: str, name: str, c_type: str, ctype: Any, takes: str) -> None:
        self.function = function
        self.name = name
        self.c_type = c_type  # as the header spells it
        self.ctype = ctype
        self.from_param = ctype.from_param
        self.takes = takes  # in words, for help() and for errors

    def convert(self, value: Any, arguments: Arguments, claims: list[Claim]) -> Any:
        """What to give ctypes. The caller must hold whatever is added to `claims` until the call returns."""
        # As a pointer, ctypes would pass the address of a string's characters. As a bool, it would pass true.
        if isinstance(value, (str, Resource)):
            raise self.wrong_type(value)
        try:
            return self.from_param(value)
        except (TypeError, ValueError):
            raise self.wrong_type(value) from None
        except OverflowError:
            raise ArgumentRangeError(self.message(f"does not fit a {self.c_type}")) from None

    def message(self, complaint: str) -> str:
        return f"{self.function}: {self.name} {complaint}"

    def wrong_type(self, value: object, hint: str = "") -> ArgumentTypeError:
        message = self.message(f"must be {self.takes}, not {type(value).__name__}")
        return ArgumentTypeError(f"{message}; {hint}" if hint else message)

    def null(self) -> NullArgumentError:
        return NullArgumentError(self.function, self.message(f"must be {self.takes}, not None or a null pointer"))


def _index(value: Any, ctype: Any) -> int:
    """The integer in anything that ctypes passes as that type."""
    value = getattr(value, "_as_parameter_", value)
    return operator.index(value.value if isinstance(value, ctype) else value)


class Integer(Parameter):
    """An integer or an enum. Unchecked, ctypes would drop the bits that do not fit."""

    def __init__(self, function: str, name: str, c_type: str, ctype: Any, takes: str = "an integer") -> None:
        super().__init__(function, name, c_type, ctype, takes)
        self.low, self.high, self._description = integer_range(ctype)

    def convert(self, value: Any, arguments: Arguments, claims: list[Claim]) -> Any:
        if hasattr(value, "__index__"):
            return self.from_param(self.item(value, claims))
        return super().convert(value, arguments, claims)

    def item(self, value: Any, claims: list[Claim]) -> int:
        """The value as a Python int."""
        try:
            number = value if type(value) is int else _index(value, self.ctype)
        except TypeError:
            raise self.wrong_type(value) from None
        if not self.low <= number < self.high:
            raise ArgumentRangeError(self.message(f"is {number}, which does not fit {self._description}"))
        return number


class Pointer(Parameter):
    """A `void*` or an opaque type. It takes a wrapper of the given `kind`, or of no kind that we know."""

    def __init__(
        self, function: str, name: str, c_type: str, takes: str, kind: str = "", lowest: int = _LOWEST_ADDRESS
    ) -> None:
        super().__init__(function, name, c_type, ctypes.c_void_p, takes)
        self._kind = kind
        self.low, self.high = lowest, 2**64

    def convert(self, value: Any, arguments: Arguments, claims: list[Claim]) -> Any:
        if isinstance(value, Resource):
            return self.from_param(self._address_of(value, arguments, claims))
        if isinstance(value, int) and value and not self.low <= value < self.high:
            raise ArgumentRangeError(self.message(f"must be {self.takes}, but {value} cannot be an address"))
        if self._kind and isinstance(value, bytes):  # ctypes would pass the address of their contents
            raise self.wrong_type(value)
        if self.required and (value is None or (isinstance(value, (int, ctypes.c_void_p)) and not value)):
            raise self.null()
        return super().convert(value, arguments, claims)

    def _address_of(self, wrapper: Resource, arguments: Arguments, claims: list[Claim]) -> int:
        kind = _kind_of(wrapper)
        if kind not in (None, self._kind):
            raise self.wrong_type(wrapper)
        try:
            # Claim first. Once that is held, closing the wrapper in another thread cannot free the pointer.
            claims.append(wrapper.claim())
            address = wrapper.pointer
        except ClosedError:
            raise ArgumentClosedError(self.message(f"is a closed {type(wrapper).__name__}")) from None
        if kind is None and not address:  # such as StepPasses, which only holds other wrappers
            raise self.wrong_type(wrapper)
        return address

    def item(self, value: Any, claims: list[Claim]) -> int:
        """The address as a Python int."""
        if isinstance(value, Resource):
            return self._address_of(value, (), claims)
        self.convert(value, (), claims)  # for its checks
        return ctypes.cast(value, ctypes.c_void_p).value or 0


class DeviceMemory(Pointer):
    """A buffer on the GPU."""

    def __init__(self, function: str, name: str, c_type: str, check: ArrayCheck | None = None) -> None:
        super().__init__(function, name, c_type, "a DeviceArray or a device address", "DeviceArray")
        self._check = check

    def _address_of(self, wrapper: Any, arguments: Arguments, claims: list[Claim]) -> int:
        address = super()._address_of(wrapper, arguments, claims)
        if _kind_of(wrapper) is None:
            return address
        if wrapper.device.dlpack_type != _DLPACK_ROCM:
            raise ArgumentValueError(self.message(f"is on {wrapper.device.name}, not on an AMD GPU"))
        if self._check is not None and (complaint := self._check(wrapper, arguments, claims)):
            raise ArgumentValueError(self.message(complaint))
        return address

    def wrong_type(self, value: object, hint: str = "") -> ArgumentTypeError:
        if hasattr(value, "__array_interface__"):
            hint = "copy it to the GPU with DeviceArray.from_numpy(array, handle.device)"
        elif hasattr(value, "__dlpack__"):
            hint = "wrap it with DeviceArray.from_dlpack(array)"
        return super().wrong_type(value, hint)


class Destroyed(Pointer):
    """The object that a call destroys. A wrapper would destroy it a second time."""

    def _address_of(self, wrapper: Resource, arguments: Arguments, claims: list[Claim]) -> int:
        raise self.wrong_type(wrapper, "call its close() instead")


class Output(Parameter):
    """A pointer to a ctypes object or array, which the library usually fills."""

    def __init__(self, function: str, name: str, c_type: str, ctype: Any) -> None:
        target = c_type.removeprefix("const ").removesuffix("*")
        spelling = f"_capi.{target}" if target.startswith("miopen") else f"ctypes.{ctype._type_.__name__}"
        if target == "size_t":  # ctypes knows it only as an alias
            spelling = "ctypes.c_size_t"
        super().__init__(function, name, c_type, ctype, f"a {spelling}, or a ctypes array of them")
        self._target = ctype._type_

    def convert(self, value: Any, arguments: Arguments, claims: list[Claim]) -> Any:
        if type(value) is self._target:  # the usual case, which from_param is slow to recognise
            return ctypes.byref(value)
        return super().convert(value, arguments, claims)


class InputArray(Parameter):
    """An array that the library only reads, so a copy of a list will do."""

    def __init__(self, c_type: str, ctype: Any, element: Integer | Pointer, count: str, length: Lookup | None) -> None:
        """`count` names the parameter that says how many elements are read, and `length` looks it up."""
        super().__init__(element.function, element.name, c_type, ctype, f"a list in which each item is {element.takes}")
        self._element = element
        self._count = count
        self._length = length

    def convert(self, value: Any, arguments: Arguments, claims: list[Claim]) -> Any:
        if isinstance(value, ctypes.Array):  # its length is not checked, as some calls read only the first element
            return super().convert(value, arguments, claims)
        needed = None if self._length is None else self._length(arguments, claims)
        if value is None and self.required and needed != 0:
            raise self.null()
        if not _is_list(value):
            return super().convert(value, arguments, claims)
        if needed is not None and len(value) < needed:
            raise ArgumentValueError(self.message(f"has length {len(value)}, but {self._count} is {needed}"))
        return self._copy(value, claims)

    def _copy(self, values: Any, claims: list[Claim]) -> Any:
        items = []
        for index, value in enumerate(values):
            try:
                items.append(self._element.item(value, claims))
            except ctypes.ArgumentError as error:
                raise type(error)(f"{error} (at index {index})") from None
        return (self.ctype._type_ * len(items))(*items)


def _is_list(value: object) -> bool:
    if hasattr(value, "__array_interface__"):
        return getattr(value, "ndim", None) == 1
    return isinstance(value, Sequence) and not isinstance(value, (str, bytes))
