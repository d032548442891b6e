"""The right answer to a CTC problem, for a few sequences at a time.

At each step a path is in a *state*: a label, or a blank before, between or after the labels. A table has a log
probability for each step and state of one sequence.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pymiopen.ops.base import Pass
from pymiopen.ops.calculator import Calculator
from pymiopen.ops.ctc.problem import CtcProblem
from pymiopen.ops.images import box_values, boxes, vector_piece
from pymiopen.ops.pieces import Axis, Piece, Place
from pymiopen.support.batches import threaded_batches
from pymiopen.support.types import FLOAT_FORMATS, Array, Arrays

_ROUNDING = FLOAT_FORMATS["float32"].rounding
_ERRORS_OF_EXP_AND_LOG = 32  # in rounding errors, for a GPU's fast approximations
_MOST_DRIFT = 0.015  # a gradient that is further off is not called right, however long the sequence


class _Result(NamedTuple):
    """Of one sequence."""

    loss: float
    drift: float  # the typical error of the loss in float32
    pieces: list[Piece]  # of dx


def log_softmax(x: Array) -> Array:
    """Over the last axis."""
    shifted = x - x.max(axis=-1, keepdims=True)
    result: Array = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return result


def largest_table(problem: CtcProblem) -> int:
    """How many values a sequence's table, or its part of x, has at most."""
    return max(problem.input_lengths) * max(2 * max(problem.label_lengths) + 1, problem.classes)


def _arrivals(emissions: Sequence[Array], states: Sequence[Array]) -> list[Array]:
    """A table for each sequence: the probability of all ways to arrive in a state, without that step's own emission.

    `states` holds each state's class. The sequences are padded to one size, so that they share each NumPy call.
    """
    steps, width = (max(table.shape[axis] for table in emissions) for axis in (0, 1))
    tables = np.full((steps, len(emissions), width), -np.inf, emissions[0].dtype)
    may_skip = np.zeros(tables.shape[1:], bool)
    for index, (table, classes) in enumerate(zip(emissions, states, strict=True)):
        tables[: len(table), index, : len(classes)] = table
        may_skip[index, 2 : len(classes)] = classes[2:] != classes[:-2]  # over a blank between different labels
    arriving = np.full_like(tables[0], -np.inf)
    arriving[:, :2] = 0  # a path starts at the first blank or at the first label
    for row in tables:
        leaving = arriving + row
        row[:] = arriving
        arriving[:, 0] = leaving[:, 0]
        np.logaddexp(leaving[:, 1:], leaving[:, :-1], out=arriving[:, 1:])
        np.logaddexp(arriving[:, 2:], leaving[:, :-2], out=arriving[:, 2:], where=may_skip[:, 2:])
    return [tables[: len(table), index, : table.shape[1]] for index, table in enumerate(emissions)]


def _drift(loss: float, log_probabilities: Array) -> float:
    """Every step rounds logarithms that grow as large as the loss. Their errors add up like a random walk."""
    steps = len(log_probabilities)
    # Probabilities above 1 let a logarithm grow larger on the way than the loss shows.
    size = abs(loss) + float(log_probabilities.max(axis=1).clip(min=0).sum())
    return _ROUNDING * (size * math.sqrt(steps) + steps)


def _whole(tensor: Array) -> Array:
    return tensor


