"""NVRTC, with a cache on disk. It needs no GPU."""

import hashlib
import importlib
import os
import warnings
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pymiopen.libraries.cuda_driver import HINT
from pymiopen.errors import BackendUnavailableError, DeviceError
from pymiopen.support.files import replacing

_KERNELS = Path(__file__).with_name("kernels")
_DIGEST_BYTES = 32


@cache
def _nvrtc() -> Any:
    try:
        nvrtc = importlib.import_module("cuda.bindings.nvrtc")
        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise BackendUnavailableError(f"NVRTC cannot be loaded: {reason}", hint=HINT, broken=True) from None
    return nvrtc


def _call(function: str, *arguments: object) -> Any:
    status, *results = getattr(_nvrtc(), function)(*arguments)
    if status:
        raise DeviceError(f"{function} failed with {status.name}")
    return results[0] if len(results) == 1 else results


def version() -> str:
    return "{}.{}".format(*_call("nvrtcVersion"))


def knows(architecture: int) -> bool:
    return architecture in _call("nvrtcGetSupportedArchs")


@cache
def _sources() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(_KERNELS.glob("*.cu*"))}


def _options(macros: Mapping[str, object], architecture: int) -> list[str]:
    return [f"-arch=sm_{architecture}", "-std=c++17", *(f"-D{name}={value}" for name, value in macros.items())]


def _output(program: object, what: str) -> bytes:
    text = bytes(_call(f"nvrtcGet{what}Size", program))
    _call(f"nvrtcGet{what}", program, text)
    return text


def compile_file(name: str, macros: Mapping[str, object], architecture: int) -> tuple[bytes, str]:
    """The machine code of a file in kernels/, and the compiler's report of its registers and memory."""
    sources = _sources()
    options = [option.encode() for option in (*_options(macros, architecture), "--ptxas-options=-v")]
    names = [name.encode() for name in sources]
    program = _call("nvrtcCreateProgram", sources[name], b"program.cu", len(names), list(sources.values()), names)
    try:
        (status,) = _nvrtc().nvrtcCompileProgram(program, len(options), options)
        log = _output(program, "ProgramLog").decode(errors="replace").strip("\0\n")
        if status:
            raise DeviceError(f"NVRTC cannot compile {name} with {' '.join(_options(macros, architecture))}: {log}")
        return _output(program, "CUBIN"), log
    finally:
        _call("nvrtcDestroyProgram", program)


def cache_folder() -> Path:
    if chosen := os.environ.get("PYMIOPEN_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "pymiopen")


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def machine_code(name: str, macros: Mapping[str, object], architecture: int) -> bytes:
    """From the cache, or compiled and put there.

    A file appears whole or not at all, so processes need no lock. It starts with a digest of the rest, and one that
    has been damaged is made again: the driver would take it on trust.
    """
    key = _digest(repr((name, _options(macros, architecture), version(), _sources())).encode())
    path = cache_folder() / f"{Path(name).stem}-sm{architecture}-{key.hex()[:32]}.bin"
    try:
        stored = path.read_bytes()
    except OSError:
        stored = b""
    code = stored[_DIGEST_BYTES:]
    if stored[:_DIGEST_BYTES] == _digest(code):
        return code
    code = compile_file(name, macros, architecture)[0]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(_digest(code) + code)
    except OSError as error:
        message = f"compiled kernels cannot be kept in {path.parent}: {error.strerror}; set PYMIOPEN_CACHE to a folder"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    return code
