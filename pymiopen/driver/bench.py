"""A problem with its arrays on a back end's device, ready to be run and timed again and again."""

import statistics
import time
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pymiopen import backends
from pymiopen.backends.base import Backend, Call
from pymiopen.devices.array import DeviceArray
from pymiopen.ops.base import BaseProblem, Pass
from pymiopen.ops.catalog import operation_of
from pymiopen.results.record import Timing
from pymiopen.support.arrays import same_bits
from pymiopen.support.types import Array, Arrays

_NAN_BYTE = 0xFF  # a value made of these is NaN in every floating-point type


@dataclass
class Observation:
    """What one run of the passes gave. `choices` come from `Plan.choices`."""

    outputs: dict[str, Array]
    choices: dict[str, Array] = field(default_factory=dict)

    def has_same_bits(self, other: "Observation") -> bool:
        return all(same_bits(array, other.outputs[name]) for name, array in self.outputs.items())


class Sample(NamedTuple):
    device_ms: float
    wall_ms: float


class Bench:
    def __init__(self, backend: Backend, problem: BaseProblem, inputs: Arrays) -> None:
        self.plan = plan = backends.plan(backend, problem)
        self.samples: dict[Pass, list[Sample]] = {step: [] for step in problem.needed_passes}
        self._problem = problem
        self._device = device = backend.device
        self._stream = backend.timing_stream()
        self._timer = device.create_timer()

        implementation = backend.implementation(problem.operation)
        loaded = {name: implementation.load(problem, name, array) for name, array in inputs.items()}
        self._outputs = {
            name: DeviceArray(tensor.stored_shape, tensor.dtype, device)
            for name, tensor in problem.tensors.items()
            if tensor.written_by in problem.needed_passes
        }
        self.call = Call(
            loaded | self._outputs,
            workspace=DeviceArray(plan.workspace_bytes, np.uint8, device),
            reserve=DeviceArray(plan.reserve_bytes, np.uint8, device) if plan.reserve_bytes else None,
            seed=operation_of(problem).random_seed(problem),
            stream=self._stream.pointer,
        )
        self._updated_in_place: dict[Pass, list[tuple[DeviceArray, DeviceArray]]] = {step: [] for step in self.samples}
        for name, output in self._outputs.items():
            if before := problem.tensors[name].starts_as:
                self._updated_in_place[problem.pass_of(name)].append((output, loaded[before]))

    def _time(self, step: Pass) -> None:
        run, call, timer = self.plan.run, self.call, self._timer
        for output, before in self._updated_in_place[step]:
            self._device.copy(output.pointer, before.pointer, output.nbytes, call.stream)
        with self.plan.around(step, call):
            started = time.perf_counter()
            timer.start(call.stream)
            run(step, call)
            device_ms = timer.stop(call.stream)
            self.samples[step].append(Sample(device_ms, (time.perf_counter() - started) * 1e3))

    def round(self) -> None:
        """Each pass once, in order. A backward pass may use its inputs up, so none is repeated alone."""
        for step in self.samples:
            self._time(step)

    def observed_round(self) -> Observation:
        """A round on outputs filled with NaN, so that anything left unwritten shows."""
        stream = self.call.stream
        for array in self._outputs.values():
            self._device.fill(array.pointer, _NAN_BYTE, array.nbytes, stream)
        self._device.synchronize(stream)
        choices = {}
        for step in self.samples:
            self._time(step)
            self.plan.deliver(step, self.call)
            if step is Pass.FORWARD:
                choices = self.plan.choices(self.call)
        return Observation({name: self._read(name) for name in self._outputs}, choices)

    def _read(self, name: str) -> Array:
        stored = self._outputs[name].numpy(self.call.stream)
        return self._problem.tensors[name].to_logical(stored)

    def timing(self, step: Pass) -> Timing:
        first, *later = self.samples[step]
        median_ms = statistics.median(sample.device_ms for sample in later)
        return Timing(
            median_ms=median_ms,
            min_ms=min(sample.device_ms for sample in later),
            first_ms=first.device_ms,
            wall_ms=statistics.median(sample.wall_ms for sample in later),
            gflops=self._problem.flops_of(step) / median_ms / 1e6 if median_ms > 0 else 0.0,
            calls=len(later),
        )
