"""NVIDIA's driver API, through cuda-bindings."""

import importlib
from functools import cache
from typing import Any

from pymiopen.errors import BackendUnavailableError, failed_call

HINT = "with an NVIDIA GPU and its driver, install pymiopen's `cuda` extra: pip install '.[cuda]'"
_OUT_OF_MEMORY = 2


def release_text(number: int) -> str:
    """CUDA's version number as text: 12080 is "12.8"."""
    return f"{number // 1000}.{number % 1000 // 10}"


def _check_release(module: Any) -> None:
    """A driver serves every release of its own major version and older ones. Newer libraries fail obscurely on it."""
    _, supported = module.cuDriverGetVersion()
    needed = module.CUDA_VERSION // 1000
    if supported // 1000 < needed:
        raise BackendUnavailableError(
            f"NVIDIA's driver supports CUDA {release_text(supported)}, and the installed packages need CUDA {needed}",
            hint=f"update the driver to one that supports CUDA {needed}",
            broken=True,
        )


@cache
def driver() -> Any:
    """cuda-bindings' module of the driver API, initialised."""
    try:
        module = importlib.import_module("cuda.bindings.driver")
    except ImportError:
        raise BackendUnavailableError("cuda-bindings is not installed", hint=HINT) from None
    try:
        (status,) = module.cuInit(0)
    except (RuntimeError, OSError):
        raise BackendUnavailableError("NVIDIA's driver (libcuda.so.1) was not found", hint=HINT) from None
    if status:
        raise BackendUnavailableError(f"NVIDIA's driver finds no usable GPU: {status.name}", hint=HINT)
    _check_release(module)
    return module


def call(function: str, *arguments: object) -> Any:
    """Call a driver function, check its status, and return its first result if it has one."""
    status, *results = getattr(driver(), function)(*arguments)
    if status:
        raise failed_call(function, status.name, out_of_memory=status == _OUT_OF_MEMORY)
    return results[0] if results else None
