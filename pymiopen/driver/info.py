"""What `pymiopen info` reports: each back end, or why it cannot start."""

from typing import Any

from pymiopen import __version__, backends
from pymiopen.errors import BackendUnavailableError


def _describe(name: str) -> dict[str, Any]:
    try:
        backend = backends.open_backend(name)
    except BackendUnavailableError as error:
        return {"available": False, "reason": str(error), "tried": list(error.tried), "install": error.hint}
    return {"available": True, "device": backend.device.name, "environment": backend.environment()}


def info() -> dict[str, Any]:
    described, default = {name: _describe(name) for name in backends.NAMES}, backends.requested_name()
    if default == "auto":
        default = next((name for name in backends.AUTO if described[name]["available"]), "none")
    return {"pymiopen": __version__, "default": default, "backends": described}


def info_text(report: dict[str, Any]) -> str:
    lines = [f"pymiopen {report['pymiopen']}; the default back end here is {report['default']}"]
    for name, entry in report["backends"].items():
        if entry["available"]:
            lines += ["", f"{name}: {entry['device']}", *(f"  {k}: {v}" for k, v in entry["environment"].items())]
        else:
            lines += [
                "",
                f"{name}: not available: {entry['reason']}",
                *(f"  tried {place}" for place in entry["tried"]),
            ]
            lines += [f"  to get it: {entry['install']}"] if entry["install"] else []
    return "\n".join(lines)
