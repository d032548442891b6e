"""The kinds of C parameter in a raw call. Each converts an argument for ctypes, or refuses it by name."""

import ctypes
import operator
from collections.abc import Sequence
from typing import Any

from pymiopen.errors import ClosedError
from pymiopen.libraries.integers import integer_range
from pymiopen.support.resource import Claim, Resource

LOWEST_ADDRESS = 2**16  # Linux leaves the first 64 KiB of a process unmapped
_DLPACK_ROCM = 10
_as_pointer = ctypes.c_void_p.from_param

Arguments = Sequence[Any]  # all those of one call, in order


# Callers may catch what ctypes raises for these mistakes, or the built-in exception that describes them.
class ArgumentTypeError(ctypes.ArgumentError, TypeError):
    """An argument is the wrong kind of thing."""


class ArgumentValueError(ctypes.ArgumentError, ValueError):
    """An argument is the right kind of thing, with a value that cannot be used."""


class ArgumentRangeError(ArgumentValueError, OverflowError):
    """A number does not fit its C type."""


class ArgumentClosedError(ctypes.ArgumentError, ClosedError):
    """An argument is a wrapper that has been closed."""


def is_a(wrapper: Resource, class_name: str) -> bool:
    """The wrappers' classes are in higher layers, so they go by name. A bare Resource may point to anything."""
    return type(wrapper) is Resource or any(base.__name__ == class_name for base in type(wrapper).__mro__)


class Parameter:
    """A parameter that takes what its ctypes type takes. Subclasses take more, or less."""

    def __init__(self, function: str, name: str, c_type: str, ctype: Any, takes: str) -> None:
        self.function = function
        self.name = name
        self.c_type = c_type  # as the header spells it
        self.ctype = ctype
        self.takes = takes  # in words, for help() and for errors

    def convert(self, value: Any, arguments: Arguments, claims: list[Claim]) -> Any:
        """What to give ctypes. The caller must hold whatever is added to `claims` until the call returns."""
        # As a pointer, ctypes would pass the address of a string's characters. As a bool, it would pass true.
        if isinstance(value, (str, Resource)):
            raise self.wrong_type(value)
        try:
            return self.ctype.from_param(value)
        except TypeError:
            raise self.wrong_type(value) from None
        except OverflowError:
            raise ArgumentRangeError(self.message(f"does not fit a {self.c_type}")) from None

    def message(self, complaint: str) -> str:
        return f"{self.function}: {self.name} {complaint}"

    def wrong_type(self, value: object, hint: str = "") -> ArgumentTypeError:
        message = self.message(f"must be {self.takes}, not {type(value).__name__}")
        return ArgumentTypeError(f"{message}; {hint}" if hint else message)


class Integer(Parameter):
    """An integer or an enum. Unchecked, ctypes would drop the bits that do not fit."""

    def __init__(self, function: str, name: str, c_type: str, ctype: Any) -> None:
        super().__init__(function, name, c_type, ctype, "an integer")
        self._low, self._high, self._description = integer_range(ctype)

    def convert(self, value: Any, arguments: Arguments, claims: list[Claim]) -> Any:
        if type(value) is int and self._low <= value < self._high:
            return self.ctype.from_param(value)
        if hasattr(value, "__index__"):
            return self.ctype.from_param(self.item(value, claims))
        return super().convert(value, arguments, claims)

    def item(self, value: Any, claims: list[Claim]) -> int:
        """The value as an element of a C array."""
        try:
            number = operator.index(value.value if isinstance(value, self.ctype) else value)
        except TypeError:
            raise self.wrong_type(value) from None
        if not self._low <= number < self._high:
            raise ArgumentRangeError(self.message(f"is {number}, which does not fit {self._description}"))
        return number


class Pointer(Parameter):
    """A pointer to something that ctypes knows nothing about. On its own, it takes no wrapper."""

    lowest_address = -(2**63)  # some libraries give addresses as signed integers

    def __init__(self, function: str, name: str, c_type: str, takes: str) -> None:
        super().__init__(function, name, c_type, ctypes.c_void_p, takes)

    def convert(self, value: Any, arguments: Arguments, claims: list[Claim]) -> Any:
        if isinstance(value, int):
            if self.lowest_address <= value < 2**64 or value == 0:
                return _as_pointer(value)
            raise ArgumentRangeError(self.message(f"must be {self.takes}, but {value} cannot be an address"))
        if isinstance(value, Resource):
            self.check_wrapper(value)
            try:
                # Claim first. Once that is held, closing the wrapper in another thread cannot free the pointer.
                claims.append(value.claim())
                return _as_pointer(value.pointer)
            except ClosedError:
                raise ArgumentClosedError(self.message(f"is a closed {type(value).__name__}")) from None
        return super().convert(value, arguments, claims)

    def check_wrapper(self, wrapper: Resource) -> None:
        raise self.wrong_type(wrapper)

    def item(self, value: Any, claims: list[Claim]) -> int | None:
        """The value as an element of a C array."""
        return ctypes.cast(self.convert(value, (), claims), ctypes.c_void_p).value


