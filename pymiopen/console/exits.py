"""Warnings, errors and exit statuses."""

import errno
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import click

from pymiopen.errors import BackendUnavailableError, PymiopenError, UnsupportedError
from pymiopen.results.text import printable

FAILED = 1
BAD_INPUT = 2
UNAVAILABLE = 3
INTERRUPTED = 130

ERASE_LINE = "\r\x1b[K"
_OUT_OF_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def tell(message: object) -> None:
    """A line on stderr."""
    erase = ERASE_LINE if sys.stderr.isatty() else ""  # progress may be on the line
    click.echo(f"{erase}{printable(str(message))}", err=True)


def warn(message: object, *_: object) -> None:
    tell(f"warning: {message}")


def fail(message: object, status: int) -> NoReturn:
    click.echo(f"error: {printable(' '.join(str(message).split()))}", err=True)
    sys.exit(status)


def _discard_unwritten_output() -> None:
    """If stdout is broken, redirect it to /dev/null so that the flush at exit cannot fail."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def one_line_messages() -> Iterator[None]:
    """Turns each warning into one line, and every expected failure into one line and its exit status."""
    if sys.stdout is None:
        fail("standard output is closed, so there is nowhere to put the results", BAD_INPUT)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = warn  # type: ignore[assignment]
            yield
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(BAD_INPUT)
    except click.ClickException as error:
        fail(error.format_message(), BAD_INPUT)
    except click.Abort:
        fail("interrupted", INTERRUPTED)
    except BackendUnavailableError as error:
        message = f"{error}; {error.hint}" if error.hint else error
        fail(f"{message} (see `pymiopen info`)", UNAVAILABLE)
    except UnsupportedError as error:
        fail(error, UNAVAILABLE)
    except (PymiopenError, MemoryError) as error:
        fail(str(error) or "out of memory", FAILED)
    except OSError as error:
        _discard_unwritten_output()
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
        fail(cause, FAILED if error.errno in _OUT_OF_ROOM else BAD_INPUT)
    except ValueError as error:
        fail(error, BAD_INPUT)
