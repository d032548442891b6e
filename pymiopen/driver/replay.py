"""Running each distinct command of a log once, or as many as a budget allows. `replaying/` has the parts."""

import dataclasses
import math
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing

from pymiopen.driver.known_faults import known_faults
from pymiopen.driver.progress import Forecast, Progress, no_progress
from pymiopen.driver.replaying import estimate, sampling
from pymiopen.driver.replaying.budget import Budget, checked_budget
from pymiopen.driver.replaying.crew import Crew, Devices
from pymiopen.driver.replaying.dispatch import Dispatcher
from pymiopen.driver.replaying.forecast import Forecaster
from pymiopen.driver.replaying.groups import Group, grouped
from pymiopen.driver.replaying.jobs import Job, Queue
from pymiopen.driver.replaying.resume import Request, reuse_records
from pymiopen.driver.replaying.shards import take_shard
from pymiopen.logs.scan import Log, Source, read_logs
from pymiopen.results.file import ResultFile
from pymiopen.results.record import Record
from pymiopen.results.report import Report
from pymiopen.support.checks import checked_int
from pymiopen.support.types import FilePath


def _without_operations(log: Log, jobs: list[Job], operations: Sequence[str]) -> tuple[Log, list[Job]]:
    """The log with those operations' commands counted as skipped, and the other jobs."""
    skipped: Counter[str] = Counter()
    kept = []
    for job in jobs:
        if job.entry.problem.operation in operations:
            skipped[job.command.split()[0]] += job.entry.count
        else:
            kept.append(job)
    return dataclasses.replace(log, skipped=log.skipped + skipped), kept


def _check_can_run(jobs: Sequence[Job], crew: Crew, has_budget: bool) -> None:
    """Without a back end, a replay can still report on earlier records. With a budget it estimates the rest."""
    for job in jobs:
        error = crew.place_of(job.entry.problem.operation).error
        if error and not job.is_done:
            if not (has_budget and any(other.record for other in jobs)):
                raise error
            warnings.warn(f"only earlier records are reported: {error}", RuntimeWarning, stacklevel=3)
            return


def _sampled(log: Log, jobs: Sequence[Job], groups: Sequence[Group], crew: Crew) -> Iterable[list[Job]]:
    def has_known_fault(job: Job) -> bool:
        problem = job.entry.problem
        return bool(known_faults(problem, job.entry.settings, crew.place_of(problem.operation).environment or {}))

    named = dict.fromkeys(error.command for error in log.errors)
    job_of = {job.command: job for job in jobs if job.command in named and not job.is_done}
    return sampling.rounds(groups, [job_of[command] for command in named if command in job_of], has_known_fault)


def replay(
    log: Log | Source | Iterable[Source],
    backend: str | None = None,
    device: Devices = 0,
    seed: int = 0,
    *,
    operations: str | Iterable[str] = "auto",
    verify: bool = True,
    iterations: int | None = None,
    output: FilePath | None = None,
    timeout: float = 600,
    shard: tuple[int, int] = (1, 1),
    budget: float | None = None,
    on_record: Callable[[Record], None] = lambda record: None,
    on_progress: Progress = no_progress,
    on_forecast: Callable[[Forecast], None] = lambda forecast: None,
) -> Report:
    """Time and verify each command of a log in a child process. A failure becomes that command's status.

    `log` is what `read_logs` gives or takes. `operations` is passed to it, so a Log that is read already runs whole.
    Commands for which "auto" finds no back end are skipped, with a warning.
    `device` may be a list or "all", for a worker on each.
    With `output`, each record is appended to that file as it finishes, and commands found there are not run again.
    With `budget`, it returns within that many seconds, and the report's `not_run` has estimates for what is left.

    `on_record` hears once of each command's record, new or found. `on_progress` is as for `run`, and hears of the
    reading too. `on_forecast` hears how long the rest will take: before the first command, and then often.
    """
    clock = Budget(math.inf if budget is None else checked_budget(budget))
    iterations = None if iterations is None else checked_int("iterations", iterations)
    request = Request(seed, bool(verify), iterations, timeout)
    crew = Crew(backend, device, seed, timeout, on_progress)
    if not isinstance(log, Log):
        log = read_logs(log, operations=operations, on_progress=on_progress, must_stop=clock.must_stop_reading)
    entries = take_shard(log.commands, *shard)

    with ExitStack() as stack:
        results = None if output is None else stack.enter_context(closing(ResultFile(output)))
        stack.callback(lambda: crew.close(clock.kill_seconds))
        crew.launch(dict.fromkeys(entry.problem.operation for entry in entries))
        planning_began = time.monotonic()
        jobs = [Job.of(entry) for entry in entries]
        groups = [] if budget is None else grouped(jobs)
        clock.keep_time_for_report(time.monotonic() - planning_began)

        crew.start(clock.deadline)
        if lacking := crew.operations_without_backend():
            log, jobs = _without_operations(log, jobs, lacking)
            groups = [group for group in groups if group.jobs[0].entry.problem.operation not in lacking]
        if results is not None:
            reuse_records(jobs, results, crew, request)
        _check_can_run(jobs, crew, has_budget=budget is not None)
        for job in jobs:
            if job.record and job.is_done:
                on_record(job.record)

        forecaster = Forecaster(jobs, request, len(crew.devices), clock)
        on_forecast(forecaster.forecast())

        def keep(job: Job, record: Record) -> None:
            if results is not None:
                results.append(record)
            if job.is_done:
                forecaster.note_done(job)
                on_record(record)

        if clock.seconds_left > 0 and not any(crew.place_of(job.entry.problem.operation).error for job in jobs):
            clock.share_among(groups)
            in_order = [[job for job in jobs if not job.is_done]]
            queue = Queue(in_order if budget is None else _sampled(log, jobs, groups, crew))
            Dispatcher(queue, crew, request, clock, keep, lambda: on_forecast(forecaster.forecast())).run()

    for job in jobs:
        if job.record and not job.is_done:  # it has timings, and the budget left no time for more
            on_record(job.record)
    records = [job.record for job in jobs if job.record]
    reused = sum(job.is_reused for job in jobs)
    return Report(records, crew.devices[0], iterations, log, reused, not_run=estimate.not_run(groups))
