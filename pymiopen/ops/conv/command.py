"""Convolution commands: from flags to a problem, and from a problem to its canonical and logged forms."""

import dataclasses
import math
import re
from collections.abc import Mapping

from pymiopen.ops.base import Command, Pass
from pymiopen.ops.conv.flags import DTYPES, SUBCOMMANDS
from pymiopen.ops.conv.problem import FIRST_SOLUTION, ConvProblem
from pymiopen.ops.images import layout_name
from pymiopen.ops.syntax import TYPE_SUFFIXES
from pymiopen.ops.values import FlagValues
from pymiopen.support.checks import INT_MAX
from pymiopen.support.types import Shape

# The letters of the flags for depth, height and width.
_AXIS_LETTERS = {
    "image": "!HW",
    "kernel": "@yx",
    "padding": "$pq",
    "stride": "#uv",
    "dilation": "^lj",
    "output_padding": "%YX",
}
_LAYOUT_LETTERS = {"x": "I", "w": "f", "y": "O"}
_LABELS = SUBCOMMANDS["conv"].labels
# Such as ConvAsm1x1U, or ConvBinWinogradRxSf2x3g1 and ConvMPBidirectWinograd<2-3>
_SOLVER_NAME = re.compile(r"[A-Za-z][\w<>-]{0,99}", re.ASCII)
# The flags that are always there, and flags at their usual value.
_DULL_FLAGS = re.compile(r" (?:-(?:t 1|m conv|F 0|[pq] 0|[uvljg] 1)|--(?:fil|out)_layout \w+)(?= |$)")


def _padding(mode: str, sizes: Mapping[str, Shape], transposed: bool, warnings: list[str]) -> Shape:
    """MIOpenDriver turns a padding mode into equal padding on both sides, before the library sees it."""
    if mode == "default":
        return sizes["padding"]
    if transposed or (max(sizes["dilation"]) > 1 and max(sizes["kernel"]) > 1):
        warnings.append(f"-z {mode} is ignored, as in MIOpenDriver: it is not for -m trans or for dilation")
        return sizes["padding"]
    if mode == "valid":
        return (0,) * len(sizes["padding"])
    axes = zip(sizes["image"], sizes["kernel"], sizes["stride"], strict=True)
    return tuple(max(kernel - (image % stride or stride), 0) // 2 for image, kernel, stride in axes)


def _solver(flags: FlagValues) -> int | str | None:
    if _SOLVER_NAME.fullmatch(flags.text("S")):
        return flags.text("S")
    number = flags.integer("S", -INT_MAX)
    return None if number < 0 else number


def _with_layout(problem: ConvProblem, flags: FlagValues, warnings: list[str]) -> ConvProblem:
    """MIOpen has no solver for mixed layouts, so one flag sets the layout of all tensors."""
    rank = len(problem.image) + 2
    first, last = layout_name(rank, False), layout_name(rank, True)
    given = {name: flags.word(letter, (first, last)) for name, letter in _LAYOUT_LETTERS.items() if letter in flags}
    if last not in given.values():
        return problem
    # With one channel or one pixel, both layouts are the same in memory, and the library may log either.
    telling = [name for name, shape in problem.shapes.items() if shape[1] > 1 and math.prod(shape[2:]) > 1]
    if mixed := [name for name in telling if given.get(name) == first]:
        raise ValueError(f"all tensors must have one layout, but {mixed[0]} is {first} and another is {last}")
    if unnamed := [name for name in telling if name not in given]:
        warnings.append(f"{last} is taken for {' and '.join(unnamed)} too, since MIOpen needs one layout for all")
    return dataclasses.replace(problem, channels_last=True)


def from_flags(name: str, values: Mapping[str, str]) -> Command:
    flags = FlagValues(SUBCOMMANDS[name], values)
    dimensions = flags.integer("_", 2, 3)
    transposed = flags.word("m", ("conv", "trans")) == "trans"
    warnings: list[str] = []
    sizes = {
        field: flags.sizes(letters[-dimensions:], 0 if field.endswith("padding") else 1)
        for field, letters in _AXIS_LETTERS.items()
    }
    sizes["padding"] = _padding(flags.word("z", ("default", "same", "valid")), sizes, transposed, warnings)
    if any(sizes["output_padding"]) and not transposed:
        warnings.append("the output padding is ignored: it is only for -m trans")
        sizes["output_padding"] = (0,) * dimensions
    all_passes = Pass.FORWARD if DTYPES[name] == "int8" else Pass.ALL
    problem = ConvProblem(
        dtype=DTYPES[name],
        batch=flags.integer("n", 1),
        in_channels=flags.integer("c", 1),
        out_channels=flags.integer("k", 1),
        image=sizes["image"],
        kernel=sizes["kernel"],
        padding=sizes["padding"],
        stride=sizes["stride"],
        dilation=sizes["dilation"],
        output_padding=sizes["output_padding"],
        groups=max(flags.integer("g", 0), 1),  # MIOpenDriver reads 0 as 1
        transposed=transposed,
        bias=flags.switch("b"),
        passes=Pass(flags.integer("F", 0, 7) or all_passes),
        solver=_solver(flags),
        tune=flags.switch("s"),
    )
    if problem.tune and problem.solver is not None:
        raise ValueError("-s 1 tunes during Find, and with -S there is no Find")
    return flags.command(_with_layout(problem, flags, warnings), warnings)


def _axis_flags(problem: ConvProblem, field: str) -> list[str]:
    values = getattr(problem, field)
    letters = _AXIS_LETTERS[field][-len(values) :]
    return [f"{_LABELS[letter]} {value}" for letter, value in zip(letters, values, strict=True)]


def _as_logged(problem: ConvProblem, filters: int) -> list[str]:
    """The flags that MIOpen logs, in its order."""
    words = ["conv" + TYPE_SUFFIXES[problem.dtype], f"-n {problem.batch}", f"-c {problem.in_channels}"]
    words += [*_axis_flags(problem, "image"), f"-k {filters}"]
    for field in "kernel", "padding", "stride", "dilation":
        words += _axis_flags(problem, field)
    if len(problem.image) == 3:
        words.append("--spatial_dim 3")
    if problem.channels_last:
        layout = layout_name(len(problem.image) + 2, True)
        words += [f"--{tensor}_layout {layout}" for tensor in ("in", "fil", "out")]
    passes = 0 if problem.passes is Pass.ALL else int(problem.passes)
    return [*words, f"-m {'trans' if problem.transposed else 'conv'}", f"-g {problem.groups}", f"-F {passes}", "-t 1"]


def canonical(problem: ConvProblem) -> str:
    words = _as_logged(problem, problem.out_channels)
    if problem.solver is not None:
        words.append(f"-S {problem.solver}")
    if any(problem.output_padding):
        words += _axis_flags(problem, "output_padding")
    if problem.bias:
        words.append("-b 1")
    if problem.tune:
        words.append("-s 1")
    return " ".join(words)


def logged(problem: ConvProblem, step: Pass) -> str:
    """The library logs a transposed convolution's -k for one group, and any solver of immediate mode as 0."""
    filters = problem.out_channels // problem.groups if problem.transposed else problem.out_channels
    words = _as_logged(dataclasses.replace(problem, passes=step), filters)
    if problem.solver is not None:
        words.append(f"-S {FIRST_SOLUTION}")
    return " ".join(words)


def label(command: str) -> str:
    return _DULL_FLAGS.sub("", command)
