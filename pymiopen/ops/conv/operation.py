"""Convolution as an Operation."""

import math
from collections.abc import Mapping

from pymiopen.ops.base import HostBytes, Operation, Pass
from pymiopen.ops.conv import command, family, reference, smaller
from pymiopen.ops.conv.flags import INPUTS
from pymiopen.ops.conv.problem import ConvProblem

_UNIT_VARIANCE = math.sqrt(3)  # values spread evenly up to this have it
_LARGEST_TYPICAL_SUM = 2000  # in fp16, this leaves room for the largest of many sums
_SELF_TEST = (
    "conv -n 2 -c 4 -H 8 -W 8 -k 6 -p 1 -q 1 -b 1",
    "conv -n 2 -c 4 -H 8 -W 8 -k 6 -u 2 -v 2 -g 2 -I NHWC -f NHWC -O NHWC",
)
_BIAS_FAULT = "MIOpen's bias gradient reads a channels-last dy as if its channels came first"


def _meets_bias_fault(problem: ConvProblem) -> bool:
    return problem.bias and problem.channels_last and Pass.BACKWARD_WEIGHTS in problem.passes


class ConvOperation(Operation[ConvProblem]):
    inputs = INPUTS
    outputs = ("y", "dx", "dw", "db")
    self_test = tuple(f"{text} -i 1" for text in _SELF_TEST)

    from_flags = staticmethod(command.from_flags)
    canonical = staticmethod(command.canonical)
    label = staticmethod(command.label)
    layer = staticmethod(family.layer)
    shrink = staticmethod(smaller.shrink)
    evaluate = staticmethod(reference.evaluate)

    def logged(self, problem: ConvProblem, step: Pass, seed: int) -> str:
        return f"Command [LogCmdConvolution] ./bin/MIOpenDriver {command.logged(problem, step)}"

    def driver_caveats(self, problem: ConvProblem) -> list[str]:
        return [f"{_BIAS_FAULT}, so MIOpenDriver fails such a line"] if _meets_bias_fault(problem) else []

    def known_faults(self, problem: ConvProblem, environment: Mapping[str, str]) -> list[str]:
        if "miopen" in environment and "torch" not in environment and _meets_bias_fault(problem):
            return [f"{_BIAS_FAULT}; this run describes dy in a way that avoids that, but a program may not"]
        return []

    def value_range(self, problem: ConvProblem, name: str) -> tuple[float, float]:
        """Every output should be far from both ends of fp16's range, at any size."""
        if problem.dtype == "int8":
            return -128, 127
        if name == "w":
            terms_of_y = problem.in_channels // problem.groups * math.prod(problem.kernel)
            largest = _UNIT_VARIANCE / math.sqrt(terms_of_y)
        elif name == "dy":
            terms_of_dw = problem.batch * math.prod(problem.output)
            largest = _UNIT_VARIANCE * min(_LARGEST_TYPICAL_SUM / math.sqrt(terms_of_dw), 1)
        else:
            largest = _UNIT_VARIANCE
        return -largest, largest

    def why_absent(self, name: str) -> str:
        return "b needs -b 1" if name == "b" else f"int8 has no backward pass, and so no {name}"

    def host_bytes(self, problem: ConvProblem, runs_on_host: bool) -> HostBytes:
        sizes = super().host_bytes(problem, runs_on_host)
        return sizes._replace(reference=sizes.reference + 8 * problem.tensors["w"].size)
