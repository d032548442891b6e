"""Finding one of NVIDIA's libraries, and calling it through ctypes."""

import ctypes
import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

from pymiopen.errors import BackendUnavailableError
from pymiopen.libraries.cuda_driver import HINT
from pymiopen.libraries.integers import without_truncation

# A function's parameters in order: the name in NVIDIA's header, and the ctypes type.
# Handles, descriptors and all other pointers are c_void_p, and enums are c_int.
Prototype = Mapping[str, Any]


def version_text(number: int) -> str:
    """NVIDIA's version number as text: 91201 is "9.12.1"."""
    major, rest = divmod(number, 10000)
    minor, patch = divmod(rest, 100)
    return f"{major}.{minor}.{patch}"


class Library(ABC):
    """Each function of `prototypes` is an attribute, named without the prefix. It raises on a bad status."""

    prefix: ClassVar[str]  # starts each function's name, and is the library's name in cuda-pathfinder
    title: ClassVar[str]  # for messages
    soname: ClassVar[str]
    prototypes: ClassVar[Mapping[str, Prototype]]

    def __init__(self, *dependencies: str) -> None:
        """`dependencies` names the libraries to load before this one."""
        try:
            load = importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib
            for name in dependencies:
                load(name)
            self.path: str = load(self.prefix).abs_path or self.soname
            self._dll = ctypes.CDLL(self.path)
        except (ImportError, RuntimeError, OSError) as error:
            # cuda-pathfinder gives its reason on the first line, and then the places where it looked.
            lines = [line.strip() for line in str(error).splitlines()]
            reason = lines[0] if lines else repr(error)
            raise BackendUnavailableError(
                f"{self.title} cannot be loaded: {reason}", tried=lines[1:], hint=self._hint(), broken=True
            ) from None

    def _hint(self) -> str:
        """How to get this library."""
        return HINT

    def __getattr__(self, name: str) -> Any:
        """Bind a function at its first use. Later uses find it as an ordinary attribute."""
        if name not in self.prototypes:
            raise AttributeError(name)
        call = self._bind(name, without_truncation(self.prototypes[name].values()))
        setattr(self, name, call)
        return call

    def without_range_checks(self, name: str) -> Callable[..., None]:
        """A function for a caller who checks that its integers fit. Checking each one takes most of a call's time."""
        return self._bind(name, self.prototypes[name].values())

    def _bind(self, name: str, kinds: Iterable[Any]) -> Callable[..., None]:
        function = self._dll[self.prefix + name]
        converters = [kind.from_param for kind in kinds]

        def call(*arguments: object) -> None:
            # If `argtypes` did the conversion, ctypes would turn a Ctrl-C during it into an ArgumentError.
            converted = [convert(value) for convert, value in zip(converters, arguments, strict=True)]
            status = function(*converted)
            if status:
                raise self._error(self.prefix + name, status)

        return call

    @abstractmethod
    def _error(self, function: str, status: int) -> Exception:
        """The exception for a function that returned this bad status."""
