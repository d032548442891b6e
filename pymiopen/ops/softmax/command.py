"""Softmax commands: from flags to a problem, and from a problem to its canonical and logged forms."""

import dataclasses
import re
from collections.abc import Callable, Mapping

import numpy as np

from pymiopen.ops.base import Command, Pass
from pymiopen.ops.softmax.flags import DTYPES, SUBCOMMANDS
from pymiopen.ops.softmax.problem import ALGORITHMS, BOTH_PASSES, MODES, SoftmaxProblem
from pymiopen.ops.syntax import TYPE_SUFFIXES
from pymiopen.ops.values import FlagValues
from pymiopen.support.types import FLOAT_FORMATS

_DULL_FLAGS = re.compile(r" -(?:F 0|[amHW] 1|A 1\.000000|B 0\.000000)(?= |$)")


def _factor(flags: FlagValues, letter: str, dtype: str) -> float:
    """MIOpen takes alpha and beta as float32, and its forward pass then narrows them to the data's type."""
    value = flags.number(letter)
    if abs(value) > FLOAT_FORMATS[dtype].largest:
        raise ValueError(f"-{letter} {value:g} is too large for {dtype}")
    return float(np.float32(value)) or 0.0  # never -0.0, which would be a second text for one problem


def from_flags(name: str, values: Mapping[str, str]) -> Command:
    flags = FlagValues(SUBCOMMANDS[name], values)
    problem = SoftmaxProblem(
        dtype=DTYPES[name],
        shape=flags.sizes("ncHW"),
        algorithm=ALGORITHMS[flags.integer("a", 0, 2)],
        mode=MODES[flags.integer("m", 0, 1)],
        alpha=_factor(flags, "A", DTYPES[name]),
        beta=_factor(flags, "B", DTYPES[name]),
        passes=Pass(flags.integer("F", 0, 3) or BOTH_PASSES),
    )
    return flags.command(problem)


def _six_decimals(factor: float) -> str:
    return f"{factor:.6f}"


def _exact_text(factor: float) -> str:
    """As the library logs it, unless that would lose digits."""
    text = _six_decimals(factor)
    return text if np.float32(text) == factor else str(np.float32(factor))


def _text(problem: SoftmaxProblem, passes: Pass, factor_text: Callable[[float], str]) -> str:
    batch, channels, height, width = problem.shape
    return (
        f"softmax{TYPE_SUFFIXES[problem.dtype]} -n {batch} -c {channels} -H {height} -W {width} "
        f"-F {0 if passes == BOTH_PASSES else int(passes)} "
        f"-a {ALGORITHMS.index(problem.algorithm)} -m {MODES.index(problem.mode)} "
        f"-A {factor_text(problem.alpha)} -B {factor_text(problem.beta)}"
    )


def canonical(problem: SoftmaxProblem) -> str:
    return _text(problem, problem.passes, _exact_text)


def logged(problem: SoftmaxProblem, step: Pass) -> str:
    return _text(problem, step, _six_decimals)


def for_driver(problem: SoftmaxProblem) -> str:
    """With -F 2, MIOpenDriver's y is all zeros. With beta, it adds up all its calls, and compares that with one."""
    text = canonical(dataclasses.replace(problem, passes=problem.depends_on(problem.passes)))
    return f"{text} -i 1" if problem.beta else text


def label(command: str) -> str:
    return _DULL_FLAGS.sub("", command)
