"""RNNs on `ops/rnn/reference.py`."""

from typing import Any, NamedTuple

from numpy.random import default_rng

from pymiopen.backends.base import Call
from pymiopen.backends.rnn import RnnImplementation, RnnPlan
from pymiopen.ops.rnn.problem import Network, Problem
from pymiopen.ops.rnn.reference import Evaluation
from pymiopen.support.types import Array, Arrays


class _State(NamedTuple):
    evaluation: Evaluation
    masks: Array | None


def _write(call: Call, results: Arrays) -> None:
    for name, value in results.items():
        target = call.tensors[name]
        target.write(value.astype(target.dtype).reshape(target.shape))


class _ReferencePlan(RnnPlan):
    def _read(self, call: Call, *names: str) -> list[Any]:
        """Host copies of those tensors, with None for one that is absent."""
        shapes = self.problem.shapes
        return [call.tensors[name].numpy().reshape(shapes[name]) if name in call.tensors else None for name in names]

    def forward(self, call: Call) -> None:
        net = self.problem.network
        masks = None
        if self.problem.drops:
            shape = (net.num_layers - 1, self.problem.batch.rows, net.output_size)
            masks = default_rng(call.seed).random(shape) >= net.dropout
        evaluation = Evaluation(self.problem, call.tensors["w"], masks)
        call.state = _State(evaluation, masks)
        _write(call, evaluation.forward(*self._read(call, "x", "hx", "cx")))

    def backward_data(self, call: Call) -> None:
        _write(call, call.state.evaluation.backward_data(*self._read(call, "dy", "dhy", "dcy")))

    def backward_weights(self, call: Call) -> None:
        _write(call, call.state.evaluation.backward_weights())

    def dropout_masks(self, call: Call) -> Array | None:
        state: _State = call.state
        return state.masks


class ReferenceRnn(RnnImplementation):
    def load_weights(self, network: Network, flat: Array) -> Array:
        return flat

    def build_plan(self, problem: Problem) -> RnnPlan:
        return _ReferencePlan(problem, "float64 NumPy")
