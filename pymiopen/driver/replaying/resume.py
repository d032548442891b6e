"""Deciding which of a result file's records a replay need not make again."""

import dataclasses
import signal
import warnings
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pymiopen.driver.replaying.crew import Crew, Place
from pymiopen.driver.replaying.jobs import Job
from pymiopen.results.file import ResultFile
from pymiopen.results.record import VERIFICATION_STOPPED, Record, Status, upgraded


class Request(NamedTuple):
    """What a replay asks of each command."""

    seed: int
    verify: bool
    iterations: int | None
    timeout: float


def _is_incomplete(record: Record, request: Request) -> bool:
    """Whether it leaves this run's question open."""
    lacks_verdict = record.verify is False or record.cause == VERIFICATION_STOPPED
    if request.verify and record.status is Status.UNVERIFIED and lacks_verdict:
        return True
    # To six digits, which is all that format version 1 kept.
    if record.timeout_s is not None and float(f"{record.timeout_s:g}") < float(f"{request.timeout:g}"):
        return True
    return record.signal == signal.SIGTERM  # that comes from a job scheduler, and says nothing about the command


def _changed_environment(record: Record, job: Job, environment: dict[str, str]) -> set[str]:
    now = environment | dict(job.entry.settings)
    if now == record.environment:
        return set()
    return {name for name in now | record.environment if now.get(name) != record.environment.get(name)}


def _may_go_better(record: Record, job: Job, place: Place, request: Request) -> bool:
    """Whether it is worth running again. Where the back end cannot start, the record is all that there is."""
    if place.environment is None:
        return False
    if not record.failed:
        calls = min((timing.calls for timing in record.passes.values()), default=0)
        return request.iterations is not None and calls < request.iterations
    if record.device not in place.device_names or _changed_environment(record, job, place.environment):
        return True
    if record.status in (Status.MISMATCH, Status.UNSUPPORTED):
        return False  # -V 0 or fewer calls could only hide a wrong result
    if record.out_of_memory:
        return True  # that depends on what else the machine was doing
    now_skips_verification = not request.verify and record.verify is not False
    return now_skips_verification or record.iterations != request.iterations


def _earlier_record(job: Job, place: Place, results: ResultFile) -> Record | None:
    for backend in place.backends:
        if record := results.records.get((job.command, backend)):
            return record
    return None


def _warn_if_from_elsewhere(reused: Iterable[Job], crew: Crew) -> None:
    changed = set()
    other_devices = set()
    for job in reused:
        record = job.record
        place = crew.place_of(job.entry.problem.operation)
        if record is None or place.environment is None:
            continue  # the records are another machine's, and this run only reports on them
        changed |= _changed_environment(record, job, place.environment)
        if record.device not in place.device_names:
            other_devices.add(record.device)
        elif record.device_index is not None and record.device_index not in crew.devices:
            other_devices.add(f"number {record.device_index}")
    remedy = "a new file would run them again"
    if changed:
        message = f"earlier records were made with another {', '.join(sorted(changed))}; {remedy}"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    if other_devices:
        message = f"earlier records were made on another device ({'; '.join(sorted(other_devices))}); {remedy}"
        warnings.warn(message, RuntimeWarning, stacklevel=4)


def reuse_records(jobs: Sequence[Job], results: ResultFile, crew: Crew, request: Request) -> None:
    """Give the jobs their earlier records, and mark those that are done.

    A job that must run again keeps an earlier record that did not fail, for a budget may end before its turn.
    """
    recounted = []
    for job in jobs:
        place = crew.place_of(job.entry.problem.operation)
        found = _earlier_record(job, place, results)
        if found is None or found.seed != request.seed:
            continue
        record = upgraded(found)
        job.is_done = not _is_incomplete(record, request) and not _may_go_better(record, job, place, request)
        if job.is_done or not record.failed:
            job.is_reused = True
            job.record = found
            if found.count != job.entry.count:
                job.record = dataclasses.replace(found, count=job.entry.count)
                if job.is_done:
                    recounted.append(job.record)
    if recounted:
        results.append(*recounted)
    _warn_if_from_elsewhere((job for job in jobs if job.is_done), crew)
