"""Reducing a failing command to a smallest one that fails the same way."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing

from pymiopen.driver.known_faults import FaultWarner
from pymiopen.driver.worker import Worker
from pymiopen.errors import UnsupportedError
from pymiopen.ops.base import BaseProblem, Command, P
from pymiopen.ops.catalog import operation_of, parse
from pymiopen.ops.search import Search
from pymiopen.results.record import Record, Status


def smallest(problem: P, fails: Callable[[P], bool]) -> P:
    """`fails` must be true of the problem itself."""
    search = Search(problem, fails)
    operation_of(problem).shrink(search)
    return search.best


def _fail_alike(a: Record, b: Record) -> bool:
    """Two mismatches are alike if the same tensor is the first wrong one. Other failures name their cause."""
    return (a.status, a.wrong[:1], a.cause) == (b.status, b.wrong[:1], b.cause)


def _check_failed(record: Record) -> None:
    if record.status is Status.UNSUPPORTED:
        raise UnsupportedError(record.message)
    if not record.failed:
        status = f"{record.status} ({record.message})" if record.message else record.status
        raise ValueError(f"there is nothing to shrink: on {record.backend} this command's status is {status}")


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
    with closing(Worker(backend, device, seed, timeout, operation=given.problem.operation)) as worker:

        def run(problem: BaseProblem, iterations: int | None) -> Record:
            record = worker.run(dataclasses.replace(given, problem=problem, iterations=iterations))
            if record.failed:
                worker.close()  # the fault may have damaged the process, and the next trial would get the blame
            return record

        worker.start(given.settings)
        FaultWarner().warn(given, worker.environment)
        original = run(given.problem, given.iterations)
        _check_failed(original)
        on_failure(original)

        # Only the first and last calls are verified, so a trial makes just those two unless the fault needs more.
        trial_iterations: int | None = 1
        if given.iterations != 1 and not _fail_alike(run(given.problem, 1), original):
            trial_iterations = given.iterations
        trials = {given.problem: original}

        def fails(problem: BaseProblem) -> bool:
            if problem not in trials:
                trials[problem] = run(problem, trial_iterations)
                if _fail_alike(trials[problem], original):
                    on_failure(trials[problem])
            return _fail_alike(trials[problem], original)

        best = smallest(given.problem, fails)
        worker.close()
        again = run(best, given.iterations)
    if _fail_alike(again, original):
        return again
    message = f"this failure comes and goes: run again in a new process, the result's status was {again.status}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)
    return trials[best]
