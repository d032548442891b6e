"""Keeping what native libraries print out of our results."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pymiopen.backends import logging_enabled


@contextmanager
def native_stdout_diverted() -> Iterator[None]:
    """Send the process's stdout to stderr; or, with the command log on, nowhere, as MIOpen writes each line to both."""
    sys.stdout.flush()
    saved, elsewhere = os.dup(1), os.open(os.devnull, os.O_WRONLY) if logging_enabled() else os.dup(2)
    os.dup2(elsewhere, 1)
    try:
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)
        os.close(elsewhere)
