"""Running commands in a child process, so that a crash or a hang costs one command and not the replay.

Each side writes one JSON value a line. `child.py` has the other side.
"""

import json
import math
import os
import select
import signal
import tempfile
import time
import warnings
from collections.abc import Iterable
from typing import Any

from pymiopen import backends
from pymiopen.driver.process import KILL_SECONDS, Process, death_text
from pymiopen.driver.progress import Progress, no_progress
from pymiopen.driver.run import blank_record, crashed, without_verdict
from pymiopen.errors import BackendUnavailableError
from pymiopen.ops.base import Command
from pymiopen.ops.catalog import canonical
from pymiopen.ops.settings import Settings
from pymiopen.results.record import Record, Status
from pymiopen.support.checks import checked_int, checked_seed
from pymiopen.support.types import FilePath

_LEAST_START_SECONDS = 120
_LONGEST_POLL_SECONDS = 60  # poll() takes a C int of milliseconds, and the timeout may be infinite
_KILL_SECONDS_WHEN_LATE = 0.2
_STDERR_BYTES = 4000
_STDERR_LINES = 10


class _Child(Process):
    """It talks in lines of JSON, and its stderr goes to a temporary file."""

    def __init__(self, backend: str, device: int, operation: str, settings: Settings) -> None:
        self.settings = settings
        self.is_ready = False  # whether it has opened its back end
        self._stderr = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (closed by `kill`)
        self._unread = b""
        # The command log would slow every pass, and push the cause of a crash out of the end of stderr.
        inherited = {name: value for name, value in os.environ.items() if name != "MIOPEN_ENABLE_LOGGING_CMD"}
        arguments = [backend, str(device), operation]
        super().__init__("pymiopen.driver.child", arguments, inherited | dict(settings), self._stderr)
        os.set_blocking(self.replies.fileno(), False)

    def send(self, request: object) -> None:
        self._stderr.truncate(0)
        self.requests.write(json.dumps(request).encode() + b"\n")
        self.requests.flush()

    def receive(self) -> Any:
        """One message, or None if none has come yet. Raises EOFError if the child has died."""
        while b"\n" not in self._unread:
            try:
                piece = os.read(self.replies.fileno(), 1 << 16)
            except BlockingIOError:
                return None
            if not piece:
                raise EOFError
            self._unread += piece
        line, _, self._unread = self._unread.partition(b"\n")
        return json.loads(line)

    def stderr_tail(self) -> str:
        """The last lines since the last request, each after a line break."""
        file = self._stderr.fileno()
        start = max(os.fstat(file).st_size - _STDERR_BYTES, 0)
        text = os.pread(file, _STDERR_BYTES, start).decode(errors="replace")
        return "".join(f"\n{line}" for line in text.strip().splitlines()[-_STDERR_LINES:])

    def kill(self, patience: float = KILL_SECONDS) -> None:
        super().kill(patience)
        self._stderr.close()


