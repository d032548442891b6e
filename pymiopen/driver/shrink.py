"""Reducing a failing command to a smallest one that fails the same way."""

import dataclasses
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing

from pymiopen.driver.worker import Worker
from pymiopen.errors import UnsupportedError
from pymiopen.ops.rnn.command import Command, parse
from pymiopen.ops.rnn.problem import Problem
from pymiopen.ops.rnn.smaller import smallest
from pymiopen.results.record import Record


def _manner(record: Record) -> tuple[str, str]:
    """What two failures of one cause share: the first wrong tensor, or the cause without its sizes."""
    cause = record.message.partition("\n")[0]
    if record.status == "mismatch":
        return record.status, record.wrong[0]
    return record.status, re.sub(r"\d[\d,.]*", "", cause) if record.status == "error" else cause


def shrink(
    command: Command | str | Sequence[str],
    backend: str | None = None,
    device: int = 0,
    seed: int = 0,
    *,
    timeout: float = 600,
    on_failure: Callable[[Record], None] = lambda record: None,
) -> Record:
    """The record of a smallest command that fails as this one does. Every trial runs in a child process.

    `on_failure` hears of the given command's record, and then of each smaller one's. Raises ValueError if the command
    does not fail, and UnsupportedError if the back end cannot run it.
    """
    given = command if isinstance(command, Command) else parse(command)
    with closing(Worker(backend, device, seed, timeout)) as worker:

        def run(problem: Problem, iterations: int | None) -> Record:
            record = worker.run(dataclasses.replace(given, problem=problem, iterations=iterations))
            if record.failed:
                worker.close()  # the fault may have damaged the process, and the next trial would get the blame
            return record

        worker.warn_of_known_faults(given.problem)
        original = run(given.problem, given.iterations)
        if original.status == "unsupported":
            raise UnsupportedError(original.message)
        if not original.failed:
            status = original.status + f" ({original.message})" * bool(original.message)
            raise ValueError(f"there is nothing to shrink: on {original.backend} this command's status is {status}")
        on_failure(original)
        # The first and last calls are the ones verified, so two calls are enough unless the fault needs many.
        needs_many = given.iterations != 1 and _manner(run(given.problem, 1)) != _manner(original)
        trials = {given.problem: original}

        def fails(problem: Problem) -> bool:
            if problem not in trials:
                trials[problem] = run(problem, given.iterations if needs_many else 1)
                if _manner(trials[problem]) == _manner(original):
                    on_failure(trials[problem])
            return _manner(trials[problem]) == _manner(original)

        best = smallest(given.problem, fails)
        worker.close()
        if _manner(again := run(best, given.iterations)) == _manner(original):
            return again
    message = f"this failure comes and goes: run again in a new process, the result's status was {again.status}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)
    return trials[best]
