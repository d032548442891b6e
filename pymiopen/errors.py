"""The package's exceptions. A caller's mistake is a built-in one: ValueError, TypeError or IndexError."""

from collections.abc import Sequence


class PymiopenError(RuntimeError):
    """The base of every failure that is not a caller's mistake."""


class BackendUnavailableError(PymiopenError):
    """A back end cannot start on this machine.

    `tried` lists each place searched and what was wrong there, and `hint` says what to install.
    `broken` tells a library that is present but unusable from one that is absent.
    """

    def __init__(self, message: str, *, tried: Sequence[str] = (), hint: str = "", broken: bool = False) -> None:
        super().__init__(message)
        self.tried = tuple(tried)
        self.hint = hint
        self.broken = broken


class UnsupportedError(PymiopenError):
    """The request is valid, but this back end or library release cannot run it."""


class DeviceError(PymiopenError):
    """A native library or device runtime reported a failure."""

    cause = ""  # if known, a label that all failures of this kind share, whatever the sizes involved


class OutOfMemoryError(DeviceError, MemoryError):
    """A device, or the host, has too little memory."""


class ClosedError(ValueError):
    """An object was used after `close()`."""


def failed_call(function: str, status: str, *, out_of_memory: bool = False) -> DeviceError:
    """The error for a native function that returned a bad status."""
    message = f"{function} failed with {status}"
    error = OutOfMemoryError(message) if out_of_memory else DeviceError(message)
    error.cause = f"{function}: {status}"
    return error
