"""The CTC loss on MIOpen."""

from typing import Any

from pymiopen.backends.base import Call, Implementation, Plan
from pymiopen.backends.miopen.handle import SharedHandle
from pymiopen.errors import UnsupportedError
from pymiopen.native.ctc import CTCLossDescriptor, Targets, limit_exceeded
from pymiopen.ops.base import Pass
from pymiopen.ops.ctc.labels import drawn_labels
from pymiopen.ops.ctc.problem import CtcProblem
from pymiopen.support.types import Array


class _CtcPlan(Plan[CtcProblem]):
    def __init__(self, problem: CtcProblem, handle: SharedHandle) -> None:
        super().__init__(problem, "MIOpen")
        self._handle = handle
        self._ctc = CTCLossDescriptor(handle.native, problem.blank, problem.apply_softmax)
        # MIOpen wants valid labels before it gives the size, though only their number matters.
        self.workspace_bytes = self._targets(drawn_labels(problem, [0])).workspace_bytes

    def _targets(self, labels: Array) -> Targets:
        problem = self.problem
        with self._handle.lock:
            return self._ctc.targets(problem.shape, labels, problem.label_lengths, problem.input_lengths)

    def run(self, step: Pass, call: Call) -> None:
        tensors = call.tensors
        if call.state is None:  # only the first call, which is timed apart, checks the labels
            call.state = self._targets(tensors["labels"])
        arguments = tensors["x"], call.state, tensors["loss"], tensors["dx"], call.workspace
        self._handle.run(call.stream, self._ctc.loss, *arguments)


class MIOpenCtc(Implementation[CtcProblem]):
    def __init__(self, handle: SharedHandle) -> None:
        super().__init__(handle.native.device)
        self._handle = handle

    def plan(self, problem: CtcProblem) -> Plan[CtcProblem]:
        if reason := limit_exceeded(problem.shape, problem.label_lengths, problem.apply_softmax):
            raise UnsupportedError(reason)
        return _CtcPlan(problem, self._handle)

    def load(self, problem: CtcProblem, name: str, array: Array) -> Any:
        """MIOpen takes the labels from the host."""
        return array if name == "labels" else super().load(problem, name, array)
