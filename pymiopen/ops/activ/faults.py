"""Activations that MIOpen is known to get wrong. Both 3.4.0 and 3.5.1 have all of these faults."""

from collections.abc import Iterator, Mapping

from pymiopen.ops.activ.problem import ActivationProblem
from pymiopen.ops.base import Pass

_SQUARES_IN_FP16 = (2.0**-8, 2.0**8)  # the numbers whose squares neither lose most of their digits nor overflow


def _faults(problem: ActivationProblem) -> Iterator[str]:
    has_backward = Pass.BACKWARD_DATA in problem.passes
    if problem.mode == "power" and has_backward:
        yield "MIOpen's backward pass of a power ignores dy, so its dx is only the slope"
    if problem.mode == "power" and float(problem.gamma).is_integer():
        yield "MIOpen's power is 0 wherever alpha + beta * x is negative, even for a whole gamma"
    if problem.dtype != "float16" or not has_backward:
        return
    if problem.mode == "softplus":
        yield "MIOpen's fp16 backward pass of softplus overflows wherever x is above 11, or dy * exp(x) above 65504"
    least, most = _SQUARES_IN_FP16
    if problem.mode == "tanh" and problem.beta and not least <= abs(problem.beta) < most:
        yield f"MIOpen's fp16 backward pass of tanh squares y, which fp16 cannot hold with a beta of {problem.beta:g}"


def known_faults(problem: ActivationProblem, environment: Mapping[str, str]) -> list[str]:
    if "miopen" not in environment:
        return []
    return [f"{fault}; this is {environment['miopen']}" for fault in _faults(problem)]
