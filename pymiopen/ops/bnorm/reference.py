"""The right answer to a batch norm problem, a box at a time.

Statistics do not depend on each other, so they are taken in *groups* that fit in memory. Most problems are one group.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from pymiopen.ops.base import Pass
from pymiopen.ops.bnorm.problem import NEW_RUNNING, RUNNING, SAVED, BatchNormProblem
from pymiopen.ops.calculator import Calculator
from pymiopen.ops.images import Box, box_piece, box_shape, box_values, boxes
from pymiopen.ops.pieces import Piece, Place
from pymiopen.support.batches import threaded_batches
from pymiopen.support.types import Array, Arrays, Shape

# Kernels keep their sums in fp32 whatever the data's type. A calculator's rounding errors are this many times fp32's.
_COARSENESS = {"float32": 1, "float16": 2**7, "bfloat16": 2**10}


def _statistics_shape(problem: BatchNormProblem) -> Shape:
    """That of x, with 1 for each axis that a statistic is taken over."""
    return tuple(1 if axis in problem.reduced_axes else size for axis, size in enumerate(problem.shape))


class _Group:
    """Some of the statistics, and the part of each tensor that goes with them.

    Statistics and parameters are float64 arrays with the rank of x. A `box` counts from the start of the group's part.
    """

    def __init__(self, problem: BatchNormProblem, inputs: Arrays, calculator: Calculator, group: Box) -> None:
        self._problem = problem
        self._inputs = inputs
        self._calculator = calculator
        self._group = group
        self._axes = problem.reduced_axes
        self._part = tuple(slice(0, None) if axis in self._axes else cut for axis, cut in enumerate(group))
        self._shape = inputs["x"][self._part].shape
        self._additions = problem.count if problem.uses_batch_statistics else 0

    def _boxes(self) -> Iterator[Box]:
        return boxes(self._shape, box_values(self._calculator))

    def _index(self, box: Box) -> Box:
        """Of the statistics that go with a box."""
        return tuple(slice(None) if axis in self._axes else cut for axis, cut in enumerate(box))

    def _at(self, box: Box, statistic: Array) -> Array:
        return statistic[self._index(box)].astype(self._calculator.dtype)

    def _data(self, name: str, box: Box) -> Array:
        return self._calculator.load(self._inputs[name][self._part][box])

    def _parameter(self, name: str) -> Array:
        values = self._inputs[name].reshape(_statistics_shape(self._problem))[self._group]
        return self._calculator.load(values).astype(np.float64)

    def _rounded(self, statistic: Array) -> Array:
        return self._calculator.round(statistic.astype(self._calculator.dtype)).astype(np.float64)

    def _fp32_error(self, values: Array) -> Array:
        """How far rounding to fp32 may move these values. It is zero for an exact calculator."""
        narrowed = values.astype(self._calculator.dtype)
        error: Array = (self._calculator.round(narrowed) - narrowed) / _COARSENESS[self._problem.dtype]
        return error

    def _sums(self, terms_of: Callable[[Box], tuple[Array, ...]]) -> list[Array]:
        """For each statistic, the sum of each kind of term."""

        def box_sums(box: Box) -> tuple[Box, list[Array]]:
            return box, [terms.sum(self._axes, np.float64, keepdims=True) for terms in terms_of(box)]

        totals: list[Array] = []
        for box, sums in threaded_batches(box_sums, self._boxes()):
            totals = totals or [np.zeros(box_shape(self._group)) for _ in sums]
            for total, added in zip(totals, sums, strict=True):
                total[self._index(box)] += added
        return totals

    def moments(self) -> tuple[Array, Array]:
        """The batch's mean and biased variance."""
        # Measured from one of the values, the terms are small and do not cancel, however large the mean is.
        first_values = tuple(slice(0, 1) if axis in self._axes else slice(None) for axis in range(len(self._shape)))
        origin = self._data("x", first_values).astype(np.float64)

        def terms_of(box: Box) -> tuple[Array, Array]:
            distances = self._data("x", box)
            distances -= self._at(box, origin)
            return distances, distances * distances

        total, squares = self._sums(terms_of)
        shift = total / self._problem.count
        mean, variance = origin + shift, squares / self._problem.count - shift**2
        # A right kernel may compute E[x^2] - E[x]^2, which does cancel.
        variance += self._fp32_error(variance + mean**2)
        return self._rounded(mean), self._rounded(np.maximum(variance, 0))

    def inverse_deviation(self, variance: Array) -> Array:
        return self._rounded(1 / np.sqrt(variance + self._problem.epsilon))

    def _statistic_piece(self, name: str, values: Array, scale: Array) -> Piece:
        """`scale` is how large each value would be if its terms did not cancel."""
        shape = _statistics_shape(self._problem)
        piece = box_piece(name, shape, self._group, self._rounded(values), self._additions)
        view, index = piece.place
        place = Place(lambda tensor: view(tensor.reshape(shape)), index)
        return piece._replace(place=place, scale=scale.reshape(piece.values.shape))

    def _data_pieces(self, name: str, values_of: Callable[[Box], Array]) -> Iterator[Piece]:
        problem = self._problem
        additions = self._additions if problem.dtype == "float32" else 0  # sums are in fp32 whatever the data's type

        def piece_of(box: Box) -> Piece:
            starts = (cut.start for cut in self._group)
            whole = tuple(slice(start + cut.start, start + cut.stop) for start, cut in zip(starts, box, strict=True))
            return box_piece(name, problem.shape, whole, self._calculator.round(values_of(box)), additions)

        flops_a_value = problem.flops_of(problem.pass_of(name)) // math.prod(problem.shape)
        for piece in threaded_batches(piece_of, self._boxes()):
            self._calculator.on_work(flops_a_value * piece.values.size)
            yield piece

    def _centred(self, box: Box, mean: Array) -> Array:
        values = self._data("x", box)
        if not self._calculator.is_exact:
            # A right kernel may scale x and the mean first, and subtract them afterwards. x is rounded already, so
            # it takes a factor to show the error of that product.
            values += self._fp32_error(values * 1.5)
        values -= self._at(box, mean)
        return values

    def _new_running(self, mean: Array, variance: Array) -> Iterator[Piece]:
        count, momentum = self._problem.count, self._problem.momentum
        unbiased = variance * count / max(count - 1, 1)  # one value has no unbiased variance, and MIOpen takes 0
        sizes = np.sqrt(mean**2 + variance), unbiased
        for new, old, of_batch, size in zip(NEW_RUNNING, RUNNING, (mean, unbiased), sizes, strict=True):
            kept = (1 - momentum) * self._parameter(old)
            yield self._statistic_piece(new, kept + momentum * of_batch, abs(kept) + momentum * size)

    def forward(self) -> Iterator[Piece]:
        problem = self._problem
        mean, variance = self.moments() if problem.uses_batch_statistics else map(self._parameter, RUNNING)
        inverse_deviation = self.inverse_deviation(variance)
        factor, bias = self._parameter("scale") * inverse_deviation, self._parameter("bias")

        def y(box: Box) -> Array:
            values = self._centred(box, mean)
            values *= self._at(box, factor)
            values += self._at(box, bias)
            return values

        yield from self._data_pieces("y", y)
        if problem.saved:
            sizes = np.sqrt(mean**2 + variance), inverse_deviation
            yield from map(self._statistic_piece, SAVED, (mean, inverse_deviation), sizes)
        if problem.updates_running:
            yield from self._new_running(mean, variance)

    def backward(self) -> Iterator[Piece]:
        mean, variance = self.moments()
        inverse_deviation = self.inverse_deviation(variance)

        def terms_of(box: Box) -> tuple[Array, Array, Array]:
            dy = self._data("dy", box)
            return dy, self._calculator.round(dy * self._centred(box, mean)), np.square(dy, dtype=np.float64)

        dbias, products, squares = self._sums(terms_of)
        dscale = products * inverse_deviation
        # dx is what is left of dy without its mean and without the part that follows x, scaled as y is.
        dy_mean = self._rounded(dbias) / self._problem.count
        slope = self._rounded(dscale) * inverse_deviation / self._problem.count
        factor = self._parameter("scale") * inverse_deviation

        def dx(box: Box) -> Array:
            values = self._data("dy", box)
            values -= self._at(box, dy_mean)
            values -= self._centred(box, mean) * self._at(box, slope)
            values *= self._at(box, factor)
            return values

        yield from self._data_pieces("dx", dx)
        yield self._statistic_piece("dscale", dscale, np.sqrt(squares))
        yield self._statistic_piece("dbias", dbias, np.sqrt(squares))


def _groups(problem: BatchNormProblem, calculator: Calculator) -> Iterator[Box]:
    return boxes(_statistics_shape(problem), box_values(calculator))


def evaluate(
    problem: BatchNormProblem, inputs: Arrays, choices: Arrays, passes: Pass, calculator: Calculator
) -> Iterator[Piece]:
    for box in _groups(problem, calculator):
        group = _Group(problem, inputs, calculator, box)
        yield from group.backward() if problem.is_backward else group.forward()


def saved_statistics(problem: BatchNormProblem, x: Array) -> dict[str, Array]:
    """What a training call on this x would save."""
    calculator = Calculator()
    saved_mean, saved_inv_std = (np.empty(_statistics_shape(problem), np.float32) for _ in SAVED)
    with np.errstate(all="ignore"):
        for box in _groups(problem, calculator):
            group = _Group(problem, {"x": x}, calculator, box)
            saved_mean[box], variance = group.moments()
            saved_inv_std[box] = group.inverse_deviation(variance)
    shape = problem.tensors["scale"].shape
    return dict(zip(SAVED, (saved_mean.reshape(shape), saved_inv_std.reshape(shape)), strict=True))
