"""The back end on which a diagnosis runs its commands, and what the report says of it."""

import contextlib
import dataclasses
import os
import platform
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pymiopen.diagnosis.folder import fingerprint
from pymiopen.diagnosis.markdown import code
from pymiopen.diagnosis.privacy import Scrubber
from pymiopen.diagnosis.program import ProgramRun
from pymiopen.diagnosis.subject import Subject
from pymiopen.driver.run import versions
from pymiopen.driver.worker import Worker
from pymiopen.errors import BackendUnavailableError
from pymiopen.ops.base import Command
from pymiopen.ops.catalog import parse
from pymiopen.ops.settings import refusal_in_log
from pymiopen.results.record import Record
from pymiopen.results.text import reproducer

_ITS_OWN = "That is the library which the program loaded."
_NOT_ITS_OWN = "**The program's own MIOpen was not tested**"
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

    @property
    def setup(self) -> str:
        """The fingerprint of all that a record depends on besides its command."""
        environment = {name: value for name, value in self.environment.items() if name != "miopen_found_by"}
        switches = sorted(item for item in os.environ.items() if _SWITCH.fullmatch(item[0]))
        return fingerprint(
            repr((self.backend, self.device, self.seed, self.device_name, self.hardware, environment, switches))
        )

    def with_private_names(self, record: Record) -> Record:
        """A stored record of this setup, as a replay would make it."""
        settings = parse(record.command).settings if " --set " in record.command else ()
        return dataclasses.replace(record, environment=self.environment | dict(settings))


@contextmanager
def quiet() -> Iterator[None]:
    """The report says what these warnings would."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def plain_switches(variables: Mapping[str, str]) -> dict[str, str]:
    """Those that a later diagnosis may take from a report's folder, which may be somebody else's."""
    return {name: value for name, value in variables.items() if not refusal_in_log(name, value)}


def _started(backend: str, device: int, seed: int, timeout: float, deadline: float) -> Lab:
    with closing(Worker(backend, device, seed, timeout)) as worker:
        if not worker.start(deadline=deadline):
            raise BackendUnavailableError("the budget ended before the back end had started")
        return Lab(worker.backend, device, seed, timeout, worker.device_name, worker.environment, worker.hardware)


def _on_the_programs_library(stack: ExitStack, program: ProgramRun, start: Callable[[], Lab]) -> tuple[Lab, str]:
    if program.library is None:
        return start(), f"{_NOT_ITS_OWN}: it was not seen to load one."
    theirs = {name: value for name, value in program.environment.items() if not _NOT_FROM_THE_PROGRAM.fullmatch(name)}
    with ExitStack() as changed:
        changed.enter_context(_variables(theirs | {"PYMIOPEN_LIBRARY": program.library}))
        try:
            lab = start()
        except BackendUnavailableError as error:
            reason = code(Scrubber()(str(error).partition("\n")[0]))
        else:
            stack.push(changed.pop_all())
            return lab, _ITS_OWN
    return start(), f"{_NOT_ITS_OWN}, since it does not start here: {reason}."


def open_lab(
    stack: ExitStack, subject: Subject, backend: str, device: int, seed: int, timeout: float, deadline: float
) -> tuple[Lab, str]:
    """The lab, and a sentence on whether it has the program's own MIOpen. The stack restores our variables."""
    start = partial(_started, backend, device, seed, timeout, deadline)
    if backend != "miopen":
        return start(), "This says nothing about MIOpen."
    if subject.program:
        return _on_the_programs_library(stack, subject.program, start)
    restored = {name: value for name, value in plain_switches(subject.saved.switches).items() if name not in os.environ}
    stack.enter_context(_variables(restored))
    lab = start()
    if not subject.library:
        return lab, "A log does not say which MIOpen wrote it, so that may have been another."
    if subject.library == fingerprint(lab.environment["miopen_library"]):
        return lab, _ITS_OWN
    return lab, f"{_NOT_ITS_OWN}: it loaded another file, which `PYMIOPEN_LIBRARY` can name."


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
    if lab and lab.device_name == _RIG_DEVICE:
        facts["architecture"] += ", as the host rig pretends"
    libraries = lab.environment if lab else versions()
    facts |= {name: scrub(value) for name, value in libraries.items() if not name.startswith("MIOPEN_")}
    facts.pop("miopen_found_by", None)
    facts["system"] = scrub(_system())
    for name, value in sorted(os.environ.items()):
        if _SWITCH.fullmatch(name):
            facts[name] = scrub(value) if _SWITCH_VALUE.fullmatch(value) else "(set, but not shown)"
    return facts
