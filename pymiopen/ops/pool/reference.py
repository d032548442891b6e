"""The right answer to a pooling problem, a box at a time. A window is reduced along one axis after another."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from pymiopen.ops.base import Pass
from pymiopen.ops.calculator import Calculator
from pymiopen.ops.images import Box, box_piece, box_shape, box_values, boxes
from pymiopen.ops.pieces import Piece
from pymiopen.ops.pool import ties
from pymiopen.ops.pool.problem import PoolProblem
from pymiopen.ops.windows import Window
from pymiopen.support.batches import threaded_batches
from pymiopen.support.types import Array, Arrays

_LARGEST_PLANE_FOR_THREADS = 1 << 21  # values; each takes about 60 bytes


def _along(axis: int, part: slice) -> Box:
    return (*[slice(None)] * axis, part)


def _resized(values: Array, axis: int, part: slice, fill: float) -> Array:
    """A new array, like `values` but as long as `part` along one axis."""
    return np.full((*values.shape[:axis], part.stop - part.start, *values.shape[axis + 1 :]), fill, values.dtype)


def _axes(problem: PoolProblem, inputs: Box, outputs: Box) -> list[tuple[int, tuple[Window, slice, slice]]]:
    """Each spatial axis of a tensor, with its window and its ranges."""
    return list(enumerate(zip(problem.geometry.windows, inputs, outputs, strict=True), start=2))


def _divisors(problem: PoolProblem, outputs: Box, calculator: Calculator) -> Array:
    """What each of those windows' sums is divided by."""
    if problem.mode == "avg_in":
        return np.array(math.prod(problem.window), calculator.dtype)
    divisors = np.ones((), calculator.dtype)
    for window, part in zip(problem.geometry.windows, outputs, strict=True):
        starts = np.arange(part.start, part.stop) * window.stride - window.padding
        inside = np.minimum(starts + window.taps, window.inputs) - np.maximum(starts, 0)
        divisors = np.multiply.outer(divisors, inside.astype(calculator.dtype))
    return divisors


def _pooled(problem: PoolProblem, x: Array, calculator: Calculator, box: Box) -> Piece:
    inputs = problem.geometry.inputs_of(box[2:])
    is_max = problem.mode == "max"
    read_values = x[(*box[:2], *inputs)]
    values = read_values.astype(calculator.dtype) if is_max else calculator.load(read_values)  # a maximum is exact
    combine = np.maximum if is_max else np.add
    for axis, (window, wide, narrow) in _axes(problem, inputs, box[2:]):
        reduced = _resized(values, axis, narrow, -np.inf if is_max else 0)
        for _, read, written in window.pairs(wide, narrow):
            target = reduced[_along(axis, written)]
            combine(target, values[_along(axis, read)], out=target)
        values = reduced
    if is_max:
        return box_piece("y", problem.shapes["y"], box, values)
    means = calculator.round(values / _divisors(problem, box[2:], calculator))
    return box_piece("y", problem.shapes["y"], box, means, math.prod(problem.window))


def _average_gradient(problem: PoolProblem, dy: Array, calculator: Calculator, box: Box) -> Piece:
    outputs = problem.geometry.outputs_of(box[2:])
    values = calculator.load(dy[(*box[:2], *outputs)]) / _divisors(problem, outputs, calculator)
    for axis, (window, wide, narrow) in _axes(problem, box[2:], outputs):
        spread = _resized(values, axis, wide, 0)
        for _, read, written in window.pairs(wide, narrow):
            spread[_along(axis, read)] += values[_along(axis, written)]
        values = spread
    return box_piece("dx", problem.shapes["x"], box, calculator.round(values), problem.overlap)


def _winners(problem: PoolProblem, x: Array, last_wins: bool) -> Array:
    """Where in its plane each window has its first maximum, or its last, as [planes, windows]."""
    whole_image, whole_output = (tuple(slice(0, size) for size in sizes) for sizes in (problem.image, problem.output))
    beats = np.greater_equal if last_wins else np.greater
    values = x
    places = np.broadcast_to(np.arange(math.prod(problem.image)).reshape(problem.image), x.shape)
    for axis, (window, wide, narrow) in reversed(_axes(problem, whole_image, whole_output)):
        best, best_places = _resized(values, axis, narrow, -np.inf), _resized(places, axis, narrow, 0)
        for _, read, written in window.pairs(wide, narrow):
            source, target = _along(axis, read), _along(axis, written)
            is_better = beats(values[source], best[target])
            best_places[target] += is_better * (places[source] - best_places[target])  # faster than a masked copy
            np.maximum(best[target], values[source], out=best[target])
        values, places = best, best_places
    return places.reshape(-1, math.prod(problem.output))


def _max_gradient(problem: PoolProblem, inputs: Arrays, seen: Array | None, calculator: Calculator, box: Box) -> Piece:
    """The box has whole planes. `seen` is the back end's dx, which shows how it broke ties."""
    x, dy = inputs["x"][box].astype(np.float32), inputs["dy"][box[:2]]
    planes = math.prod(x.shape[:2])
    dy = dy.reshape(planes, -1)
    winners = _winners(problem, x, last_wins=False)
    undecided: list[int] = []
    if seen is not None:
        seen = seen[box].reshape(planes, -1)
        evidence = ties.Evidence(problem, x.reshape(planes, -1), dy.astype(np.float64), seen.astype(np.float64))
        undecided = evidence.revise(winners, partial(_winners, problem, x, last_wins=True))
    sums = ties.gathered(winners, calculator.load(dy), math.prod(problem.image))
    values = calculator.round(sums.astype(calculator.dtype))
    if seen is not None:
        values[undecided] = seen[undecided]  # it may be right, so it must not count as a fault
    piece = box_piece("dx", problem.shapes["x"], box, values.reshape(box_shape(box)), problem.overlap)
    return piece._replace(doubt=ties.UNDECIDED) if undecided else piece


def _pieces(
    problem: PoolProblem, inputs: Arrays, choices: Arrays, step: Pass, calculator: Calculator
) -> Iterator[Piece]:
    most_values, plane = box_values(calculator), math.prod(problem.image)
    if step is Pass.FORWARD:
        inputs_an_output = math.ceil(plane / math.prod(problem.output))
        places = boxes(problem.shapes["y"], max(most_values // inputs_an_output, 1))
        return threaded_batches(partial(_pooled, problem, inputs["x"], calculator), places)
    if problem.mode != "max":
        places = boxes(problem.shapes["x"], most_values)
        return threaded_batches(partial(_average_gradient, problem, inputs["dy"], calculator), places)
    places = boxes(problem.shapes["x"], most_values, whole=range(2, len(problem.image) + 2))
    gradient = partial(_max_gradient, problem, inputs, choices.get("dx"), calculator)
    return threaded_batches(gradient, places) if plane <= _LARGEST_PLANE_FOR_THREADS else map(gradient, places)


def evaluate(
    problem: PoolProblem, inputs: Arrays, choices: Arrays, passes: Pass, calculator: Calculator
) -> Iterator[Piece]:
    for step in Pass.FORWARD, Pass.BACKWARD_DATA:
        if step in passes:
            for piece in _pieces(problem, inputs, choices, step, calculator):
                calculator.on_work(problem.flops_of(step) * piece.values.size // problem.tensors[piece.tensor].size)
                yield piece
