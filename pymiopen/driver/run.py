"""One command: prepare it, time it, verify it."""

import math
import platform
import signal
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pymiopen import backends
from pymiopen._version import __version__
from pymiopen.backends.base import Backend
from pymiopen.devices import dlpack
from pymiopen.driver.bench import Bench, Observation
from pymiopen.driver.process import death_text
from pymiopen.driver.progress import Progress, no_progress
from pymiopen.driver.switched import Caller, ChildDiedError, under
from pymiopen.driver.verify import Verdict, verify
from pymiopen.errors import DeviceError, OutOfMemoryError, UnsupportedError
from pymiopen.ops.base import PASS_NAMES, BaseProblem, Command, tolerance_of
from pymiopen.ops.casefile import Recording, checked_inputs
from pymiopen.ops.catalog import canonical, operation_of, parse
from pymiopen.results.record import VERIFICATION_STOPPED, Record, Status
from pymiopen.support.checks import checked_seed
from pymiopen.support.system import available_bytes, size_text
from pymiopen.support.types import Array, Arrays

_BUDGET_SECONDS = 0.3
_MOST_CALLS = 1000
_BLAS_BYTES = 32 << 20  # OpenBLAS ends the process if it cannot get its buffer


@dataclass
class Result:
    record: Record
    arrays: dict[str, Array] = field(default_factory=dict)  # the inputs, outputs and choices, by name


def versions() -> dict[str, str]:
    return {"pymiopen": __version__, "python": platform.python_version(), "numpy": np.__version__}


def environment(backend: Backend) -> dict[str, str]:
    """What a result depends on besides the command and the device."""
    return versions() | backends.environment(backend)


def blank_record(command: Command, backend: str, device: str, seed: int, environment: dict[str, str]) -> Record:
    """The record of a command that has not run."""
    return Record(
        command=canonical(command.problem, command.settings),
        backend=backend,
        device=device,
        seed=seed,
        status=Status.ERROR,
        tolerance=tolerance_of(command.problem.dtype, command.problem.precision),
        environment=environment,
        verify=None if command.verify else False,
    )


def without_verdict(record: Record, reason: str, *, out_of_memory: bool = False) -> Record:
    """The record of a command that was timed, but whose verification did not finish."""
    message = f"the verification stopped: {reason}"
    record = replace(record, status=Status.UNVERIFIED, message=message, cause=VERIFICATION_STOPPED)
    return replace(record, out_of_memory=True) if out_of_memory else record


def crashed(record: Record, code: int) -> Record:
    """The record of a command whose process ended with that exit code."""
    record = replace(record, status=Status.CRASH, message=death_text(code), cause=f"exit code {code}")
    if code < 0:
        record.signal = -code
    if code == -signal.SIGKILL:
        record.out_of_memory = True
    return record


def _lack_of_memory(needed: int) -> str:
    """Empty if there is enough. Linux would grant the memory, and then kill the process without a word."""
    available = available_bytes()
    if needed <= available:
        return ""
    return (
        f"out of memory: this needs about {size_text(needed)} of host memory, and {size_text(available)} is available"
    )


def verified(record: Record, problem: BaseProblem, find_verdict: Callable[[], Verdict]) -> Record:
    """The record with its verdict. If the verification cannot finish, the record says why."""
    needed = operation_of(problem).host_bytes(problem, runs_on_host=False).reference + _BLAS_BYTES
    if message := _lack_of_memory(needed):
        return without_verdict(record, message, out_of_memory=True)
    try:
        verdict = find_verdict()
    except MemoryError as error:
        return without_verdict(record, f"out of memory on the host: {error}", out_of_memory=True)
    except OSError as error:
        reason = f"its temporary file cannot be written ({error.strerror}); set TMPDIR to a folder with more room"
        return without_verdict(record, reason)
    return replace(
        record,
        status=verdict.status,
        message=verdict.message,
        errors=verdict.errors,
        tolerances=verdict.tolerances,
        wrong=list(verdict.faults),
    )


def host_bytes_needed(command: Command) -> int:
    """About the most host memory that running and verifying it take at one time, on a GPU."""
    sizes = operation_of(command.problem).host_bytes(command.problem, runs_on_host=False)
    verifying = sizes.reference + _BLAS_BYTES if command.verify else 0
    return sizes.arrays + max(sizes.running, verifying)


def _check_host_memory(command: Command, backend: Backend) -> None:
    problem = command.problem
    sizes = operation_of(problem).host_bytes(problem, runs_on_host=backend.device.dlpack_type == dlpack.CPU)
    needed = sizes.arrays + sizes.running
    if command.dump:
        values = sum(math.prod(tensor.shape) for tensor in problem.tensors.values() if tensor.written_by)
        needed = max(needed, sizes.arrays + sizes.reference + _BLAS_BYTES + 8 * values)
    if message := _lack_of_memory(needed):
        error = OutOfMemoryError(message)
        error.cause = "too large for the host"
        raise error


def wait_for_quiet() -> None:
    """NumPy's BLAS threads spin for a while after a verification, and would take cores from the timed passes."""
    for _ in range(100):
        busy = time.process_time()
        time.sleep(0.005)
        if time.process_time() - busy < 0.001:
            return


def _time_passes(command: Command, bench: Bench, record: Record) -> tuple[Observation, Observation]:
    """Fill in the record's timings, and return what the first and the last call gave."""
    wait_for_quiet()
    first = bench.observed_round()
    deadline = time.perf_counter() + _BUDGET_SECONDS
    for _ in range((command.iterations or _MOST_CALLS) - 1):
        if command.iterations is None and time.perf_counter() > deadline:
            break
        bench.round()
    last = bench.observed_round()
    record.engine = bench.plan.engine
    record.find_ms = bench.plan.find_ms
    record.workspace_bytes = bench.plan.solver_workspace_bytes or None
    record.passes = {name: bench.timing(step) for step, name in PASS_NAMES.items() if step in command.problem.passes}
    return first, last


