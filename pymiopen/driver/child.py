"""The child process of a Worker. It says which back end it opened, and then answers each request.

An answer is a record. Before it may come a warning, the same record without its verdict, and reports of progress.
"""

import dataclasses
import json
import os
import sys
import warnings
from typing import Any

from pymiopen import backends
from pymiopen.driver.process import tie_to
from pymiopen.driver.progress import throttled
from pymiopen.driver.run import environment, measure_here
from pymiopen.errors import BackendUnavailableError
from pymiopen.ops.casefile import load_case, save_recording
from pymiopen.ops.catalog import parse
from pymiopen.results.text import shortened
from pymiopen.support.blas import limit_blas_threads

_PROGRESS_SECONDS = 0.5


def _hello(name: str, device: int, operation: str) -> dict[str, Any]:
    hello: dict[str, Any]
    with warnings.catch_warnings(record=True) as caught:
        try:
            backend = backends.open_backend(name, device, operation)
            hello = {
                "backend": backend.name,
                "device": backend.device.name,
                "hardware": backend.hardware(),
                "devices": backend.device_count,
                "environment": environment(backend),
            }
        except BackendUnavailableError as error:
            hello = {"unavailable": str(error), "hint": error.hint}
        except ValueError as error:
            hello = {"bad_setting": str(error)}
    return hello | {"warnings": [str(warning.message) for warning in caught]}


def serve(parent: str, name: str, device: str, operation: str) -> None:
    tie_to(int(parent))
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what the libraries print must not get into the replies
    hello = _hello(name, int(device), operation)

    def send(**message: object) -> None:
        print(json.dumps(message), file=replies)

    send(**hello)
    warnings.simplefilter("ignore")  # the parent has given them already
    for line in sys.stdin:
        request = json.loads(line)
        if request["blas_threads"]:
            limit_blas_threads(request["blas_threads"])
        command = parse(request["command"])
        command = dataclasses.replace(command, verify=request["verify"], iterations=request["iterations"])
        inputs = load_case(request["load"], command.problem) if request["load"] else {}
        measurement = measure_here(command, hello["backend"], int(device), request["seed"], inputs)
        if measurement.caveat:
            send(warning=f"{shortened(measurement.record.command)}: {measurement.caveat}")
        if measurement.awaits_verdict:
            send(timed=measurement.record.to_json())
            measurement.verify(throttled(lambda task, share: send(progress=[task, share]), _PROGRESS_SECONDS))
        if request["save"] and measurement.inputs:
            try:
                save_recording(request["save"], command.problem, measurement.recording, command.settings)
            except OSError as error:
                send(warning=f"{error.filename} is not written: {error.strerror}")
        send(record=measurement.record.to_json())
        del measurement, inputs  # or its arrays would still be there during the next command
