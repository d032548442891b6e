"""The right answer to a softmax problem, a box at a time.

A *vector* is a set of values that are normalised together. It may be larger than a box, so its sums come first.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pymiopen.ops.base import Pass
from pymiopen.ops.calculator import Calculator
from pymiopen.ops.images import Box, box_piece, box_shape, box_values, boxes
from pymiopen.ops.pieces import Piece
from pymiopen.ops.softmax.problem import SoftmaxProblem
from pymiopen.support.batches import threaded_batches
from pymiopen.support.types import FLOAT_FORMATS, Array, Arrays

_HALF_NORMAL = FLOAT_FORMATS["float16"].smallest_normal
_HALF_STEP = 2.0**-24  # between float16's subnormal numbers
_THREADS_A_VECTOR = 256  # a GPU shares a vector's sum among about this many
_FLUSHES = "flushes_subnormals"


class _Sums(NamedTuple):
    """Of some whole vectors. Each array has a value for each vector."""

    parts: list[Box]  # they cover the vectors
    largest: Array  # of x
    total: Array  # of exp(x - largest)
    dot: Array | None = None  # of dy * softmax(x), or for log softmax of dy


def evident_choices(problem: SoftmaxProblem, outputs: Arrays) -> dict[str, Array]:
    """A back end that wrote a subnormal number does not flush them to zero, so it can be held to their precision.

    Nor is flushing an excuse for nothing but zeros, which is what an overflow of the sum gives.
    """
    if problem.dtype != "float16":
        return {}
    may_flush = False
    for array in outputs.values():
        for box in boxes(array.shape, box_values(Calculator())):
            sizes = abs(array[box].astype(np.float32))
            if ((sizes > 0) & (sizes < _HALF_NORMAL)).any():
                return {}
            may_flush = may_flush or bool(sizes.any())
    return {_FLUSHES: np.array(may_flush)}


class _Softmax:
    def __init__(
        self, problem: SoftmaxProblem, inputs: Arrays, choices: Arrays, passes: Pass, calculator: Calculator
    ) -> None:
        self._problem = problem
        self._inputs = inputs
        self._passes = passes
        self._calculator = calculator
        self._is_log = problem.algorithm == "log"
        self._keeps_subnormals = problem.dtype == "float16" and not choices.get(_FLUSHES, False)

    def _round(self, values: Array) -> Array:
        rounded = self._calculator.round(values)
        if self._calculator.is_exact or not self._keeps_subnormals:
            return rounded
        return np.where(abs(values) < _HALF_NORMAL, np.rint(values / _HALF_STEP) * _HALF_STEP, rounded)

    def _load(self, name: str, box: Box) -> Array:
        """Not rounded: x may be far from zero, and yet every back end gets its differences exactly."""
        return self._inputs[name][box].astype(self._calculator.dtype)

    def _sum(self, terms: Iterator[Array]) -> Array:
        sums = [self._round(part).sum(self._problem.axes, np.float64, keepdims=True) for part in terms]
        return self._round(np.sum(sums, axis=0).astype(self._calculator.dtype))

    def _parts(self, vectors: Box) -> list[Box]:
        parts = boxes(box_shape(vectors), box_values(self._calculator))
        starts = [axis.start for axis in vectors]
        return [
            tuple(slice(start + axis.start, start + axis.stop) for start, axis in zip(starts, part, strict=True))
            for part in parts
        ]

    def _shifted(self, box: Box, largest: Array) -> Array:
        return self._round(self._load("x", box) - largest)

    def _plain_y(self, box: Box, sums: _Sums) -> Array:
        """Without alpha and beta."""
        shifted = self._shifted(box, sums.largest)
        if self._is_log:
            return self._round(shifted - self._round(np.log(sums.total)))
        return self._round(self._round(np.exp(shifted)) / sums.total)

    def _plain_dx(self, box: Box, sums: _Sums, y: Array) -> Array:
        dy = self._load("dy", box)
        if self._is_log:
            return self._round(dy - self._round(self._round(np.exp(y)) * sums.dot))
        return self._round(self._round(dy - sums.dot) * y)

    def sums(self, vectors: Box) -> _Sums:
        parts = self._parts(vectors)
        largest = np.max([self._load("x", box).max(self._problem.axes, keepdims=True) for box in parts], axis=0)
        sums = _Sums(parts, largest, self._sum(np.exp(self._shifted(box, largest)) for box in parts))
        if Pass.BACKWARD_DATA not in self._passes:
            return sums
        if self._is_log:
            return sums._replace(dot=self._sum(self._load("dy", box) for box in parts))
        return sums._replace(dot=self._sum(self._load("dy", box) * self._plain_y(box, sums) for box in parts))

    def _piece(self, name: str, box: Box, values: Array) -> Piece:
        problem = self._problem
        if problem.alpha != 1:
            values = self._round(values * self._round(np.array([problem.alpha], values.dtype)))
        if before := problem.tensors[name].starts_as:
            beta = self._round(np.array([problem.beta], values.dtype))
            values = self._round(values + self._round(beta * self._load(before, box)))
        piece = box_piece(name, problem.shape, box, values, additions=problem.width // _THREADS_A_VECTOR)
        if problem.dtype != "float16":
            return piece
        # A wide softmax is subnormal all over, so the usual allowance for flushed values would excuse anything.
        return piece._replace(least_error=_HALF_STEP / 2)

    def pieces(self, job: tuple[Box, _Sums]) -> list[Piece]:
        box, sums = job
        y = self._plain_y(box, sums)
        pieces = []
        if Pass.FORWARD in self._passes:
            pieces.append(self._piece("y", box, y))
        if Pass.BACKWARD_DATA in self._passes:
            pieces.append(self._piece("dx", box, self._plain_dx(box, sums, y)))
        return pieces


def evaluate(
    problem: SoftmaxProblem, inputs: Arrays, choices: Arrays, passes: Pass, calculator: Calculator
) -> Iterator[Piece]:
    softmax = _Softmax(problem, inputs, choices, passes, calculator)
    all_sums = threaded_batches(softmax.sums, boxes(problem.shape, box_values(calculator), whole=problem.axes))
    for pieces in threaded_batches(softmax.pieces, ((box, sums) for sums in all_sums for box in sums.parts)):
        for piece in pieces:
            share = piece.values.size / problem.tensors[piece.tensor].size
            calculator.on_work(round(share * problem.flops_of(problem.pass_of(piece.tensor))))
            yield piece
