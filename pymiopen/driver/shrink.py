"""Reducing a failing command to a smallest one that fails the same way."""

import dataclasses
import math
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from pymiopen.driver.known_faults import FaultWarner
from pymiopen.driver.worker import Worker
from pymiopen.errors import UnsupportedError
from pymiopen.ops.base import BaseProblem, Command, P
from pymiopen.ops.casefile import Recording, checked_inputs, save_recording
from pymiopen.ops.catalog import operation_of, parse
from pymiopen.ops.search import Search
from pymiopen.results.record import Record, Status
from pymiopen.support.types import Arrays, FilePath


def smallest(problem: P, fails: Callable[[P], bool]) -> P:
    """`fails` must be true of the problem itself."""
    search = Search(problem, fails)
    operation_of(problem).shrink(search)
    return search.best


def fail_alike(a: Record, b: Record) -> bool:
    """Two mismatches are alike if the same tensor is the first wrong one. Other failures name their cause."""
    return (a.status, a.wrong[:1], a.cause) == (b.status, b.wrong[:1], b.cause)


def _check_failed(record: Record) -> None:
    if record.status is Status.UNSUPPORTED:
        raise UnsupportedError(record.message)
    if not record.failed:
        status = f"{record.status} ({record.message})" if record.message else record.status
        raise ValueError(f"there is nothing to shrink: on {record.backend} this command's status is {status}")


class _Trials:
    """Runs problems as variants of one command. With real data, each gets a part of the smallest failing one's."""

    def __init__(self, given: Command, inputs: Arrays, worker: Worker, scratch: Path, deadline: float) -> None:
        self.problem = given.problem  # the smallest that has failed
        self.inputs = inputs  # its data
        self._given = given
        self._worker = worker
        self._scratch = scratch
        self._deadline = deadline

    def write_inputs(self, path: FilePath, problem: BaseProblem, inputs: Arrays) -> None:
        save_recording(path, problem, Recording(dict(inputs), {}, {}), self._given.settings)

    def run(self, problem: BaseProblem, inputs: Arrays, iterations: int | None, save: FilePath | None = None) -> Record:
        if inputs:
            self.write_inputs(self._scratch, problem, inputs)
        command = dataclasses.replace(self._given, problem=problem, iterations=iterations)
        record = self._worker.run(command, self._scratch if inputs else None, save, self._deadline)
        if record.failed:
            self._worker.close()  # the fault may have damaged the process, and the next trial would get the blame
        return record

    def parts_for(self, problem: BaseProblem) -> list[Arrays]:
        """The start of the data, and its end. Taking them in turns reaches any part of it."""
        if not self.inputs:
            return [{}]
        parts: list[Arrays] = []
        for from_end in False, True:
            try:
                part = checked_inputs(problem, operation_of(problem).cut(self.problem, self.inputs, problem, from_end))
            except ValueError:
                continue  # such as labels that no longer fit their sequences
            if not any(all(part[name].tobytes() == other[name].tobytes() for name in part) for other in parts):
                parts.append(part)
        return parts


def _search(trials: _Trials, original: Record, iterations: int | None, on_failure: Callable[[Record], None]) -> Record:
    """Returns the record of the smallest problem, which `trials` then has."""
    best = original
    passed: set[BaseProblem] = set()

    def fails(problem: BaseProblem) -> bool:
        nonlocal best
        if problem in passed:
            return False
        for part in trials.parts_for(problem):
            record = trials.run(problem, part, iterations)
            if fail_alike(record, original):
                best, trials.problem, trials.inputs = record, problem, part
                if part:
                    passed.clear()  # they would now get other data
                on_failure(record)
                return True
        passed.add(problem)
        return False

    smallest(trials.problem, fails)
    return best


def shrink(
    command: Command | str | Sequence[str],
    backend: str | None = None,
    device: int = 0,
    seed: int = 0,
    *,
    timeout: float = 600,
    inputs: Mapping[str, Any] | None = None,
    save: FilePath | None = None,
    deadline: float = math.inf,
    on_failure: Callable[[Record], None] = lambda record: None,
) -> Record:
    """The record of a smallest command that fails as this one does. Every trial runs in a child process.

    `inputs` are cut down with the shapes. `save` gets the result's arrays, as from `--save`. With `inputs`, it gets
    those of each smaller failure at once, so that they last if the search is stopped.

    `on_failure` hears of the given command's record, and then of each smaller one's. Raises ValueError if the command
    does not fail, UnsupportedError if the back end cannot run it, and TimeoutError if `time.monotonic()` passes
    `deadline`.
    """
    given = command if isinstance(command, Command) else parse(command)
    data = checked_inputs(given.problem, inputs or {})
    worker = Worker(backend, device, seed, timeout, operation=given.problem.operation)
    with closing(worker), tempfile.TemporaryDirectory() as folder:
        trials = _Trials(given, data, worker, Path(folder, "trial.npz"), deadline)

        def keep(record: Record) -> None:
            if save and trials.inputs:
                trials.write_inputs(save, trials.problem, trials.inputs)
            on_failure(record)

        if worker.start(given.settings, deadline):
            FaultWarner().warn(given, worker.environment)
        original = trials.run(given.problem, data, given.iterations)
        _check_failed(original)
        keep(original)

        # Only the first and last calls are verified, so a trial makes just those two unless the fault needs more.
        trial_iterations: int | None = 1
        if given.iterations != 1 and not fail_alike(trials.run(given.problem, data, 1), original):
            trial_iterations = given.iterations
        best = _search(trials, original, trial_iterations, keep)
        worker.close()
        again = trials.run(trials.problem, trials.inputs, given.iterations, save)
    if fail_alike(again, original):
        return again
    message = f"this failure comes and goes: run again in a new process, the result's status was {again.status}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)
    return best
