"""Batch norm commands: from flags to a problem, and from a problem to its canonical and logged forms."""

import re
from collections.abc import Mapping
from dataclasses import replace

from pymiopen.ops.base import Command, Pass
from pymiopen.ops.bnorm.flags import DTYPES, EPSILON, MOMENTUM, SUBCOMMANDS
from pymiopen.ops.bnorm.problem import BatchNormProblem, has_two_layouts
from pymiopen.ops.images import layout_name
from pymiopen.ops.syntax import TYPE_SUFFIXES
from pymiopen.ops.values import FlagValues

_DULL_FLAGS = re.compile(r" (?:--forw 0|-[bsr] 0)(?= |$)")


def _without_effect(letter: str, call: str, other: str, flags: FlagValues) -> str:
    """The usual cause is a line pasted from a log, where MIOpen has swapped the two flags."""
    warning = f"-{letter} 1 is ignored, as in MIOpenDriver: it is not for {call}"
    if flags.switch(other):
        return warning
    return f"{warning}. If this line is from a log, the call had -{other} 1"


def from_flags(name: str, values: Mapping[str, str]) -> Command:
    flags = FlagValues(SUBCOMMANDS[name], values)
    warnings = []
    forward, backward = flags.integer("F", 0, 2), flags.switch("b")
    if forward and backward:
        warnings.append("-b 1 is ignored, as in MIOpenDriver: the backward pass needs -F 0")
        backward = False
    inference = forward == 2
    saved, running = flags.switch("s"), flags.switch("r")
    if inference and saved:
        warnings.append(_without_effect("s", "inference", "r", flags))
        saved = False
    if backward and running:
        warnings.append(_without_effect("r", "the backward pass", "s", flags))
        running = False
    momentum = flags.fraction("momentum")
    if momentum != MOMENTUM and (inference or not running):
        warnings.append("--momentum is ignored: it is only for training with -r 1")
        momentum = MOMENTUM
    image = flags.sizes("DHW" if flags.integer("D", 0) else "HW")
    first, last = layout_name(len(image) + 2, False), layout_name(len(image) + 2, True)
    channels = flags.integer("c", 1)
    channels_last = "L" in flags and flags.word("L", (first, last)) == last
    problem = BatchNormProblem(
        dtype=DTYPES[name],
        batch=flags.integer("n", 1),
        channels=channels,
        image=image,
        spatial=flags.switch("m"),
        passes=Pass.BACKWARD_DATA if backward else Pass.FORWARD,
        inference=inference,
        saved=saved,
        running=running,
        channels_last=channels_last and has_two_layouts(channels, image),
        epsilon=flags.number("epsilon"),
        momentum=momentum,
    )
    return flags.command(problem, warnings)


def _shape_and_call(problem: BatchNormProblem) -> list[str]:
    """The start of a logged line."""
    words = ["bnorm" + TYPE_SUFFIXES[problem.dtype], f"-n {problem.batch}", f"-c {problem.channels}"]
    letters = "DHW"[-len(problem.image) :]
    words += [f"-{letter} {size}" for letter, size in zip(letters, problem.image, strict=True)]
    words.append(f"-m {int(problem.spatial)}")
    if problem.is_backward:
        return [*words, "--forw 0 -b 1"]
    return [*words, f"--forw {2 if problem.inference else 1} -b 0"]


def _layout_flag(problem: BatchNormProblem) -> str:
    return f"--layout {layout_name(len(problem.shape), problem.channels_last)}"


def canonical(problem: BatchNormProblem) -> str:
    words = _shape_and_call(problem)
    if problem.is_backward and problem.saved:
        words.append("-s 1")
    elif problem.inference and problem.running:
        words.append("-r 1")
    elif problem.saved or problem.running:
        # MIOpen never logs a 0 here, so this cannot be taken for a line in which it has swapped the two.
        words += [f"-s {int(problem.saved)}", f"-r {int(problem.running)}"]
    if problem.channels_last:
        words.append(_layout_flag(problem))
    if problem.epsilon != EPSILON:
        words.append(f"--epsilon {problem.epsilon}")
    if problem.momentum != MOMENTUM:
        words.append(f"--momentum {problem.momentum}")
    return " ".join(words)


def logged(problem: BatchNormProblem) -> str:
    """As MIOpen 3.4.0 logs it: the running statistics of training as -s, and all others as -r."""
    words = _shape_and_call(problem)
    if problem.updates_running:
        words.append("-s 1")
    if problem.saved or (problem.inference and problem.running):
        words.append("-r 1")
    return " ".join([*words, _layout_flag(problem)])


def for_driver(problem: BatchNormProblem) -> str:
    return canonical(replace(problem, epsilon=EPSILON, momentum=MOMENTUM))


def driver_caveats(problem: BatchNormProblem) -> list[str]:
    if problem.epsilon == EPSILON and problem.momentum == MOMENTUM:
        return []
    return ["MIOpenDriver has no flags for batch norm's epsilon and momentum, and takes its own"]


def label(command: str) -> str:
    return _DULL_FLAGS.sub("", command)
