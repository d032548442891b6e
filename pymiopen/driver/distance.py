"""How far one output is from the reference's, and whether that is too far."""

import math
from typing import NamedTuple

import numpy as np

from pymiopen.ops.base import BaseProblem, Part
from pymiopen.ops.catalog import operation_of
from pymiopen.support.types import FLOAT_FORMATS, Array

_ROW_FACTOR = 4  # the worst of many rows strays further than their mean
_EXCUSE_FACTOR = 2
_NEIGHBOURHOOD = 64  # values
_FAINTEST = 0.01  # of a tensor's typical row
_PRIOR_VALUES = 4


class Distance(NamedTuple):
    error: float  # the relative L2 error
    fault: str = ""  # what is wrong, if anything


def _squares(rows: Array) -> Array:
    squares: Array = np.einsum("ij,ij->i", rows, rows)
    return squares


def _typical_nearby(sizes: Array, width: int, typical: float, least: float) -> Array:
    """For each row, the mean squared size of the rows around it, between `least` and `typical`.

    In a deep network the gradients of the early steps and low layers are far smaller than the rest, and so are their
    errors.
    """
    group = math.ceil(_NEIGHBOURHOOD / width)
    starts = np.arange(0, len(sizes), group)
    sums = np.add.reduceat(sizes, starts)
    counts = np.add.reduceat(sizes > 0, starts, dtype=np.int64)  # padding does not count
    means = np.where(counts * width >= _NEIGHBOURHOOD / 2, sums / np.maximum(counts, 1), typical)
    return np.repeat(np.clip(means, min(least, typical), typical), group)[: len(sizes)]


def _row_sizes(right: Part, mean_square: float, floor: float, tolerance: float) -> Array:
    """The squared size to measure each row's error against: its own, or a typical row's if that is larger."""
    width = right.rows.shape[1]
    sizes = _squares(right.rows)
    # A part of a few values may cancel to nearly nothing by chance, so the tensor's mean counts as a few more values.
    typical = width * max((sizes.sum() + _PRIOR_VALUES * mean_square) / (right.rows.size + _PRIOR_VALUES), floor)
    if right.varies_smoothly:
        # Some GPUs flush subnormal numbers, so an error of that size must pass in a faint row.
        least = max(_FAINTEST**2 * typical, floor * width / (_ROW_FACTOR * tolerance) ** 2)
        typical = _typical_nearby(sizes, width, typical, least)
    larger: Array = np.maximum(sizes, typical)
    return larger


def non_finite_fault(name: str, got: Array) -> str:
    count = np.count_nonzero(~np.isfinite(got))
    return f"{name} has NaN or infinity in {count} of its {got.size} values" if count else ""


def distance(problem: BaseProblem, name: str, got: Array, expected: Array, disturbed: Array | None) -> Distance:
    """`disturbed` is the reference's output under rounding errors. As much error as it shows is excused."""
    difference = got.astype(np.float64)
    reference_is_finite = np.isfinite(expected).all()
    if fault := non_finite_fault(name, difference):
        return Distance(
            math.inf, fault if reference_is_finite else f"{fault}, and so has the reference: check the inputs"
        )
    if not reference_is_finite:
        return Distance(math.inf, f"the reference's {name} has NaN or infinite values, and the back end's has none")
    if not got.size:
        return Distance(0.0)

    operation = operation_of(problem)
    tolerance = operation.tolerance(problem, name)
    floor = FLOAT_FORMATS[problem.dtype].smallest_normal ** 2
    mean_square = max(float(np.vdot(expected, expected)) / expected.size, floor)

    def relative_size(array: Array) -> float:
        return math.sqrt(np.vdot(array, array) / expected.size / mean_square)

    difference -= expected
    error = relative_size(difference)
    if disturbed is None:
        excuse, allowed_error = np.broadcast_to(0.0, got.shape), tolerance
    else:
        excuse = _EXCUSE_FACTOR * (disturbed - expected)
        allowed_error = max(tolerance, relative_size(excuse))
    if not error <= allowed_error:
        return Distance(error, f"{name} is off by {error:.1e}")

    parts = (operation.parts(problem, name, array) for array in (difference, expected, excuse))
    for wrong, right, excused in zip(*parts, strict=True):
        sizes = _row_sizes(right, mean_square, floor, tolerance)
        row_errors = np.sqrt(_squares(wrong.rows) / sizes)
        limit = max(_ROW_FACTOR * tolerance, np.sqrt(np.max(_squares(excused.rows) / sizes)))
        bad = np.flatnonzero(~(row_errors <= limit))
        if bad.size:
            worst = bad[np.argmax(row_errors[bad])]
            share = f"{bad.size} of {len(right.rows)} rows are bad"
            return Distance(error, f"row {worst} of {right.label} is off by {row_errors[worst]:.1e} ({share})")
    return Distance(error)
