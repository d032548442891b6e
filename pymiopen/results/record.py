"""The result of one command, and its form as one line of JSON."""

import dataclasses
import enum
import json
import math
import re
from dataclasses import dataclass, field
from typing import Any

SCHEMA = 1
VERIFICATION_STOPPED = "verification stopped"  # the `cause` of a record that has timings, but no verdict yet
# Written only where they apply. Earlier releases read records that have them, and wrote none.
_OPTIONAL_FIELDS = (
    "cause", "signal", "timeout_s", "verify", "find_ms", "workspace_bytes", "chosen",
    "iterations", "device_index", "out_of_memory",
)  # fmt: skip
# In the message of a record from before `out_of_memory`: our words, HIP's and CUDA's, MIOpen's and cuBLAS's, a SIGKILL.
_OLD_OUT_OF_MEMORY = re.compile(r"out.?of.?memory|alloc.?failed|memory ran out", re.IGNORECASE)
_PLAIN_TYPES: dict[object, Any] = {
    str: str,
    int: int,
    float: int | float,
    str | None: str | None,
    int | None: int | None,
    float | None: int | float | None,
    bool | None: bool | None,
}


class Status(str, enum.Enum):
    """Each member equals its text, and prints as it."""

    OK = "ok"
    UNVERIFIED = "unverified"
    MISMATCH = "mismatch"
    UNSUPPORTED = "unsupported"
    ERROR = "error"
    CRASH = "crash"
    TIMEOUT = "timeout"

    __str__ = str.__str__
    __repr__ = str.__repr__
    __format__ = str.__format__  # type: ignore[assignment]


@dataclass(frozen=True)
class Timing:
    """One pass. All but `first_ms` cover the calls after the first, and all but `wall_ms` are device time."""

    median_ms: float
    min_ms: float
    first_ms: float
    wall_ms: float
    gflops: float
    calls: int


@dataclass(kw_only=True)
class Record:
    command: str
    count: int = 1
    backend: str
    engine: str = ""
    device: str
    seed: int = 0
    status: Status
    passes: dict[str, Timing] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    tolerance: float  # of the data type
    tolerances: dict[str, float] = field(default_factory=dict)  # for each of `errors`, what rounding can explain
    wrong: list[str] = field(default_factory=list)  # the tensors that failed verification, in the order of the passes
    message: str = ""
    environment: dict[str, str] = field(default_factory=dict)
    cause: str | None = None  # of an error or a crash: a label that failures of one kind share
    signal: int | None = None  # that ended the process
    timeout_s: float | None = None  # the limit that the command ran into
    verify: bool | None = None  # False if verification was turned off
    find_ms: float | None = None  # the wall time of the library's search for a solver, which is in no pass's time
    workspace_bytes: int | None = None
    chosen: bool | None = None  # in a comparison of solvers: whether the library would choose this one
    iterations: int | None = None  # in a replay: its `-i`, if it had one
    device_index: int | None = None  # in a replay: which of the back end's devices ran it
    out_of_memory: bool | None = None  # True if a lack of memory stopped it or its verification, or probably did

    def __post_init__(self) -> None:
        if self.status not in list(Status):
            raise ValueError(f"it has the unknown status {self.status!r}")
        self.status = Status(self.status)

    @property
    def failed(self) -> bool:
        return self.status not in (Status.OK, Status.UNVERIFIED)

    @property
    def call_ms(self) -> float:
        """The device time of one call: its timed passes together. 0 if it never ran."""
        return sum(timing.median_ms for timing in self.passes.values())

    @property
    def total_ms(self) -> float:
        return self.count * self.call_ms

    @property
    def gflops(self) -> float:
        work = sum(timing.gflops * timing.median_ms for timing in self.passes.values())
        return work / self.call_ms if self.call_ms else 0.0

    def to_json(self) -> str:
        fields = {"schema": SCHEMA, **dataclasses.asdict(self)}
        # JSON has no infinity, so the error of a tensor that holds NaN or infinity is written as null.
        fields["errors"] = {name: error if math.isfinite(error) else None for name, error in self.errors.items()}
        for name in _OPTIONAL_FIELDS:
            if fields[name] is None:
                del fields[name]
        return json.dumps(fields, allow_nan=False)

    @classmethod
    def from_json(cls, line: str | bytes) -> "Record":
        """Raises ValueError for anything but a record of a schema that this release knows."""
        try:
            fields: dict[str, Any] = json.loads(line)
            if (schema := fields["schema"]) != SCHEMA:
                raise ValueError(f"it has schema {schema!r}, and this release reads schema {SCHEMA}")
            fields["passes"] = {name: _from_fields(Timing, timing) for name, timing in fields["passes"].items()}
            fields["errors"] = {name: math.inf if e is None else float(e) for name, e in fields["errors"].items()}
            fields["environment"] = {name: str(value) for name, value in fields.get("environment", {}).items()}
            record: Record = _from_fields(cls, fields)
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError, RecursionError):
            raise ValueError("it is not a pymiopen result record") from None
        times = [value for timing in record.passes.values() for value in vars(timing).values()]
        figures = (record.count, record.find_ms or 0, record.workspace_bytes or 0, *times)
        if not all(0 <= figure < 1e100 for figure in figures):
            raise ValueError("a count or a time in it is negative or not finite")
        return record


@dataclass(frozen=True, slots=True)
class NotRun:
    """A command that a replay's budget left without a record."""

    command: str
    count: int
    family: str
    call_ms: float | None = None  # estimated; None if nothing like it was timed
    stopped_after_s: float | None = None  # if it was started, and the budget cut it off before it had timings
    sizes: dict[str, tuple[int, ...]] | None = field(
        default=None, compare=False
    )  # within its family, if they are known

    @property
    def total_ms(self) -> float:
        """Estimated. 0 if there is no estimate."""
        return self.count * (self.call_ms or 0.0)


def _from_fields(cls: Any, values: dict[str, Any]) -> Any:
    """A dataclass from JSON. Unknown fields are skipped, since later releases may add some within a schema."""
    known = {}
    for entry in dataclasses.fields(cls):
        if entry.name in values:
            known[entry.name] = value = values[entry.name]
            if not isinstance(value, _PLAIN_TYPES.get(entry.type, object)):
                raise TypeError(entry.name)
    return cls(**known)


def _with_fields_of_version_2(record: Record) -> Record:
    """Format version 1 gave these facts only in its fixed messages."""
    if any(getattr(record, name) is not None for name in _OPTIONAL_FIELDS):
        return record
    if match := re.match(r"no result within (\d+(?:\.\d+)?(?:e[-+]\d+)?) s", record.message):
        return dataclasses.replace(record, timeout_s=float(match[1]))
    if match := re.match(r"the process died of signal (\d+) ", record.message):
        return dataclasses.replace(record, signal=int(match[1]))
    if record.status == Status.UNVERIFIED and not record.message:
        return dataclasses.replace(record, verify=False)
    return record


def upgraded(record: Record) -> Record:
    """A record of any release, with the fields that resuming needs."""
    record = _with_fields_of_version_2(record)
    if record.failed and record.out_of_memory is None and _OLD_OUT_OF_MEMORY.search(record.message.partition("\n")[0]):
        return dataclasses.replace(record, out_of_memory=True)
    return record
