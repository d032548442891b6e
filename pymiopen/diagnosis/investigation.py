"""Sharing a diagnosis's time among the replay, the captured calls, the failures and the slowest families."""

import dataclasses
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from pymiopen.diagnosis import speed
from pymiopen.diagnosis.findings import CaseFinding, Cause, Diagnosis, Fault
from pymiopen.diagnosis.folder import Folder
from pymiopen.diagnosis.gaps import is_fault
from pymiopen.diagnosis.inquiry import Inquiry, new_fault
from pymiopen.diagnosis.lab import Lab, quiet
from pymiopen.diagnosis.markdown import code
from pymiopen.diagnosis.privacy import Scrubber
from pymiopen.diagnosis.subject import Subject
from pymiopen.driver.progress import Forecast, Progress
from pymiopen.driver.replay import replay
from pymiopen.logs.evidence import LoggedError
from pymiopen.ops import catalog
from pymiopen.results.failures import FailureGroup, failure_groups
from pymiopen.results.families import layer_of, titled
from pymiopen.results.file import ResultFile
from pymiopen.results.record import NotRun, Record, Status
from pymiopen.results.report import Report
from pymiopen.results.text import counted

# Shares of the time that is left when each starts.
_FIRST_REPLAY = 0.5
_SECOND_REPLAY = 0.75
_INQUIRIES = 0.85
_SPEED = 0.5
_MOST_SHARING_TIME = 3  # inquiries. It is better to finish a few than to start many
_LEAST_SECONDS = 1  # for any step


class Listener(NamedTuple):
    on_step: Callable[[str], None]
    on_progress: Progress
    on_forecast: Callable[[Forecast], None]


def _by_turns(groups: list[FailureGroup], suspects: set[str | None]) -> list[FailureGroup]:
    """Those next to an error in the log come first, and each kind of failure comes before any is repeated."""
    seen = Counter[object]()
    turns: dict[int, tuple[int, int]] = {}
    for group in sorted(groups, key=lambda group: suspects.isdisjoint(record.command for record in group.records)):
        turns[id(group)] = seen[group.kind], len(turns)
        seen[group.kind] += 1
    return sorted(groups, key=lambda group: turns[id(group)])


