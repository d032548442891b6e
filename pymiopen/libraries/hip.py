"""The HIP runtime, through hip-python. It must be the same one that MIOpen uses."""

import ctypes
import importlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from pymiopen.errors import BackendUnavailableError, failed_call
from pymiopen.libraries.miopen import load_library, loaded_files

_OUT_OF_MEMORY = 2
_PROPERTIES_BYTES = 8192  # HIP 6 and 7 fill 1,472


@contextmanager
def _steered_to(hip: Any, path: bytes) -> Iterator[None]:
    """Make hip-python's first call open this file. Left alone it searches, and may find a second runtime."""
    if hip.__name__ == "hip.hip":  # hip-python 6 and 7
        vars(importlib.import_module("hip.chip"))["DLL"] = path
        yield
        return
    paths: Any = importlib.import_module("rocm.bindings.util.paths")
    search = paths.get_library_path
    paths.get_library_path = lambda name, *rest: path if name == "amdhip64" else search(name, *rest)
    try:
        yield
    finally:
        paths.get_library_path = search


class Runtime:
    """hip-python's `hip` module, bound to MIOpen's HIP library."""

    def __init__(self) -> None:
        library = load_library()
        try:
            self.path = library.file_of("hipMalloc")
        except AttributeError:
            raise BackendUnavailableError(f"{library.path} is not a HIP build of MIOpen", broken=True) from None
        try:
            self.hip: Any = importlib.import_module("hip").hip
        except (ImportError, AttributeError) as error:
            hint = "pip install hip-python (only for Linux with glibc, on x86-64)"
            raise BackendUnavailableError(f"hip-python cannot be imported: {error}", hint=hint, broken=True) from None
        with _steered_to(self.hip, os.fsencode(self.path)):
            self.version: int = self.hip.hipRuntimeGetVersion()[1]
        if others := [file for file in loaded_files("libamdhip64") if file != self.path]:
            raise BackendUnavailableError(
                f"two HIP runtimes are loaded: MIOpen uses {self.path}, and something else loaded {others[0]}",
                hint="use pymiopen before hip-python, or set PYMIOPEN_LIBRARY to the MIOpen of the other runtime",
                broken=True,
            )

    @property
    def version_text(self) -> str:
        major, rest = divmod(self.version, 10_000_000)
        minor, patch = divmod(rest, 100_000)
        return f"{major}.{minor}.{patch}"

    def architecture(self, device: int) -> str | None:
        """Such as "gfx90a:sramecc+:xnack-".

        The structure that holds it, and hip-python's way to ask for that, differ by release. So its bytes are searched.
        """
        library = ctypes.CDLL(self.path)
        get_properties = getattr(library, "hipGetDevicePropertiesR0600", None) or library.hipGetDeviceProperties
        properties = ctypes.create_string_buffer(_PROPERTIES_BYTES)
        failed = get_properties(properties, device)
        name = re.search(rb"gfx[0-9a-f]{3}[\w:+-]*", properties.raw)
        return name[0].decode() if name and not failed else None

    def call(self, function: str, *arguments: object) -> Any:
        """Call a HIP function, check its status, and return its result if it has one."""
        status, *results = getattr(self.hip, function)(*arguments)
        if status:
            self.hip.hipGetLastError()  # clears it, or the next kernel launch would report it again
            raise failed_call(function, getattr(status, "name", str(status)), out_of_memory=status == _OUT_OF_MEMORY)
        return results[0] if results else None


runtime = cache(Runtime)