class Worker:
    """The parent's side. The child is started when needed, and again after a failure or for other settings.

    `run` waits for a command's record. To keep several workers busy, use `begin`, `wait_for_any` and `step`.
    """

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
        self.environment: dict[str, str] = {}  # of the latest child that started
        self.device_name = ""
        self.hardware: dict[str, str] = {}  # what else the back end says of its device
        self.device_count = 1  # of the back end
        self.blas_threads: int | None = None  # a limit, for a worker that shares the host with others
        self.timed: Record | None = None  # of the command that is being verified
        self.sent_at: float | None = None  # when the child got the command that it is working on
        self._on_progress = on_progress
        self._operation = operation
        self._timeout = timeout
        self._device = checked_int("device", device, 0)
        self._seed = checked_seed(seed)
        self._child: _Child | None = None
        self._command: Command | None = None
        self._files: dict[str, str | None] = {}  # that go with the command
        self._due = math.inf  # when the child has taken too long to start, or to time its command

    def launch(self, settings: Settings = ()) -> None:
        """Like `start`, but it does not wait."""
        # A child that died between commands is not the next one's fault.
        if self._child and (self._child.settings != settings or (self._child.is_ready and not self._child.is_alive)):
            self.close()
        if self._child is None:
            self._child = _Child(self.backend, self._device, self._operation, settings)
            self._due = time.monotonic() + max(self._timeout, _LEAST_START_SECONDS)

    def start(self, settings: Settings = (), deadline: float = math.inf) -> bool:
        """Afterwards `backend` is a real name, never "auto", and `environment` is filled. False if it is too late."""
        self.launch(settings)
        while not self._has_started():
            if time.monotonic() >= deadline:
                return False
            wait_for_any([self], deadline)
        return True

    def _has_started(self) -> bool:
        child = self._child
        assert child is not None
        if child.is_ready:
            return True
        try:
            hello = child.receive()
        except EOFError:
            raise self._no_start(child, death_text(child.exit_code())) from None
        if hello is None:
            if time.monotonic() >= self._due:
                raise self._no_start(child, f"no result within {max(self._timeout, _LEAST_START_SECONDS):g} s")
            return False
        for warning in hello["warnings"]:
            warnings.warn(warning, RuntimeWarning, stacklevel=3)
        if "backend" not in hello:
            self.close()
            if "bad_setting" in hello:
                raise ValueError(hello["bad_setting"])
            raise BackendUnavailableError(hello["unavailable"], hint=hello["hint"])
        self.backend = hello["backend"]
        self.environment = hello["environment"]
        self.device_name = hello["device"]
        self.hardware = hello["hardware"]
        self.device_count = hello["devices"]
        self._due = math.inf
        child.is_ready = True
        return True

    def _no_start(self, child: _Child, cause: str) -> BackendUnavailableError:
        message = f"the back end did not start: {cause}{child.stderr_tail()}"
        self.close()
        return BackendUnavailableError(message)

    def begin(self, command: Command, load: FilePath | None = None, save: FilePath | None = None) -> None:
        """The files are those of `--load` and `--save`. The first must suit the command."""
        self.launch(command.settings)
        self._files = {"load": os.fspath(load) if load else None, "save": os.fspath(save) if save else None}
        self._command = command

    def _send(self, child: _Child, command: Command) -> None:
        self.sent_at = time.monotonic()
        self._due = self.sent_at + self._timeout
        child.send(
            {
                "command": canonical(command.problem, command.settings),
                "verify": command.verify,
                "iterations": command.iterations,
                "seed": self._seed,
                "blas_threads": self.blas_threads,
                **self._files,
            }
        )

    def _answer(self, child: _Child) -> Record | None:
        """The timeout is for the back end, so it ends once the command has been timed."""
        while (message := child.receive()) is not None:
            self._due = math.inf
            if "record" in message:
                return Record.from_json(message["record"])
            if "timed" in message:
                self.timed = Record.from_json(message["timed"])
            elif "warning" in message:
                warnings.warn(message["warning"], RuntimeWarning, stacklevel=1)
            else:
                self._on_progress(*message["progress"])
        return None

    def _blank_record(self, command: Command) -> Record:
        return blank_record(command, self.backend, self.device_name, self._seed, self.environment)

    def _outcome(self, child: _Child, command: Command) -> Record | None:
        try:
            if self.sent_at is None:
                self._send(child, command)
            record = self._answer(child)
        except (EOFError, BrokenPipeError):
            code = child.exit_code()
            if self.timed is not None:
                return without_verdict(self.timed, death_text(code), out_of_memory=code == -signal.SIGKILL)
            return crashed(self._blank_record(command), code)
        if record is None and time.monotonic() >= self._due:
            record = self._blank_record(command)
            record.status = Status.TIMEOUT
            record.message = f"no result within {self._timeout:g} s"
            record.timeout_s = self._timeout
        return record

    def step(self) -> Record | None:
        """Carry on with the command from `begin`, without waiting. Returns its record once there is one."""
        child, command = self._child, self._command
        assert child is not None and command is not None
        if not self._has_started():
            return None
        record = self._outcome(child, command)
        if record is None:
            return None
        self._forget_command()
        if record.status in (Status.ERROR, Status.CRASH, Status.TIMEOUT):
            record.message += child.stderr_tail()
            self.close()  # after an error too, since a GPU's error can stick to its process
        return record

    def watch(self, poll: "select.poll") -> float:
        """Add the child's replies to the poll. Returns the time at which `step` is due even without one."""
        assert self._child is not None
        poll.register(self._child.replies, select.POLLIN)
        has_command_to_send = self._child.is_ready and self.sent_at is None
        return 0 if has_command_to_send else self._due

    def run(
        self, command: Command, load: FilePath | None = None, save: FilePath | None = None, deadline: float = math.inf
    ) -> Record:
        """Raises TimeoutError if `time.monotonic()` passes the deadline first."""
        self.begin(command, load, save)
        while (record := self.step()) is None:
            if time.monotonic() >= deadline:
                self.close(_KILL_SECONDS_WHEN_LATE)
                raise TimeoutError("the deadline has passed")
            wait_for_any([self], deadline)
        return record

    def _forget_command(self) -> None:
        self._command = None
        self.timed = None
        self.sent_at = None
        self._due = math.inf

    def close(self, patience: float = KILL_SECONDS) -> None:
        """End the child, and any command that it is working on."""
        child, self._child = self._child, None
        self._forget_command()
        if child is not None:
            child.kill(patience)


def wait_for_any(workers: Iterable[Worker], until: float) -> None:
    """Until one of them may have news for `step`, or that time has come."""
    poll = select.poll()
    for worker in workers:
        until = min(until, worker.watch(poll))
    poll.poll(1000 * min(max(until - time.monotonic(), 0), _LONGEST_POLL_SECONDS))
