"""The result of one command, and its form as one line of JSON."""

import dataclasses
import json
import math
from dataclasses import dataclass, field
from typing import Any

SCHEMA = 1
STATUSES = ("ok", "unverified", "mismatch", "unsupported", "error", "crash", "timeout")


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
    status: str
    passes: dict[str, Timing] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    tolerance: float  # of the data type
    tolerances: dict[str, float] = field(default_factory=dict)  # of each tensor in `errors`
    wrong: list[str] = field(default_factory=list)  # the tensors that failed verification, in the order of the passes
    message: str = ""
    environment: dict[str, str] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return self.status not in ("ok", "unverified")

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
        """JSON has no infinity, so the error of a tensor that holds NaN or infinity is written as null."""
        errors = {name: error if math.isfinite(error) else None for name, error in self.errors.items()}
        return json.dumps({"schema": SCHEMA, **dataclasses.asdict(self), "errors": errors}, allow_nan=False)

    @classmethod
    def from_json(cls, line: str | bytes) -> "Record":
        """Raises ValueError for anything but a record of a schema that this release knows."""
        try:
            fields: dict[str, Any] = json.loads(line)
            if (schema := fields["schema"]) != SCHEMA:
                raise ValueError(f"it has schema {schema!r}, and this release reads schema {SCHEMA}")
            fields["passes"] = {name: _known_fields(Timing, timing) for name, timing in fields["passes"].items()}
            fields["errors"] = {name: math.inf if e is None else float(e) for name, e in fields["errors"].items()}
            fields["environment"] = {name: str(value) for name, value in fields.get("environment", {}).items()}
            record: Record = _known_fields(cls, fields)
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError, RecursionError):
            raise ValueError("it is not a pymiopen result record") from None
        if record.status not in STATUSES:
            raise ValueError(f"it has the unknown status {record.status!r}")
        figures = [record.count, *(value for timing in record.passes.values() for value in vars(timing).values())]
        if not all(0 <= figure < 1e100 for figure in figures):
            raise ValueError("a count or a time in it is negative or not finite")
        return record


def _known_fields(cls: Any, values: dict[str, Any]) -> Any:
    """Later releases may add fields within a schema; those are passed over. The plain ones are checked for type."""
    fields = [entry for entry in dataclasses.fields(cls) if entry.name in values]
    for entry in fields:
        if entry.type in (str, int, float) and not isinstance(
            values[entry.name], int | float if entry.type is float else entry.type
        ):
            raise TypeError(entry.name)
    return cls(**{entry.name: values[entry.name] for entry in fields})
