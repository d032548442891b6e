"""A plan that cuDNN runs for us."""

from pymiopen.backends.base import Call, ForwardingPlan, Plan
from pymiopen.ops.base import Pass
from pymiopen.ops.rnn.problem import Problem


class HandedPlan(ForwardingPlan[Problem]):
    def __init__(self, inner: Plan[Problem], reason: str) -> None:
        super().__init__(inner)
        self._reason = reason

    @property
    def engine(self) -> str:
        return f"{self.inner.engine}, since {self._reason}"

    def run(self, step: Pass, call: Call) -> None:
        self.inner.run(step, call.with_tensors({"w": call.tensors["w"].for_cudnn}))
