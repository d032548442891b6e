"""Running each distinct command of a log once."""

import dataclasses
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing

from pymiopen.driver.worker import Worker, allowed_seconds, was_terminated
from pymiopen.errors import BackendUnavailableError
from pymiopen.logs.scan import Log, LoggedCommand, Source, read_logs
from pymiopen.ops.casefile import FilePath
from pymiopen.ops.rnn.command import Command
from pymiopen.ops.rnn.problem import checked_int
from pymiopen.results.file import ResultFile
from pymiopen.results.record import Record
from pymiopen.results.report import Report


def take_shard(commands: Sequence[LoggedCommand], index: int, count: int) -> list[LoggedCommand]:
    """One of `count` shares, alike in number and in work, whatever order the commands came in.

    `index` runs from 1 to `count`, or from 0 to `count - 1`: 0 is another name for the last share.
    """
    checked_int("the shard's number", index, 0, checked_int("the number of shards", count))
    work = [entry.problem.flops * len(entry.problem.needed_passes) for entry in commands]
    heaviest_first = sorted(range(len(commands)), key=lambda i: (-work[i], commands[i].command))
    loads, mine = [0] * min(count, len(commands)), []
    for start in range(0, len(commands), count):
        lightest_first = sorted(range(len(loads)), key=loads.__getitem__)
        for shard, position in zip(lightest_first, heaviest_first[start : start + count], strict=False):
            loads[shard] += work[position]
            if shard == (index - 1) % count:
                mine.append(position)
    return [commands[position] for position in sorted(mine)]


def _still_holds(record: Record, verify: bool, seed: int, timeout: float) -> bool:
    """Whether a record answers this run's question. A job scheduler's SIGTERM says nothing about the command."""
    unchecked = verify and record.status == "unverified" and not record.message
    hurried = (allowed := allowed_seconds(record)) is not None and allowed < float(f"{timeout:g}")
    return record.seed == seed and not (unchecked or hurried or was_terminated(record))


def _warn_if_stale(reused: Sequence[Record], worker: Worker) -> None:
    try:
        worker.start()
    except BackendUnavailableError:
        return  # a report on another machine's records
    now = worker.environment
    changed = {name for r in reused for name in now | r.environment if now.get(name) != r.environment.get(name)}
    if changed:
        message = (
            f"earlier records were made with another {', '.join(sorted(changed))}; a new file would run them again"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def replay(
    log: Log | Source | Iterable[Source],
    backend: str | None = None,
    device: int = 0,
    seed: int = 0,
    *,
    verify: bool = True,
    iterations: int | None = None,
    output: FilePath | None = None,
    timeout: float = 600,
    shard: tuple[int, int] = (1, 1),
    on_record: Callable[[Record], None] = lambda record: None,
) -> Report:
    """Time and verify each command of a log in a child process. A failure becomes that command's status.

    `log` is what `read_logs` gives or takes.
    With `output`, each record is appended to that file as it finishes, and commands found there are not run again.
    `on_record` hears of each command's record, new or found.
    """
    iterations = None if iterations is None else checked_int("iterations", iterations)
    log = log if isinstance(log, Log) else read_logs(log)
    commands, records, reused = take_shard(log.commands, *shard), [], []
    with ExitStack() as stack:
        worker = stack.enter_context(closing(Worker(backend, device, seed, timeout)))
        results = None if output is None else stack.enter_context(closing(ResultFile(output)))
        if commands and worker.backend == "auto":
            worker.start()
        for entry in commands:
            found = record = results.records.get((entry.command, worker.backend)) if results else None
            if record is not None and _still_holds(record, verify, seed, timeout):
                reused.append(record)
            else:
                worker.warn_of_known_faults(entry.problem)
                record = worker.run(Command(entry.problem, bool(verify), iterations))
            record = dataclasses.replace(record, count=entry.count)
            if results and record != found:
                results.append(record)
            records.append(record)
            on_record(record)
        if reused:
            _warn_if_stale(reused, worker)
    return Report(records, device, iterations, log, len(reused))
