"""Softmax as an Operation."""

import math
from collections.abc import Mapping

from pymiopen.ops.base import Operation, Pass
from pymiopen.ops.search import Search
from pymiopen.ops.softmax import command, family, reference
from pymiopen.ops.softmax.flags import INPUTS
from pymiopen.ops.softmax.problem import SoftmaxProblem
from pymiopen.support.types import FLOAT_FORMATS

_SPAN_OF_X = 4  # the least probability is then a fiftieth of the largest, so an error in any of them shows
_LARGE_IN_HALF = 1024  # a sum of this size is still far from float16's limit
_FLOPS_A_REFERENCE_VALUE = 200
_WIDEST_LOG_IN_HALF = 16_000  # MIOpen's probabilities are then 0.4% off on generated data, and 2% at twice the width


def _sweep(search: Search[SoftmaxProblem]) -> None:
    """The type, the algorithm and the mode never change: another one would run other code, with other faults."""
    for step in search.best.needed_passes:
        if search.change(passes=step):
            break
    search.change(alpha=1.0)
    search.change(beta=0.0)
    search.lower_field("shape")


class SoftmaxOperation(Operation[SoftmaxProblem]):
    inputs = INPUTS
    outputs = ("y", "dx")
    self_test = ("softmax -n 2 -c 10 -H 2 -W 3 -i 1",)

    from_flags = staticmethod(command.from_flags)
    canonical = staticmethod(command.canonical)
    for_driver = staticmethod(command.for_driver)
    label = staticmethod(command.label)
    layer = staticmethod(family.layer)
    evaluate = staticmethod(reference.evaluate)
    evident_choices = staticmethod(reference.evident_choices)

    def logged(self, problem: SoftmaxProblem, step: Pass, seed: int) -> str:
        return f"Command [LogCmdSoftmax] ./bin/MIOpenDriver {command.logged(problem, step)}"

    def driver_caveats(self, problem: SoftmaxProblem) -> list[str]:
        if Pass.BACKWARD_DATA not in problem.passes or not problem.is_scaled:
            return []
        caveats = ["MIOpenDriver's backward pass gets the y that alpha and beta have changed, so its dx differs"]
        if problem.beta:
            caveats.append("with -B and both passes, MIOpenDriver's own check fails a right forward pass")
        return caveats

    def known_faults(self, problem: SoftmaxProblem, environment: Mapping[str, str]) -> list[str]:
        if "miopen" not in environment or problem.dtype != "float16":
            return []
        if problem.algorithm == "log" and problem.width > _WIDEST_LOG_IN_HALF:
            fault = "loses small terms, so y is too large"
        elif problem.algorithm != "log" and problem.width > FLOAT_FORMATS["float16"].largest:
            fault = "overflows if many values are near the largest, and y is then all zeros"
        else:
            return []
        return [f"MIOpen sums these {problem.width:,} values in fp16, which {fault}; this is {environment['miopen']}"]

    def shrink(self, search: Search[SoftmaxProblem]) -> None:
        search.repeat(_sweep)

    def value_range(self, problem: SoftmaxProblem, name: str) -> tuple[float, float]:
        """No mean is zero, or the sums would hardly matter. Earlier values are about as large as the results."""
        if name == "x":
            # An algorithm that should subtract the maximum overflows here if it does not.
            top = -1 if problem.algorithm == "fast" else math.log(FLOAT_FORMATS[problem.dtype].largest) + 1
            return top - _SPAN_OF_X, top
        if problem.algorithm == "log":
            size_of_y, size_of_dy = 1.0, min(_LARGE_IN_HALF / problem.width, 1)
            size_of_dx = size_of_dy
        else:
            size_of_y, size_of_dy = 1 / problem.width, min(problem.width, _LARGE_IN_HALF)
            size_of_dx = size_of_y * size_of_dy
        size = {"y_before": size_of_y, "dy": size_of_dy, "dx_before": size_of_dx}[name]
        return -size, 2 * size

    def why_absent(self, name: str) -> str:
        return f"{name} needs a beta (-B) other than 0"

    def reference_cost(self, problem: SoftmaxProblem) -> int:
        return _FLOPS_A_REFERENCE_VALUE * math.prod(problem.shape)
