"""A packed batch with empty sequences or steps, which cuDNN takes only in its padded layouts."""

import copy
import dataclasses
from typing import Any

from pymiopen.backends.base import Call, Plan
from pymiopen.devices.array import Array, DeviceArray
from pymiopen.devices.base import Device
from pymiopen.ops.rnn.problem import Layout, Problem
from pymiopen.ops.rnn.states import empty_state_spans, pass_through


def trimmed(problem: Problem) -> Problem:
    """A packed problem without the sequences and steps that hold no rows. Its x and y are the same bytes."""
    batch = problem.batch
    if batch.layout is not Layout.PACKED:
        return problem
    runs = tuple(run for run in batch.runs if run[0])
    return dataclasses.replace(problem, batch=dataclasses.replace(batch, runs=runs, steps=runs[0][0]))


class TrimmedPlan(Plan):
    """Runs the plan of `trimmed(problem)` on compact copies of the states."""

    def __init__(self, problem: Problem, inner: Plan, device: Device) -> None:
        super().__init__(problem, inner.engine)
        self._inner, self._device, self._empty_spans = inner, device, empty_state_spans(problem)
        self.workspace_bytes, self.reserve_bytes = inner.workspace_bytes, inner.reserve_bytes
        states = (name for name in problem.shapes if name.removeprefix("d")[0] in "hc")
        self._compact = {
            name: DeviceArray(inner.problem.shapes[name], problem.network.dtype, device) for name in states
        }

    def _copy(self, source: DeviceArray, target: DeviceArray, stream: int) -> None:
        layers = self.problem.shapes["hx"][0]
        source_step, target_step = source.nbytes // layers, target.nbytes // layers
        for layer in range(layers):
            pointers = target.pointer + layer * target_step, source.pointer + layer * source_step
            self._device.copy(*pointers, min(source_step, target_step), stream)

    def _compacted(self, call: Call, inputs: tuple[str, ...]) -> Call:
        inner = copy.copy(call)
        for name, array in self._compact.items():
            if getattr(call, name) is not None:
                setattr(inner, name, array)
                if name in inputs:
                    self._copy(getattr(call, name), array, call.stream)
        return inner

    def _expand(self, call: Call, source_of: dict[str, str]) -> None:
        for name in source_of.keys() & self._compact.keys():
            self._copy(self._compact[name], getattr(call, name), call.stream)
            pass_through(self._empty_spans, getattr(call, source_of[name]), getattr(call, name), call.stream)
        self.engine = self._inner.engine

    def new_reserve(self) -> Any:
        return self._inner.new_reserve()

    def forward(self, call: Call) -> None:
        self._inner.forward(self._compacted(call, ("hx", "cx")))
        self._expand(call, {"hy": "hx", "cy": "cx"})

    def backward_data(self, call: Call) -> None:
        self._inner.backward_data(self._compacted(call, ("hx", "cx", "dhy", "dcy")))
        self._expand(call, {"dhx": "dhy", "dcx": "dcy"})

    def backward_weights(self, call: Call) -> None:
        self._inner.backward_weights(self._compacted(call, ()))  # backward_data left hx in place

    def relu_gates(self, call: Call) -> Array | None:
        return self._inner.relu_gates(call)
