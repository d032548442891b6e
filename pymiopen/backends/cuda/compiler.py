"""Compiling the files of kernels/, with a cache on disk. It needs no GPU."""

import hashlib
import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from pymiopen.backends.cuda.tiling import HOPPER
from pymiopen.libraries import nvrtc
from pymiopen.support.files import replacing

_KERNELS = Path(__file__).with_name("kernels")
_DIGEST_BYTES = hashlib.sha256().digest_size
_KEY_DIGITS = 32  # of the hash in a cached file's name
_CACHED_FILES = f"*-sm*-{'[0-9a-f]' * _KEY_DIGITS}.bin"  # the folder may hold a user's files too
_MOST_CACHED_BYTES = 256 << 20

version = nvrtc.version
knows = nvrtc.knows


@cache
def _sources() -> dict[str, bytes]:
    """Every .cu and .cuh file, by name."""
    return {path.name: path.read_bytes() for path in sorted(_KERNELS.glob("*.cu*"))}


def _options(macros: Mapping[str, object], architecture: int) -> list[str]:
    definitions = [f"-D{name}={value}" for name, value in macros.items()]
    suffix = "a" if architecture == HOPPER else ""  # allows the instructions that later architectures lack
    return [f"-arch=sm_{architecture}{suffix}", "-std=c++17", *definitions]


def compile_file(name: str, macros: Mapping[str, object], architecture: int) -> tuple[bytes, str]:
    """The machine code of a file in kernels/, and the compiler's report of its registers and memory."""
    return nvrtc.compile_program(name, _sources(), _options(macros, architecture))


def cache_folder() -> Path:
    if chosen := os.environ.get("PYMIOPEN_CACHE"):
        return Path(chosen)
    return platformdirs.user_cache_path("pymiopen")


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _cache_path(name: str, macros: Mapping[str, object], architecture: int) -> Path:
    """The file's name has a hash of everything that the machine code depends on."""
    inputs = name, _options(macros, architecture), version(), _sources()
    key = _digest(repr(inputs).encode()).hex()[:_KEY_DIGITS]
    return cache_folder() / f"{Path(name).stem}-sm{architecture}-{key}.bin"


def _read_cached(path: Path) -> bytes | None:
    """The machine code in a cached file, or None if the file is missing or damaged.

    The file starts with a digest of the rest, because the driver would load damaged code without checking it.
    """
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest = stored[:_DIGEST_BYTES]
    code = stored[_DIGEST_BYTES:]
    return code if digest == _digest(code) else None


def _warn_of_no_cache(reason: str) -> None:
    warnings.warn(f"{reason}; set PYMIOPEN_CACHE to a folder", RuntimeWarning, stacklevel=1)


def _prune(folder: Path) -> None:
    """Delete the kernels that were used longest ago, until the rest fit. Other processes may be doing the same."""
    files = []
    for path in folder.glob(_CACHED_FILES):
        with suppress(FileNotFoundError):
            status = path.stat()
            files.append((status.st_mtime_ns, status.st_size, path))
    kept_bytes = 0
    for _, size, path in sorted(files, reverse=True):
        kept_bytes += size
        if kept_bytes > _MOST_CACHED_BYTES:
            path.unlink(missing_ok=True)


def _write_cached(path: Path, code: bytes) -> None:
    """The file appears whole or not at all, so processes can share the cache without a lock."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(_digest(code) + code)
        _prune(path.parent)
    except OSError as error:
        _warn_of_no_cache(f"compiled kernels cannot be kept in {path.parent}: {error.strerror}")


def machine_code(name: str, macros: Mapping[str, object], architecture: int) -> bytes:
    """The machine code of a file in kernels/: from the cache, or compiled and put there."""
    try:
        path = _cache_path(name, macros, architecture)
    except RuntimeError as error:  # platformdirs finds no home folder, as for an unnamed user in a container
        _warn_of_no_cache(f"compiled kernels cannot be kept: {error}")
        return compile_file(name, macros, architecture)[0]
    code = _read_cached(path)
    if code is None:
        code, _ = compile_file(name, macros, architecture)
        _write_cached(path, code)
    else:
        with suppress(OSError):  # a read-only cache is still of use
            os.utime(path)  # marks it as used, for `_prune`
    return code
