"""MIOpen's status codes as exceptions."""

from pymiopen import _capi
from pymiopen.errors import DeviceError, OutOfMemoryError, UnsupportedError


class MIOpenError(DeviceError):
    """A MIOpen function returned a status other than success."""

    def __init__(self, function: str, status: int) -> None:
        super().__init__(function, status)
        self.function = function
        self.status = status
        self.cause = f"{function}: {status}"

    def __str__(self) -> str:
        name = _STATUS_NAMES.get(self.status, f"status {self.status}")
        return f"{self.function} failed with {name}; MIOpen gives its reason on stderr"


class BadParmError(MIOpenError, ValueError):
    """miopenStatusBadParm or miopenStatusInvalidValue."""


class AllocFailedError(MIOpenError, OutOfMemoryError):
    """miopenStatusAllocFailed."""


class NotSupportedError(MIOpenError, UnsupportedError):
    """miopenStatusNotImplemented or miopenStatusUnsupportedOp."""


_STATUS_NAMES = {
    value: name for name, value in vars(_capi).items() if name.startswith("miopenStatus") and isinstance(value, int)
}
_CLASSES = {
    _capi.miopenStatusBadParm: BadParmError,
    _capi.miopenStatusInvalidValue: BadParmError,
    _capi.miopenStatusAllocFailed: AllocFailedError,
    _capi.miopenStatusNotImplemented: NotSupportedError,
    _capi.miopenStatusUnsupportedOp: NotSupportedError,
}


def check(function: str, status: int) -> None:
    if status:
        raise _CLASSES.get(status, MIOpenError)(function, status)
