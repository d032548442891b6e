"""Looking into one failure: whether it repeats, what avoids it, how small it gets, and what PyTorch makes of it."""

import dataclasses
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pymiopen.diagnosis.findings import TRYING_WAYS_ROUND, Fault, Remedy
from pymiopen.diagnosis.lab import Lab, quiet
from pymiopen.diagnosis.markdown import code
from pymiopen.diagnosis.privacy import Scrubber
from pymiopen.driver.known_faults import known_faults
from pymiopen.driver.shrink import fail_alike, shrink
from pymiopen.driver.solvers import compare_solvers
from pymiopen.driver.worker import Worker
from pymiopen.errors import BackendUnavailableError, PymiopenError, UnsupportedError
from pymiopen.ops import catalog, settings
from pymiopen.ops.base import Command
from pymiopen.ops.casefile import load_case
from pymiopen.ops.ways_round import WayRound
from pymiopen.results.record import Record, Status

_TRIES = 2
_LARGEST_CASE = 25 << 20  # bytes, which is what a GitHub issue takes
_PATIENCE_WITH_HANG = 2  # times the timeout. A first call may only have been compiling kernels
_SHRINKING_HANG_SECONDS = 10  # each trial that hangs takes this long
# The share of the inquiry's time by which each step must end.
_REPEATING_ENDS = 0.5
_REMEDIES_END = 0.6
_SHRINKING_ENDS = 0.92


def has_solvers(command: str) -> bool:
    return "--solution" in catalog.SUBCOMMANDS[command.split()[0]].letters


def new_fault(record: Record, family: str, commands: int, lab: Lab, scrub: Scrubber) -> Fault:
    command = catalog.parse(record.command)
    known = known_faults(command.problem, command.settings, lab.environment)
    return Fault(family, commands, record.command, lab.line(record), record.status, scrub(record.message), known)


