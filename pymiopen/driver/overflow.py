"""Whether a problem's values are too large for its type, so that a right library would give NaN or infinity too."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from pymiopen.driver.progress import Progress, no_progress
from pymiopen.ops.base import BaseProblem, Pass
from pymiopen.ops.calculator import Calculator
from pymiopen.ops.catalog import operation_of
from pymiopen.ops.pieces import Piece
from pymiopen.support.types import FLOAT_FORMATS, Array, Arrays

_NEAR = 1 / 16  # of the limit. A partial sum may well be this much larger than any result


class Largest(NamedTuple):
    """The right value that comes nearest to its type's limit."""

    what: str
    value: float
    dtype: str
    squares_overflow: bool  # whether an input's square is too large for float32, in which kernels compute

    @property
    def share(self) -> float:
        return self.value / _limit(self.dtype)

    @property
    def overflows(self) -> bool:
        return self.share > 1

    @property
    def is_near_limit(self) -> bool:
        return self.share > _NEAR or self.squares_overflow

    def __str__(self) -> str:
        return f"{self.what} reaches {self.value:.3g}, and {self.dtype} ends at {_limit(self.dtype):.5g}"


def _peak(values: Array) -> float:
    peak = float(np.abs(values).max(initial=0))
    return math.inf if math.isnan(peak) else peak


class _Gauge(Calculator):
    """It rounds nothing, but sees every value that a library would round to the data's type."""

    is_exact = False
    peak = 0.0

    def round(self, values: Array) -> Array:
        self.round_in_place(values)
        return values

    def round_in_place(self, values: Array) -> None:
        self.peak = max(self.peak, _peak(values))


def _limit(dtype: str) -> float:
    return FLOAT_FORMATS[dtype].largest if dtype in FLOAT_FORMATS else math.inf


def largest_value(
    problem: BaseProblem,
    inputs: Arrays,
    choices: Arrays,
    narrowed: Collection[str] = (),
    on_progress: Progress = no_progress,
) -> Largest:
    """The inputs must be finite. `narrowed` names float32 outputs that were rounded to the data's type after all."""
    operation = operation_of(problem)
    is_missing = operation.missing_choice(problem, choices)
    gauge = _Gauge() if operation.rounds_inner_values else Calculator()
    peaks = dict.fromkeys(problem.needed_outputs, 0.0)
    with np.errstate(all="ignore"):
        for guess in operation.stand_in_choices(problem) if is_missing else [{}]:
            for piece in operation.evaluate(
                problem, inputs, {**choices, **guess}, Pass(sum(problem.needed_passes)), gauge
            ):
                if isinstance(piece, Piece) and piece.tensor in peaks:
                    peaks[piece.tensor] = max(peaks[piece.tensor], _peak(piece.values))
                on_progress("looking for an overflow", math.nan)
    squares_overflow = max(map(_peak, inputs.values())) > math.sqrt(_limit("float32"))
    found = []
    for name, peak in peaks.items():
        dtype = problem.dtype if name in narrowed else problem.tensors[name].dtype.name
        found.append(Largest(f"the right {name}", peak, dtype, squares_overflow))
    largest = max(found, key=lambda each: each.share)
    if isinstance(gauge, _Gauge) and not largest.overflows:
        inner = Largest("a value on the way", gauge.peak, problem.dtype, squares_overflow)
        return max(largest, inner, key=lambda each: each.share)
    return largest