class HostMemory(Pointer):
    """A `void*` that the library reads or writes on the host."""

    lowest_address = LOWEST_ADDRESS

    def __init__(self, function: str, name: str, c_type: str) -> None:
        super().__init__(function, name, c_type, "a pointer to host memory, such as ctypes.byref(value)")


class DeviceMemory(Pointer):
    """A buffer on the GPU."""

    def __init__(self, function: str, name: str, c_type: str) -> None:
        super().__init__(function, name, c_type, "a DeviceArray or a device address")

    def check_wrapper(self, wrapper: Any) -> None:
        if not is_a(wrapper, "DeviceArray"):
            raise self.wrong_type(wrapper)
        if type(wrapper) is not Resource and wrapper.device.dlpack_type != _DLPACK_ROCM:
            raise ArgumentValueError(self.message(f"is on {wrapper.device.name}, not on an AMD GPU"))

    def wrong_type(self, value: object, hint: str = "") -> ArgumentTypeError:
        if hasattr(value, "__array_interface__"):
            hint = "copy it to the GPU with DeviceArray.from_numpy(array, handle.device)"
        elif hasattr(value, "__dlpack__"):
            hint = "wrap it with DeviceArray.from_dlpack(array)"
        return super().wrong_type(value, hint)


class Opaque(Pointer):
    """A handle, a descriptor or another of the library's objects."""

    lowest_address = LOWEST_ADDRESS

    def __init__(self, function: str, name: str, c_type: str, class_name: str) -> None:
        article = "an" if class_name.startswith(("A", "O", "RNN", "LRN", "Mha")) else "a"
        super().__init__(function, name, c_type, f"{article} {class_name} or its address")
        self._class_name = class_name

    def convert(self, value: Any, arguments: Arguments, claims: list[Claim]) -> Any:
        if type(value) is int and LOWEST_ADDRESS <= value < 2**64:  # the wrappers' own calls, which must be quick
            return _as_pointer(value)
        if isinstance(value, bytes):  # ctypes would pass the address of their contents
            raise self.wrong_type(value)
        return super().convert(value, arguments, claims)

    def check_wrapper(self, wrapper: Resource) -> None:
        if type(wrapper).__name__ != self._class_name and not is_a(wrapper, self._class_name):
            raise self.wrong_type(wrapper)


class Queue(Opaque):
    """A stream. HIP gives small numbers to its built-in ones."""

    lowest_address = 0


class Destroyed(Pointer):
    """The object that a call destroys. A wrapper would destroy it a second time."""

    lowest_address = LOWEST_ADDRESS

    def __init__(self, function: str, name: str, c_type: str) -> None:
        super().__init__(function, name, c_type, "the address of an object that no wrapper owns")

    def check_wrapper(self, wrapper: Resource) -> None:
        raise self.wrong_type(wrapper, "call its close() instead")


class Output(Parameter):
    """A pointer to a ctypes object or array, which the library usually fills."""

    def __init__(self, function: str, name: str, c_type: str, ctype: Any) -> None:
        target = c_type.removeprefix("const ").removesuffix("*")
        spelling = f"_capi.{target}" if target.startswith("miopen") else f"ctypes.{ctype._type_.__name__}"
        if target == "size_t":  # ctypes knows it only as an alias
            spelling = "ctypes.c_size_t"
        super().__init__(function, name, c_type, ctype, f"a {spelling}, or a ctypes array of them")

    def convert(self, value: Any, arguments: Arguments, claims: list[Claim]) -> Any:
        try:
            return self.ctype.from_param(value)
        except TypeError:
            raise self.wrong_type(value) from None


class Callback(Parameter):
    """A pointer to a function. ctypes itself has no way to pass a null one as None."""

    def __init__(self, function: str, name: str, c_type: str, ctype: Any) -> None:
        super().__init__(function, name, c_type, ctype, f"a _capi.{c_type} or None")

    def convert(self, value: Any, arguments: Arguments, claims: list[Claim]) -> Any:
        return None if value is None else super().convert(value, arguments, claims)


class InputArray(Parameter):
    """An array that the library only reads, so a copy of a list will do."""

    def __init__(self, c_type: str, ctype: Any, element: Integer | Pointer, count: tuple[int, Integer] | None) -> None:
        """`count` is the parameter that says how many elements are read, and its position."""
        super().__init__(element.function, element.name, c_type, ctype, f"a list in which each item is {element.takes}")
        self._element = element
        self._count = count

    def convert(self, value: Any, arguments: Arguments, claims: list[Claim]) -> Any:
        if isinstance(value, ctypes.Array) or not _is_list(value):
            return super().convert(value, arguments, claims)
        items = []
        for index, item in enumerate(value):
            try:
                items.append(self._element.item(item, claims))
            except ctypes.ArgumentError as error:
                raise type(error)(f"{error} (at index {index})") from None
        if self._count is not None:
            position, count = self._count
            needed = count.item(arguments[position], claims)
            if len(items) < needed:
                raise ArgumentValueError(self.message(f"has length {len(items)}, but {count.name} is {needed}"))
        return (self.ctype._type_ * len(items))(*items)


def _is_list(value: object) -> bool:
    if hasattr(value, "__array_interface__"):
        return getattr(value, "ndim", None) == 1
    return isinstance(value, Sequence) and not isinstance(value, (str, bytes))
