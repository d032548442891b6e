"""What `pymiopen info` reports: each back end, or why it cannot start."""

from contextlib import closing
from typing import Any

from pymiopen import backends
from pymiopen._version import __version__
from pymiopen.driver.run import environment
from pymiopen.driver.worker import Worker
from pymiopen.errors import BackendUnavailableError, PymiopenError
from pymiopen.libraries.miopen import load_library, other_copies
from pymiopen.ops.catalog import operations, parse
from pymiopen.results.record import Status
from pymiopen.results.text import failure_lines, reproducer

_SELF_TEST_SECONDS = 300  # a first call may compile kernels


def _self_test(name: str) -> dict[str, Any]:
    """In a child process, so that a crash is a finding."""
    commands = [parse(text) for operation in operations() for text in operation.self_test]
    with closing(Worker(name, device=0, seed=0, timeout=_SELF_TEST_SECONDS)) as worker:
        records = [worker.run(command) for command in commands]
    failures = [
        failure_lines(record, reproducer(record, device=0, iterations=1))
        for record in records
        if record.status is not Status.OK
    ]
    return {"passed": len(records) - len(failures), "failures": failures}


def _describe(name: str, check: bool) -> dict[str, Any]:
    try:
        backend = backends.open_backend(name)
        found = {"available": True, "device": backend.device.name, "environment": environment(backend)}
        if name == "miopen":
            found["also_installed"] = other_copies(load_library())
        return found | (_self_test(name) if check else {})
    except BackendUnavailableError as error:
        return {"available": False, "reason": str(error), "tried": list(error.tried), "install": error.hint}
    except (PymiopenError, ValueError) as error:
        return {"available": False, "reason": str(error), "tried": [], "install": ""}


def info(check: bool = False) -> dict[str, Any]:
    described = {name: _describe(name, check) for name in backends.NAMES}
    default = backends.requested_name()
    if default == "auto":
        default = next((name for name in backends.AUTO if described[name]["available"]), "none")
    return {"pymiopen": __version__, "default": default, "backends": described}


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
    for name, entry in report["backends"].items():
        lines.append("")
        lines += _available_lines(name, entry) if entry["available"] else _unavailable_lines(name, entry)
    return "\n".join(lines)
