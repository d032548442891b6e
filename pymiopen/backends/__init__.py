"""Choosing a back end, and preparing problems on it."""

import importlib
import os
import warnings
from collections.abc import Sequence
from functools import cache

from pymiopen.backends.base import Backend, Plan
from pymiopen.backends.logged import LoggedPlan, logging_enabled
from pymiopen.errors import BackendUnavailableError, DeviceError, OutOfMemoryError
from pymiopen.ops.base import P
from pymiopen.support import forks
from pymiopen.support.checks import checked_int

# Each is a class in the package of its name, imported at first use.
_CLASSES = {
    "miopen": "MIOpenBackend",
    "cuda": "CudaBackend",
    "cudnn": "CudnnBackend",
    "cpu": "CpuBackend",
    "torch": "TorchBackend",
    "reference": "ReferenceBackend",
}
NAMES = tuple(_CLASSES)
# What "auto" tries, in order of preference. Only RNNs have kernels of our own.
AUTO = ("miopen", "cuda", "cudnn", "cpu")
_AUTO_WITHOUT_KERNELS = ("miopen", "torch")


def requested_name(name: str | None = None) -> str:
    """The back end that a request means: PYMIOPEN_BACKEND stands in for None and for "auto"."""
    source = "the back end"
    if name is None or name == "auto":
        source = "PYMIOPEN_BACKEND"
        name = os.environ.get(source) or "auto"
    if name != "auto" and name not in _CLASSES:
        raise ValueError(f"{source} must be one of auto, {', '.join(NAMES)}, not {name!r}")
    return name


@cache
@forks.postponed()
def _open(name: str, device: int) -> Backend:
    module = importlib.import_module(f"{__name__}.{name}")
    try:
        backend: Backend = getattr(module, _CLASSES[name])(device)
    except OutOfMemoryError:
        raise  # the back end is sound, and may start a moment later
    except DeviceError as error:
        raise BackendUnavailableError(str(error), broken=True) from error
    return backend


def candidates(name: str | None, operation: str) -> tuple[str, ...]:
    """The back ends that a request may mean for an operation, in order of preference."""
    name = requested_name(name)
    if name != "auto":
        return (name,)
    return AUTO if operation == "rnn" else _AUTO_WITHOUT_KERNELS


def open_backend(name: str | None = None, device: int = 0, operation: str = "rnn") -> Backend:
    """The named back end, or for "auto" the first usable one that has the operation."""
    names = candidates(name, operation)
    try:
        return first_usable(names, checked_int("device", device, 0))
    except BackendUnavailableError as error:
        if names != _AUTO_WITHOUT_KERNELS or not error.hint:  # without a hint, PyTorch is installed
            raise
        message = f"only RNNs run without MIOpen or PyTorch, and neither can start here ({error})"
        hint = "install ROCm's MIOpen for an AMD GPU, or PyTorch with: pip install 'pymiopen[torch]'"
        raise BackendUnavailableError(message, hint=hint) from None


def first_usable(names: Sequence[str], device: int) -> Backend:
    """It warns of a back end that is installed but broken, and raises the last one's error if none starts."""
    told = set()  # cuda and cudnn often fail for one reason
    for candidate in names[:-1]:
        try:
            return _open(candidate, device)
        except BackendUnavailableError as error:
            reason = f"{error}; {error.hint}" if error.hint else str(error)
            if error.broken and reason not in told:
                told.add(reason)
                warnings.warn(f"passing over the {candidate} back end: {reason}", RuntimeWarning, stacklevel=3)
    return _open(names[-1], device)


def environment(backend: Backend) -> dict[str, str]:
    """What the back end says of itself, and the variables that steer MIOpen."""
    settings = {name: value for name, value in sorted(os.environ.items()) if name.startswith("MIOPEN_")}
    return backend.environment() | settings


def plan(backend: Backend, problem: P) -> Plan[P]:
    """Prepare a problem, with the command log if MIOPEN_ENABLE_LOGGING_CMD asks for it."""
    prepared = backend.implementation(problem.operation).plan(problem)
    return LoggedPlan(prepared) if logging_enabled() and not backend.logs_commands else prepared
