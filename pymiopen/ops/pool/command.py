"""Pooling commands: from flags to a problem, and from a problem to its canonical and logged forms."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from pymiopen.ops.base import Command, Pass
from pymiopen.ops.images import layout_name, packed_layouts, packed_strides, shape_text
from pymiopen.ops.pool.flags import DTYPES, SUBCOMMANDS
from pymiopen.ops.pool.problem import (
    BOTH_PASSES,
    INDEX_BITS,
    MODES,
    PoolProblem,
    usual_output,
)
from pymiopen.ops.syntax import TYPE_SUFFIXES
from pymiopen.ops.values import FlagValues
from pymiopen.support.checks import checked_int
from pymiopen.support.types import Shape

_AXIS_LETTERS = {"window": "Zyx", "padding": "opq", "stride": "svu"}  # for depth, height and width
_INDEX_TYPES = {f"miopenIndexUint{bits}": bits for bits in INDEX_BITS}
_OLD_DEFAULTS = {"n": 100, "c": 3, "D": 1, "H": 32, "W": 32}
_NUMBERS = r"[0-9]{1,19}(?:x[0-9]{1,19}){3,4}"
# Such as 2x3x8x8, 2x3x8x8,NHWC or 2x3x8x8,192x64x8x1
_TENSOR = re.compile(rf"(?P<lengths>{_NUMBERS})(?:,(?P<strides>{_NUMBERS})|,(?P<layout>[A-Za-z]{{1,9}}))?")
# The flags that are always there, and flags at their usual value.
_DULL_FLAGS = re.compile(r" -(?:t 1|M [01]|F 0|[opq] 0|[svu] 1)(?= |$)")


class _Tensor(NamedTuple):
    shape: Shape
    layouts: tuple[bool, ...]  # the values of `channels_last` that fit its memory. Empty if the flag does not say


def _numbers(text: str) -> Shape:
    return tuple(map(int, text.split("x")))


def _tensor(label: str, text: str) -> _Tensor:
    match = _TENSOR.fullmatch(text)
    if not match:
        raise ValueError(f"{label} needs NxC[xD]xHxW, and perhaps a comma and a layout or strides, not {text[:60]!r}")
    shape = tuple(checked_int(f"each length of {label}", size) for size in _numbers(match["lengths"]))
    names = [layout_name(len(shape), channels_last) for channels_last in (False, True)]
    if match["layout"] in names:
        strides = packed_strides(shape, match["layout"] == names[1])
    elif match["layout"]:
        raise ValueError(f"the layout of {label} must be {' or '.join(names)}, not {match['layout']}")
    elif match["strides"]:
        strides = _numbers(match["strides"])
    else:
        return _Tensor(shape, ())
    if layouts := packed_layouts(shape, strides):
        return _Tensor(shape, layouts)
    raise ValueError(f"the strides of {label}, {match['strides']}, are not those of packed {' or '.join(names)}")


def _is_old_form(flags: FlagValues) -> bool:
    lengths = [letter for letter in "DHW" if letter in flags]
    shapes = [letter for letter in lengths if "x" in flags.text(letter)]
    is_old = shapes != lengths or any(letter in flags for letter in "ncd")
    if is_old and shapes:
        raise ValueError("give x's shape either as --input NxCxHxW or as -n -c -H -W, not in both ways")
    return is_old


def _input(flags: FlagValues) -> _Tensor:
    if "W" in flags and not _is_old_form(flags):
        return _tensor("--input", flags.text("W"))
    if not _is_old_form(flags):
        return _Tensor(tuple(_OLD_DEFAULTS[letter] for letter in "ncHW"), ())
    letters = "ncDHW" if "d" in flags and flags.integer("d", 2, 3) == 3 else "ncHW"
    return _Tensor(tuple(flags.integer(each, 1) if each in flags else _OLD_DEFAULTS[each] for each in letters), ())


def _output(flags: FlagValues, image: Shape, window: Shape, padding: Shape, stride: Shape) -> Shape:
    """In MIOpenDriver a padding mode changes only the size of y. The windows start where the given padding has them."""
    pad_mode = flags.word("z", ("default", "same", "valid"))
    if "O" in flags:
        output = _tensor("--output", flags.text("O")).shape[2:]
        if len(output) != len(image):
            raise ValueError(f"--output must have {len(image) + 2} lengths, as x has")
        return output
    if pad_mode == "same":
        return tuple(math.ceil(size / step) for size, step in zip(image, stride, strict=True))
    return usual_output(image, window, (0,) * len(image) if pad_mode == "valid" else padding, stride)


def _check_other_tensors(flags: FlagValues, problem: PoolProblem) -> None:
    others = [("O", "--output", "y")]
    if not _is_old_form(flags):
        others += [("D", "--dinput", "x"), ("H", "--doutput", "y")]
    for letter, label, name in others:
        if letter not in flags:
            continue
        tensor, shape = _tensor(label, flags.text(letter)), problem.shapes[name]
        if tensor.shape != shape:
            raise ValueError(f"{label} must have the lengths {shape_text(shape)}, not {shape_text(tensor.shape)}")
        if tensor.layouts and problem.channels_last not in tensor.layouts:
            raise ValueError(f"{label} must have the layout of x, {layout_name(len(shape), problem.channels_last)}")


def from_flags(name: str, values: Mapping[str, str]) -> Command:
    flags = FlagValues(SUBCOMMANDS[name], values)
    x = _input(flags)
    image = x.shape[2:]
    window = flags.sizes(_AXIS_LETTERS["window"][-len(image) :])
    padding = flags.sizes(_AXIS_LETTERS["padding"][-len(image) :], 0)
    stride = flags.sizes(_AXIS_LETTERS["stride"][-len(image) :])
    sizes = zip(
        _output(flags, image, window, padding, stride), usual_output(image, window, padding, stride), strict=True
    )
    index_bits = _INDEX_TYPES[flags.word("I", list(_INDEX_TYPES))] if "I" in flags else INDEX_BITS[0]
    problem = PoolProblem(
        dtype=DTYPES[name],
        batch=x.shape[0],
        channels=x.shape[1],
        image=image,
        window=window,
        padding=padding,
        stride=stride,
        extra_output=tuple(size - usual for size, usual in sizes),
        mode=flags.word("m", MODES),
        channels_last=True in x.layouts,
        image_indices=flags.switch("M"),
        index_bits=index_bits,
        passes=Pass(flags.integer("F", 0, 2) or BOTH_PASSES),
    )
    _check_other_tensors(flags, problem)
    warnings = []
    if "I" in flags and problem.index_bits > index_bits:
        warnings.append(f"-I {flags.text('I')} is too narrow for these indices, so they get {problem.index_bits} bits")
    return flags.command(problem, warnings)


def _words(problem: PoolProblem, tensor: str, forw: int) -> list[str]:
    """The flags that MIOpen logs, in its order."""
    words = ["pool" + TYPE_SUFFIXES[problem.dtype], f"-M {int(problem.image_indices)}", f"--input {tensor}"]
    for field, letters in _AXIS_LETTERS.items():
        values = getattr(problem, field)
        words += [f"-{letter} {value}" for letter, value in zip(letters[-len(values) :], values, strict=True)]
    return [*words, f"-m {problem.mode}", f"-F {forw}", "-t 1"]


def _text(problem: PoolProblem, forw: int, with_output: bool, with_index_type: bool) -> str:
    """It never has strides: only with them does `-F 0` come from the library, and mean a backward call.

    Also, MIOpenDriver gives y the layout of x only if that has a name.
    """
    tensor = shape_text(problem.shapes["x"])
    if problem.channels_last:
        tensor += f",{layout_name(len(problem.image) + 2, True)}"
    words = _words(problem, tensor, forw)
    if with_output:
        words.append(f"--output {shape_text(problem.shapes['y'])}")
    if with_index_type:
        words.append(f"-I miopenIndexUint{problem.index_bits}")
    return " ".join(words)


def canonical(problem: PoolProblem) -> str:
    forw = 0 if problem.passes == BOTH_PASSES else int(problem.passes)
    return _text(problem, forw, any(problem.extra_output), problem.index_bits != problem.needed_index_bits)


def logged(problem: PoolProblem, step: Pass) -> str:
    x = problem.tensors["x"]
    return " ".join(_words(problem, f"{shape_text(x.shape)},{shape_text(x.strides)}", int(step is Pass.FORWARD)))


def for_driver(problem: PoolProblem) -> str:
    """With `-F 2` MIOpenDriver would skip the forward pass, which the backward pass needs."""
    # MIOpen's own formula for y's size wraps round if a window is larger than the padded input.
    axes = zip(problem.image, problem.window, problem.padding, strict=True)
    with_output = any(problem.extra_output) or any(taps > size + 2 * pad for size, taps, pad in axes)
    return _text(problem, int(problem.passes is Pass.FORWARD), with_output, problem.index_bits != INDEX_BITS[0])


def label(command: str) -> str:
    return _DULL_FLAGS.sub("", command)
