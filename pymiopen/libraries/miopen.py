"""Finding libMIOpen and binding its functions."""

import ctypes
import importlib.util
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from pymiopen import _capi
from pymiopen.errors import BackendUnavailableError, UnsupportedError
from pymiopen.libraries.integers import without_truncation
from pymiopen.libraries.miopen_status import check
from pymiopen.support.resource import Resource

_SONAME = "libMIOpen.so.1"
_HINT = (
    "install ROCm's MIOpen (miopen-hip, Debian's libmiopen1, or a ROCm build of PyTorch), "
    f"or set PYMIOPEN_LIBRARY to the path of {_SONAME}"
)


class _DlInfo(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), *((name, ctypes.c_void_p) for name in ("base", "symbol", "address")))


class Library:
    """libMIOpen. Each function of `_capi` is an attribute that binds at first use and raises on a bad status."""

    def __init__(self, dll: ctypes.CDLL, found_by: str) -> None:
        self._dll = dll
        self.found_by = found_by
        self.path = self.file_of("miopenCreate")

    def _find(self, name: str) -> tuple[Any, tuple[Any, ...]]:
        """A function that does not know its parameters' types yet, and those types."""
        prototype = getattr(_capi, name, None)
        if not isinstance(prototype, _capi.Function):
            raise AttributeError(f"miopen.h has no function {name}")
        try:
            function = self._dll[name]
        except AttributeError:
            raise UnsupportedError(f"this MIOpen ({self.path}) has no {name}; a newer release is needed") from None
        # ctypes passes an int result through a callable restype, which is the cheapest way to check it.
        function.restype = partial(check, name) if prototype.restype is _capi.miopenStatus_t else prototype.restype
        return function, without_truncation(prototype.argtypes)

    def __getattr__(self, name: str) -> Any:
        function, types = self._find(name)
        function.argtypes = types
        setattr(self, name, function)
        return function

    def prepare(self, name: str, *arguments: object) -> Callable[[], object]:
        """A call whose arguments are converted now, so that repeating it costs little."""
        function, types = self._find(name)
        return partial(function, *[kind.from_param(value) for kind, value in zip(types, arguments, strict=True)])

    def file_of(self, symbol: str) -> str:
        """The real path of the file that gives MIOpen this symbol. Raises AttributeError if none does."""
        info = _DlInfo()
        ctypes.CDLL(None).dladdr(self._dll[symbol], ctypes.byref(info))
        return os.path.realpath(os.fsdecode(info.file))

    @property
    def version(self) -> tuple[int, ...]:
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
        pointer, destroy = ctypes.c_void_p(), getattr(self, f"miopenDestroy{kind}")
        getattr(self, f"miopenCreate{kind}")(pointer)
        return Resource(pointer.value or 0, destroy, parents)


def loaded_files(stem: str) -> list[str]:
    """The shared libraries of that name in this process."""
    maps = Path("/proc/self/maps")
    text = maps.read_text(errors="replace") if maps.exists() else ""
    return sorted(set(re.findall(rf" (/.*/{stem}(?:-\w+)?\.so[.\w-]*)$", text, re.M)))


def _in_folder(folder: Path) -> list[str]:
    # PyTorch's wheels drop the version from the name.
    return [
        str(next((path for path in (folder / _SONAME, folder / "libMIOpen.so") if path.exists()), folder / _SONAME))
    ]


def _from_rocm_path() -> list[str]:
    return _in_folder(Path(root, "lib")) if (root := os.environ.get("ROCM_PATH")) else []


def _from_rocm_sdk() -> list[str]:
    try:
        import rocm_sdk

        return [str(path) for path in rocm_sdk.find_libraries("miopen")]
    except (ImportError, OSError):
        return []


def _from_torch() -> list[str]:
    spec = importlib.util.find_spec("torch")
    return _in_folder(Path(spec.origin).parent / "lib") if spec and spec.origin else []


# (the place, the files it offers, what it means when it offers none)
_SEARCH: tuple[tuple[str, Callable[[], list[str]], str], ...] = (
    ("already loaded", partial(loaded_files, "libMIOpen"), "none in this process"),
    ("ROCM_PATH", _from_rocm_path, "not set"),
    ("/opt/rocm", partial(_in_folder, Path("/opt/rocm/lib")), ""),
    ("the system's library path", lambda: [_SONAME], ""),
    ("PyTorch's wheel", _from_torch, "not installed"),
    ("ROCm's wheels", _from_rocm_sdk, "rocm_sdk with MIOpen is not installed"),
)


def _candidates(tried: list[str]) -> Iterator[tuple[str, str]]:
    if override := os.environ.get("PYMIOPEN_LIBRARY"):
        yield "PYMIOPEN_LIBRARY", override
        return
    tried.append("PYMIOPEN_LIBRARY: not set")
    for place, files, why_none in _SEARCH:
        if not (paths := files()):
            tried.append(f"{place}: {why_none}")
        yield from ((place, path) for path in paths)


@cache
def load_library() -> Library:
    """The process's libMIOpen. If there is none, BackendUnavailableError lists every place tried."""
    tried: list[str] = []
    broken: list[str] = []
    for place, path in _candidates(tried):
        try:
            library = Library(ctypes.CDLL(path), place)
        except (OSError, AttributeError) as error:
            absent = str(error).startswith(f"{path}: cannot open") and not os.path.exists(path)
            reason = "not found" if absent else str(error).removeprefix(f"{path}: ")
            tried.append(f"{place}: {path}: {reason}")
            if not absent or place == "PYMIOPEN_LIBRARY":
                broken.append(tried[-1])
        else:
            if broken:
                warnings.warn(f"using {library.path}, having failed with {broken[0]}", RuntimeWarning, stacklevel=2)
            return library
    message = f"MIOpen cannot be loaded from {broken[0]}" if broken else "MIOpen was not found"
    raise BackendUnavailableError(message, tried=tried, hint=_HINT, broken=bool(broken))
