"""Keeping each device busy with the next job. One thread watches all the workers."""

import dataclasses
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from pymiopen.driver.known_faults import FaultWarner
from pymiopen.driver.replaying.budget import Budget
from pymiopen.driver.replaying.crew import Crew
from pymiopen.driver.replaying.jobs import Job, Queue
from pymiopen.driver.replaying.resume import Request
from pymiopen.driver.run import blank_record, host_bytes_needed, without_verdict
from pymiopen.driver.worker import Worker, wait_for_any
from pymiopen.errors import BackendUnavailableError
from pymiopen.ops.base import Command
from pymiopen.ops.settings import Settings
from pymiopen.results.record import Record
from pymiopen.support.system import available_bytes

_TICK_SECONDS = 0.5


@dataclass
class _Run:
    """A job on a device."""

    job: Job
    command: Command
    device: int
    worker: Worker
    host_bytes: float
    allowed_seconds: float  # while other jobs wait
    had_company: bool = False  # whether another job ran at the same time

    @property
    def seconds(self) -> float:
        """Since its child got the command."""
        return 0 if self.worker.sent_at is None else time.monotonic() - self.worker.sent_at


class Dispatcher:
    """`on_record` hears of a job whenever it gets a record, and `on_tick` is called at least twice a second."""

    def __init__(
        self,
        queue: Queue,
        crew: Crew,
        request: Request,
        budget: Budget,
        on_record: Callable[[Job, Record], None],
        on_tick: Callable[[], None],
    ) -> None:
        self._queue = queue
        self._crew = crew
        self._request = request
        self._budget = budget
        self._on_record = on_record
        self._on_tick = on_tick
        self._settings: dict[int, Settings] = dict.fromkeys(crew.devices, ())  # of each usable device's latest job
        self._runs: dict[int, _Run] = {}  # by device
        self._host_bytes = available_bytes()
        self._faults = FaultWarner()

    def run(self) -> None:
        try:
            while (self._queue or self._runs) and self._budget.seconds_left > 0:
                self._hand_out()
                self._wait()
                for run in list(self._runs.values()):
                    self._look_at(run)
                self._on_tick()
        except KeyboardInterrupt:
            for run in self._runs.values():
                self._keep_timings(run, "interrupted")
            raise
        for run in list(self._runs.values()):
            self._cut_off(run)

    def _next_job(self, device: int) -> Job | None:
        while self._queue:
            job = self._queue.take(preferred=self._settings[device])
            if self._budget.postpones(job):
                self._queue.put_last(job)
            elif not self._budget.is_hopeless(job):
                return job
        return None

    def _hand_out(self) -> None:
        for device in self._settings:
            if device in self._runs:
                continue
            job = self._next_job(device)
            if job is None:
                return
            if not self._begin(job, device):
                self._queue.put_first(job)
                return

    def _host_bytes_for(self, job: Job, command: Command) -> float:
        if job.needs_whole_host:
            return math.inf
        return host_bytes_needed(command) if len(self._settings) > 1 else 0

    def _begin(self, job: Job, device: int) -> bool:
        """False if the host lacks the memory for it until other jobs have ended."""
        entry = job.entry
        command = Command(entry.problem, self._request.verify, self._request.iterations, settings=entry.settings)
        host_bytes = self._host_bytes_for(job, command)
        if self._runs and host_bytes + sum(run.host_bytes for run in self._runs.values()) > self._host_bytes:
            return False
        place = self._crew.place_of(entry.problem.operation)
        self._faults.warn(command, place.environment or {})
        worker = place.workers[device]
        worker.begin(command)
        self._settings[device] = entry.settings
        self._runs[device] = _Run(job, command, device, worker, host_bytes, self._budget.seconds_for(job))
        if len(self._runs) > 1:
            for run in self._runs.values():
                run.had_company = True
        return True

    def _wait(self) -> None:
        if self._runs:
            until = min(time.monotonic() + _TICK_SECONDS, self._budget.deadline)
            wait_for_any([run.worker for run in self._runs.values()], until)

    def _look_at(self, run: _Run) -> None:
        seconds = run.seconds
        try:
            record = run.worker.step()
        except (BackendUnavailableError, ValueError) as error:
            self._did_not_start(run, error)
            return
        if record is not None:
            self._finish(run, record, seconds)
        elif self._queue and seconds > run.allowed_seconds:
            self._cut_off(run)
            self._queue.put_last(run.job)

    def _finish(self, run: _Run, record: Record, seconds: float) -> None:
        del self._runs[run.device]
        if record.out_of_memory and run.had_company:
            run.job.needs_whole_host = True
            self._queue.put_first(run.job)
            if record.passes:
                self._keep(run, record)
            return
        if not record.failed:
            self._budget.note_finished(seconds)
        run.job.is_done = True
        self._keep(run, record)

    def _did_not_start(self, run: _Run, error: Exception) -> None:
        """A child started on this device earlier. So either the command's settings or the device are to blame."""
        worker = run.worker
        if run.command.settings and self._starts_without_settings(worker):
            environment = worker.environment | dict(run.command.settings)
            record = blank_record(run.command, worker.backend, worker.device_name, self._request.seed, environment)
            self._finish(run, dataclasses.replace(record, message=str(error), cause="did not start"), 0)
            return
        del self._runs[run.device]
        self._queue.put_first(run.job)
        if self._budget.seconds_left <= 0:
            return
        del self._settings[run.device]
        if not self._settings:
            raise error
        warnings.warn(f"going on without device {run.device}: {error}", RuntimeWarning, stacklevel=1)

    def _starts_without_settings(self, worker: Worker) -> bool:
        try:
            return worker.start(deadline=self._budget.deadline)
        except BackendUnavailableError:
            return False

    def _cut_off(self, run: _Run) -> None:
        del self._runs[run.device]
        if run.worker.sent_at is not None:
            self._budget.note_stopped(run.job, run.seconds)
        self._keep_timings(run, "the budget had no more time for it")
        run.worker.close(self._budget.kill_seconds)

    def _keep_timings(self, run: _Run, reason: str) -> None:
        earlier = run.job.record
        has_verdict = earlier is not None and bool(earlier.errors)
        if run.worker.timed is not None and not has_verdict:
            self._keep(run, without_verdict(run.worker.timed, reason))

    def _keep(self, run: _Run, record: Record) -> None:
        job = run.job
        job.record = dataclasses.replace(
            record, count=job.entry.count, iterations=self._request.iterations, device_index=run.device
        )
        job.is_reused = False
        self._on_record(job, job.record)
