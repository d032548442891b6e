"""A packed batch with empty sequences or steps, which cuDNN takes only in its padded layouts."""

import dataclasses
import math

from pymiopen.backends.base import Call, ForwardingPlan, Plan, aligned
from pymiopen.devices.array import DeviceArray
from pymiopen.devices.base import Device
from pymiopen.native.empty_sequences import EmptySequences
from pymiopen.ops.base import Pass
from pymiopen.ops.rnn.problem import Layout, Problem

_STATES = ("hx", "cx", "hy", "cy", "dhy", "dcy", "dhx", "dcx")
# The states to copy before each pass. The weight gradient finds hx where the pass before it left it.
_READS = {Pass.FORWARD: ("hx", "cx"), Pass.BACKWARD_DATA: ("hx", "cx", "dhy", "dcy"), Pass.BACKWARD_WEIGHTS: ()}
# The states that each pass writes, and for each the one that an empty sequence passes through to it.
_WRITES = {
    Pass.FORWARD: {"hy": "hx", "cy": "cx"},
    Pass.BACKWARD_DATA: {"dhx": "dhy", "dcx": "dcy"},
    Pass.BACKWARD_WEIGHTS: {},
}


def trimmed(problem: Problem) -> Problem:
    """A packed problem without the sequences and steps that hold no rows. Its x and y are the same bytes."""
    batch = problem.batch
    if batch.layout is not Layout.PACKED:
        return problem
    runs = tuple((length, count) for length, count in batch.runs if length)
    return dataclasses.replace(problem, batch=dataclasses.replace(batch, runs=runs, steps=batch.longest))


class TrimmedPlan(ForwardingPlan[Problem]):
    """Runs the plan of `trimmed(problem)` on compact copies of the states, which follow its part of the workspace."""

    def __init__(self, problem: Problem, inner: Plan[Problem], device: Device) -> None:
        super().__init__(inner)
        self.problem = problem
        self._device = device
        self._empty = EmptySequences(problem, device)
        self._compact_shape = inner.problem.shapes["hx"]
        self._dtype = problem.network.numpy_dtype
        self._offsets = {}
        for name in _STATES:
            if name in problem.shapes:
                self._offsets[name] = aligned(self.workspace_bytes)
                self.workspace_bytes = self._offsets[name] + math.prod(self._compact_shape) * self._dtype.itemsize

    def _copy(self, source: DeviceArray, target: DeviceArray, stream: int) -> None:
        """Between a full state and a compact one. The empty sequences come last in each layer."""
        layers = self._compact_shape[0]
        source_step = source.nbytes // layers
        target_step = target.nbytes // layers
        size = min(source_step, target_step)
        for layer in range(layers):
            self._device.copy(target.pointer + layer * target_step, source.pointer + layer * source_step, size, stream)

    def run(self, step: Pass, call: Call) -> None:
        compact = {
            name: call.workspace.view(self._compact_shape, self._dtype, offset)
            for name, offset in self._offsets.items()
            if name in call.tensors
        }
        for name in _READS[step]:
            if name in compact:
                self._copy(call.tensors[name], compact[name], call.stream)
        self.inner.run(step, call.with_tensors(compact))
        for name, source_name in _WRITES[step].items():
            if name in compact:
                self._copy(compact[name], call.tensors[name], call.stream)
                source, target, *_ = call.addresses((source_name, name))
                self._empty.pass_through(source, target, call.stream)
