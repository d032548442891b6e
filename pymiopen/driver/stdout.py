"""Keeping what native libraries print out of our results."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pymiopen.backends.logged import logging_enabled


@contextmanager
def native_stdout_diverted() -> Iterator[None]:
    """Send the process's stdout to stderr. With the command log on, discard it: MIOpen logs each line to both."""
    sys.stdout.flush()
    saved = os.dup(1)
    elsewhere = os.open(os.devnull, os.O_WRONLY) if logging_enabled() else os.dup(2)
    os.dup2(elsewhere, 1)
    try:
        yield
    finally:
        ctypes.CDLL(None).fflush(None)  # or what C has buffered would reach the real stdout later
        os.dup2(saved, 1)
        os.close(saved)
        os.close(elsewhere)
