"""The report's folder. Its files have no private names, since people attach it whole."""

import contextlib
import dataclasses
import hashlib
import json
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pymiopen.diagnosis.findings import Fault, Remedy
from pymiopen.diagnosis.privacy import Scrubber
from pymiopen.logs.evidence import LoggedError
from pymiopen.logs.files.folders import DIAGNOSIS_MARK
from pymiopen.logs.scan import Log
from pymiopen.results.captured import COMMANDS
from pymiopen.results.file import ResultFile, read_results
from pymiopen.results.record import Record, Status
from pymiopen.support.files import replacing

RESULTS = "results.jsonl"
PLOT = "time.png"

_EARLIER_RESULTS = "results-before.jsonl"
_CASE_FILES = "fault-????????.npz"
_FORMAT = "pymiopen diagnosis 1"


@dataclasses.dataclass
class Saved:
    """What diagnosis.json holds."""

    subject: str = ""
    program_end: str = ""
    last_command: str | None = None
    errors: list[LoggedError] = dataclasses.field(default_factory=list)
    setup: dict[str, str] = dataclasses.field(default_factory=dict)  # on which the faults were looked into
    faults: list[Fault] = dataclasses.field(default_factory=list)  # those whose inquiry is finished


def _fault(fields: dict[str, Any]) -> Fault:
    fault = Fault(**fields)
    fault.status = Status(fault.status)
    fault.remedies = [Remedy(*remedy) for remedy in fault.remedies]
    return fault


def read_saved(folder: Path) -> Saved | None:
    """None unless `diagnose` wrote the folder."""
    try:
        fields = json.loads((folder / DIAGNOSIS_MARK).read_bytes())
        if fields.pop("format") != _FORMAT:
            return None
        errors = [LoggedError(**error) for error in fields["errors"]]
        return Saved(**fields | {"errors": errors, "faults": list(map(_fault, fields["faults"]))})
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


class Folder:
    """It must be new, empty, or from an earlier diagnosis. While this is open, no other diagnosis can take it."""

    def __init__(self, path: Path, scrub: Scrubber) -> None:
        saved = read_saved(path)
        if saved is None and path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise ValueError(
                f"{path} exists and is not a report folder of pymiopen's, so it is left alone; name another"
            )
        self.path = path
        self.saved = saved or Saved()
        self._scrub = scrub
        self._is_new = saved is None
        self._was_there = path.exists()
        self._written: set[tuple[str, str]] = set()
        path.mkdir(parents=True, exist_ok=True)
        if saved is None:
            self.write_saved()
        self._results = ResultFile(path / RESULTS)
        self._scratch = tempfile.TemporaryDirectory()
        self.scratch = Path(self._scratch.name)  # elsewhere, and only while this is open

    def close(self) -> None:
        self._scratch.cleanup()
        self._results.close()

    def take_back(self) -> None:
        """Leave no trace of a diagnosis that had nothing to report."""
        if self._is_new:
            for name in RESULTS, DIAGNOSIS_MARK:
                (self.path / name).unlink()
            if not self._was_there:
                with contextlib.suppress(OSError):
                    self.path.rmdir()

    def write(self, name: str, text: str) -> None:
        with replacing(self.path / name) as file:
            file.write(text.encode())

    def write_saved(self) -> None:
        self.write(DIAGNOSIS_MARK, json.dumps({"format": _FORMAT, **dataclasses.asdict(self.saved)}, indent=1))

    def write_commands(self, log: Log) -> None:
        with replacing(self.path / COMMANDS) as file:
            for entry in log.commands:
                file.write(f"{entry.count}\t{entry.command}\n".encode())

    def _scrubbed(self, record: Record) -> Record:
        environment = {name: self._scrub(value) for name, value in record.environment.items()}
        return dataclasses.replace(record, message=self._scrub(record.message), environment=environment)

    def earlier_records(self, as_made_now: Callable[[Record], Record | None]) -> list[Record]:
        """Those that would be made on the same device and libraries now, with their private names put back.

        The others would give a verdict on something else. They move to a file of their own, which `compare` takes.
        """
        kept, stale = [], []
        for record in read_results(self.path / RESULTS):
            restored = as_made_now(record)
            if restored and self._scrubbed(restored) == record:
                kept.append(restored)
            else:
                stale.append(record)
        if stale:
            self.write(_EARLIER_RESULTS, "".join(f"{record.to_json()}\n" for record in stale))
            self.replace_records(kept)
        self._written = {(record.command, self._scrubbed(record).to_json()) for record in kept}
        return kept

    def replace_records(self, records: Iterable[Record]) -> None:
        self._results.close()
        self.write(RESULTS, "".join(f"{self._scrubbed(record).to_json()}\n" for record in records))
        self._results = ResultFile(self.path / RESULTS)

    def add_record(self, record: Record) -> None:
        record = self._scrubbed(record)
        if (key := (record.command, record.to_json())) not in self._written:
            self._written.add(key)
            self._results.append(record)

    def case_path(self, of_what: str) -> Path:
        return self.path / _CASE_FILES.replace("????????", hashlib.sha256(of_what.encode()).hexdigest()[:8])

    def remove_files_but(self, names: Iterable[str]) -> None:
        """The plot and the case files that only an earlier report had."""
        for path in {*self.path.glob(_CASE_FILES), self.path / PLOT} - {self.path / name for name in names}:
            path.unlink(missing_ok=True)
