"""One command: prepare it, time it, verify it."""

import platform
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pymiopen import backends
from pymiopen._version import __version__
from pymiopen.backends.base import Backend
from pymiopen.devices.host import host_device
from pymiopen.driver.bench import Bench, Observation
from pymiopen.driver.verify import Verdict, verify
from pymiopen.errors import DeviceError, OutOfMemoryError, UnsupportedError
from pymiopen.ops.base import PASS_NAMES, TOLERANCES, BaseProblem, Command
from pymiopen.ops.casefile import checked_inputs
from pymiopen.ops.catalog import canonical, operation_of, parse
from pymiopen.results.record import Record, Status
from pymiopen.support.checks import checked_seed
from pymiopen.support.system import available_bytes, size_text
from pymiopen.support.types import Array, Arrays

_BUDGET_SECONDS = 0.3
_MOST_CALLS = 1000
_BLAS_BYTES = 32 << 20  # OpenBLAS ends the process if it cannot get its buffer


@dataclass
class Result:
    record: Record
    arrays: dict[str, Array] = field(default_factory=dict)  # the inputs and outputs, by name


def environment(backend: Backend) -> dict[str, str]:
    """What a result depends on besides the command and the device."""
    versions = {"pymiopen": __version__, "python": platform.python_version(), "numpy": np.__version__}
    return versions | backends.environment(backend)


def blank_record(command: Command, backend: str, device: str, seed: int, environment: dict[str, str]) -> Record:
    """The record of a command that has not run."""
    return Record(
        command=canonical(command.problem),
        backend=backend,
        device=device,
        seed=seed,
        status=Status.ERROR,
        tolerance=TOLERANCES[command.problem.dtype],
        environment=environment,
        verify=None if command.verify else False,
    )


def _check_host_memory(command: Command, backend: Backend) -> None:
    """Refuse what cannot fit: Linux would grant the memory, and then kill the process without a word."""
    sizes = operation_of(command.problem).host_bytes(command.problem, runs_on_host=backend.device is host_device())
    needed = to_run = sizes.arrays + sizes.running
    if command.verify or command.dump:
        needed = max(to_run, sizes.arrays + sizes.reference + _BLAS_BYTES)
    available = available_bytes()
    if needed <= available:
        return
    message = (
        f"out of memory: this needs about {size_text(needed)} of host memory, and {size_text(available)} is available"
    )
    if to_run < available:
        message += "; -V 0 needs less"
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


def _verdict(problem: BaseProblem, inputs: Arrays, first: Observation, last: Observation) -> Verdict:
    """Stale scratch memory spoils only a first call, and a used-up input only later ones, so both are checked."""
    verdict = verify(problem, inputs, last)
    if verdict.status is not Status.OK or first.has_same_bits(last):
        return verdict
    of_first = verify(problem, inputs, first)
    if of_first.status is Status.OK:
        return verdict
    of_first.message = f"on the first call only: {of_first.message}"
    return of_first


def _time_passes(command: Command, backend: Backend, inputs: Arrays, record: Record) -> tuple[Observation, Observation]:
    """Fill in the record's timings, and return what the first and the last call gave."""
    bench = Bench(backend, command.problem, inputs)
    wait_for_quiet()
    first = bench.observed_round()
    deadline = time.perf_counter() + _BUDGET_SECONDS
    for _ in range((command.iterations or _MOST_CALLS) - 1):
        if command.iterations is None and time.perf_counter() > deadline:
            break
        bench.round()
    last = bench.observed_round()
    record.engine = bench.plan.engine
    record.passes = {name: bench.timing(step) for step, name in PASS_NAMES.items() if step in command.problem.passes}
    return first, last


def _measure(command: Command, backend: Backend, given: Arrays, result: Result) -> None:
    problem, record = command.problem, result.record
    operation = operation_of(problem)
    _check_host_memory(command, backend)
    inputs = operation.generate(problem, record.seed, given)
    first, last = _time_passes(command, backend, inputs, record)
    result.arrays = inputs | last.outputs
    verdict = _verdict(problem, inputs, first, last) if command.verify else Verdict(Status.UNVERIFIED)
    record.status = verdict.status
    record.message = verdict.message
    record.errors = verdict.errors
    record.tolerances = {name: operation.tolerance(problem, name) for name in verdict.errors}
    record.wrong = list(verdict.faults)
    if command.dump:
        for name, array in operation.dump_files(problem, inputs, last.choices).items():
            Path(name).write_bytes(array.tobytes())


def run(
    command: Command | str | Sequence[str],
    backend: str | None = None,
    device: int = 0,
    seed: int = 0,
    inputs: Mapping[str, Any] | None = None,
) -> Result:
    """Run a driver command in this process, on `inputs` and on data from `seed` for the rest.

    A request that the back end cannot run, or fails on, gives a record with that status. Bad input raises ValueError,
    and a back end that cannot start raises BackendUnavailableError.
    """
    command = command if isinstance(command, Command) else parse(command)
    given = checked_inputs(command.problem, inputs or {})
    seed = checked_seed(seed)
    opened = backends.open_backend(backend, device)
    record = blank_record(command, opened.name, opened.device.name, seed, environment(opened))
    for fault in operation_of(command.problem).known_faults(command.problem, record.environment):
        warnings.warn(fault, RuntimeWarning, stacklevel=2)
    result = Result(record)
    try:
        _measure(command, opened, given, result)
    except UnsupportedError as error:
        record.status = Status.UNSUPPORTED
        record.message = str(error)
    except DeviceError as error:
        record.message = str(error)
        record.cause = error.cause or type(error).__name__
    except MemoryError as error:
        record.message = f"out of memory on the host: {error}"
        record.cause = "MemoryError"
    return result
