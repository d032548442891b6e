"""The CTC loss as an Operation."""

from pymiopen.ops.base import Operation, Pass
from pymiopen.ops.ctc import command
from pymiopen.ops.ctc.flags import INPUTS
from pymiopen.ops.ctc.problem import CtcProblem


class CtcOperation(Operation[CtcProblem]):
    inputs = INPUTS
    outputs = ("loss", "dx")

    from_flags = staticmethod(command.from_flags)
    canonical = staticmethod(command.canonical)
    label = staticmethod(command.label)

    def logged(self, problem: CtcProblem, step: Pass, seed: int) -> str:
        return f"Command [miopenCTCLoss] ./bin/MIOpenDriver {command.logged(problem)}"

    def shrink(self, search):
        raise NotImplementedError

    def evaluate(self, problem, inputs, choices, passes, calculator):
        raise NotImplementedError
