"""A log's command during a replay, and the queue in which it waits."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from pymiopen.logs.scan import LoggedCommand
from pymiopen.ops.base import PASS_NAMES, Pass
from pymiopen.ops.layers import Layer
from pymiopen.ops.settings import Settings
from pymiopen.results.record import Record


@cache
def _each_pass(passes: Pass) -> tuple[Pass, ...]:
    return tuple(step for step in PASS_NAMES if step in passes)


@dataclass(slots=True, eq=False)
class Job:
    entry: LoggedCommand
    command: str  # the entry's, which takes a while to write out
    work: int  # flops of one call
    layer: Layer | None = None  # once it is in a group
    record: Record | None = None  # until it is done, one with timings but no verdict, or None
    is_done: bool = False
    is_reused: bool = False  # whether its record is an earlier run's
    stopped_after: float | None = None  # seconds, if the budget has cut it off
    needs_whole_host: bool = False  # it ran out of memory beside other commands

    @classmethod
    def of(cls, entry: LoggedCommand) -> "Job":
        problem = entry.problem
        return cls(entry, entry.command, max(sum(map(problem.flops_of, _each_pass(problem.passes))), 1))


class Queue:
    """Jobs in rounds. Within a round, those with equal settings go together, since other settings need a new child."""

    def __init__(self, rounds: Iterable[Iterable[Job]]) -> None:
        self._rounds: deque[dict[Settings, deque[Job]]] = deque()
        for jobs in rounds:
            by_settings: dict[Settings, deque[Job]] = {}
            for job in jobs:
                by_settings.setdefault(job.entry.settings, deque()).append(job)
            if by_settings:
                self._rounds.append(by_settings)

    def __bool__(self) -> bool:
        return bool(self._rounds)

    def take(self, preferred: Settings) -> Job:
        """The queue must not be empty."""
        by_settings = self._rounds[0]
        settings = preferred if preferred in by_settings else next(iter(by_settings))
        job = by_settings[settings].popleft()
        if not by_settings[settings]:
            del by_settings[settings]
        if not by_settings:
            self._rounds.popleft()
        return job

    def put_first(self, job: Job) -> None:
        self._rounds.appendleft({job.entry.settings: deque([job])})

    def put_last(self, job: Job) -> None:
        self._rounds.append({job.entry.settings: deque([job])})
