"""What `pymiopen info` reports: each back end, or why it cannot start."""

from contextlib import closing
from typing import Any

from pymiopen import __version__, backends
from pymiopen.driver.run import environment
from pymiopen.driver.worker import Worker
from pymiopen.errors import BackendUnavailableError, PymiopenError
from pymiopen.ops.rnn.command import parse
from pymiopen.results.text import failure_lines, reproducer

# Without dropout, whose kernel fails to build on many installs that are otherwise sound.
_SELF_TEST = (
    "rnn -m relu -n 4,3,3,1 -k 5 -l 2 -r 1",
    "rnn -m tanh -n 4 -k 5 -c 1",
    "rnn -m lstm -n 4 -k 33 -l 3",  # MIOpen runs this on several streams
    "rnnfp16 -m gru -n 4,3,3,1 -k 5 -l 2 -r 1",
    "rnn_seq -m lstm -n 4 -k 5 -K 3,5,0,3 -I 2 -l 2 -r 1",
)
_SELF_TEST_SECONDS = 300  # a first call may compile kernels


def _self_test(name: str) -> dict[str, Any]:
    """In a child process, so that a crash is a finding."""
    with closing(Worker(name, 0, 0, _SELF_TEST_SECONDS)) as worker:
        records = [worker.run(parse(f"{command} -W 6 -H 8 -b 1 -i 1")) for command in _SELF_TEST]
    failures = [failure_lines(record, reproducer(record, 0, 1)) for record in records if record.status != "ok"]
    return {"passed": len(records) - len(failures), "failures": failures}


def _describe(name: str, check: bool) -> dict[str, Any]:
    try:
        backend = backends.open_backend(name)
        found = {"available": True, "device": backend.device.name, "environment": environment(backend)}
        return found | (_self_test(name) if check else {})
    except BackendUnavailableError as error:
        return {"available": False, "reason": str(error), "tried": list(error.tried), "install": error.hint}
    except (PymiopenError, ValueError) as error:
        return {"available": False, "reason": str(error), "tried": [], "install": ""}


def info(check: bool = False) -> dict[str, Any]:
    described, default = {name: _describe(name, check) for name in backends.NAMES}, backends.requested_name()
    if default == "auto":
        default = next((name for name in backends.AUTO if described[name]["available"]), "none")
    return {"pymiopen": __version__, "default": default, "backends": described}


def info_text(report: dict[str, Any]) -> str:
    lines = [f"pymiopen {report['pymiopen']}; the default back end here is {report['default']}"]
    for name, entry in report["backends"].items():
        if entry["available"]:
            lines += ["", f"{name}: {entry['device']}", *(f"  {k}: {v}" for k, v in entry["environment"].items())]
            if "passed" in entry:
                lines.append(f"  self-test: {entry['passed']} of {len(_SELF_TEST)} commands are right")
                lines += [f"    {line}" for failure in entry["failures"] for line in failure]
        else:
            lines += [
                "",
                f"{name}: not available: {entry['reason']}",
                *(f"  tried {place}" for place in entry["tried"]),
            ]
            lines += [f"  to get it: {entry['install']}"] if entry["install"] else []
    return "\n".join(lines)
