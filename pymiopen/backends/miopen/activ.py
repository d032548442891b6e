"""Activation functions on MIOpen."""

from pymiopen.backends.base import Call, Implementation, Plan
from pymiopen.backends.miopen.handle import SharedHandle
from pymiopen.native.activation import ActivationDescriptor
from pymiopen.native.activation_keys import tensor_collision
from pymiopen.native.tensors import descriptor_of
from pymiopen.ops.activ.problem import PARAMETERS, ActivationProblem
from pymiopen.ops.base import Pass


class _ActivationPlan(Plan[ActivationProblem]):
    def __init__(self, problem: ActivationProblem, handle: SharedHandle) -> None:
        super().__init__(problem, f"MIOpen's {problem.mode}")
        mode, x = problem.mode, problem.tensors["x"]
        parameters = {name: getattr(problem, name) for name in PARAMETERS[mode]}
        self._handle = handle
        with handle.lock:
            if collision := tensor_collision(handle.native, mode, x):
                self.caveat = f"{collision}; this runs on another handle, but a program with just one would go wrong"
                self._handle = handle.first_that(lambda native: not tensor_collision(native, mode, x))
            self._activation = ActivationDescriptor(self._handle.native, descriptor_of(x), mode, **parameters)

    def run(self, step: Pass, call: Call) -> None:
        tensors = call.tensors
        x, y = tensors["x"], tensors["y"]
        if step is Pass.FORWARD:
            self._handle.run(call.stream, self._activation.forward, x, y)
        else:
            self._handle.run(call.stream, self._activation.backward, x, y, tensors["dy"], tensors["dx"])


class MIOpenActivation(Implementation[ActivationProblem]):
    def __init__(self, handle: SharedHandle) -> None:
        super().__init__(handle.native.device)
        self._handle = handle

    def plan(self, problem: ActivationProblem) -> Plan[ActivationProblem]:
        return _ActivationPlan(problem, self._handle)
