"""Finding one of NVIDIA's libraries, and calling it through ctypes."""

import ctypes
import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from pymiopen.errors import BackendUnavailableError
from pymiopen.libraries.cuda_driver import HINT
from pymiopen.libraries.integers import without_truncation

# Parameters: pointer, int, long long, size_t, float, 64-bit seed.
_TYPES: dict[str, Any] = {
    "p": ctypes.c_void_p,
    "i": ctypes.c_int,
    "l": ctypes.c_longlong,
    "z": ctypes.c_size_t,
    "f": ctypes.c_float,
    "s": ctypes.c_uint64,
}


def version_text(number: int) -> str:
    return f"{number // 10000}.{number // 100 % 100}.{number % 100}"


class Library(ABC):
    """Each function of `prototypes` is an attribute, without the prefix, and raises on a bad status."""

    prefix: ClassVar[str]
    title: ClassVar[str]
    soname: ClassVar[str]
    prototypes: ClassVar[Mapping[str, str]]

    def __init__(self, *needs: str) -> None:
        try:
            load = importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib
            for name in needs:
                load(name)
            self.path: str = load(self.prefix).abs_path or self.soname
            self._dll = ctypes.CDLL(self.path)
        except (ImportError, RuntimeError, OSError) as error:
            reason, *tried = [line.strip() for line in str(error).splitlines()] or [repr(error)]
            raise BackendUnavailableError(
                f"{self.title} cannot be loaded: {reason}", tried=tried, hint=HINT, broken=True
            ) from None

    def __getattr__(self, name: str) -> Any:
        if name not in self.prototypes:
            raise AttributeError(name)
        function = self._dll[self.prefix + name]
        kinds = without_truncation(_TYPES[letter] for letter in self.prototypes[name].replace(" ", ""))
        converters = [kind.from_param for kind in kinds]

        def call(*arguments: object) -> None:
            # Not through argtypes: ctypes would turn a Ctrl-C during a conversion into an ArgumentError.
            converted = [convert(value) for convert, value in zip(converters, arguments, strict=True)]
            self._check(name, function(*converted))

        setattr(self, name, call)
        return call

    @abstractmethod
    def _check(self, name: str, status: int) -> None: ...
