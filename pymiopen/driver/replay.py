"""Running each distinct command of a log once."""

import dataclasses
import signal
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing

from pymiopen.driver.progress import Progress, no_progress
from pymiopen.driver.run import without_verdict
from pymiopen.driver.worker import Worker, Workers
from pymiopen.errors import BackendUnavailableError
from pymiopen.logs.scan import Log, LoggedCommand, Source, read_logs
from pymiopen.ops.base import Command
from pymiopen.results.file import ResultFile
from pymiopen.results.record import VERIFICATION_STOPPED, Record, Status, upgraded
from pymiopen.results.report import Report
from pymiopen.support.checks import checked_int
from pymiopen.support.types import FilePath


def _work(entry: LoggedCommand) -> int:
    return sum(entry.problem.flops_of(step) for step in entry.problem.needed_passes)


def take_shard(commands: Sequence[LoggedCommand], index: int, count: int) -> list[LoggedCommand]:
    """One of `count` shares, alike in number and in work, whatever order the commands came in.

    `index` runs from 1 to `count`, or from 0 to `count - 1`: 0 is another name for the last share.
    """
    checked_int("the number of shards", count)
    checked_int("the shard's number", index, 0, count)
    wanted_shard = (index - 1) % count
    work = [_work(entry) for entry in commands]
    heaviest_first = sorted(range(len(commands)), key=lambda position: (-work[position], commands[position].command))
    loads = [0] * min(count, len(commands))
    positions = []
    # Deal them out like cards. In each round the shard with the least work so far gets the heaviest command.
    for start in range(0, len(commands), count):
        lightest_first = sorted(range(len(loads)), key=lambda shard: loads[shard])
        for shard, position in zip(lightest_first, heaviest_first[start : start + count], strict=False):
            loads[shard] += work[position]
            if shard == wanted_shard:
                positions.append(position)
    return [commands[position] for position in sorted(positions)]


def _still_holds(record: Record, verify: bool, seed: int, timeout: float) -> bool:
    """Whether an earlier record answers this run's question."""
    record = upgraded(record)
    if record.seed != seed:
        return False
    lacks_verdict = record.verify is False or record.cause == VERIFICATION_STOPPED
    if verify and record.status is Status.UNVERIFIED and lacks_verdict:
        return False
    # To six digits, which is all that format version 1 kept.
    if record.timeout_s is not None and float(f"{record.timeout_s:g}") < float(f"{timeout:g}"):
        return False
    return record.signal != signal.SIGTERM  # that comes from a job scheduler, and says nothing about the command


def _warn_if_stale(reused: Sequence[Record], worker: Worker) -> None:
    try:
        worker.start()
    except BackendUnavailableError:
        return  # the records are another machine's, and this run only reports on them
    now = worker.environment
    changed = set()
    for record in reused:
        changed |= {name for name in now | record.environment if now.get(name) != record.environment.get(name)}
    if changed:
        message = (
            f"earlier records were made with another {', '.join(sorted(changed))}; a new file would run them again"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def _run(worker: Worker, command: Command, count: int, results: ResultFile | None) -> Record:
    try:
        return worker.run(command)
    except KeyboardInterrupt:
        if results and worker.timed:
            results.append(dataclasses.replace(without_verdict(worker.timed, "interrupted"), count=count))
        raise


def _without_backend(commands: Sequence[LoggedCommand], workers: Workers) -> set[str]:
    """Start the workers whose back end is "auto", to learn what that means. Returns the operations that have none."""
    errors: dict[Worker, BackendUnavailableError] = {}
    operations = dict.fromkeys(entry.problem.operation for entry in commands)
    for worker in dict.fromkeys(map(workers.of, operations)):
        if worker.backend == "auto":
            try:
                worker.start()
            except BackendUnavailableError as error:
                if worker is workers.of("rnn"):  # RNNs run anywhere, so the request itself must be wrong
                    raise
                errors[worker] = error
    lacking = [operation for operation in operations if workers.of(operation) in errors]
    for cause in errors.values():
        hint = f"; {cause.hint}" if cause.hint else ""
        warnings.warn(f"skipping the {', '.join(lacking)} commands: {cause}{hint}", RuntimeWarning, stacklevel=3)
    return set(lacking)


def replay(
    log: Log | Source | Iterable[Source],
    backend: str | None = None,
    device: int = 0,
    seed: int = 0,
    *,
    operations: str | Iterable[str] = "auto",
    verify: bool = True,
    iterations: int | None = None,
    output: FilePath | None = None,
    timeout: float = 600,
    shard: tuple[int, int] = (1, 1),
    on_record: Callable[[Record], None] = lambda record: None,
    on_progress: Progress = no_progress,
) -> Report:
    """Time and verify each command of a log in a child process. A failure becomes that command's status.

    `log` is what `read_logs` gives or takes. `operations` is passed to it, so a Log that is read already runs whole.
    Commands for which "auto" finds no back end are skipped, with a warning.
    With `output`, each record is appended to that file as it finishes, and commands found there are not run again.
    `on_record` hears of each command's record, new or found. `on_progress` is as for `run`.
    """
    iterations = None if iterations is None else checked_int("iterations", iterations)
    log = log if isinstance(log, Log) else read_logs(log, operations=operations)
    commands = take_shard(log.commands, *shard)
    records = []
    reused: defaultdict[Worker, list[Record]] = defaultdict(list)
    skipped: Counter[str] = Counter()
    with ExitStack() as stack:
        workers = stack.enter_context(closing(Workers(backend, device, seed, timeout, on_progress)))
        results = None if output is None else stack.enter_context(closing(ResultFile(output)))
        lacking = _without_backend(commands, workers)
        for entry in commands:
            if entry.problem.operation in lacking:
                skipped[entry.command.split()[0]] += entry.count
                continue
            worker = workers.of(entry.problem.operation)
            found = results.records.get((entry.command, worker.backend)) if results else None
            if found is not None and _still_holds(found, verify, seed, timeout):
                record = found
                reused[worker].append(record)
            else:
                worker.warn_of_known_faults(entry.problem)
                record = _run(worker, Command(entry.problem, bool(verify), iterations), entry.count, results)
            record = dataclasses.replace(record, count=entry.count)
            if results and record != found:
                results.append(record)
            records.append(record)
            on_record(record)
        for worker, its_records in reused.items():
            _warn_if_stale(its_records, worker)
    if skipped:
        log = dataclasses.replace(log, skipped=log.skipped + skipped)
    return Report(records, device, iterations, log, sum(map(len, reused.values())))
