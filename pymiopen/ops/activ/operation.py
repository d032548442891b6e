"""Activation functions as an Operation."""

import re
from collections.abc import Mapping
from dataclasses import replace

from pymiopen.ops.activ import family, faults, reference
from pymiopen.ops.activ.flags import DTYPES, INPUTS, SUBCOMMANDS
from pymiopen.ops.activ.problem import BOTH_PASSES, MODES, ActivationProblem
from pymiopen.ops.base import Command, Operation, Pass
from pymiopen.ops.search import Search
from pymiopen.ops.syntax import TYPE_SUFFIXES
from pymiopen.ops.values import FlagValues
from pymiopen.support.types import Array, Arrays

_REACH = 3.0  # of generated x: far enough to show a curve's shape, and not so far that most of it is saturated
_LARGEST_X = 1000.0
_FLOPS_A_VALUE = 1000  # a matrix product does about this many while the reference handles one value
_DULL_FLAGS = re.compile(r" (?:--forw|-[ABG]) 0(?= |$)")


def _number(value: float) -> str:
    """As MIOpen logs it, with six digits, unless that loses some."""
    short = f"{value:g}"
    return short if float(short) == value else repr(value)


def _text(problem: ActivationProblem, parameters: list[str]) -> str:
    sizes = " ".join(f"-{letter} {size}" for letter, size in zip("ncHW", problem.shape, strict=True))
    forw = 0 if problem.passes == BOTH_PASSES else int(problem.passes)
    alpha, beta, gamma = parameters
    name = "activ" + TYPE_SUFFIXES[problem.dtype]
    return f"{name} {sizes} -m {MODES.index(problem.mode)} --forw {forw} -A {alpha} -B {beta} -G {gamma}"


def _positive_bases(alpha: float, beta: float) -> tuple[float, float]:
    """A range of x in which `alpha + beta * x` is positive, and does not cancel."""
    edge = (max(abs(alpha), abs(beta)) / 4 - alpha) / beta
    if beta > 0:
        low = max(edge, -_REACH)
        return low, low + 2 * _REACH
    high = min(edge, _REACH)
    return high - 2 * _REACH, high


def _sweep(search: Search[ActivationProblem]) -> None:
    search.change(passes=Pass.FORWARD)
    search.lower_field("shape")


class ActivationOperation(Operation[ActivationProblem]):
    inputs = INPUTS
    outputs = ("y", "dx")
    self_test = ("activ -n 2 -c 3 -H 4 -W 4 -m 3 -i 1",)

    evaluate = staticmethod(reference.evaluate)
    layer = staticmethod(family.layer)
    known_faults = staticmethod(faults.known_faults)

    def from_flags(self, name: str, values: Mapping[str, str]) -> Command:
        flags = FlagValues(SUBCOMMANDS[name], values)
        problem = ActivationProblem(
            dtype=DTYPES[name],
            shape=flags.sizes("ncHW"),
            mode=MODES[flags.integer("m", 0, len(MODES) - 1)],
            alpha=flags.number("A"),
            beta=flags.number("B"),
            gamma=flags.number("G"),
            passes=Pass(flags.integer("F", 0, 2) or BOTH_PASSES),
        )
        return flags.command(problem)

    def canonical(self, problem: ActivationProblem) -> str:
        return _text(problem, [_number(value) for value in (problem.alpha, problem.beta, problem.gamma)])

    def logged(self, problem: ActivationProblem, step: Pass, seed: int) -> str:
        parameters = [f"{value:g}" for value in (problem.alpha, problem.beta, problem.gamma)]
        return f"Command [LogCmdActivation] ./bin/MIOpenDriver {_text(replace(problem, passes=step), parameters)}"

    def for_driver(self, problem: ActivationProblem) -> str:
        """With `--forw 2` MIOpenDriver skips the forward pass, and so has no y for the backward pass."""
        if problem.passes is Pass.BACKWARD_DATA:
            problem = replace(problem, passes=BOTH_PASSES)
        return f"{self.canonical(problem)} -t 1"

    def label(self, command: str) -> str:
        return _DULL_FLAGS.sub("", command)

    def shrink(self, search: Search[ActivationProblem]) -> None:
        search.repeat(_sweep)

    def value_range(self, problem: ActivationProblem, name: str) -> tuple[float, float]:
        """x covers each part of the function. dy has both signs, and a mean that is not zero."""
        if name == "dy":
            return -1, 2
        if problem.mode == "power" and problem.beta:
            return _positive_bases(problem.alpha, problem.beta)
        if problem.mode == "tanh" and problem.alpha:
            reach = min(_REACH / abs(problem.alpha), _LARGEST_X)
            return -reach, reach
        if problem.mode in ("clipped_relu", "clamp"):
            low, high = (limit if abs(limit) <= _LARGEST_X else 0 for limit in problem.limits)
            margin = abs(high - low) / 2 or _REACH
            return min(low, high) - margin, max(low, high) + margin
        return -_REACH, _REACH

    def reference_cost(self, problem: ActivationProblem) -> int:
        return _FLOPS_A_VALUE * problem.tensors["x"].size

    def evident_choices(self, problem: ActivationProblem, outputs: Arrays) -> dict[str, Array]:
        """`evaluate` reads off dx which slope the back end took at a kink."""
        return {"dx": outputs["dx"]} if "dx" in outputs else {}
