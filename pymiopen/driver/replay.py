"""Running each distinct command of a log once."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from pymiopen.casefile import FilePath
from pymiopen.command import Command
from pymiopen.driver.logs.scan import Log, LoggedCommand
from pymiopen.driver.record import Record
from pymiopen.driver.report import Report
from pymiopen.driver.results import ResultFile
from pymiopen.driver.worker import Worker
from pymiopen.problem import checked_int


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


def _still_holds(record: Record | None, verify: bool, seed: int) -> bool:
    """A record of other data, or one made with -V 0, does not answer this run's question."""
    return (
        record is not None
        and record.seed == seed
        and not (verify and record.status == "unverified" and not record.message)
    )


def replay(
    log: Log,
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

    With `output`, each record is appended to that file as it finishes, and commands found there are not run again.
    `on_record` hears of each command's record, new or found.
    """
    iterations = None if iterations is None else checked_int("iterations", iterations)
    commands, records = take_shard(log.commands, *shard), []
    with ExitStack() as stack:
        worker = stack.enter_context(closing(Worker(backend, device, seed, timeout)))
        results = None if output is None else stack.enter_context(closing(ResultFile(output)))
        if commands and worker.backend == "auto":
            worker.start()
        for entry in commands:
            found = record = results.records.get((entry.command, worker.backend)) if results else None
            if record is None or not _still_holds(record, verify, seed):
                worker.warn_of_known_faults(entry.problem)
                record = worker.run(Command(entry.problem, bool(verify), iterations))
            record = dataclasses.replace(record, count=entry.count)
            if results and record != found:
                results.append(record)
            records.append(record)
            on_record(record)
    return Report(records, device, iterations)