class Inquiry:
    """It fills in the fault as it goes, so that an interruption loses nothing. `data` is a captured call's file."""

    def __init__(
        self, fault: Fault, record: Record, lab: Lab, scrub: Scrubber, case_path: Path, data: Path | None = None
    ) -> None:
        self.later_success: Record | None = None  # of a command that timed out, and then finished
        self._fault = fault
        self._record = record
        self._command = catalog.parse(record.command)
        self._lab = lab
        self._scrub = scrub
        self._case_path = case_path
        self._data = data

    def run(self, deadline: float, on_step: Callable[[str], None]) -> None:
        began = time.monotonic()
        steps = [
            ("running it again", self._repeat, _REPEATING_ENDS),
            (TRYING_WAYS_ROUND, self._find_remedies, _REMEDIES_END),
            ("shrinking it", self._shrink, _SHRINKING_ENDS),
            ("running it through PyTorch", self._ask_torch, 1),
        ]
        self._fault.unfinished = [name for name, _, _ in steps]
        for name, step, share in steps:
            end = began + share * (deadline - began)
            if time.monotonic() >= end:
                continue
            on_step(name)
            try:
                with quiet():
                    step(end)
            except TimeoutError:
                continue
            except PymiopenError:  # the fault may have taken the device down
                return
            self._fault.unfinished.remove(name)
            if self._fault.tries and not self._fault.repeats:  # then no later step could tell anything
                self._fault.unfinished.clear()
                return

    def _repeat(self, deadline: float) -> None:
        is_hang = self._record.status is Status.TIMEOUT
        for _ in range(1 if is_hang else _TRIES):
            again = self._lab.run(self._command, deadline, self._data, _PATIENCE_WITH_HANG if is_hang else 1)
            self._fault.tries += 1
            self._fault.repeats += fail_alike(again, self._record)
            if is_hang and again.status is not Status.TIMEOUT:
                self.later_success = again

    def _ways_round_solvers(self, deadline: float) -> list[WayRound]:
        """Its solvers run on generated data, so they say nothing of a fault that needs the captured data."""
        lab = self._lab
        if lab.backend != "miopen" or self._data or not has_solvers(self._record.command):
            return []
        try:
            report = compare_solvers(
                self._command, lab.backend, lab.device, lab.seed, timeout=lab.timeout, deadline=deadline
            )
        except UnsupportedError:
            return []
        results = [result for step in report.passes for result in step.results]
        self._fault.solvers = [f"{result.name}: {result.record.status}" for result in results]
        switches = list(dict.fromkeys(result.setting for result in results if result.setting))
        if not switches:
            return []
        advice = "set " + " and ".join(map(code, switches))
        without_choice: Any = catalog.parse(report.passes[0].choice.command).problem  # the command may name a solver
        problem = dataclasses.replace(without_choice, passes=self._command.problem.passes)
        return [WayRound(advice, problem, settings.from_user(switches))]

    def _fits_the_data(self, way: WayRound) -> bool:
        before = self._command.problem.tensors
        return not self._data or all(spec.shape == before[name].shape for name, spec in way.problem.tensors.items())

    def _find_remedies(self, deadline: float) -> None:
        problem = self._command.problem
        environment = self._lab.environment | dict(self._command.settings)
        ways = [*self._ways_round_solvers(deadline), *catalog.operation_of(problem).ways_round(problem, environment)]
        for way in filter(self._fits_the_data, ways):
            switches = tuple(sorted(dict([*self._command.settings, *way.settings]).items()))
            record = self._lab.run(Command(way.problem, settings=switches), deadline, self._data)
            if record.status is Status.OK:
                self._fault.remedies.append(Remedy(way.advice, self._with_data(self._lab.line(record), self._data)))
            elif record.failed:
                self._fault.no_help.append(way.advice)

    def _with_data(self, line: str, path: Path | None) -> str:
        return f"{line} --load {shlex.quote(self._scrub.file_name(str(path)))}" if path else line

    def _note_smaller(self, record: Record) -> None:
        fault = self._fault
        fault.smallest = record.command
        fault.smallest_line = self._with_data(self._lab.line(record), self._case_path if self._data else None)
        fault.smallest_message = self._scrub(record.message)
        if self._data:
            fault.case_file = self._case_path.name

    @contextmanager
    def _case_file(self) -> Iterator[Path]:
        """Generated data can be made again, so a large file of it is not kept."""
        path = self._case_path
        path.unlink(missing_ok=True)
        yield path
        if path.exists() and (self._data or path.stat().st_size <= _LARGEST_CASE):
            self._fault.case_file = path.name

    def _shrink(self, deadline: float) -> None:
        lab = self._lab
        timeout = min(lab.timeout, _SHRINKING_HANG_SECONDS) if self._record.status is Status.TIMEOUT else lab.timeout
        inputs = load_case(self._data, self._command.problem) if self._data else None
        with self._case_file() as path:
            try:
                smallest = shrink(
                    self._command,
                    lab.backend,
                    lab.device,
                    lab.seed,
                    timeout=timeout,
                    inputs=inputs,
                    save=path,
                    deadline=deadline,
                    on_failure=self._note_smaller,
                )
            except ValueError:  # this time it did not fail
                self._fault.tries += 1
                return
        self._note_smaller(smallest)

    def _ask_torch(self, deadline: float) -> None:
        lab, fault = self._lab, self._fault
        if lab.backend == "torch":
            return
        command = dataclasses.replace(catalog.parse(fault.smallest or fault.command), iterations=1)
        data = self._case_path if self._data and fault.smallest else self._data
        try:
            with closing(Worker("torch", lab.device, lab.seed, lab.timeout)) as worker:
                record = worker.run(command, data, deadline=deadline)
        except BackendUnavailableError:
            return
        where = f"PyTorch ({code(record.environment['torch_build'])} build, on {code(record.device)})"
        has_rocm = record.environment["torch_build"].startswith("ROCm") and record.environment["torch_device"] != "cpu"
        if record.status is Status.OK and has_rocm:
            fault.on_torch = (
                f"{where} gets it right, so it does not take the same path, and your program may not either."
            )
        elif record.status is Status.OK:
            fault.on_torch = f"{where} gets it right, so neither the command nor its data is to blame."
        elif record.failed and record.status is not Status.UNSUPPORTED:
            fault.on_torch = f"{where} fails too: {code(self._scrub(record.message.partition(chr(10))[0]))}."
