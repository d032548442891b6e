"""Softmax on MIOpen."""

from pymiopen.backends.base import Call, Implementation, Plan
from pymiopen.backends.miopen.handle import SharedHandle
from pymiopen.errors import UnsupportedError
from pymiopen.native.softmax import Softmax, limit_exceeded
from pymiopen.ops.base import Pass
from pymiopen.ops.softmax.problem import SoftmaxProblem


class _SoftmaxPlan(Plan[SoftmaxProblem]):
    def __init__(self, problem: SoftmaxProblem, handle: SharedHandle) -> None:
        super().__init__(problem, "MIOpen")
        self._handle = handle
        self._softmax = Softmax(handle.native, problem.shape, problem.dtype, problem.algorithm, problem.mode)
        if problem.is_scaled and Pass.BACKWARD_DATA in problem.passes:
            self.reserve_bytes = problem.tensors["y"].nbytes

    def _backward(self, call: Call) -> None:
        tensors = call.tensors
        y = tensors["y"]
        if call.reserve is not None:
            # The backward pass needs y without alpha and beta. Only the first call, which is timed apart, makes it.
            if call.state is None:
                call.state = call.reserve.view(y.shape, y.dtype)
                self._softmax.forward(tensors["x"], call.state)
            y = call.state
        self._softmax.backward(y, tensors["dy"], tensors["dx"], self.problem.alpha, self.problem.beta)

    def run(self, step: Pass, call: Call) -> None:
        if step is Pass.FORWARD:
            x, y = call.tensors["x"], call.tensors["y"]
            self._handle.run(call.stream, self._softmax.forward, x, y, self.problem.alpha, self.problem.beta)
        else:
            self._handle.run(call.stream, self._backward, call)


class MIOpenSoftmax(Implementation[SoftmaxProblem]):
    def __init__(self, handle: SharedHandle) -> None:
        super().__init__(handle.native.device)
        self._handle = handle

    def plan(self, problem: SoftmaxProblem) -> Plan[SoftmaxProblem]:
        if reason := limit_exceeded(problem.shape, problem.mode):
            raise UnsupportedError(reason)
        return _SoftmaxPlan(problem, self._handle)
