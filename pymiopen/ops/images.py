"""Tensors of shape [N, C, (D,) H, W]: their layouts in memory, and cutting them into pieces for verification."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from pymiopen.ops.base import TensorSpec
from pymiopen.ops.calculator import Calculator
from pymiopen.ops.pieces import Axis, Piece, Place
from pymiopen.support.types import Array, Shape

Box = tuple[slice, ...]  # one for each axis, with its start and its stop

_MOST_ELEMENTS = 2**40
_BYTES_A_BOX_VALUE = 512  # many boxes are worked on at once, and each needs a few arrays
_SPATIAL_WORDS = ("depth", "row", "column")


def shape_text(sizes: Shape) -> str:
    return "x".join(map(str, sizes))


def check_size(name: str, shape: Shape) -> None:
    if math.prod(shape) > _MOST_ELEMENTS:
        raise ValueError(f"{name} would have {math.prod(shape):,} elements; the most is {_MOST_ELEMENTS:,}")


def layout_name(rank: int, channels_last: bool) -> str:
    """Such as NHWC, for rank 4."""
    spatial = "DHW"[5 - rank :]
    return f"N{spatial}C" if channels_last else f"NC{spatial}"


def memory_order(rank: int, channels_last: bool) -> tuple[int, ...] | None:
    """For `TensorSpec.order`."""
    return (0, *range(2, rank), 1) if channels_last else None


def packed_strides(shape: Shape, channels_last: bool) -> Shape:
    return TensorSpec(shape, np.dtype(np.uint8), order=memory_order(len(shape), channels_last)).strides


def packed_layouts(shape: Shape, strides: Shape) -> tuple[bool, ...]:
    """The values of `channels_last` that give these strides. The stride of an axis of length 1 means nothing."""
    telling = [axis for axis, size in enumerate(shape) if size > 1]
    layouts = []
    for channels_last in False, True:
        packed = packed_strides(shape, channels_last)
        if len(strides) == len(shape) and all(strides[axis] == packed[axis] for axis in telling):
            layouts.append(channels_last)
    return tuple(layouts)


def box_values(calculator: Calculator) -> int:
    """How many values a box should have."""
    return max(calculator.memory // _BYTES_A_BOX_VALUE, 1)


def boxes(shape: Shape, most_values: int, whole: Sequence[int] = ()) -> Iterator[Box]:
    """Boxes that cover the shape once. Outer axes are cut first, and those in `whole` never, whatever the size."""
    room = max(most_values // math.prod(shape[axis] for axis in whole), 1)
    cuts = [[slice(0, size)] for size in shape]
    for axis in reversed(range(len(shape))):
        if axis not in whole:
            size = shape[axis]
            count = math.ceil(size / room)
            # Cut evenly: a last box with only a few values would say little about their typical size.
            cuts[axis] = [slice(size * part // count, size * (part + 1) // count) for part in range(count)]
            room = max(room // size, 1)
    return itertools.product(*cuts)


def box_shape(box: Box) -> Shape:
    return tuple(part.stop - part.start for part in box)


def _channels_first(tensor: Array) -> Array:
    return tensor.swapaxes(0, 1)


def box_piece(
    name: str, shape: Shape, box: Box, values: Array, additions: int = 0, words: tuple[str, str] = ("image", "channel")
) -> Piece:
    """The right `values` of one box of an output of that shape. `words` name its first two axes."""
    all_words = (*words, *_SPATIAL_WORDS[5 - len(shape) :])
    first, second, *spatial = (
        Axis(word, np.arange(part.start, part.stop), size)
        for word, part, size in zip(all_words, box, shape, strict=True)
    )
    matrix = _channels_first(values).reshape(len(second.numbers), -1)
    place = Place(_channels_first, (box[1], box[0], *box[2:]))
    return Piece(name, name, matrix, place, second, [first, *spatial], additions=additions, has_separate_rows=True)


def _as_row(tensor: Array) -> Array:
    return tensor.reshape(1, -1)


def vector_piece(name: str, values: Array, word: str = "channel", additions: int = 0) -> Piece:
    """All the right values of a small output, such as one with a value for each channel."""
    row = Axis("row", np.arange(1), 1)
    columns = Axis(word, np.arange(values.size), values.size)
    return Piece(name, name, _as_row(values), Place(_as_row, slice(None)), row, columns, additions=additions)
