"""Running every solver of a command's passes, to see which are right and how good the library's own choice is."""

import dataclasses
import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from pymiopen import backends
from pymiopen.backends.base import Solver
from pymiopen.driver.progress import Progress, no_progress
from pymiopen.driver.switched import in_child
from pymiopen.driver.worker import Worker
from pymiopen.errors import UnsupportedError
from pymiopen.ops.base import PASS_NAMES, BaseProblem, Command, Pass
from pymiopen.ops.catalog import parse
from pymiopen.results.record import Record, Status
from pymiopen.results.text import bytes_text, failure_lines, number, printable, reproducer, table

_MUCH_SLOWER = 1.5  # times the fastest right solver
_TIMING_NOISE_MS = 0.01


def _is_fault(record: Record) -> bool:
    """A solver that declines a problem has done no harm."""
    return record.failed and record.status is not Status.UNSUPPORTED


@dataclass(frozen=True)
class SolverResult:
    """The record's `engine` is the solver's name, and its `chosen` says whether the library would choose it."""

    record: Record
    id: int
    is_naive: bool
    setting: str | None = None  # of a solver that failed: NAME=VALUE, which was seen to turn it off

    @property
    def name(self) -> str:
        return self.record.engine


@dataclass(frozen=True)
class PassSolvers:
    """One pass's solvers: those that did not fail, fastest first, and then the others."""

    name: str
    choice: Record  # of the run in which the library chose. Its Find runs many solvers, so any of them can crash it
    results: list[SolverResult]

    @property
    def chosen(self) -> SolverResult | None:
        """None if the library failed before it had chosen."""
        return next((result for result in self.results if result.record.chosen), None)

    @property
    def fastest_right(self) -> SolverResult | None:
        return next((result for result in self.results if result.record.status is Status.OK), None)

    @property
    def much_faster(self) -> SolverResult | None:
        """The fastest right solver, if the library's choice is much slower."""
        chosen, best = self.chosen, self.fastest_right
        if chosen is None or best is None or chosen.record.failed or best.record.call_ms <= 0:
            return None
        return best if chosen.record.call_ms > _MUCH_SLOWER * best.record.call_ms + _TIMING_NOISE_MS else None

    @property
    def failures(self) -> list[Record]:
        """The solvers that failed, and the library's own run if it failed and its solver alone did not."""
        failures = [result.record for result in self.results if _is_fault(result.record)]
        if _is_fault(self.choice) and not any(record.chosen for record in failures):
            failures.append(self.choice)
        return failures

    def _choice_warnings(self, chosen: SolverResult) -> list[str]:
        notes = []
        if chosen.is_naive:
            others = "" if len(self.results) > 1 else "; no other applies, but one may in another layout or type"
            notes.append(f"MIOpen chooses its naive solver, {chosen.name}{others}")
        if best := self.much_faster:
            ratio = chosen.record.call_ms / best.record.call_ms
            notes.append(
                f"MIOpen's choice, {chosen.name}, takes {ratio:.1f} times as long as {best.name}, which is right; "
                "with MIOPEN_FIND_MODE=NORMAL, Find times them all afresh"
            )
        return notes

    @property
    def warnings(self) -> list[str]:
        notes = self._choice_warnings(self.chosen) if self.chosen else []
        if self.chosen is None and _is_fault(self.choice):
            notes.append("MIOpen's choice is unknown, because the run that left it the choice failed")
        for result in self.results:
            if _is_fault(result.record):
                which = f"{result.name}, which MIOpen chooses," if result.record.chosen else result.name
                remedy = f"to avoid it, set {result.setting}" if result.setting else "no known setting turns it off"
                notes.append(f"{which} failed ({result.record.status}); {remedy}")
        return [f"{self.name}: {note}" for note in notes]

    def table(self) -> list[str]:
        rows = [["", "solver", "id", "device ms", "GFLOP/s", "workspace", "error", "verdict"]]
        for result in self.results:
            record = result.record
            times = [number(record.call_ms), number(record.gflops)] if record.passes else ["-", "-"]
            error = f"{max(record.errors.values()):.1e}" if record.errors else "-"
            workspace = bytes_text(record.workspace_bytes or 0)
            rows.append(
                ["*" if record.chosen else "", result.name, str(result.id), *times, workspace, error, record.status]
            )
        heading = (
            self.name if self.choice.find_ms is None else f"{self.name} (Find took {number(self.choice.find_ms)} ms)"
        )
        return [heading, *table(rows, "<<>>>>><")]


