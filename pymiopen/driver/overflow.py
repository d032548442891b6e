"""Whether a problem's values are too large for its type, so that a right library would give NaN or infinity too."""

import math
from typing import NamedTuple

import numpy as np

from pymiopen.driver.progress import Progress, no_progress
from pymiopen.ops.base import BaseProblem, Pass
from pymiopen.ops.calculator import Calculator
from pymiopen.ops.catalog import operation_of
from pymiopen.ops.pieces import Piece
from pymiopen.support.types import FLOAT_FORMATS, Array, Arrays

_NEAR = 1 / 16  # of the limit. A partial sum, or a value inside an RNN, may well be this much larger than any output


class Largest(NamedTuple):
    """The right value that comes nearest to its type's limit."""

    tensor: str
    value: float
    limit: float
    squares_overflow: bool  # whether an input's square is too large for float32, in which kernels compute

    @property
    def overflows(self) -> bool:
        return self.value > self.limit

    @property
    def is_near_limit(self) -> bool:
        return self.value > _NEAR * self.limit or self.squares_overflow


def _peak(values: Array) -> float:
    peak = float(np.abs(values).max(initial=0))
    return math.inf if math.isnan(peak) else peak


def largest_output(
    problem: BaseProblem, inputs: Arrays, choices: Arrays, on_progress: Progress = no_progress
) -> Largest:
    """The inputs must be finite. It works in float64, in bounded memory."""
    operation = operation_of(problem)
    if operation.missing_choice(problem, choices):
        choices = {**choices, **operation.stand_in_choices(problem)}
    peaks = dict.fromkeys(problem.needed_outputs, 0.0)
    with np.errstate(all="ignore"):
        for piece in operation.evaluate(problem, inputs, choices, Pass(sum(problem.needed_passes)), Calculator()):
            if isinstance(piece, Piece) and piece.tensor in peaks:
                peaks[piece.tensor] = max(peaks[piece.tensor], _peak(piece.values))
            on_progress("looking for an overflow", math.nan)
    formats = {name: FLOAT_FORMATS.get(problem.tensors[name].dtype.name) for name in peaks}
    limits = {name: form.largest if form else math.inf for name, form in formats.items()}
    name = max(peaks, key=lambda name: peaks[name] / limits[name])
    squares_overflow = max(map(_peak, inputs.values())) > math.sqrt(FLOAT_FORMATS["float32"].largest)
    return Largest(name, peaks[name], limits[name], squares_overflow)
