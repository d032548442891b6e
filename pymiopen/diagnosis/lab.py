"""The back end on which a diagnosis runs its commands, and what the report says of it."""

import contextlib
import dataclasses
import os
import platform
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pymiopen.diagnosis.markdown import code
from pymiopen.diagnosis.privacy import Scrubber
from pymiopen.diagnosis.program import ProgramRun
from pymiopen.driver.run import versions
from pymiopen.driver.worker import Worker
from pymiopen.errors import BackendUnavailableError
from pymiopen.ops.base import Command
from pymiopen.ops.catalog import parse
from pymiopen.results.record import Record
from pymiopen.results.text import reproducer

_RIG_DEVICE = "host CPU"  # the name that the project's host rig gives its device
# Variables that steer the GPU's libraries. No other is reported.
_SWITCH = re.compile(r"(?:MIOPEN|PYTORCH_MIOPEN|ROCBLAS|HIPBLASLT)_\w+|HSA_OVERRIDE_GFX_VERSION|HSA_XNACK", re.ASCII)
_SWITCH_VALUE = re.compile(r"[\w.,;<>+-]*", re.ASCII)
# These would break our own Python, or fill the replay's messages with logging.
_NOT_FROM_THE_PROGRAM = re.compile(r"PYTHON\w*|MIOPEN_ENABLE_LOGGING\w*|PYMIOPEN_\w+")


@contextmanager
def _variables(changes: Mapping[str, str]) -> Iterator[None]:
    """For the child processes, which do all that needs a device."""
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@dataclass(frozen=True)
class Lab:
    backend: str
    device: int
    seed: int
    timeout: float
    device_name: str
    environment: dict[str, str]
    hardware: dict[str, str]

    def run(self, command: Command, deadline: float, load: Path | None = None, patience: float = 1) -> Record:
        """In a new process, so that no earlier fault gets the blame. Raises TimeoutError at the deadline."""
        with closing(Worker(self.backend, self.device, self.seed, patience * self.timeout)) as worker, quiet():
            return worker.run(command, load, deadline=deadline)

    def line(self, record: Record) -> str:
        """That runs the record's command again."""
        return reproducer(record, self.device, None)

    def as_made_here(self, record: Record) -> Record | None:
        """An earlier record with this environment. None if it is from another back end, device or seed."""
        if (record.backend, record.device, record.seed) != (self.backend, self.device_name, self.seed):
            return None
        settings = parse(record.command).settings if " --set " in record.command else ()
        return dataclasses.replace(record, environment=self.environment | dict(settings))


@contextmanager
def quiet() -> Iterator[None]:
    """The report says what these warnings would."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def _started(backend: str, device: int, seed: int, timeout: float, deadline: float) -> Lab:
    with closing(Worker(backend, device, seed, timeout)) as worker:
        if not worker.start(deadline=deadline):
            raise BackendUnavailableError("the budget ended before the back end had started")
        return Lab(worker.backend, device, seed, timeout, worker.device_name, worker.environment, worker.hardware)


def open_lab(
    stack: ExitStack, program: ProgramRun | None, backend: str, device: int, seed: int, timeout: float, deadline: float
) -> tuple[Lab, str]:
    """The lab, and a sentence on whether it has the program's own MIOpen. The stack restores our variables."""
    if backend != "miopen":
        return _started(backend, device, seed, timeout, deadline), "It says nothing about MIOpen on your GPU."
    if program is None:
        doubt = "A log does not say which MIOpen wrote it, so that may have been another."
    elif program.library is None:
        doubt = "**The program's own MIOpen was not tested**: it was not seen to load one."
    else:
        theirs = {
            name: value for name, value in program.environment.items() if not _NOT_FROM_THE_PROGRAM.fullmatch(name)
        }
        with ExitStack() as changed:
            changed.enter_context(_variables(theirs | {"PYMIOPEN_LIBRARY": program.library}))
            try:
                lab = _started(backend, device, seed, timeout, deadline)
            except BackendUnavailableError as error:
                reason = code(Scrubber()(str(error).partition("\n")[0]))
                doubt = f"**The program's own MIOpen was not tested**, since it does not start here: {reason}."
            else:
                stack.push(changed.pop_all())
                return lab, "That is the library which the program loaded."
    return _started(backend, device, seed, timeout, deadline), doubt


def where_text(lab: Lab) -> str:
    if lab.backend != "miopen":
        return f"Replayed on the {lab.backend} back end, on {code(lab.device_name)}. **Your AMD GPU was not tested.**"
    release = f"MIOpen {lab.environment['miopen']}"
    if lab.device_name == _RIG_DEVICE:
        return f"Replayed on the real {release}, running on the CPU through the host rig, and not on an AMD GPU."
    return f"Replayed on {release}, on {code(lab.device_name)} ({code(lab.hardware['architecture'])})."


def _system() -> str:
    name = platform.system()
    with contextlib.suppress(OSError):
        name = platform.freedesktop_os_release().get("PRETTY_NAME", name)
    return f"{name}, kernel {platform.release()}, {platform.machine()}"


def machine(lab: Lab | None, scrub: Scrubber) -> dict[str, str]:
    """The device, its driver, the libraries and the switches."""
    facts = {"device": lab.device_name, **lab.hardware} if lab else {}
    libraries = lab.environment if lab else versions()
    facts |= {name: scrub(value) for name, value in libraries.items() if not name.startswith("MIOPEN_")}
    facts.pop("miopen_found_by", None)
    facts["system"] = scrub(_system())
    for name, value in sorted(os.environ.items()):
        if _SWITCH.fullmatch(name):
            facts[name] = scrub(value) if _SWITCH_VALUE.fullmatch(value) else "(set, but not shown)"
    return facts
