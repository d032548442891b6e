"""Batch norm on MIOpen. A problem runs as given, even where that meets a known fault: a command has to show it."""

from pymiopen.backends.base import Call, Implementation, Plan
from pymiopen.backends.miopen.handle import SharedHandle
from pymiopen.errors import UnsupportedError
from pymiopen.libraries.miopen_status import NotSupportedError
from pymiopen.native.bnorm import BatchNorm
from pymiopen.native.tensors import descriptor_of
from pymiopen.ops.base import Pass
from pymiopen.ops.bnorm.problem import NEW_RUNNING, RUNNING, SAVED, BatchNormProblem
from pymiopen.ops.images import layout_name


def _call_name(problem: BatchNormProblem) -> str:
    if problem.is_backward:
        return "backward"
    return "inference" if problem.inference else "training"


class _BatchNormPlan(Plan[BatchNormProblem]):
    def __init__(self, problem: BatchNormProblem, handle: SharedHandle) -> None:
        mode = "spatial" if problem.spatial else "per_activation"
        self._description = f"{mode.replace('_', '-')} batch norm, {_call_name(problem)}"
        super().__init__(problem, f"MIOpen's {self._description}")
        self._handle = handle
        desc = descriptor_of(problem.tensors["x"])
        self._norm = BatchNorm(
            handle.native, desc, mode, epsilon=problem.epsilon, momentum=problem.momentum, guard_faults=False
        )

    def _queue(self, call: Call) -> None:
        tensors = call.tensors
        x, scale = tensors["x"], tensors["scale"]
        saved = {name: tensors.get(name) for name in SAVED}
        if self.problem.is_backward:
            self._norm.backward(x, tensors["dy"], tensors["dx"], scale, tensors["dscale"], tensors["dbias"], **saved)
        elif self.problem.inference:
            self._norm.forward_inference(x, tensors["y"], scale, tensors["bias"], *map(tensors.get, RUNNING))
        else:
            running = {old: tensors.get(new) for old, new in zip(RUNNING, NEW_RUNNING, strict=True)}
            self._norm.forward_training(x, tensors["y"], scale, tensors["bias"], **running, **saved)

    def run(self, step: Pass, call: Call) -> None:
        try:
            self._handle.run(call.stream, self._queue, call)
        except NotSupportedError as error:  # MIOpen cannot be asked beforehand, and the answer depends on its build
            problem = self.problem
            layout = layout_name(len(problem.shape), problem.channels_last)
            raise UnsupportedError(
                f"this MIOpen has no solver for {self._description}, in {problem.dtype} and {layout}"
            ) from error


class MIOpenBatchNorm(Implementation[BatchNormProblem]):
    def __init__(self, handle: SharedHandle) -> None:
        super().__init__(handle.native.device)
        self._handle = handle

    def plan(self, problem: BatchNormProblem) -> Plan[BatchNormProblem]:
        return _BatchNormPlan(problem, self._handle)