class _Ctc:
    def __init__(self, problem: CtcProblem, inputs: Arrays, calculator: Calculator) -> None:
        self._problem = problem
        self._x = inputs["x"]
        self._labels = np.split(inputs["labels"], np.cumsum(problem.label_lengths[:-1], dtype=np.int64))
        self._calculator = calculator
        # A rounding calculator is much coarser than float32, and a long sweep would pile that up until it excused any
        # fault. So it only disturbs the probabilities, and the sweeps then run in real float32.
        self._dtype = np.float64 if calculator.is_exact else np.float32

    def _log_probabilities(self, sequence: int) -> Array:
        x = self._x[: self._problem.input_lengths[sequence], sequence].astype(np.float64)
        return self._calculator.round(log_softmax(x) if self._problem.apply_softmax else x).astype(self._dtype)

    def _states(self, sequence: int) -> Array:
        labels = self._labels[sequence]
        classes = np.full(2 * len(labels) + 1, self._problem.blank)
        classes[1::2] = labels
        return classes

    def _piece(self, label: str, sequence: int, first_step: int, values: Array) -> Piece:
        steps, batch, classes = self._problem.shape
        own_steps = slice(first_step, first_step + len(values))
        rows = Axis("step", np.arange(own_steps.start, own_steps.stop), steps)
        columns = [Axis("sequence", np.array([sequence]), batch), Axis("class", np.arange(classes), classes)]
        return Piece("dx", label, values, Place(_whole, (own_steps, sequence)), rows, columns)

    def _result(self, sequence: int, log_probabilities: Array, states: Array, before: Array, after: Array) -> _Result:
        """`before` and `after` are the tables of the ways to a state, and of the ways from it to the end."""
        loss = -np.logaddexp.reduce(before[-1, -2:] + log_probabilities[-1, states[-2:]])
        # Each state's part of the labels' probability; or without softmax, the derivative of that by its emission.
        parts = before + after + loss
        if self._problem.apply_softmax:
            parts += log_probabilities[:, states]
        steps, classes = log_probabilities.shape
        places = np.arange(steps)[:, np.newaxis] * classes + states
        of_classes = np.bincount(places.ravel(), np.exp(parts).ravel(), steps * classes).reshape(steps, classes)
        dx = np.exp(log_probabilities) - of_classes if self._problem.apply_softmax else -of_classes

        # The error of a logarithm is a relative error of the probability.
        drift = _drift(float(loss), log_probabilities)
        relative_error = np.minimum(drift + _ROUNDING * (_ERRORS_OF_EXP_AND_LOG + abs(log_probabilities)), _MOST_DRIFT)
        least_error = relative_error * of_classes + _ROUNDING
        pieces = [self._piece("dx", sequence, 0, dx)._replace(least_error=least_error)]
        if padding := self._problem.shape[0] - steps:
            zeros = np.zeros((padding, classes))
            pieces.append(self._piece("dx (past a sequence's end)", sequence, steps, zeros)._replace(is_padding=True))
        return _Result(float(loss), drift, pieces)

    def results(self, sequences: range) -> list[_Result]:
        log_probabilities = [self._log_probabilities(sequence) for sequence in sequences]
        states = [self._states(sequence) for sequence in sequences]
        emissions = [own[:, classes] for own, classes in zip(log_probabilities, states, strict=True)]
        before = _arrivals(emissions, states)
        # The ways from a state to the end are the ways to it when both time and the labels are reversed.
        reversed_tables = _arrivals([np.flip(table) for table in emissions], [classes[::-1] for classes in states])
        after = [np.flip(table) for table in reversed_tables]
        return [self._result(*each) for each in zip(sequences, log_probabilities, states, before, after, strict=True)]


def evaluate(
    problem: CtcProblem, inputs: Arrays, choices: Arrays, passes: Pass, calculator: Calculator
) -> Iterator[Piece]:
    ctc = _Ctc(problem, inputs, calculator)
    at_once = max(box_values(calculator) // largest_table(problem), 1)
    groups = (range(box.start, box.stop) for (box,) in boxes((problem.batch,), at_once))
    losses, drifts = [], []
    for results in threaded_batches(ctc.results, groups):
        calculator.on_work(problem.flops_of(Pass.FORWARD) * len(results) // problem.batch)
        for result in results:
            losses.append(result.loss)
            drifts.append(result.drift + _ROUNDING * _ERRORS_OF_EXP_AND_LOG)
            yield from result.pieces
    yield vector_piece("loss", np.array(losses), "sequence")._replace(least_error=np.array([drifts]))
