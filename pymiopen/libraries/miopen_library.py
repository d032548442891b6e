"""A loaded libMIOpen, with its functions as attributes."""

import ctypes
import os
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

from pymiopen import _capi
from pymiopen.errors import UnsupportedError
from pymiopen.libraries.binding import bind, prepare
from pymiopen.libraries.miopen_prototypes import parameters_of
from pymiopen.libraries.miopen_status import check
from pymiopen.libraries.parameters import Parameter
from pymiopen.support.resource import Resource


class _DlInfo(ctypes.Structure):
    """The Dl_info that dladdr fills."""

    _fields_ = (
        ("dli_fname", ctypes.c_char_p),
        ("dli_fbase", ctypes.c_void_p),
        ("dli_sname", ctypes.c_void_p),
        ("dli_saddr", ctypes.c_void_p),
    )


@cache
def _resource_class(kind: str) -> type[Resource]:
    """Raw calls tell one kind of descriptor from another by the name of its class."""
    return type(kind, (Resource,), {})


class Library:
    """libMIOpen. Each function of `_capi` is an attribute that binds at first use and raises on a bad status."""

    def __init__(self, dll: ctypes.CDLL, found_by: str) -> None:
        self._dll = dll
        self._parameters: dict[str, list[Parameter]] = {}
        self.found_by = found_by
        self.path = self.file_of("miopenCreate")

    def _find(self, name: str) -> tuple[Any, list[Parameter]]:
        """A new ctypes function with no `argtypes` set, and the parameters that convert its arguments."""
        prototype = getattr(_capi, name, None)
        if not isinstance(prototype, _capi.Function):
            raise AttributeError(f"miopen.h has no function {name}")
        try:
            function = self._dll[name]
        except AttributeError:
            raise UnsupportedError(f"this MIOpen ({self.path}) has no {name}; a newer release is needed") from None
        if prototype.restype is _capi.miopenStatus_t:
            # ctypes passes an int result through a callable restype, which is the cheapest way to check it.
            function.restype = partial(check, name)
        else:
            function.restype = prototype.restype
        if name not in self._parameters:
            self._parameters[name] = parameters_of(name, prototype, self._data_type_of)
        return function, self._parameters[name]

    def _data_type_of(self, tensor_descriptor: object) -> int:
        data_type = _capi.miopenDataType_t()
        self.miopenGetTensorDescriptor(tensor_descriptor, data_type, None, None)
        return data_type.value

    def __getattr__(self, name: str) -> Any:
        function = bind(name, *self._find(name))
        setattr(self, name, function)
        return function

    def __dir__(self) -> list[str]:
        functions = [name for name, value in vars(_capi).items() if isinstance(value, _capi.Function)]
        # Tools read every attribute that is listed, so leave out those that would raise UnsupportedError.
        return sorted({*super().__dir__(), *(name for name in functions if hasattr(self._dll, name))})

    def prepare(self, name: str, *arguments: object) -> Callable[[], object]:
        """A call whose arguments are converted now, so that repeating it costs little. It keeps wrappers alive."""
        function, parameters = self._find(name)
        return prepare(name, function, parameters, arguments)

    def file_of(self, symbol: str) -> str:
        """The real path of the file that gives MIOpen this symbol. Raises AttributeError if none does."""
        info = _DlInfo()
        ctypes.CDLL(None).dladdr(self._dll[symbol], ctypes.byref(info))
        return os.path.realpath(os.fsdecode(info.dli_fname))

    @property
    def version(self) -> tuple[int, ...]:
        """Major, minor and patch."""
        parts = [ctypes.c_size_t() for _ in range(3)]
        self.miopenGetVersion(*parts)
        return tuple(part.value for part in parts)

    def size(self, function: str, *arguments: object) -> int:
        """Call a function whose last parameter receives a size_t."""
        result = ctypes.c_size_t()
        getattr(self, function)(*arguments, result)
        return result.value

    def create(self, kind: str, parents: Iterable[Resource] = ()) -> Resource:
        """A new descriptor, from miopenCreate<kind>, that miopenDestroy<kind> will release before its parents go."""
        destroy = getattr(self, f"miopenDestroy{kind}")
        pointer = ctypes.c_void_p()
        getattr(self, f"miopenCreate{kind}")(pointer)
        return _resource_class(kind)(pointer.value or 0, destroy, parents)
