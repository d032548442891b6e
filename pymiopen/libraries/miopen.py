"""Finding and loading libMIOpen."""

import ctypes
import importlib.util
import os
import platform
import re
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from pymiopen.errors import BackendUnavailableError
from pymiopen.libraries.miopen_library import Library as Library
from pymiopen.support.system import system_file

_SONAME = "libMIOpen.so.1"
_UNVERSIONED_NAME = "libMIOpen.so"  # as in PyTorch's wheels
_OVERRIDE = "PYMIOPEN_LIBRARY"
_HINT = (
    "install ROCm's MIOpen (miopen-hip, Debian's libmiopen1, or a ROCm build of PyTorch), "
    f"or set {_OVERRIDE} to the path of {_SONAME}"
)


def loaded_files(stem: str, process: int | str = "self") -> list[str]:
    """The paths of the shared libraries of that name in a process."""
    # The path that ends a line, such as /opt/rocm/lib/libMIOpen.so.1.0, or a wheel's /x/libMIOpen-1a2b3c.so
    library_path = re.compile(rf" (/.*/{stem}(?:-\w+)?\.so[.\w-]*)$", re.MULTILINE)
    return sorted(set(library_path.findall(system_file(f"/proc/{process}/maps"))))


class _NoFilesError(Exception):
    """A place has no file to try. The message says why."""


def _in_folder(folder: Path) -> list[str]:
    """The folder's libMIOpen. If it has none, the usual name is given anyway, so that the error lists it as tried."""
    for name in _SONAME, _UNVERSIONED_NAME:
        if os.path.exists(folder / name):
            return [str(folder / name)]
    return [str(folder / _SONAME)]


def _already_loaded() -> list[str]:
    if files := loaded_files("libMIOpen"):
        return files
    raise _NoFilesError("none in this process")


def _from_rocm_path() -> list[str]:
    if root := os.environ.get("ROCM_PATH"):
        return _in_folder(Path(root, "lib"))
    raise _NoFilesError("not set")


def _from_torch() -> list[str]:
    spec = importlib.util.find_spec("torch")  # finds PyTorch without the cost of importing it
    if spec is None or not spec.origin:
        raise _NoFilesError("not installed")
    return _in_folder(Path(spec.origin).parent / "lib")


def _from_rocm_sdk() -> list[str]:
    if importlib.util.find_spec("rocm_sdk") is None:
        raise _NoFilesError("rocm_sdk is not installed")
    try:
        return [str(path) for path in importlib.import_module("rocm_sdk").find_libraries("miopen")]
    except Exception as error:  # without the wheel of its libraries, it even raises UnboundLocalError
        failure = f"{type(error).__name__}: {error}"
        raise _NoFilesError(f"rocm_sdk finds no MIOpen ({failure}); it comes with rocm[libraries]") from None


class _Place(NamedTuple):
    """Somewhere to look for libMIOpen."""

    name: str
    files: Callable[[], list[str]]  # those to try there. It may raise _NoFilesError.
    is_wheel: bool = False


_ALREADY_LOADED = _Place("already loaded", _already_loaded)
# The wheels come before the system's copies, because a training run in this environment uses the wheel's MIOpen.
_SEARCH_ORDER = (
    _ALREADY_LOADED,
    _Place("ROCM_PATH", _from_rocm_path),
    _Place("PyTorch's wheel", _from_torch, is_wheel=True),
    _Place("ROCm's wheels", _from_rocm_sdk, is_wheel=True),
    _Place("/opt/rocm", partial(_in_folder, Path("/opt/rocm/lib"))),
    _Place("the system's library path", lambda: [_SONAME]),
)


def _searched(tried: list[str]) -> Iterator[tuple[_Place, str]]:
    """Each place's files, in order. A place that has none gets a line in `tried`."""
    for place in _SEARCH_ORDER:
        try:
            paths = place.files()
        except _NoFilesError as reason:
            tried.append(f"{place.name}: {reason}")
        else:
            yield from ((place, path) for path in paths)


def _candidates(tried: list[str]) -> Iterator[tuple[str, str]]:
    """Each file to try, with the name of its place."""
    if override := os.environ.get(_OVERRIDE):
        yield _OVERRIDE, override
        return
    tried.append(f"{_OVERRIDE}: not set")
    for place, path in _searched(tried):
        yield place.name, path


def _on_library_path(name: str) -> list[str]:
    """Where the loader would usually find that name. Asking the loader itself would load a second MIOpen."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    folders += ["/usr/local/lib", f"/usr/lib/{platform.machine()}-linux-gnu", "/usr/lib64", "/usr/lib"]
    return [os.path.join(folder, name) for folder in folders if folder]


def other_copies(library: Library) -> dict[str, str]:
    """The real path of each other libMIOpen that the search can see, with the name of its place. None is loaded."""
    copies: dict[str, str] = {}
    for place, path in _searched(tried=[]):
        for file in _on_library_path(path) if path == _SONAME else [path]:
            if os.path.exists(file):
                copies.setdefault(os.path.realpath(file), place.name)
    copies.pop(library.path, None)
    return copies


def _warn_of_other_copies(library: Library) -> None:
    """With a wheel's MIOpen and another, the one that wrote a log may not be the one that replays it."""
    if library.found_by in (_OVERRIDE, _ALREADY_LOADED.name):
        return  # the user, or the program, has chosen
    wheels = [place.name for place in _SEARCH_ORDER if place.is_wheel]
    for path, place in other_copies(library).items():
        if library.found_by in wheels or place in wheels:
            message = f"using {library.path} ({library.found_by}), but there is also {path} ({place})"
            warnings.warn(f"{message}; set {_OVERRIDE} to the one that you mean", RuntimeWarning, stacklevel=3)


def _is_absent(path: str, error: Exception) -> bool:
    """Whether the loader failed to find this file itself, rather than a library or symbol that it needs."""
    return str(error).startswith(f"{path}: cannot open") and not os.path.exists(path)


@cache
def load_library() -> Library:
    """The process's libMIOpen. If there is none, BackendUnavailableError lists every place tried."""
    tried: list[str] = []
    broken: list[str] = []  # the failures that the user should hear of: a file is there, or was asked for by name
    for place, path in _candidates(tried):
        try:
            library = Library(ctypes.CDLL(path), place)
        except (OSError, AttributeError) as error:
            absent = _is_absent(path, error)
            reason = "not found" if absent else str(error).removeprefix(f"{path}: ")
            failure = f"{place}: {path}: {reason}"
            tried.append(failure)
            if not absent or place == _OVERRIDE:
                broken.append(failure)
        else:
            if broken:
                warnings.warn(f"using {library.path}, having failed with {broken[0]}", RuntimeWarning, stacklevel=2)
            else:  # a copy that cannot be loaded is no rival
                _warn_of_other_copies(library)
            return library
    message = f"MIOpen cannot be loaded from {broken[0]}" if broken else "MIOpen was not found"
    raise BackendUnavailableError(message, tried=tried, hint=_HINT, broken=bool(broken))
