"""What the pieces of one output add up to: its error, and words for where it is wrong."""

import math
from dataclasses import dataclass

import numpy as np

from pymiopen.driver.allowance import (
    Miscount,
    Region,
    least_error,
    limit,
    squared_allowance,
    sum_of_squares,
    wrong_region,
)
from pymiopen.ops.base import TensorSpec
from pymiopen.ops.pieces import Axis, Piece
from pymiopen.support.types import FLOAT_FORMATS, Array

_LISTED_NUMBERS = 3
_LISTED_PARTS = 2


class _AxisMarks:
    """Which rows, or columns, have been looked at, and which are wrong."""

    def __init__(self, axis: Axis) -> None:
        self._axis = axis
        self.seen = np.zeros(axis.size, bool)
        self.wrong = np.zeros(axis.size, bool)

    def _group(self, first: int, last: int) -> str:
        groups = self._axis.groups
        if not groups:
            return ""
        size = self._axis.size // len(groups)
        return f" (the {groups[first // size]})" if first // size == last // size else ""

    def words(self) -> str:
        """Such as "unit 511" or "rows 65,536 and up". Empty if the wrong ones are everywhere."""
        word, seen, wrong = self._axis.word, np.flatnonzero(self.seen), np.flatnonzero(self.wrong)
        first, last = int(wrong[0]), int(wrong[-1])
        is_dense = 2 * len(wrong) > np.count_nonzero(self.seen[first : last + 1])
        spans_all = len(seen) > 1 and first == seen[0] and last == seen[-1]
        if self._axis.size == 1 or (is_dense and spans_all):
            return ""
        if len(wrong) == 1:
            text = f"{word} {first:,}"
        elif len(wrong) <= _LISTED_NUMBERS:
            text = f"{word}s {', '.join(f'{number:,}' for number in wrong[:-1])} and {last:,}"
        elif not is_dense:
            text = f"{len(wrong):,} {word}s between {first:,} and {last:,}"
        elif last == seen[-1]:
            text = f"{word}s {first:,} and up"
        else:
            text = f"{word}s {first:,} to {last:,}"
        return text + self._group(first, last)


class _Marks:
    """The same for one side of a piece, which may run over several axes."""

    def __init__(self, side: Axis | list[Axis]) -> None:
        self._marks = [_AxisMarks(axis) for axis in _axes(side)]

    def add(self, side: Axis | list[Axis], is_wrong: Array | None) -> None:
        axes = _axes(side)
        for index, (axis, marks) in enumerate(zip(axes, self._marks, strict=True)):
            marks.seen[axis.numbers] = True
            if is_wrong is not None:
                grid = is_wrong.reshape([len(each.numbers) for each in axes])
                others = tuple(other for other in range(len(axes)) if other != index)
                marks.wrong[axis.numbers[grid.any(axis=others)]] = True

    def words(self) -> list[str]:
        return [marks.words() for marks in self._marks]


def _axes(side: Axis | list[Axis]) -> list[Axis]:
    return side if isinstance(side, list) else [side]


@dataclass
class PieceError:
    """How one piece compares with the output. Errors and sizes are sums of squares."""

    piece: Piece
    size: float
    error: float
    noise: float
    largest: float  # of the right values, without its sign
    must_be_exact: bool = False
    allowed_error: float = 0.0
    non_finite: int = 0
    wrong: Region | None = None
    wrong_size: float = 0.0
    wrong_error: float = 0.0
    largest_error: float = 0.0


def _least_value(piece: Piece, dtype: str) -> float:
    """No error is measured against less than this."""
    if isinstance(piece.least_error, float):
        return piece.least_error / 16
    return FLOAT_FORMATS[dtype].smallest_normal if dtype in FLOAT_FORMATS else 1.0


def compare(piece: Piece, tensor: Array, dtype: str, precision: str, noise: Array | None = None) -> PieceError:
    right = piece.values.astype(np.float64, copy=False)
    got = piece.place.read(tensor).reshape(right.shape)
    difference = got.astype(np.float64)
    difference -= right
    found = PieceError(
        piece,
        size=sum_of_squares(right),
        error=sum_of_squares(difference),
        noise=0.0 if noise is None else sum_of_squares(noise),
        largest=float(max(right.max(), -right.min())),
    )
    found.must_be_exact = piece.is_padding or dtype not in FLOAT_FORMATS
    if found.must_be_exact or not math.isfinite(found.error):
        found.non_finite = int(np.count_nonzero(~np.isfinite(got)))
        is_wrong = difference != 0 if found.must_be_exact else ~np.isfinite(difference)
        found.wrong = Region.around(is_wrong) if is_wrong.any() else None
    else:
        allowance = squared_allowance(piece, right, difference, noise, dtype, precision)
        found.allowed_error = limit(right.size) ** 2 * float(allowance.sum())
        found.wrong = wrong_region(right, difference, allowance, noise, least_error(piece, dtype))
    if found.wrong is not None:
        found.wrong_size = sum_of_squares(right[found.wrong.cells]) + found.wrong.size * _least_value(piece, dtype) ** 2
        found.wrong_error = sum_of_squares(difference[found.wrong.cells])
        found.largest_error = float(abs(difference).max())
    return found