class Measurement:
    """A command that has been run and timed. `verify` then gives its record the verdict."""

    def __init__(self, command: Command, record: Record) -> None:
        self.record = record
        self.inputs: dict[str, Array] = {}
        self.observed = Observation({})  # in the last round, or in the first if that alone failed
        self.caveat = ""  # as in `Plan`
        self._first: Observation | None = None  # only if it differs from the last
        self._command = command

    @property
    def recording(self) -> Recording:
        return Recording(self.inputs, self.observed.outputs, self.observed.choices)

    def take(self, backend: Backend, given: Arrays) -> None:
        command = self._command
        _check_host_memory(command, backend)
        inputs = operation_of(command.problem).generate(command.problem, self.record.seed, given)
        bench = Bench(backend, command.problem, inputs)
        self.caveat = bench.plan.caveat
        first, self.observed = _time_passes(command, bench, self.record)
        del bench  # its memory may be the host's
        self.inputs = inputs
        self.record.status = Status.UNVERIFIED
        if command.verify and not first.has_same_bits(self.observed):
            self._first = first
        if command.dump:
            self._dump()

    def _dump(self) -> None:
        problem = self._command.problem
        operation = operation_of(problem)
        arrays = dict(self.inputs)
        if not operation.missing_choice(problem, self.observed.choices):
            arrays |= operation.right_outputs(problem, self.inputs, self.observed.choices)
        for name, array in operation.dump_files(problem, arrays).items():
            Path(name).write_bytes(array.tobytes())

    @property
    def awaits_verdict(self) -> bool:
        return self._command.verify and not self.record.failed

    def _verdict(self, on_progress: Progress) -> Verdict:
        """Stale scratch memory spoils only a first call, and a used-up input only later ones, so both are checked."""
        problem = self._command.problem
        verdict = verify(problem, self.inputs, self.observed, on_progress)
        if verdict.status is not Status.OK or self._first is None:
            return verdict
        of_first = verify(problem, self.inputs, self._first, on_progress)
        if of_first.status is Status.OK:
            return verdict
        self.observed = self._first
        of_first.message = f"on the first call only: {of_first.message}"
        return of_first

    def verify(self, on_progress: Progress = no_progress) -> None:
        if self.awaits_verdict:
            self.record = verified(self.record, self._command.problem, lambda: self._verdict(on_progress))


def _opened_record(command: Command, backend: str | None, device: int, seed: int) -> Record:
    opened = backends.open_backend(backend, device, command.problem.operation)
    return blank_record(command, opened.name, opened.device.name, seed, environment(opened))


def _measured(command: Command, record: Record, device: int, given: Arrays) -> Measurement:
    opened = backends.open_backend(record.backend, device, command.problem.operation)
    measurement = Measurement(command, record)
    try:
        measurement.take(opened, given)
    except UnsupportedError as error:
        record.status = Status.UNSUPPORTED
        record.message = str(error)
    except DeviceError as error:
        record.status = Status.ERROR
        record.message = str(error)
        record.cause = error.cause or type(error).__name__
        if isinstance(error, MemoryError):
            record.out_of_memory = True
    except MemoryError as error:
        record.status = Status.ERROR
        record.message = f"out of memory on the host: {error}"
        record.cause = "MemoryError"
        record.out_of_memory = True
    return measurement


def _measure_with(
    caller: Caller, command: Command, backend: str | None, device: int, seed: int, inputs: Mapping[str, Any]
) -> Measurement:
    given = checked_inputs(command.problem, inputs)
    record = caller.call(_opened_record, command, backend, device, checked_seed(seed))
    for fault in operation_of(command.problem).known_faults(command.problem, record.environment):
        warnings.warn(fault, RuntimeWarning, stacklevel=4)
    try:
        measurement = caller.call(_measured, command, record, device, given)
    except ChildDiedError as death:
        return Measurement(command, crashed(record, death.code))
    if measurement.caveat:
        warnings.warn(measurement.caveat, RuntimeWarning, stacklevel=4)
    return measurement


def measure(command: Command, backend: str | None, device: int, seed: int, inputs: Mapping[str, Any]) -> Measurement:
    """The first half of `run`."""
    with under(command.settings) as caller:
        return _measure_with(caller, command, backend, device, seed, inputs)


def measure_here(command: Command, backend: str, device: int, seed: int, inputs: Arrays) -> Measurement:
    """`measure`, for a process that was started with the command's settings."""
    return _measure_with(Caller(), command, backend, device, seed, inputs)


def run(
    command: Command | str | Sequence[str],
    backend: str | None = None,
    device: int = 0,
    seed: int = 0,
    inputs: Mapping[str, Any] | None = None,
    *,
    on_progress: Progress = no_progress,
) -> Result:
    """Run a driver command in this process, on `inputs` and on data from `seed` for the rest.

    A request that the back end cannot run, or fails on, gives a record with that status. Bad input raises ValueError,
    and a back end that cannot start raises BackendUnavailableError. During verification, `on_progress` hears what is
    being done and what share of it is done.

    A command with `--set` is timed in a child process that has those variables, and verified in this one.
    """
    command = command if isinstance(command, Command) else parse(command)
    measurement = measure(command, backend, device, seed, inputs or {})
    measurement.verify(on_progress)
    return Result(measurement.record, measurement.inputs | measurement.observed.outputs | measurement.observed.choices)
