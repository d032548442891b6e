"""The right answer to a convolution problem, a box at a time, from matrix products on unfolded patches.

A transposed convolution is the gradient of a plain one. So the code speaks of that plain convolution: it slides over
the *wide* tensor, and gives the *narrow* one. Those are x and y, or for a transposed problem y and x.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pymiopen.ops.base import Pass
from pymiopen.ops.calculator import Calculator
from pymiopen.ops.conv.image_terms import ImageTerms
from pymiopen.ops.conv.problem import ConvProblem
from pymiopen.ops.images import Box, box_piece, box_shape, box_values, boxes, vector_piece
from pymiopen.ops.pieces import Piece, Terms
from pymiopen.ops.windows import Geometry, Window
from pymiopen.support.batches import threaded_batches
from pymiopen.support.types import Array, Arrays, Shape

_WHOLE: Box = (slice(None), slice(None))  # all channels and images, as the start of an index
_TILE_CHANNELS = 128  # enough for a matrix product to run at full speed
_PATCH_VALUES_A_BOX_VALUE = 4
_MOST_SPLITS = 1024  # into which a library cuts the sum of `dw`, and whose results it may add in the data's own type


class _Tile(NamedTuple):
    """Some of the wide tensor's channels: several whole groups, or a part of one."""

    groups: int  # how many
    wide: slice
    narrow: slice  # the channels of those groups in the narrow tensor, which are also the rows of w
    within_group: slice  # the columns of w


def _of_tap(patches: Array, tap: tuple[int, ...]) -> Array:
    """A view of [channels, taps..., images, outputs...] without the axes of the taps."""
    index: tuple[Any, ...] = (slice(None), *tap)
    view: Array = patches[index]
    return view


