"""The child process of a Worker. It says which back end it opened, and then answers each request.

An answer is a record. Before it may come a warning, the same record without its verdict, and reports of progress.
"""

import contextlib
import ctypes
import dataclasses
import json
import os
import signal
import sys
import warnings
from pathlib import Path
from typing import Any

from pymiopen import backends
from pymiopen.driver.progress import throttled
from pymiopen.driver.run import environment, measure
from pymiopen.errors import BackendUnavailableError
from pymiopen.ops.catalog import parse
from pymiopen.results.text import shortened

_PR_SET_PDEATHSIG = 1
_PROGRESS_SECONDS = 0.5


def _tie_to(parent: int) -> None:
    """Die with the parent, even in a hang, and be the first to go when memory runs out."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
    if os.getppid() != parent:  # it died before that took effect
        sys.exit()


def _hello(name: str, device: int, operation: str) -> dict[str, Any]:
    hello: dict[str, Any]
    with warnings.catch_warnings(record=True) as caught:
        try:
            backend = backends.open_backend(name, device, operation)
            hello = {"backend": backend.name, "device": backend.device.name, "environment": environment(backend)}
        except BackendUnavailableError as error:
            hello = {"unavailable": str(error), "hint": error.hint}
        except ValueError as error:
            hello = {"bad_setting": str(error)}
    return hello | {"warnings": [str(warning.message) for warning in caught]}


def serve(name: str, device: str, operation: str, parent: str) -> None:
    _tie_to(int(parent))
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what the libraries print must not get into the replies
    hello = _hello(name, int(device), operation)

    def send(**message: object) -> None:
        print(json.dumps(message), file=replies)

    send(**hello)
    warnings.simplefilter("ignore")  # the parent has given them already
    for line in sys.stdin:
        request = json.loads(line)
        command = parse(request["command"])
        command = dataclasses.replace(command, verify=request["verify"], iterations=request["iterations"])
        measurement = measure(command, hello["backend"], int(device), request["seed"], {})
        if measurement.caveat:
            send(warning=f"{shortened(measurement.record.command)}: {measurement.caveat}")
        if measurement.awaits_verdict:
            send(timed=measurement.record.to_json())
            measurement.verify(throttled(lambda task, share: send(progress=[task, share]), _PROGRESS_SECONDS))
        send(record=measurement.record.to_json())
        del measurement  # or its arrays would still be there during the next command
