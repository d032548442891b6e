"""What a diagnosis found. Text from a log or a library is stored without private names."""

import enum
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pymiopen.logs.scan import Log
from pymiopen.results.record import Status
from pymiopen.results.report import Report

TRYING_WAYS_ROUND = "trying ways round"


class Remedy(NamedTuple):
    """A change with which the failing command was run, and was right."""

    advice: str  # in Markdown
    line: str  # that runs it so


@dataclass
class Fault:
    """One way in which a family's commands fail. The fields from `tries` on are filled in as far as time allows."""

    family: str  # with the sizes that fail
    commands: int
    command: str  # the smallest of them
    line: str  # that runs it
    status: Status
    message: str
    known: list[str] = field(default_factory=list)  # the known faults that the command meets
    is_captured: bool = False  # whether it was found with a captured call's data
    tries: int = 0  # further runs, each in a new process
    repeats: int = 0  # how many of those failed in the same way
    remedies: list[Remedy] = field(default_factory=list)
    no_help: list[str] = field(default_factory=list)  # the advice of the changes with which it still failed
    solvers: list[str] = field(default_factory=list)  # each with its status
    smallest: str = ""  # the smallest command that fails like it
    smallest_line: str = ""
    smallest_message: str = ""
    case_file: str = ""  # in the report's folder, with the arrays of the smallest command
    on_torch: str = ""  # a sentence, if PyTorch's result tells something
    unfinished: list[str] = field(default_factory=list)  # the steps for which the budget had no time


class Cause(enum.IntEnum):
    """What a captured call shows. The most telling come first."""

    LIBRARY = enum.auto()  # its recorded outputs are wrong
    OVERFLOW = enum.auto()  # the right result does not fit the type
    NEAR_OVERFLOW = enum.auto()  # it fits, but so narrowly that a right library may overflow on the way
    INPUT = enum.auto()  # an input is not finite in the type of the computation
    UNKNOWN = enum.auto()
    RIGHT = enum.auto()


@dataclass
class CaseFinding:
    name: str
    command: str
    device: str  # on which it was recorded
    cause: Cause
    detail: str
    can_run: bool = False  # whether its files could be read
    replayed: str = ""  # the status of a run here on the same data


class Speedup(NamedTuple):
    """For the command with the most time in a slow family."""

    family: str
    share: float
    command: str
    chosen: str
    chosen_ms: float
    is_naive: bool
    faster: str = ""  # a solver that is right and much faster; empty if there is none
    faster_ms: float = 0.0
    advice: str = ""  # a setting with which MIOpen chose it


class Risk(NamedTuple):
    """A known fault that some of the commands meet."""

    text: str
    commands: int
    example: str


class Share(NamedTuple):
    family: str
    share: str
    calls: int
    note: str  # its status, or its work


@dataclass
class Diagnosis:
    """`text` is the content of report.md, and `verdict` its first lines."""

    folder: Path
    subject: str  # the program or the logs
    log: Log
    program_end: str = ""  # how the program ended, unless that was well
    last_command: str | None = None  # before that end
    replay: Report | None = None  # None if no back end could start
    where: str = ""  # a sentence on what was tested
    machine: dict[str, str] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    cases: list[CaseFinding] = field(default_factory=list)
    speedups: list[Speedup] = field(default_factory=list)
    risks: list[Risk] = field(default_factory=list)
    shares: list[Share] = field(default_factory=list)
    plot: str = ""  # its file's name
    unchecked: list[str] = field(default_factory=list)  # in Markdown
    earlier_report: str = ""  # the path within the folder of one that found a fault, and that this one replaces
    verdict: list[str] = field(default_factory=list)
    text: str = ""

    @property
    def path(self) -> Path:
        return self.folder / "report.md"

    @property
    def found_fault(self) -> bool:
        """In the log, in a captured call or in the replay. A true overflow is no fault, nor is a slow solver."""
        return bool(self.faults or self.log.errors) or any(case.cause is Cause.LIBRARY for case in self.cases)