class Investigation:
    """It fills in the diagnosis as it goes, so that an interruption loses nothing."""

    def __init__(
        self, diagnosis: Diagnosis, subject: Subject, lab: Lab, folder: Folder, scrub: Scrubber, listener: Listener
    ) -> None:
        self._diagnosis = diagnosis
        self._subject = subject
        self._lab = lab
        self._folder = folder
        self._scrub = scrub
        self._listener = listener
        self._of_cases = list(diagnosis.faults)
        self._of_replay: dict[object, Fault] = {}  # by family and kind of failure
        self._deadline = 0.0
        self._results = folder.scratch / "results.jsonl"  # with the private names, which resuming compares

    def _seconds(self, share: float = 1) -> float:
        return share * (self._deadline - time.monotonic())

    def run(self, deadline: float) -> None:
        self._deadline = deadline
        with closing(ResultFile(self._results)) as results:
            results.append(*map(self._lab.with_private_names, self._folder.earlier_records()))
        self._replay(_FIRST_REPLAY)
        self._replay_cases()
        self._inquire()
        self._look_for_speedups()
        if self._report.not_run and self._seconds(_SECOND_REPLAY) > 2 * _LEAST_SECONDS:
            self._replay(_SECOND_REPLAY)
            self._inquire()

    @property
    def _report(self) -> Report:
        assert self._diagnosis.replay is not None
        return self._diagnosis.replay

    def _replay(self, share: float) -> None:
        lab, log = self._lab, self._subject.log
        if last := self._subject.last_command:  # it goes first too, since the program may have hung in it
            log = dataclasses.replace(log, errors=(LoggedError("", 0, "", last), *log.errors))
        records: list[Record] = []

        def keep(record: Record) -> None:
            records.append(record)
            self._folder.add_record(record)

        self._listener.on_step(f"replaying {counted(len(log.commands), 'command')} on {lab.backend}")
        try:
            with quiet():
                report = replay(
                    log,
                    lab.backend,
                    lab.device,
                    lab.seed,
                    output=self._results,
                    timeout=lab.timeout,
                    budget=max(self._seconds(share), _LEAST_SECONDS),
                    on_record=keep,
                    on_progress=self._listener.on_progress,
                    on_forecast=self._listener.on_forecast,
                )
        except BaseException:  # such as Ctrl-C. What has run is still reported
            done = {record.command for record in records}
            rest = [NotRun(entry.command, entry.count, "") for entry in log.commands]
            self._take(records, [entry for entry in rest if entry.command not in done])
            raise
        self._take(report.records, list(report.not_run))

    def _take(self, records: list[Record], not_run: list[NotRun]) -> None:
        """Make the report, and a fault for each way in which a family fails."""
        self._diagnosis.replay = Report(records, self._lab.device, log=self._subject.log, not_run=not_run)
        suspects = {self._subject.last_command, *(error.command for error in self._subject.log.errors)}
        earlier = self._of_replay
        finished = {
            (fault.command, fault.message): fault for fault in self._folder.saved.faults if not fault.is_captured
        }
        self._of_replay = {}
        for group in _by_turns(failure_groups(filter(is_fault, records)), suspects):
            title = titled(group.family, group.sizes)
            new = new_fault(group.records[0], title, len(group.records), self._lab, self._scrub)
            fault = earlier.get((group.family, group.kind)) or finished.get((new.command, new.message)) or new
            fault.family, fault.commands = new.family, new.commands
            self._of_replay[group.family, group.kind] = fault
        self._diagnosis.faults = [*self._of_cases, *self._of_replay.values()]

    def _inquiry(self, fault: Fault, record: Record, seconds: float, data: Path | None = None) -> Inquiry:
        case_path = self._folder.case_path(f"{fault.command} {data.name if data else ''}")
        inquiry = Inquiry(fault, record, self._lab, self._scrub, case_path, data)
        family = layer_of(fault.command).family
        inquiry.run(
            time.monotonic() + seconds, lambda step: self._listener.on_step(f"{fault.status} in {family}: {step}")
        )
        return inquiry

    def _inquire(self) -> None:
        end = time.monotonic() + self._seconds(_INQUIRIES)
        started: set[int] = set()
        while waiting := [each for each in self._of_replay.values() if not each.tries and id(each) not in started]:
            fault = waiting[0]
            started.add(id(fault))
            record = next(record for record in self._report.records if record.command == fault.command)
            seconds = (end - time.monotonic()) / min(len(waiting), _MOST_SHARING_TIME)
            inquiry = self._inquiry(fault, record, seconds if seconds >= _LEAST_SECONDS else 0)
            if inquiry.later_success:
                self._replace(record, inquiry.later_success)
            elif not fault.unfinished:
                self._folder.saved.faults.append(fault)
                self._folder.write_saved()

    def _replace(self, timed_out: Record, finished: Record) -> None:
        """It was slow, as when kernels are compiled, and did not hang."""
        finished = dataclasses.replace(finished, count=timed_out.count)
        self._folder.add_record(finished)
        with closing(ResultFile(self._results)) as results:
            results.append(finished)
        first_run = f"gave no result within {self._lab.timeout:g} s, and then finished in a second run"
        self._diagnosis.unchecked.append(f"Why {code(finished.command)} {first_run}. It may have been compiling.")
        report = self._report
        self._take([finished if record is timed_out else record for record in report.records], list(report.not_run))

    def _replay_case(self, finding: CaseFinding, folder: Path, seconds: float) -> None:
        data = folder / f"{finding.name}.npz"
        self._listener.on_step(f"running the captured call {finding.name} on {self._lab.backend}")
        end = time.monotonic() + seconds
        record = self._lab.run(catalog.parse(finding.command), end, data)
        if record.status is Status.TIMEOUT:  # it may only have been compiling
            record = self._lab.run(catalog.parse(finding.command), end, data, patience=2)
        finding.replayed = str(record.status)
        # Near an overflow, a NaN that the verifier calls wrong may be the type's fault.
        if is_fault(record) and finding.cause not in (Cause.OVERFLOW, Cause.NEAR_OVERFLOW):
            family = f"{self._scrub(finding.name)}: {layer_of(record.command).family}"
            fault = new_fault(record, family, 1, self._lab, self._scrub)
            fault.line += f" --load {data.name}"
            fault.is_captured = True
            self._of_cases.append(fault)
            self._diagnosis.faults = [*self._of_cases, *self._of_replay.values()]
            self._inquiry(fault, record, end - time.monotonic(), data)

    def _replay_cases(self) -> None:
        pairs = zip(self._diagnosis.cases, self._subject.cases, strict=False)  # a resumed one has no data
        usable = [(finding, folder) for finding, (folder, _) in pairs if finding.can_run]
        for index, (finding, folder) in enumerate(usable):
            try:
                self._replay_case(
                    finding, folder, self._seconds(_INQUIRIES) / (len(usable) - index + bool(self._of_replay))
                )
            except TimeoutError:
                self._diagnosis.unchecked.append(f"A run of the captured call {code(finding.name)}: there was no time.")

    def _look_for_speedups(self) -> None:
        if self._lab.backend != "miopen":
            return
        end = time.monotonic() + self._seconds(_SPEED if self._report.not_run else 1)
        for family, share in speed.slow_families(self._report):
            if family.failures:
                continue
            try:
                if end - time.monotonic() < _LEAST_SECONDS:
                    raise TimeoutError
                self._listener.on_step(f"looking for a faster solver for {family.name}")
                if speedup := speed.look_for_speedup(family, share, self._lab, end):
                    self._diagnosis.speedups.append(speedup)
            except TimeoutError:
                self._diagnosis.unchecked.append(f"The other solvers for {code(family.name)}: there was no time.")
