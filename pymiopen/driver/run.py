"""One command: prepare it, time it, verify it."""

import math
import platform
import statistics
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pymiopen import __version__, backends
from pymiopen.backends import Backend, Call
from pymiopen.devices.array import Array, DeviceArray
from pymiopen.devices.base import host_device
from pymiopen.driver.verify import TOLERANCES, Observation, Verdict, evaluate, tolerance_of, verify
from pymiopen.errors import DeviceError, OutOfMemoryError, UnsupportedError
from pymiopen.ops.casefile import checked_inputs
from pymiopen.ops.rnn import data
from pymiopen.ops.rnn.command import Command, canonical, parse
from pymiopen.ops.rnn.faults import known_faults
from pymiopen.ops.rnn.problem import PASS_NAMES, Pass, Problem, checked_int
from pymiopen.results.record import Record, Timing
from pymiopen.support.limits import available_bytes, in_words

_BUDGET_SECONDS = 0.3
_MOST_CALLS = 1000
_BLAS_BYTES = 32 << 20  # OpenBLAS ends the process if it cannot get its buffer
_STEP_BYTES = 500  # the Python objects that the reference keeps for a step


@dataclass
class Result:
    record: Record
    arrays: dict[str, Array] = field(default_factory=dict)  # the inputs and outputs, by name


class Bench:
    """A problem with its arrays on a back end's device, ready to be run again and again."""

    def __init__(self, backend: Backend, problem: Problem, inputs: Mapping[str, Array]) -> None:
        self.plan, self._problem, self._device = backends.plan(backend, problem), problem, backend.device
        self._stream, self._timer = self._device.create_stream(), self._device.create_timer()
        arrays = {name: DeviceArray.from_numpy(value, self._device) for name, value in inputs.items() if name != "w"}
        self._outputs = {
            name: DeviceArray(problem.shapes[name], problem.network.dtype, self._device)
            for step in problem.needed_passes
            for name in problem.outputs(step)
        }
        self.call = Call(
            backend.load_weights(problem.network, inputs["w"]),
            reserve=None if problem.inference else self.plan.new_reserve(),
            seed=problem.dropout_seed,
            stream=self._stream.pointer,
            **arrays,
            **self._outputs,
        )
        self.samples: dict[Pass, list[tuple[float, float]]] = {step: [] for step in problem.needed_passes}

    def _time(self, step: Pass) -> None:
        run, call, timer = getattr(self.plan, PASS_NAMES[step]), self.call, self._timer
        started = time.perf_counter()
        timer.start(call.stream)
        run(call)
        device_ms = timer.stop(call.stream)
        self.samples[step].append((device_ms, (time.perf_counter() - started) * 1e3))

    def round(self) -> None:
        """Each pass once, in order. The backward passes use their inputs up, so none can be repeated alone."""
        for step in self.samples:
            self._time(step)

    def observed_round(self) -> Observation:
        """A round on outputs filled with NaN, so that anything left unwritten shows."""
        problem, call, seen = self._problem, self.call, Observation({})
        for array in self._outputs.values():
            self._device.fill(array.pointer, 0xFF, array.nbytes, call.stream)
        self._device.synchronize(call.stream)
        for step in self.samples:
            self._time(step)
            if step is Pass.FORWARD and problem.drops:
                seen.masks = self.plan.dropout_masks(call)
            if step is Pass.FORWARD and problem.network.mode == "relu" and problem.passes is not Pass.FORWARD:
                seen.gates = self.plan.relu_gates(call)
        seen.outputs = {name: array.numpy(call.stream) for name, array in self._outputs.items()}
        return seen

    def timing(self, step: Pass) -> Timing:
        (first_ms, _), *later = self.samples[step]
        device_ms, wall_ms = zip(*later, strict=True)
        median_ms = statistics.median(device_ms)
        gflops = self._problem.flops / median_ms / 1e6 if median_ms > 0 else 0.0
        return Timing(median_ms, min(device_ms), first_ms, statistics.median(wall_ms), gflops, len(later))


def environment(backend: Backend) -> dict[str, str]:
    """What a result depends on besides the command and the device."""
    versions = {"pymiopen": __version__, "python": platform.python_version(), "numpy": np.__version__}
    return versions | backends.environment(backend)


