"""Sharing out a replay's time, so that one command that hangs or is slow does not take it all."""

import math
import numbers
import time
from collections import defaultdict
from collections.abc import Callable, Iterable

from pymiopen.driver.process import KILL_SECONDS
from pymiopen.driver.replaying.groups import Group
from pymiopen.driver.replaying.jobs import Job

_READING_SHARE = 0.6  # of the budget
# To plan and report on very many commands takes about as long as to read them.
_MANY_COMMANDS = 10_000
_READING_SHARE_OF_MANY = 0.4
_CLOSING_SECONDS = 0.15  # to end the children
_COMMAND_SHARE = 1 / 3  # of the time that is left, while others wait
_LEAST_SECONDS = 1  # for one command


def checked_budget(seconds: float) -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, numbers.Real):
        raise TypeError(f"the budget must be a number of seconds, not {type(seconds).__name__}")
    if not seconds > 0:
        raise ValueError(f"the budget must be more than 0 seconds, not {seconds}")
    return float(seconds)


def reading_limit(began: float, seconds: float) -> Callable[[int], bool]:
    """`must_stop` for `read_logs`, within a budget that began then."""

    def must_stop(commands: int) -> bool:
        share = _READING_SHARE if commands < _MANY_COMMANDS else _READING_SHARE_OF_MANY
        return time.monotonic() > began + share * seconds

    return must_stop


class Budget:
    """Its clock starts when it is made. Times of day are those of `time.monotonic`. Infinity is no budget."""

    def __init__(self, seconds: float = math.inf) -> None:
        now = time.monotonic()
        self.deadline = now + seconds - _CLOSING_SECONDS  # for running commands
        self.must_stop_reading = reading_limit(now, seconds)
        self._longest_finished = 0.0
        self._group_of: dict[Job, Group] = {}
        self._stopped: defaultdict[Group, list[int]] = defaultdict(list)  # the work of the jobs that were cut off
        self._postponed: set[Job] = set()

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def kill_seconds(self) -> float:
        """How long to wait for a killed child to go. One that is stuck in a GPU driver never does."""
        return min(max(self.seconds_left / 10, _CLOSING_SECONDS / 2), KILL_SECONDS)

    def keep_time_for_report(self, planning_seconds: float) -> None:
        """Estimating and reporting go through all the commands, as planning did, and take about as long."""
        self.deadline -= planning_seconds

    def share_among(self, groups: Iterable[Group]) -> None:
        self._group_of = {job: group for group in groups for job in group.jobs}

    def seconds_for(self, job: Job) -> float:
        """How long it may run while others wait. One that was cut off gets twice as long as it had."""
        longest = max(self._longest_finished, job.stopped_after or 0)
        return max(_COMMAND_SHARE * self.seconds_left, 2 * longest, _LEAST_SECONDS)

    def note_finished(self, seconds: float) -> None:
        self._longest_finished = max(self._longest_finished, seconds)

    def note_stopped(self, job: Job, seconds: float) -> None:
        job.stopped_after = seconds
        self._stopped[self._group_of[job]].append(job.work)
        self._postponed.add(job)

    def is_hopeless(self, job: Job) -> bool:
        """Whether less time is left than was too little for it before."""
        return job.stopped_after is not None and job.stopped_after >= self.seconds_left

    def postpones(self, job: Job) -> bool:
        """Whether it should go to the end of the queue, which is asked of a job only once.

        One command that was cut off may have hung. After two of a group, any of about their size is probably too slow.
        """
        if not self._stopped or job in self._postponed:
            return False
        stopped = self._stopped[self._group_of[job]]
        if len(stopped) < 2 or job.work < min(stopped) / 2:
            return False
        self._postponed.add(job)
        return True