class Part:
    """The pieces that share a label. Errors and sizes are sums of squares."""

    def __init__(self, piece: Piece) -> None:
        self.label = piece.label
        self._is_padding = piece.is_padding
        self._rows = _Marks(piece.rows)
        self._columns = _Marks(piece.columns)
        self.count = 0
        self.size = 0.0
        self.error = 0.0
        self.allowed_error = 0.0
        self.noise = 0.0
        self.terms = 0.0  # like `size`, but as if nothing cancelled. It is 0 unless the pieces have a `scale`
        self._must_be_exact = False
        self.non_finite = 0
        self.is_wrong = False
        self._wrong_size = 0.0
        self._wrong_error = 0.0
        self._largest_error = 0.0

    @property
    def is_beyond_rounding(self) -> bool:
        """Whether it is wrong in a way that no rounding explains, on any data."""
        return self.is_wrong and (self._must_be_exact or self.non_finite > 0)

    def add(self, found: PieceError) -> None:
        piece = found.piece
        self._rows.add(piece.rows, found.wrong.rows if found.wrong else None)
        self._columns.add(piece.columns, found.wrong.columns if found.wrong else None)
        self.count += piece.values.size
        self.size += found.size
        self.error += found.error
        self.allowed_error += found.allowed_error
        self.noise += found.noise
        if piece.scale is not None:
            self.terms += sum_of_squares(np.maximum(abs(piece.values), piece.scale, dtype=np.float64))
        self._must_be_exact = found.must_be_exact
        self.non_finite += found.non_finite
        if found.wrong is None:
            return
        self.is_wrong = True
        self._wrong_size += found.wrong_size
        self._wrong_error += found.wrong_error
        self._largest_error = max(self._largest_error, found.largest_error)

    def fault(self) -> str:
        if self.non_finite:
            what = f"has NaN or infinity in {self.non_finite:,} of its {self.count:,} values,"
        elif self._is_padding:
            what = f"is not zero, but up to {self._largest_error:.1e},"
        else:
            what = f"is off by {math.sqrt(self._wrong_error / self._wrong_size):.1e}"
        where = ", ".join(filter(None, [*self._rows.words(), *self._columns.words()]))
        return f"{self.label} {what} in {where}" if where else f"{self.label} {what.removesuffix(',')}"


class Findings:
    """Of one tensor."""

    def __init__(self, tensor: TensorSpec) -> None:
        self._tensor = tensor
        dtype = tensor.dtype
        self._largest = FLOAT_FORMATS[dtype.name].largest if dtype.name in FLOAT_FORMATS else np.iinfo(dtype).max
        self.overflows = False  # whether a right value is too large for the type, or is NaN
        self.parts: dict[str, Part] = {}
        self.miscounts: list[Miscount] = []
        self.doubt = ""
        self._least_value = 0.0

    def add(self, found: PieceError) -> None:
        label = found.piece.label
        if label not in self.parts:
            self.parts[label] = Part(found.piece)
        self.parts[label].add(found)
        self.doubt = self.doubt or found.piece.doubt
        self._least_value = _least_value(found.piece, self._tensor.dtype.name)
        self.overflows |= not found.largest <= self._largest

    def _relative(self, squares: float) -> float:
        least = self._tensor.size * self._least_value**2
        size = max(sum(part.size for part in self.parts.values()), least)
        relative = math.sqrt(squares / size) if size else 0.0
        return relative if math.isfinite(relative) else math.inf

    @property
    def error(self) -> float:
        """The relative L2 error."""
        return self._relative(sum(part.error for part in self.parts.values()))

    @property
    def allowed_error(self) -> float:
        return self._relative(sum(part.allowed_error for part in self.parts.values()))

    @property
    def wrong_parts(self) -> list[Part]:
        return [part for part in self.parts.values() if part.is_wrong]


def summary(faults: list[str]) -> str:
    """The first few faults of one tensor."""
    text = "; ".join(faults[:_LISTED_PARTS])
    if more := len(faults[_LISTED_PARTS:]):
        text += f" (and {more} more of its parts)"
    return text