def blank_record(problem: Problem, backend: str, device: str, seed: int, environment: dict[str, str]) -> Record:
    """The record of a command that has not run."""
    return Record(
        command=canonical(problem),
        backend=backend,
        device=device,
        seed=seed,
        status="error",
        tolerance=TOLERANCES[problem.network.dtype],
        environment=environment,
    )


def _check_host_memory(command: Command, backend: Backend) -> None:
    """Refuse what cannot fit: Linux would grant the memory, and then kill the process without a word."""
    problem, net = command.problem, command.problem.network
    names = ["x", "w", "hx", *(name for step in problem.needed_passes for name in problem.outputs(step))]
    elements = sum(math.prod(problem.shapes[name]) for name in names)
    arrays, rows = elements * net.numpy_dtype.itemsize, problem.batch.rows
    running = arrays + 24 * problem.batch.steps  # the device's copies or a second round's, and the tables by step
    if backend.device is host_device() and not problem.inference:
        running += 4 * rows * net.output_size * net.num_layers * (net.gates + 1)  # the reserve
    kept = net.gates if problem.inference else net.num_layers * (2 * net.gates + 2)
    reference = 8 * (2 * elements + rows * net.output_size * kept) + _BLAS_BYTES
    reference += 0 if problem.inference else _STEP_BYTES * max(problem.batch.runs)[0] * net.num_layers * net.directions
    needed, available = arrays + max(running, reference * (command.verify or command.dump)), available_bytes()
    if needed > available:
        need = f"about {in_words(needed)} of host memory, and {in_words(available)} is available"
        raise OutOfMemoryError(
            f"out of memory: this needs {need}{'; -V 0 needs less' * (arrays + running < available)}"
        )


def wait_for_quiet() -> None:
    """NumPy's BLAS threads spin for a while after a verification, and would take cores from the timed passes."""
    for _ in range(100):
        busy = time.process_time()
        time.sleep(0.005)
        if time.process_time() - busy < 0.001:
            return


def _same(a: Observation, b: Observation) -> bool:
    return all(np.array_equal(a.outputs[name].view(np.uint8), b.outputs[name].view(np.uint8)) for name in a.outputs)


def _verdict(problem: Problem, inputs: Mapping[str, Array], first: Observation, last: Observation) -> Verdict:
    """Stale scratch memory spoils only a first call, and a used-up input only later ones, so both count."""
    verdict = verify(problem, inputs, last)
    if verdict.status == "ok" and not _same(first, last) and (other := verify(problem, inputs, first)).status != "ok":
        other.message = f"on the first call only: {other.message}"
        return other
    return verdict


def _measure(command: Command, backend: Backend, given: Mapping[str, Array], result: Result) -> None:
    problem, record = command.problem, result.record
    _check_host_memory(command, backend)
    inputs = data.generate_inputs(problem, record.seed, given)
    bench = Bench(backend, problem, inputs)
    wait_for_quiet()
    first = bench.observed_round()
    deadline = time.perf_counter() + _BUDGET_SECONDS
    for _ in range((command.iterations or _MOST_CALLS) - 1):
        if command.iterations is None and time.perf_counter() > deadline:
            break
        bench.round()
    last = bench.observed_round()
    record.engine = bench.plan.engine
    record.passes = {name: bench.timing(step) for step, name in PASS_NAMES.items() if step in problem.passes}
    result.arrays = inputs | last.outputs
    del bench  # the reference needs the memory
    verdict = _verdict(problem, inputs, first, last) if command.verify else Verdict("unverified")
    record.status, record.errors, record.message = verdict.status, verdict.errors, verdict.message
    record.tolerances = {name: tolerance_of(problem, name) for name in verdict.errors}
    record.wrong = list(verdict.faults)
    if command.dump:
        data.dump(
            problem, inputs | ({} if problem.drops and last.masks is None else evaluate(problem, inputs, last.masks))
        )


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
    given, seed = checked_inputs(command.problem, inputs or {}), checked_int("seed", seed, 0, 2**64 - 1)
    opened = backends.open_backend(backend, device)
    record = blank_record(command.problem, opened.name, opened.device.name, seed, environment(opened))
    for fault in known_faults(command.problem, record.environment):
        warnings.warn(fault, RuntimeWarning, stacklevel=2)
    result = Result(record)
    try:
        _measure(command, opened, given, result)
    except UnsupportedError as error:
        record.status, record.message = "unsupported", str(error)
    except DeviceError as error:
        record.message = str(error)
    except MemoryError as error:
        record.message = f"out of memory on the host: {error}"
    return result
