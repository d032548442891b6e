"""What `pymiopen info` reports: each back end, or why it cannot start."""

from collections.abc import Iterable
from contextlib import closing
from typing import Any

from pymiopen import backends
from pymiopen._version import __version__
from pymiopen.driver.run import environment
from pymiopen.driver.worker import Worker
from pymiopen.errors import BackendUnavailableError, PymiopenError
from pymiopen.libraries.miopen import load_library, other_copies
from pymiopen.ops.catalog import ENTRIES, operation, parse
from pymiopen.results.record import Status
from pymiopen.results.text import failure_lines, reproducer

_SELF_TEST_SECONDS = 300  # a first call may compile kernels


def _self_test(name: str, operations: Iterable[str]) -> dict[str, Any]:
    """In a child process, so that a crash is a finding."""
    commands = [parse(text) for each in operations for text in operation(each).self_test]
    with closing(Worker(name, device=0, seed=0, timeout=_SELF_TEST_SECONDS)) as worker:
        records = [worker.run(command) for command in commands]
    failures = [
        failure_lines(record, reproducer(record, device=0, iterations=1))
        for record in records
        if record.status is not Status.OK
    ]
    return {"passed": len(records) - len(failures), "failures": failures}


def _opened(name: str) -> tuple[dict[str, Any], Iterable[str]]:
    """What a back end says of itself, and its operations."""
    if name == "torch":  # in a child, since PyTorch brings GPU libraries that may clash with those loaded here
        with closing(Worker(name, device=0, seed=0, timeout=_SELF_TEST_SECONDS)) as worker:
            worker.start()
        return {"device": worker.device_name, "environment": worker.environment}, [entry.name for entry in ENTRIES]
    backend = backends.open_backend(name)
    found = {"device": backend.device.name, "environment": environment(backend)}
    if name == "miopen":
        found["also_installed"] = other_copies(load_library())
    return found, backend.implementations


def _describe(name: str, check: bool) -> dict[str, Any]:
    try:
        found, operations = _opened(name)
        return {"available": True} | found | (_self_test(name, operations) if check else {})
    except BackendUnavailableError as error:
        return {"available": False, "reason": str(error), "tried": list(error.tried), "install": error.hint}
    except (PymiopenError, ValueError) as error:
        return {"available": False, "reason": str(error), "tried": [], "install": ""}


def _default(described: dict[str, Any], operation: str) -> str:
    if (requested := backends.requested_name()) != "auto":
        return requested
    return next((name for name in backends.candidates(None, operation) if described[name]["available"]), "none")


def info(check: bool = False) -> dict[str, Any]:
    described = {name: _describe(name, check) for name in backends.NAMES}
    defaults = {entry.name: _default(described, entry.name) for entry in ENTRIES}
    return {"pymiopen": __version__, "default": defaults["rnn"], "defaults": defaults, "backends": described}


def _available_lines(name: str, entry: dict[str, Any]) -> list[str]:
    lines = [f"{name}: {entry['device']}"]
    lines += [f"  {key}: {value}" for key, value in entry["environment"].items()]
    lines += [f"  also installed: {path} ({place})" for path, place in entry.get("also_installed", {}).items()]
    if "passed" in entry:
        total = entry["passed"] + len(entry["failures"])
        lines.append(f"  self-test: {entry['passed']} of {total} commands are right")
        lines += [f"    {line}" for failure in entry["failures"] for line in failure]
    return lines


def _unavailable_lines(name: str, entry: dict[str, Any]) -> list[str]:
    lines = [f"{name}: not available: {entry['reason']}"]
    lines += [f"  tried {place}" for place in entry["tried"]]
    if entry["install"]:
        lines.append(f"  to get it: {entry['install']}")
    return lines


def info_text(report: dict[str, Any]) -> str:
    lines = [f"pymiopen {report['pymiopen']}; the default back end here is {report['default']}"]
    if others := {name: backend for name, backend in report["defaults"].items() if backend != report["default"]}:
        lines.append(f"for {', '.join(others)} it is {' or '.join(set(others.values()))}")
    for name, entry in report["backends"].items():
        lines.append("")
        lines += _available_lines(name, entry) if entry["available"] else _unavailable_lines(name, entry)
    return "\n".join(lines)
