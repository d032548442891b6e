"""Running commands in a child process, so that a crash or a hang costs one command and not the replay.

Each side writes one JSON value a line. `child.py` has the other side.
"""

import contextlib
import json
import math
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from typing import Any

from pymiopen import backends
from pymiopen.driver.progress import Progress, no_progress
from pymiopen.driver.run import blank_record, without_verdict
from pymiopen.errors import BackendUnavailableError
from pymiopen.ops.base import BaseProblem, Command
from pymiopen.ops.catalog import canonical, operation_of
from pymiopen.results.record import Record, Status
from pymiopen.results.text import shortened
from pymiopen.support.checks import checked_int, checked_seed

_LEAST_START_SECONDS = 120
_LONGEST_POLL_SECONDS = 60  # poll() takes a C int of milliseconds, and the timeout may be infinite
_STDERR_BYTES = 4000
_STDERR_LINES = 10
# The child gets our sys.path, so that it imports this same copy of pymiopen.
_BOOTSTRAP = "import sys; sys.path[:] = sys.argv[5:]; from pymiopen.driver.child import serve; serve(*sys.argv[1:5])"


class _Process:
    """The child, and its pipes."""

    def __init__(self, backend: str, device: int, operation: str) -> None:
        self._stderr = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (closed by `kill`)
        self._popen = subprocess.Popen(
            [sys.executable, "-c", _BOOTSTRAP, backend, str(device), operation, str(os.getpid()), *sys.path],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            # The command log would slow every pass, and push the cause of a crash out of the end of stderr.
            env={name: value for name, value in os.environ.items() if name != "MIOPEN_ENABLE_LOGGING_CMD"},
            start_new_session=True,  # so that Ctrl-C reaches only us, and a kill reaches the child's compilers
        )
        assert self._popen.stdin is not None and self._popen.stdout is not None
        self._requests = self._popen.stdin
        self._replies = self._popen.stdout
        self._unread = b""

    @property
    def is_alive(self) -> bool:
        return self._popen.poll() is None

    def send(self, request: object) -> None:
        self._stderr.truncate(0)
        unsent = json.dumps(request).encode() + b"\n"
        while unsent:
            unsent = unsent[self._requests.write(unsent) :]

    def receive(self, seconds: float) -> Any:
        """One message. Raises TimeoutError, or EOFError if the child has died."""
        deadline = time.monotonic() + seconds
        poll = select.poll()
        poll.register(self._replies, select.POLLIN)
        while b"\n" not in self._unread:
            left = deadline - time.monotonic()
            if left <= 0:
                raise TimeoutError(f"no result within {seconds:g} s")
            if poll.poll(1000 * min(left, _LONGEST_POLL_SECONDS)):
                piece = self._replies.read(1 << 16)
                if not piece:
                    raise EOFError
                self._unread += piece
        line, _, self._unread = self._unread.partition(b"\n")
        return json.loads(line)

    def exit_code(self) -> int:
        """Of a child that has closed its pipes. A negative one is a signal."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(5)
        return self._popen.returncode or 0

    def stderr_tail(self) -> str:
        """The last lines since the last request, each after a line break."""
        file = self._stderr.fileno()
        start = max(os.fstat(file).st_size - _STDERR_BYTES, 0)
        text = os.pread(file, _STDERR_BYTES, start).decode(errors="replace")
        return "".join(f"\n{line}" for line in text.strip().splitlines()[-_STDERR_LINES:])

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._popen.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):  # a process stuck in a GPU driver cannot die
            self._popen.wait(10)
        for file in self._requests, self._replies, self._stderr:
            file.close()


def _death_text(code: int) -> str:
    if code >= 0:
        return f"the process exited with status {code}"
    text = f"the process died of signal {-code} ({signal.strsignal(-code)})"
    if code == -signal.SIGKILL:
        text += ", which usually means that memory ran out"
    return text


class Worker:
    """The parent's side. The child is started when needed, and again after any failure."""

    def __init__(
        self,
        backend: str | None,
        device: int,
        seed: int,
        timeout: float,
        on_progress: Progress = no_progress,
        operation: str = "rnn",
    ) -> None:
        """`operation` decides what "auto" means."""
        if not timeout > 0:
            raise ValueError(f"the timeout must be more than 0 seconds, not {timeout}")
        self.backend = backends.requested_name(backend)
        self.environment: dict[str, str] = {}
        self.timed: Record | None = None  # of the command that is being verified
        self._on_progress = on_progress
        self._operation = operation
        self._timeout = timeout
        self._device = checked_int("device", device, 0)
        self._seed = checked_seed(seed)
        self.device_name = ""
        self._child: _Process | None = None

    def start(self) -> None:
        """Afterwards `backend` is a real name, never "auto", and `environment` is filled."""
        if self._child is not None:
            return
        self._child = child = _Process(self.backend, self._device, self._operation)
        try:
            hello = child.receive(max(self._timeout, _LEAST_START_SECONDS))
        except (EOFError, TimeoutError) as error:
            cause = str(error) if isinstance(error, TimeoutError) else _death_text(child.exit_code())
            message = f"the back end did not start: {cause}{child.stderr_tail()}"
            self.close()
            raise BackendUnavailableError(message) from None
        for warning in hello["warnings"]:
            warnings.warn(warning, RuntimeWarning, stacklevel=2)
        if "backend" not in hello:
            self.close()
            if "bad_setting" in hello:
                raise ValueError(hello["bad_setting"])
            raise BackendUnavailableError(hello["unavailable"], hint=hello["hint"])
        self.backend = hello["backend"]
        self.environment = hello["environment"]
        self.device_name = hello["device"]

    def warn_of_known_faults(self, problem: BaseProblem) -> None:
        self.start()
        for fault in operation_of(problem).known_faults(problem, self.environment):
            warnings.warn(f"{shortened(canonical(problem))}: {fault}", RuntimeWarning, stacklevel=3)

    def _answer(self, child: _Process) -> Record:
        """The timeout is for the back end, so it ends once the command has been timed."""
        message = child.receive(self._timeout)
        while "record" not in message:
            if "timed" in message:
                self.timed = Record.from_json(message["timed"])
            elif "warning" in message:
                warnings.warn(message["warning"], RuntimeWarning, stacklevel=1)
            else:
                self._on_progress(*message["progress"])
            message = child.receive(math.inf)
        return Record.from_json(message["record"])

    def _ask(self, child: _Process, command: Command) -> Record:
        record = blank_record(command, self.backend, self.device_name, self._seed, self.environment)
        try:
            child.send(
                {
                    "command": record.command,
                    "verify": command.verify,
                    "iterations": command.iterations,
                    "seed": self._seed,
                }
            )
            return self._answer(child)
        except TimeoutError as error:
            record.status = Status.TIMEOUT
            record.message = str(error)
            record.timeout_s = self._timeout
        except (EOFError, BrokenPipeError):
            code = child.exit_code()
            if self.timed is not None:
                return without_verdict(self.timed, _death_text(code))
            record.status = Status.CRASH
            record.message = _death_text(code)
            record.cause = f"exit code {code}"
            record.signal = -code if code < 0 else None
        return record

    def run(self, command: Command) -> Record:
        if self._child is not None and not self._child.is_alive:
            self.close()  # it died between commands, which is not this one's fault
        self.start()
        assert self._child is not None
        record = self._ask(self._child, command)
        self.timed = None
        if record.status in (Status.ERROR, Status.CRASH, Status.TIMEOUT):
            record.message += self._child.stderr_tail()
            self.close()  # after an error too, since a GPU's error can stick to its process
        return record

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.kill()


class Workers:
    """The worker for each operation. Operations share one, unless "auto" may mean different back ends for them."""

    def __init__(self, backend: str | None, device: int, seed: int, timeout: float, on_progress: Progress) -> None:
        self._backend = backend
        self._new_worker = partial(Worker, backend, device, seed, timeout, on_progress)
        self._workers: dict[tuple[str, ...], Worker] = {}
        self.of("rnn")  # which checks the arguments, even if nothing runs

    def of(self, operation: str) -> Worker:
        key = backends.candidates(self._backend, operation)
        if key not in self._workers:
            self._workers[key] = self._new_worker(operation)
        return self._workers[key]

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
