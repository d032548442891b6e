"""The report's folder. Its files have no private names, since people attach it whole."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

from pymiopen.diagnosis.findings import CaseFinding, Cause, Fault, Remedy
from pymiopen.diagnosis.privacy import Scrubber
from pymiopen.logs.evidence import LoggedError
from pymiopen.logs.files.folders import DIAGNOSIS_MARK
from pymiopen.logs.scan import Log
from pymiopen.results.captured import COMMANDS
from pymiopen.results.file import ResultFile, read_results
from pymiopen.results.record import Record, Status
from pymiopen.support.files import replacing

REPORT = "report.md"
RESULTS = "results.jsonl"
PLOT = "time.png"

_CASE_FILES = "fault-????????.npz"
_FORMAT = "pymiopen diagnosis 1"


@dataclasses.dataclass
class Saved:
    """What diagnosis.json holds."""

    subject: str = ""
    program_end: str = ""
    last_command: str | None = None
    errors: list[LoggedError] = dataclasses.field(default_factory=list)
    library: str = ""  # the fingerprint of the path from which the program loaded MIOpen
    switches: dict[str, str] = dataclasses.field(default_factory=dict)  # those that the program had, if they are plain
    cases: list[CaseFinding] = dataclasses.field(default_factory=list)
    found_fault: bool = False
    setup: str = ""  # that of the device, libraries and switches on which the records were made
    faults: list[Fault] = dataclasses.field(
        default_factory=list
    )  # of captured calls, and those whose inquiry is finished


def _fault(fields: dict[str, Any]) -> Fault:
    fault = Fault(**fields)
    fault.status = Status(fault.status)
    fault.remedies = [Remedy(*remedy) for remedy in fault.remedies]
    return fault


def _identity(record: Record) -> Hashable:
    return record.command, record.count, record.status, record.call_ms


def fingerprint(text: str) -> str:
    """It tells whether two texts are equal, without showing the names in them."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]


def read_saved(folder: Path) -> Saved | None:
    """None unless `diagnose` wrote the folder."""
    try:
        fields = json.loads((folder / DIAGNOSIS_MARK).read_bytes())
        if fields.pop("format") != _FORMAT:
            return None
        errors = [LoggedError(**error) for error in fields["errors"]]
        cases = [CaseFinding(**case | {"cause": Cause(case["cause"])}) for case in fields["cases"]]
        return Saved(**fields | {"errors": errors, "cases": cases, "faults": list(map(_fault, fields["faults"]))})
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
        self.earlier_fault = ""  # the copy of an earlier report that found one
        self._has_kept_earlier = False
        self._scrub = scrub
        self._is_new = saved is None
        self._was_there = path.exists()
        self._written: set[Hashable] = set()
        path.mkdir(parents=True, exist_ok=True)
        if saved is None:
            self.write_saved()
        self._first_mark = (path / DIAGNOSIS_MARK).read_bytes()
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

    def _keep_earlier(self) -> None:
        """Copy the earlier diagnosis into a subfolder, before one of something else replaces it."""
        if self._has_kept_earlier or not (self.path / REPORT).exists():
            return
        self._has_kept_earlier = True
        copy = next(path for number in itertools.count(1) if not (path := self.path / f"earlier-{number}").exists())
        copy.mkdir()
        for path in [self.path / name for name in (REPORT, COMMANDS, RESULTS, PLOT)] + [*self.path.glob(_CASE_FILES)]:
            if path.exists():
                shutil.copy(path, copy)
        (copy / DIAGNOSIS_MARK).write_bytes(self._first_mark)
        if self.saved.found_fault:
            self.earlier_fault = f"{copy.name}/{REPORT}"

    def write_commands(self, log: Log, is_resumed: bool) -> None:
        """Unless it is resumed from this very folder, other errors or captured calls make it another diagnosis too."""
        path = self.path / COMMANDS
        text = "".join(f"{entry.count}\t{entry.command}\n" for entry in log.commands)
        has_other_evidence = not is_resumed and (self.saved.cases or self.saved.errors != list(log.errors))
        if has_other_evidence or not path.exists() or path.read_bytes() != text.encode():
            self._keep_earlier()
            self.write(COMMANDS, text)

    def _scrubbed(self, record: Record) -> Record:
        environment = {name: self._scrub(value) for name, value in record.environment.items()}
        return dataclasses.replace(record, message=self._scrub(record.message), environment=environment)

    def use_setup(self, setup: str) -> None:
        """Records from another setup give a verdict on something else. It is empty if nothing can run."""
        if self.saved.setup != setup:
            self._keep_earlier()
            self.replace_records([])
            self.saved.setup = setup
            self.saved.faults = [fault for fault in self.saved.faults if fault.is_captured]
            self.write_saved()

    def earlier_records(self) -> list[Record]:
        records = read_results(self.path / RESULTS)
        self._written = {_identity(record) for record in records}
        return records

    def replace_records(self, records: Iterable[Record]) -> None:
        self._results.close()
        self.write(RESULTS, "".join(f"{self._scrubbed(record).to_json()}\n" for record in records))
        self._results = ResultFile(self.path / RESULTS)

    def add_record(self, record: Record) -> None:
        if _identity(record) not in self._written:
            self._written.add(_identity(record))
            self._results.append(self._scrubbed(record))

    def case_path(self, of_what: str) -> Path:
        return self.path / _CASE_FILES.replace("????????", fingerprint(of_what))

    def remove_files_but(self, names: Iterable[str]) -> None:
        """The plot and the case files that only an earlier report had."""
        for path in {*self.path.glob(_CASE_FILES), self.path / PLOT} - {self.path / name for name in names}:
            path.unlink(missing_ok=True)
