"""Any operation whose reference needs no random choices, run through `Operation.evaluate`."""

import numpy as np

from pymiopen.backends.base import Call, Implementation, Plan
from pymiopen.ops.base import BaseProblem, Pass
from pymiopen.ops.calculator import Calculator
from pymiopen.ops.catalog import operation_of
from pymiopen.ops.pieces import write_pieces


class _EvaluatedPlan(Plan[BaseProblem]):
    def run(self, step: Pass, call: Call) -> None:
        problem = self.problem
        tensors = problem.tensors
        inputs = {name: tensors[name].to_logical(call.tensors[name].numpy()) for name in problem.inputs(step)}
        outputs = {name: np.empty(tensors[name].shape, tensors[name].dtype) for name in problem.outputs(step)}
        pieces = operation_of(problem).evaluate(problem, inputs, {}, step, Calculator())
        with np.errstate(all="ignore"):
            write_pieces((piece for piece in pieces if piece.tensor in outputs), outputs)
        for name, values in outputs.items():
            call.tensors[name].write(tensors[name].to_stored(values))


class Evaluated(Implementation[BaseProblem]):
    def plan(self, problem: BaseProblem) -> Plan[BaseProblem]:
        return _EvaluatedPlan(problem, "float64 NumPy")
