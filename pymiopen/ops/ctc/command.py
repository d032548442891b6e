"""CTC commands: from flags to a problem, and from a problem to its canonical and logged forms."""

import re
from collections.abc import Mapping, Sequence

from pymiopen.ops.base import Command
from pymiopen.ops.ctc.flags import SUBCOMMANDS
from pymiopen.ops.ctc.problem import CtcProblem
from pymiopen.ops.values import FlagValues, check_list_size
from pymiopen.support.checks import INT_MAX

_DULL_FLAGS = re.compile(r" -(?:[ab] 0|m 1)(?= |$)")
_LONG_LIST = re.compile(r"\d+(?:,\d+){3,}")


def _lengths(flags: FlagValues, letter: str, least: int, batch: int, warnings: list[str]) -> tuple[int, ...]:
    """A value for each sequence, by MIOpenDriver's rules."""
    check_list_size(letter, batch)
    lengths = flags.integers(letter, least)
    if len(lengths) > batch:
        warnings.append(f"-{letter} has {len(lengths)} values; as in MIOpenDriver, only the first {batch} (-n) count")
    return (*lengths[:batch], *[lengths[-1]] * (batch - len(lengths)))


def from_flags(name: str, values: Mapping[str, str]) -> Command:
    flags = FlagValues(SUBCOMMANDS[name], values)
    flags.switch("F")  # both values mean the one pass
    warnings: list[str] = []
    batch = flags.integer("n", 1)
    last_class = flags.integer("c", 1, INT_MAX - 1)
    asked_blank = flags.integer("b", -INT_MAX)
    blank = min(max(asked_blank, 0), last_class)
    if blank != asked_blank:
        warnings.append(f"-b {asked_blank} is not a class; as in MIOpen, the blank is the nearest one, {blank}")
    problem = CtcProblem(
        input_lengths=_lengths(flags, "k", 1, batch, warnings),
        label_lengths=_lengths(flags, "l", 0, batch, warnings),
        classes=last_class + 1,
        blank=blank,
        apply_softmax=flags.switch("m"),
    )
    return flags.command(problem, warnings)


def _flags(problem: CtcProblem, label_lengths: Sequence[int], input_lengths: Sequence[int]) -> str:
    return (
        f"-a 0 -b {problem.blank} -c {problem.classes - 1} -m {int(problem.apply_softmax)} -n {problem.batch} "
        f"-l {','.join(map(str, label_lengths))} -k {','.join(map(str, input_lengths))}"
    )


def _shortened(lengths: Sequence[int]) -> Sequence[int]:
    return lengths[:1] if len(set(lengths)) == 1 else lengths


def canonical(problem: CtcProblem) -> str:
    return f"ctc {_flags(problem, _shortened(problem.label_lengths), _shortened(problem.input_lengths))}"


def logged(problem: CtcProblem) -> str:
    """With the library's extra spaces."""
    return f" ctc  {_flags(problem, problem.label_lengths, problem.input_lengths)}"


def _span(found: re.Match[str]) -> str:
    lengths = [int(text) for text in found[0].split(",")]
    return f"{min(lengths)}..{max(lengths)}"


def label(command: str) -> str:
    return _LONG_LIST.sub(_span, _DULL_FLAGS.sub("", command))
