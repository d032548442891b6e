"""A plan that cuDNN runs for us."""

from typing import Any

from pymiopen.backends.base import Call, Plan
from pymiopen.devices.array import Array


def _with_their_weights(call: Call) -> Call:
    theirs = Call.__new__(Call)  # copy.copy and dataclasses.replace take microseconds, which short calls show
    theirs.__dict__ = call.__dict__ | {"weights": call.weights.for_cudnn}
    return theirs


class HandedPlan(Plan):
    def __init__(self, inner: Plan, reason: str) -> None:
        self._inner, self._reason, self.problem = inner, reason, inner.problem
        self.workspace_bytes, self.reserve_bytes = inner.workspace_bytes, inner.reserve_bytes

    @property
    def engine(self) -> str:  # type: ignore[override]
        return f"{self._inner.engine}, since {self._reason}"

    def new_reserve(self) -> Any:
        return self._inner.new_reserve()

    def forward(self, call: Call) -> None:
        self._inner.forward(_with_their_weights(call))

    def backward_data(self, call: Call) -> None:
        self._inner.backward_data(_with_their_weights(call))

    def backward_weights(self, call: Call) -> None:
        self._inner.backward_weights(_with_their_weights(call))

    def relu_gates(self, call: Call) -> Array | None:
        return self._inner.relu_gates(call)
