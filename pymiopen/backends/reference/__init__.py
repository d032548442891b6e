"""The passes in float64 NumPy, written to be read. Verification compares every back end with `Evaluation`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pymiopen.backends.base import Backend, Call, Plan
from pymiopen.devices.array import Array, DeviceArray
from pymiopen.devices.base import host_device
from pymiopen.errors import BackendUnavailableError
from pymiopen.ops.rnn.problem import Network, Problem
from pymiopen.ops.rnn.reference import Evaluation
from pymiopen.ops.rnn.weights import blocks


@dataclass
class _Reserve:
    evaluation: Any = None
    masks: Array | None = None


class _ReferencePlan(Plan):
    def new_reserve(self) -> _Reserve:
        return _Reserve()

    def _read(self, call: Call, *names: str) -> Iterator[Any]:
        for name in names:
            array = getattr(call, name)
            yield None if array is None else array.numpy().reshape(self.problem.shapes[name])

    def _write(self, call: Call, results: dict[str, Array]) -> None:
        for name, value in results.items():
            target: DeviceArray = getattr(call, name)
            target.write(value.astype(target.dtype).reshape(target.shape))

    def forward(self, call: Call) -> None:
        net, reserve = self.problem.network, call.reserve or _Reserve()
        if self.problem.drops:
            shape = (net.num_layers - 1, self.problem.batch.rows, net.output_size)
            reserve.masks = np.random.default_rng(call.seed).random(shape) >= net.dropout
        reserve.evaluation = Evaluation(self.problem, call.weights, reserve.masks)
        self._write(call, reserve.evaluation.forward(*self._read(call, "x", "hx", "cx")))

    def backward_data(self, call: Call) -> None:
        self._write(call, call.reserve.evaluation.backward_data(*self._read(call, "dy", "dhy", "dcy")))

    def backward_weights(self, call: Call) -> None:
        self._write(call, call.reserve.evaluation.backward_weights())

    def dropout_masks(self, call: Call) -> Array | None:
        masks: Array | None = call.reserve.masks
        return masks


class ReferenceBackend(Backend):
    name = "reference"

    def __init__(self, device: int = 0) -> None:
        if device:
            raise BackendUnavailableError(f"the reference back end has only device 0, not {device}")
        self.device = host_device()

    def environment(self) -> dict[str, str]:
        return {"numpy": np.__version__}

    def load_weights(self, network: Network, flat: Array) -> Array:
        return flat

    def build_plan(self, problem: Problem) -> Plan:
        return _ReferencePlan(problem, "float64 NumPy")
