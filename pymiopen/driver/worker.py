"""Running commands in a child process, so that a crash or a hang costs one command and not the replay.

Each side writes one JSON value a line. The child first says which back end it opened, then answers each request with
a record.
"""

import contextlib
import ctypes
import dataclasses
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

from pymiopen import backends
from pymiopen.driver.run import blank_record, environment, run
from pymiopen.errors import BackendUnavailableError
from pymiopen.ops.rnn.command import Command, canonical, parse
from pymiopen.ops.rnn.faults import known_faults
from pymiopen.ops.rnn.problem import Problem, checked_int
from pymiopen.results.record import Record
from pymiopen.results.text import shortened

_LEAST_START_SECONDS = 120
_STDERR_BYTES, _STDERR_LINES = 4000, 10
_PR_SET_PDEATHSIG = 1
_BOOTSTRAP = "import sys; sys.path[:] = sys.argv[4:]; from pymiopen.driver.worker import serve; serve(*sys.argv[1:4])"


def allowed_seconds(record: Record) -> float | None:
    """The limit that a timed-out command ran into."""
    match = re.match(r"no result within (\d+(?:\.\d+)?(?:e[-+]\d+)?) s", record.message)
    return float(match[1]) if match else None


def was_terminated(record: Record) -> bool:
    return record.message.startswith(f"the process died of signal {int(signal.SIGTERM)} ")


class Worker:
    """The parent's side. The child is started when needed, and again after any failure."""

    def __init__(self, backend: str | None, device: int, seed: int, timeout: float) -> None:
        if not timeout > 0:
            raise ValueError(f"the timeout must be more than 0 seconds, not {timeout}")
        self.backend, self._timeout = backends.requested_name(backend), timeout
        self._device, self._seed = checked_int("device", device, 0), checked_int("seed", seed, 0, 2**64 - 1)
        self._child: subprocess.Popen[bytes] | None = None
        self._device_name = ""
        self.environment: dict[str, str] = {}

    def start(self) -> None:
        """Afterwards `backend` is a real name, never "auto", and `environment` is filled."""
        if self._child is not None:
            return
        self._stderr = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (closed with the child)
        self._child = subprocess.Popen(
            [sys.executable, "-c", _BOOTSTRAP, self.backend, str(self._device), str(os.getpid()), *sys.path],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            # The command log would slow every pass, and bury the child's last words.
            env={name: value for name, value in os.environ.items() if name != "MIOPEN_ENABLE_LOGGING_CMD"},
            start_new_session=True,  # so that Ctrl-C reaches only us, and a kill reaches the child's compilers
        )
        try:
            hello = json.loads(self._receive(max(self._timeout, _LEAST_START_SECONDS)))
        except (EOFError, TimeoutError) as error:
            raise BackendUnavailableError(f"the back end did not start: {self._last_words(error)}") from None
        for warning in hello["warnings"]:
            warnings.warn(warning, RuntimeWarning, stacklevel=2)
        if "error" in hello:
            self.close()
            raise (
                ValueError(hello["error"])
                if hello["hint"] is None
                else BackendUnavailableError(hello["error"], hint=hello["hint"])
            )
        self.backend, self._device_name, self.environment = hello["backend"], hello["device"], hello["environment"]

    def warn_of_known_faults(self, problem: Problem) -> None:
        self.start()
        for fault in known_faults(problem, self.environment):
            warnings.warn(f"{shortened(canonical(problem))}: {fault}", RuntimeWarning, stacklevel=3)

    def _receive(self, seconds: float) -> bytes:
        child, line, deadline = self._child, b"", time.monotonic() + seconds
        assert child is not None and child.stdout is not None
        poll = select.poll()
        poll.register(child.stdout, select.POLLIN)
        while not line.endswith(b"\n"):
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"no result within {seconds:g} s")
            if poll.poll(1000 * min(left, 60)):
                if not (piece := child.stdout.read(1 << 16)):
                    raise EOFError
                line += piece
        return line

    def _stderr_tail(self) -> str:
        size = os.fstat(self._stderr.fileno()).st_size
        text = os.pread(self._stderr.fileno(), _STDERR_BYTES, max(size - _STDERR_BYTES, 0)).decode(errors="replace")
        return "".join(f"\n{line}" for line in text.strip().splitlines()[-_STDERR_LINES:])

    def _last_words(self, error: Exception) -> str:
        """End the child, and say what became of it."""
        assert self._child is not None
        cause = str(error)
        if not isinstance(error, TimeoutError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(5)
            code = self._child.returncode or 0
            cause = (
                f"the process died of signal {-code} ({signal.strsignal(-code)})"
                if code < 0
                else f"the process exited with status {code}"
            )
            cause += ", which usually means that memory ran out" * (code == -signal.SIGKILL)
        cause += self._stderr_tail()
        self.close()
        return cause

    def run(self, command: Command) -> Record:
        if self._child is not None and self._child.poll() is not None:
            self.close()  # it died between commands, which is not this one's fault
        self.start()
        assert self._child is not None and self._child.stdin is not None
        self._stderr.truncate(0)
        fields = canonical(command.problem), command.verify, command.iterations, self._seed
        request = json.dumps(fields).encode() + b"\n"
        try:
            while request:
                request = request[self._child.stdin.write(request) :]
            record = Record.from_json(self._receive(self._timeout))
        except (EOFError, BrokenPipeError, TimeoutError) as error:
            record = blank_record(command.problem, self.backend, self._device_name, self._seed, self.environment)
            record.status, record.message = (
                "timeout" if isinstance(error, TimeoutError) else "crash",
                self._last_words(error),
            )
        if record.status == "error":  # a GPU's error can stick to its process
            record.message += self._stderr_tail()
            self.close()
        return record

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):  # a process stuck in a GPU driver cannot die
                child.wait(10)
            for file in child.stdin, child.stdout, self._stderr:
                if file is not None:
                    file.close()


def _tie_to(parent: int) -> None:
    """Die with the parent, even in a hang, and be the first to go when memory runs out."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
    if os.getppid() != parent:
        sys.exit()


def _hello(name: str, device: int) -> dict[str, Any]:
    hello: dict[str, Any]
    with warnings.catch_warnings(record=True) as caught:
        try:
            backend = backends.open_backend(name, device)
            hello = {"backend": backend.name, "device": backend.device.name, "environment": environment(backend)}
        except (BackendUnavailableError, ValueError) as error:
            hello = {"error": str(error), "hint": getattr(error, "hint", None)}
    return hello | {"warnings": [str(warning.message) for warning in caught]}


def serve(name: str, device: str, parent: str) -> None:
    """The child's side."""
    _tie_to(int(parent))
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what the libraries print must not get into the replies
    hello = _hello(name, int(device))
    print(json.dumps(hello), file=replies)
    warnings.simplefilter("ignore")  # the parent has given them already
    for line in sys.stdin:
        text, verify, iterations, seed = json.loads(line)
        command = dataclasses.replace(parse(text), verify=verify, iterations=iterations)
        print(run(command, hello["backend"], int(device), seed).record.to_json(), file=replies)
