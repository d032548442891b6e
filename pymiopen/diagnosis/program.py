"""Running the user's program with MIOpen's command log on."""

import contextlib
import io
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psutil

from pymiopen.backends.logged import logging_enabled
from pymiopen.diagnosis.passthrough import Passthrough
from pymiopen.libraries.miopen import loaded_files
from pymiopen.logs.scan import Log, Note, read_logs

OUTPUT_NAME = "output"  # of the program, as a log

_SECONDS_TO_STOP = 20  # after Ctrl-C, in which the program may save its state
_SECONDS_FOR_CHILDREN = 2  # for which they may keep the program's outputs open after its end
_LEAST_POLL_SECONDS = 0.02
_POLLING_SHARE = 0.02  # of the time
_CRASHES = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV)
_SHELL_STATUS_OF_SIGNAL = 128


@dataclass
class ProgramRun:
    log: Log
    lines: int  # of output
    exit_code: int  # a negative one is a signal
    was_interrupted: bool
    last_command: str | None
    library: str | None  # the libMIOpen that it loaded, if that was seen
    environment: dict[str, str]  # with which the process that loaded it was started

    @property
    def crashed(self) -> bool:
        return not self.was_interrupted and -self.exit_code in _CRASHES


class _LibraryWatch:
    """Looks for libMIOpen in the program and its children, until it is found."""

    def __init__(self, process_id: int) -> None:
        self.path: str | None = None
        self.environment: dict[str, str] = {}
        self.due = threading.Event()
        self._process_id = process_id

    def look(self) -> None:
        with contextlib.suppress(psutil.Error):  # a process may end at any moment, or be another user's
            program = psutil.Process(self._process_id)
            for process in program, *program.children(recursive=True):
                if files := loaded_files("libMIOpen", process.pid):
                    self.path = files[0]
                    self.environment = process.environ()
                    return

    def until_end(self, program: subprocess.Popen[bytes]) -> None:
        while self.path is None and program.poll() is None:
            began = time.monotonic()
            self.look()
            spent = time.monotonic() - began
            time.sleep(_LEAST_POLL_SECONDS)
            self.due.wait(spent / _POLLING_SHARE)
            self.due.clear()
        program.wait()


def _gets_our_ctrl_c() -> bool:
    """A terminal sends it to our whole process group."""
    for descriptor in range(3):
        with contextlib.suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False


def _stop(program: subprocess.Popen[bytes], on_step: Callable[[str], None]) -> None:
    """A program that hangs inside MIOpen does not heed Ctrl-C."""
    family = []
    with contextlib.suppress(psutil.Error):
        family = [psutil.Process(program.pid), *psutil.Process(program.pid).children(recursive=True)]
    with contextlib.suppress(KeyboardInterrupt, subprocess.TimeoutExpired):
        with contextlib.suppress(subprocess.TimeoutExpired):
            program.wait(0.5)
            return
        if not _gets_our_ctrl_c():
            program.send_signal(signal.SIGINT)
        on_step(f"the program has {_SECONDS_TO_STOP} s to stop; Ctrl-C again kills it now")
        program.wait(_SECONDS_TO_STOP)
        return
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()
    with contextlib.suppress(subprocess.TimeoutExpired):  # one that is stuck in the GPU's driver cannot die
        program.wait(_SECONDS_FOR_CHILDREN)


def _start(arguments: Sequence[str]) -> subprocess.Popen[bytes]:
    # Python would hold its output back, since that goes to a pipe.
    environment = {"PYTHONUNBUFFERED": "1", **os.environ, "MIOPEN_ENABLE_LOGGING_CMD": "1"}
    sys.stdout.flush()
    try:
        return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment)
    except OSError as error:
        raise ValueError(f"cannot run {arguments[0]}: {error.strerror}") from None


class _Pipe(io.BufferedReader):
    name = OUTPUT_NAME


def _read(pipe: int, on_note: Callable[[Note], None]) -> Log:
    with _Pipe(io.FileIO(pipe)) as file:
        return read_logs(file, on_note, operations="all")


def _canonical(line: bytes) -> str | None:
    commands = read_logs(io.BytesIO(line + b"\n"), operations="all").commands
    return commands[-1].command if commands else None


def run_program(
    arguments: Sequence[str], on_note: Callable[[Note], None], on_step: Callable[[str], None]
) -> ProgramRun:
    """Its output goes to ours, without the command log. Ctrl-C stops the program, and does not reach the caller."""
    program = _start(arguments)
    assert program.stdout is not None and program.stderr is not None
    watch = _LibraryWatch(program.pid)
    reading_end, writing_end = os.pipe()
    pipes = {program.stdout.fileno(): 1, program.stderr.fileno(): 2}
    passthrough = Passthrough(pipes, os.fdopen(writing_end, "wb"), not logging_enabled(), watch.due.set)
    was_interrupted = False
    with program.stdout, program.stderr, ThreadPoolExecutor(1) as pool:
        reading = pool.submit(_read, reading_end, on_note)
        passthrough.start()
        try:
            watch.until_end(program)
        except KeyboardInterrupt:
            was_interrupted = True
            _stop(program, on_step)
        finally:
            passthrough.join(_SECONDS_FOR_CHILDREN)
            passthrough.must_stop = True
            passthrough.join()
        log = reading.result()
    code = -signal.SIGKILL if program.returncode is None else program.returncode
    if code - _SHELL_STATUS_OF_SIGNAL in _CRASHES:  # a script ran it
        code = _SHELL_STATUS_OF_SIGNAL - code
    last = _canonical(passthrough.last_command)
    return ProgramRun(log, passthrough.lines, code, was_interrupted, last, watch.path, watch.environment)