@dataclass(frozen=True)
class SolverReport:
    """`device` and `iterations` go into the lines that reproduce failures."""

    passes: list[PassSolvers]
    device: int = 0
    iterations: int | None = None

    @property
    def records(self) -> list[Record]:
        """One for each solver of each pass."""
        return [result.record for step in self.passes for result in step.results]

    @property
    def failures(self) -> list[Record]:
        return [record for step in self.passes for record in step.failures]

    @property
    def warnings(self) -> list[str]:
        """Of a naive or slow choice, and of each solver that failed, with the setting that avoids it."""
        return [warning for step in self.passes for warning in step.warnings]

    def text(self) -> str:
        """A table for each pass, and the failures. It leaves out `warnings`."""
        first = self.passes[0].choice
        lines = [f"back end: {first.backend}", f"device:   {first.device}"]
        for step in self.passes:
            lines += ["", *step.table()]
        if any(step.chosen for step in self.passes):
            lines += ["", "* is the solver that MIOpen chooses"]
        for record in self.failures:
            lines += ["", *failure_lines(record, reproducer(record, self.device, self.iterations))]
        return "\n".join(map(printable, lines))

    def to_json(self) -> str:
        """The records, one a line."""
        return "\n".join(record.to_json() for record in self.records)


class _Offer(NamedTuple):
    """The ways to run one pass."""

    left_to_library: BaseProblem
    solvers: list[Solver[Any]]


def _offers(problem: BaseProblem, backend: str | None, device: int) -> tuple[str, dict[Pass, _Offer]]:
    """The back end's name, and what it offers for each pass. That depends on the command's settings."""
    opened = backends.open_backend(backend, device, problem.operation)
    implementation = opened.implementation(problem.operation)
    offers = {}
    for step, name in PASS_NAMES.items():
        if step in problem.passes:
            solvers = implementation.solvers(problem, step)
            if not solvers:
                raise UnsupportedError(f"no solver applies to the {name} pass of this command")
            offers[step] = _Offer(implementation.left_to_library(problem, step), solvers)
    return opened.name, offers


def _setting_without(backend: str, device: int, solver: Solver[Any]) -> str | None:
    return backends.open_backend(backend, device).implementation(solver.problem.operation).setting_without(solver)


def _try_pass(
    step: Pass,
    offer: _Offer,
    run: Callable[[BaseProblem], Record],
    setting_without: Callable[[Solver[Any]], str | None],
    on_record: Callable[[Record], None],
) -> PassSolvers:
    choice = run(offer.left_to_library)  # first, since what it tunes counts for the others
    results = []
    for solver in offer.solvers:
        is_chosen = solver.name == choice.engine
        record = dataclasses.replace(
            run(solver.problem),
            engine=solver.name,  # a run that crashed has told neither of these
            workspace_bytes=solver.workspace_bytes,
            chosen=is_chosen,
            find_ms=choice.find_ms if is_chosen else None,
        )
        setting = setting_without(solver) if _is_fault(record) else None
        results.append(SolverResult(record, solver.id, solver.is_naive, setting))
        on_record(record)
    results.sort(key=lambda result: (result.record.failed, not result.record.passes, result.record.call_ms))
    return PassSolvers(PASS_NAMES[step], choice, results)


def compare_solvers(
    command: Command | str | Sequence[str],
    backend: str | None = None,
    device: int = 0,
    seed: int = 0,
    *,
    timeout: float = 600,
    deadline: float = math.inf,
    on_record: Callable[[Record], None] = lambda record: None,
    on_progress: Progress = no_progress,
) -> SolverReport:
    """Time and verify each solver that applies to each of the command's passes, in a child process.

    A crash or a hang becomes that solver's status. `timeout` is for each run, and `on_record` hears of each solver's
    record. Raises UnsupportedError if the back end has no solvers for the command, and TimeoutError if
    `time.monotonic()` passes `deadline`.
    """
    given = command if isinstance(command, Command) else parse(command)
    with ExitStack() as stack:
        caller = stack.enter_context(in_child(given.settings, deadline))
        name, offers = caller.call(_offers, given.problem, backend, device)
        worker = stack.enter_context(closing(Worker(name, device, seed, timeout, on_progress)))

        def setting_without(solver: Solver[Any]) -> str | None:
            return caller.call(_setting_without, name, device, solver)

        def run(one_pass: BaseProblem) -> Record:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # this process has given them already, or the report says more
                record = worker.run(dataclasses.replace(given, problem=one_pass), deadline=deadline)
            if record.failed:
                worker.close()  # the fault may have damaged the process, and the next solver would get the blame
            return record

        passes = [_try_pass(step, offer, run, setting_without, on_record) for step, offer in offers.items()]
    return SolverReport(passes, device, given.iterations)
