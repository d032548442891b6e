"""Pickles of format version 1 look these classes up here."""

from pymiopen.libraries.miopen_status import AllocFailedError, BadParmError, MIOpenError, NotSupportedError

__all__ = ["AllocFailedError", "BadParmError", "MIOpenError", "NotSupportedError"]
