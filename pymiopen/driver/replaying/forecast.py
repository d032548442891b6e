"""How long the rest of a replay will take: a guess from the commands' work, scaled by how those so far compared."""

import time
from collections.abc import Sequence

from pymiopen.driver.progress import Forecast
from pymiopen.driver.replaying.budget import Budget
from pymiopen.driver.replaying.jobs import Job
from pymiopen.driver.replaying.resume import Request

_SECONDS_A_COMMAND = 0.35  # most of it is the time for which the passes are repeated
_SECONDS_WITH_ITERATIONS = 0.03
_VERIFIED_FLOPS = 3e10  # a second
_TIMED_FLOPS = 1e12
_TRUST_SECONDS = 5  # the guess counts for as much as this long a run, so that a slow first command does not swamp it


class Forecaster:
    def __init__(self, jobs: Sequence[Job], request: Request, devices: int, budget: Budget) -> None:
        self._request = request
        self._devices = devices
        self._budget = budget
        self._total = len(jobs)
        self._done = sum(job.is_done for job in jobs)
        self._guessed_left = sum(self._guess(job) for job in jobs if not job.is_done)
        self._guessed_done = 0.0
        self._started = time.monotonic()

    def _guess(self, job: Job) -> float:
        iterations = self._request.iterations
        seconds = _SECONDS_A_COMMAND if iterations is None else _SECONDS_WITH_ITERATIONS
        seconds += (1 + (iterations or 1)) * job.work / _TIMED_FLOPS
        if self._request.verify:
            seconds += job.work / _VERIFIED_FLOPS
        return seconds / self._devices

    def note_done(self, job: Job) -> None:
        self._done += 1
        self._guessed_done += self._guess(job)
        self._guessed_left -= self._guess(job)

    def forecast(self) -> Forecast:
        scale = (time.monotonic() - self._started + _TRUST_SECONDS) / (self._guessed_done + _TRUST_SECONDS)
        seconds = min(scale * self._guessed_left, self._budget.seconds_left)
        return Forecast(self._done, self._total, max(seconds, 0))
