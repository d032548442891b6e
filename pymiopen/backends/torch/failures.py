"""PyTorch's exceptions as ours. It raises a plain RuntimeError for most things, so the text has to tell them apart."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pymiopen.errors import DeviceError, OutOfMemoryError, PymiopenError, UnsupportedError

_OUT_OF_MEMORY = (
    "out of memory",  # any accelerator's allocator
    "can't allocate memory",  # the CPU's allocator
    "not enough memory",  # the same, in other builds
    "bad_alloc",
    "alloc_failed",  # cuDNN and cuBLAS
    "allocation_failed",  # cuDNN 9
    "miopenstatusallocfailed",
    "size calculation overflowed",  # more bytes than 64 bits can count
)
_UNSUPPORTED = (
    "not implemented",  # such as: "avg_pool3d" not implemented for 'Half'
    "not supported",
    "does not support",
    "doesn't support",
    "not_supported",  # cuDNN and cuBLAS
    "unable to find an engine",  # cuDNN has no kernel for it
    "miopenstatusnotimplemented",
    "miopenstatusunsupportedop",
    "could not create a primitive descriptor",  # oneDNN has no kernel for it
    "32bitindexmath",  # a kernel that cannot take 2**31 elements
    "32-bit index math",
)


def _ours(error: Exception) -> PymiopenError:
    first_line = str(error).strip().partition("\n")[0] or type(error).__name__  # the rest is general advice
    words = first_line.lower()
    if isinstance(error, MemoryError) or any(sign in words for sign in _OUT_OF_MEMORY):
        return OutOfMemoryError(f"out of memory in PyTorch: {first_line}")
    if isinstance(error, NotImplementedError | ValueError) or any(sign in words for sign in _UNSUPPORTED):
        return UnsupportedError(f"PyTorch cannot run this: {first_line}")
    failure = DeviceError(f"PyTorch failed: {first_line}")
    failure.cause = "PyTorch: " + re.sub(r"\d+", "N", first_line)
    return failure


@contextmanager
def translated_errors() -> Iterator[None]:
    """For a block that calls PyTorch. It also serves as a decorator."""
    try:
        yield
    except PymiopenError:
        raise
    except (RuntimeError, MemoryError, ValueError, TypeError, IndexError) as error:
        raise _ours(error) from error
