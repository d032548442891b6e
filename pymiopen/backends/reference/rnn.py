"""RNNs on `ops/rnn/reference.py`."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from pymiopen.backends.base import Call
from pymiopen.backends.rnn import RnnImplementation, RnnPlan
from pymiopen.ops.base import Pass
from pymiopen.ops.calculator import Calculator
from pymiopen.ops.draws import generator
from pymiopen.ops.pieces import Piece, Terms, write_pieces
from pymiopen.ops.rnn.problem import OUTPUT_GRADIENTS, Network, Problem
from pymiopen.ops.rnn.reference import Evaluation
from pymiopen.support.types import Array, Arrays


@dataclass
class _State:
    evaluation: Evaluation
    masks: Array | None
    gradients: Arrays = field(default_factory=dict)


class _ReferencePlan(RnnPlan):
    def _read(self, call: Call, names: Iterable[str]) -> dict[str, Array]:
        """Host copies of those of the tensors that the call has."""
        shapes = self.problem.shapes
        return {name: call.tensors[name].numpy().reshape(shapes[name]) for name in names if name in call.tensors}

    def _write(self, call: Call, step: Pass, pieces: Iterable[Piece | Terms]) -> None:
        tensors = self.problem.tensors
        outputs = {name: np.empty(tensors[name].shape, tensors[name].dtype) for name in self.problem.outputs(step)}
        write_pieces((piece for piece in pieces if piece.tensor in outputs), outputs)
        for name, values in outputs.items():
            call.tensors[name].write(values.reshape(call.tensors[name].shape))

    def forward(self, call: Call) -> None:
        net = self.problem.network
        choices = {}
        if self.problem.drops:
            shape = (net.num_layers - 1, self.problem.batch.rows, net.output_size)
            choices["masks"] = generator(call.seed).random(shape) >= net.dropout
        inputs = {"w": call.tensors["w"]} | self._read(call, ("x", "hx", "cx"))
        evaluation = Evaluation(self.problem, inputs, choices, Calculator())
        call.state = _State(evaluation, choices.get("masks"))
        self._write(call, Pass.FORWARD, evaluation.forward(training=not self.problem.inference))

    def backward_data(self, call: Call) -> None:
        state: _State = call.state
        state.gradients = self._read(call, OUTPUT_GRADIENTS)
        self._write(call, Pass.BACKWARD_DATA, state.evaluation.backward(state.gradients, with_weights=False))

    def backward_weights(self, call: Call) -> None:
        """The reference keeps no gradients of the gates, so this goes back through the network again."""
        state: _State = call.state
        self._write(call, Pass.BACKWARD_WEIGHTS, state.evaluation.backward(state.gradients, with_weights=True))

    def dropout_masks(self, call: Call) -> Array | None:
        state: _State = call.state
        return state.masks


class ReferenceRnn(RnnImplementation):
    def load_weights(self, network: Network, flat: Array) -> Array:
        return flat

    def build_plan(self, problem: Problem) -> RnnPlan:
        return _ReferencePlan(problem, "float64 NumPy")
