"""A child process that runs one function of this package, and its pipes."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

KILL_SECONDS = 10
_PR_SET_PDEATHSIG = 1
_EXIT_SECONDS = 5  # from closing its pipes to its end
# The child gets our sys.path, so that it imports this same copy of pymiopen.
_BOOTSTRAP = "import sys; sys.path[:] = {path!r}; from {module} import serve; serve(*sys.argv[1:])"


class Process:
    """It calls `serve` of the module with this process's id and the arguments."""

    def __init__(
        self, module: str, arguments: Sequence[str], environment: Mapping[str, str], stderr: IO[bytes] | None = None
    ) -> None:
        code = _BOOTSTRAP.format(path=list(map(str, sys.path)), module=module)
        self._popen = subprocess.Popen(
            [sys.executable, "-c", code, str(os.getpid()), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env=environment,
            start_new_session=True,  # so that Ctrl-C reaches only us, and a kill reaches the child's compilers
        )
        assert self._popen.stdin is not None and self._popen.stdout is not None
        self.requests = self._popen.stdin
        self.replies = self._popen.stdout

    @property
    def is_alive(self) -> bool:
        return self._popen.poll() is None

    def exit_code(self) -> int:
        """Of a child that has closed its pipes. A negative one is a signal."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(_EXIT_SECONDS)
        return self._popen.returncode or 0

    def kill(self, patience: float = KILL_SECONDS) -> None:
        """It waits at most `patience` seconds for the end, since a process stuck in a GPU driver cannot die."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._popen.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(patience)
        with contextlib.suppress(BrokenPipeError):  # a request may still be in the buffer
            self.requests.close()
        self.replies.close()


def death_text(code: int) -> str:
    if code >= 0:
        return f"the process exited with status {code}"
    text = f"the process died of signal {-code} ({signal.strsignal(-code)})"
    if code == -signal.SIGKILL:
        text += ", which usually means that memory ran out"
    return text


def tie_to(parent: int) -> None:
    """For the child: die with the parent, even in a hang, and be the first to go when memory runs out."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
    if os.getppid() != parent:  # it died before that took effect
        sys.exit()