class _Convolution:
    def __init__(self, problem: ConvProblem, calculator: Calculator) -> None:
        self._problem = problem
        self._calculator = calculator
        shapes = problem.shapes
        self._wide, self._narrow = (shapes["y"], shapes["x"]) if problem.transposed else (shapes["x"], shapes["y"])
        axes = self._wide[2:], self._narrow[2:], problem.kernel, problem.padding, problem.stride, problem.dilation
        self._geometry = Geometry(tuple(Window(*sizes) for sizes in zip(*axes, strict=True)))
        self._taps = math.prod(problem.kernel)
        self._wide_a_group = self._wide[1] // problem.groups
        self._narrow_a_group = self._narrow[1] // problem.groups
        self._box_values = box_values(calculator)
        self._patch_values = _PATCH_VALUES_A_BOX_VALUE * self._box_values

    def _tiles(self, most_channels: int) -> Iterator[_Tile]:
        wide, narrow = self._wide_a_group, self._narrow_a_group
        for groups, within in boxes((self._problem.groups, wide), most_channels):
            channels = slice(groups.start * wide + within.start, (groups.stop - 1) * wide + within.stop)
            yield _Tile(
                groups.stop - groups.start, channels, slice(groups.start * narrow, groups.stop * narrow), within
            )

    def _places(self, shape: Shape, tile: _Tile) -> Iterator[Box]:
        """Boxes of a tensor's images and positions, small enough for the tile's patches and values."""
        wide, narrow = box_shape((tile.wide, tile.narrow))
        outputs = min(self._patch_values // (wide * self._taps), self._box_values // narrow)
        positions = outputs * math.prod(shape[2:]) // math.prod(self._narrow[2:])  # in the wide tensor, more or fewer
        return boxes((shape[0], *shape[2:]), max(min(positions, self._box_values // wide), 1))

    def _load(self, tensor: Array, channels: slice, images: slice, spatial: Box) -> Array:
        """As [channels, images, ...]."""
        return self._calculator.load(np.ascontiguousarray(tensor[(images, channels, *spatial)].swapaxes(0, 1)))

    def _weights(self, w: Array, tile: _Tile) -> Array:
        """As [groups, narrow channels, wide channels x taps]."""
        return self._calculator.load(w[tile.narrow, tile.within_group]).reshape(tile.groups, self._narrow_a_group, -1)

    def _patches(self, wide: Array, tile: _Tile, images: slice, outputs: Box) -> Array:
        """What each output reads, as [groups, channels x taps, images x outputs]."""
        inputs = self._geometry.inputs_of(outputs)
        loaded = self._load(wide, tile.wide, images, inputs)
        patches = np.zeros((len(loaded), *self._problem.kernel, *box_shape((images, *outputs))), loaded.dtype)
        for tap, read, written in self._geometry.pairs(inputs, outputs):
            _of_tap(patches, tap)[_WHOLE + written] = loaded[_WHOLE + read]
        return patches.reshape(tile.groups, -1, math.prod(box_shape((images, *outputs))))

    def _additions(self, channels: int) -> int:
        """16-bit products are summed in fp32, but a library may round after each tap."""
        return channels * self._taps if self._problem.dtype == "float32" else self._taps

    def _finished(self, name: str, box: Box, values: Array, bias: Array | None, additions: int) -> Piece:
        """`values` has the channels first."""
        values = self._calculator.round(values).swapaxes(0, 1)
        if bias is not None:
            own_bias = self._calculator.load(bias[box[1]]).reshape(-1, *[1] * len(box[2:]))
            values = self._calculator.round(values + own_bias)
        return box_piece(name, self._problem.tensors[name].shape, box, values, additions)

    def _reported(self, pieces: Iterator[Piece], name: str) -> Iterator[Piece]:
        flops_a_value = self._problem.flops_of(Pass.FORWARD) / self._problem.tensors[name].size
        for piece in pieces:
            self._calculator.on_work(round(piece.values.size * flops_a_value))
            yield piece

    def slide(self, name: str, wide: Array, w: Array, bias: Array | None, /) -> Iterator[Piece]:
        """The narrow tensor, from the wide one."""

        def piece(tile: _Tile, weights: Array, place: Box) -> Piece:
            images, outputs = place[0], place[1:]
            values = (weights @ self._patches(wide, tile, images, outputs)).reshape(-1, *box_shape(place))
            box = (images, tile.narrow, *outputs)
            return self._finished(name, box, values, bias, self._additions(self._wide_a_group))

        for tile in self._tiles(max(self._wide_a_group, _TILE_CHANNELS)):
            of_place = partial(piece, tile, self._weights(w, tile))
            yield from self._reported(threaded_batches(of_place, self._places(self._narrow, tile)), name)

    def spread(self, name: str, narrow: Array, w: Array, bias: Array | None, /) -> Iterator[Piece]:
        """The wide tensor, from the narrow one: each value is spread over the patch that it was read from."""

        def piece(tile: _Tile, weights: Array, place: Box) -> Piece:
            images, inputs = place[0], place[1:]
            outputs = self._geometry.outputs_of(inputs)
            loaded = self._load(narrow, tile.narrow, images, outputs)
            values = np.zeros(box_shape((tile.wide, *place)), loaded.dtype)
            if loaded.size:
                patches = weights.swapaxes(1, 2) @ loaded.reshape(tile.groups, self._narrow_a_group, -1)
                patches = patches.reshape(len(values), *self._problem.kernel, *loaded.shape[1:])
                for tap, read, written in self._geometry.pairs(inputs, outputs):
                    values[_WHOLE + read] += _of_tap(patches, tap)[_WHOLE + written]
            box = (images, tile.wide, *inputs)
            return self._finished(name, box, values, bias, self._additions(self._narrow_a_group))

        for tile in self._tiles(_TILE_CHANNELS):
            of_place = partial(piece, tile, self._weights(w, tile))
            yield from self._reported(threaded_batches(of_place, self._places(self._wide, tile)), name)

    def _long_sum_additions(self, terms: int) -> int:
        return terms if self._problem.dtype == "float32" else min(terms, _MOST_SPLITS)

    def weight_gradient(self, wide: Array, narrow: Array) -> Iterator[Piece | Terms]:
        problem = self._problem
        words = ("input channel", "output channel") if problem.transposed else ("output channel", "input channel")
        additions = self._long_sum_additions(problem.batch * problem.positions)
        most_channels = min(max(self._patch_values // (self._narrow_a_group * self._taps), 1), _TILE_CHANNELS)

        def share(tile: _Tile, sample: ImageTerms | None, place: Box) -> tuple[Box, Array, Array | None]:
            images, outputs = place[0], place[1:]
            patches = self._patches(wide, tile, images, outputs)
            loaded = self._load(narrow, tile.narrow, images, outputs).reshape(tile.groups, self._narrow_a_group, -1)
            terms = sample.terms_of(images, loaded, patches) if sample else None
            return place, loaded @ patches.swapaxes(1, 2), terms

        for index, tile in enumerate(self._tiles(most_channels)):
            box = (tile.narrow, tile.within_group, *(slice(0, size) for size in problem.kernel))
            total = np.zeros(box_shape(box))
            is_sampled = index == 0 and self._calculator.is_exact and ImageTerms.are_needed(problem.batch)
            sample = ImageTerms(problem.batch, box) if is_sampled else None
            for place, added, terms in threaded_batches(partial(share, tile, sample), self._places(self._narrow, tile)):
                total += added.reshape(total.shape)
                if sample and terms is not None:
                    sample.add(place[0], terms)
                self._calculator.on_work(2 * total.size * math.prod(box_shape(place)))
            values = self._calculator.round(total.astype(self._calculator.dtype))
            yield box_piece("dw", problem.shapes["w"], box, values, additions, words)
            if sample:
                yield sample.piece(total)

    def bias_gradient(self, dy: Array) -> Piece:
        def sums(box: Box) -> tuple[slice, Array]:
            values = self._calculator.load(dy[box])
            return box[1], values.sum(axis=(0, *range(2, dy.ndim)), dtype=np.float64)

        total = np.zeros(dy.shape[1])
        for channels, added in threaded_batches(sums, boxes(dy.shape, self._box_values)):
            total[channels] += added
        values = self._calculator.round(total.astype(self._calculator.dtype))
        return vector_piece("db", values, additions=self._long_sum_additions(dy.size // len(total)))


def evaluate(
    problem: ConvProblem, inputs: Arrays, choices: Arrays, passes: Pass, calculator: Calculator
) -> Iterator[Piece | Terms]:
    convolution = _Convolution(problem, calculator)
    forward = convolution.spread if problem.transposed else convolution.slide
    backward = convolution.slide if problem.transposed else convolution.spread
    if Pass.FORWARD in passes:
        yield from forward("y", inputs["x"], inputs["w"], inputs.get("b"))
    if Pass.BACKWARD_DATA in passes:
        yield from backward("dx", inputs["dy"], inputs["w"], None)
    if Pass.BACKWARD_WEIGHTS in passes:
        wide, narrow = (inputs["dy"], inputs["x"]) if problem.transposed else (inputs["x"], inputs["dy"])
        yield from convolution.weight_gradient(wide, narrow)
        if problem.bias:
            yield convolution.bias_gradient(inputs["dy"])
