"""A loaded libMIOpen, with its functions as attributes."""

import ctypes
import os
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from pymiopen import _capi
from pymiopen.errors import UnsupportedError
from pymiopen.libraries.miopen_status import check
from pymiopen.support import forks
from pymiopen.support.resource import Resource

if TYPE_CHECKING:
    from pymiopen.libraries.binding import Signature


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
        # Imported only now, so that a machine without MIOpen starts sooner.
        with forks.postponed():
            from pymiopen.libraries.miopen_prototypes import signature_of

        self._dll = dll
        self._signature_of = signature_of
        self._signatures: dict[str, Signature] = {}
        self.found_by = found_by
        self.path = self.file_of("miopenCreate")

    def _find(self, name: str) -> tuple[Any, "Signature"]:
        """A new ctypes function with no `argtypes` set, and the signature that converts its arguments."""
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
        if name not in self._signatures:
            self._signatures[name] = self._signature_of(name, prototype, self)
        return function, self._signatures[name]

    def __getattr__(self, name: str) -> Any:
        native, signature = self._find(name)
        function = signature.bind(native)
        setattr(self, name, function)
        return function

    def __dir__(self) -> list[str]:
        functions = [name for name, value in vars(_capi).items() if isinstance(value, _capi.Function)]
        # Tools read every attribute that is listed, so leave out those that would raise UnsupportedError.
        return sorted({*super().__dir__(), *(name for name in functions if hasattr(self._dll, name))})

    def prepare(self, name: str, *arguments: object) -> Callable[[], object]:
        """A call whose arguments are converted now, so that repeating it costs little. It keeps wrappers alive."""
        native, signature = self._find(name)
        return signature.prepare(native, arguments)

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
