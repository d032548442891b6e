"""A batch in which no sequence has a step. No library takes one, and there is nothing to compute."""

import numpy as np

from pymiopen.backends.base import Call, Plan
from pymiopen.devices.array import Array, DeviceArray
from pymiopen.ops.rnn.problem import Problem
from pymiopen.ops.rnn.states import empty_state_spans, pass_through


def _zero(array: DeviceArray | None, stream: int) -> None:
    if array is not None and array.nbytes:
        array.device.fill(array.pointer, 0, array.nbytes, stream)


class EmptyPlan(Plan):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, "copies only: every sequence is empty")
        self._spans = empty_state_spans(problem)

    def new_reserve(self) -> None:
        return None

    def forward(self, call: Call) -> None:
        _zero(call.y, call.stream)
        pass_through(self._spans, call.hx, call.hy, call.stream)
        pass_through(self._spans, call.cx, call.cy, call.stream)

    def backward_data(self, call: Call) -> None:
        _zero(call.dx, call.stream)
        pass_through(self._spans, call.dhy, call.dhx, call.stream)
        pass_through(self._spans, call.dcy, call.dcx, call.stream)

    def backward_weights(self, call: Call) -> None:
        _zero(call.dw, call.stream)

    def dropout_masks(self, call: Call) -> Array:
        network = self.problem.network
        return np.empty((network.num_layers - 1, 0, network.output_size), bool)
