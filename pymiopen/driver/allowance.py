"""How much error rounding can explain in one piece of an output, and where the piece has more than that.

Each value gets an *allowance*: the error that a right back end may typically have there. A set of values is wrong if
the root mean square of their errors, each in units of its allowance, is over the limit for a set of that size. The sets
are every value alone, every row, every column, and the whole piece.
"""

import math
from typing import NamedTuple

import numpy as np

from pymiopen.ops.calculator import LEAST_ROUNDING, TF32_ROUNDING
from pymiopen.ops.pieces import Piece, Terms
from pymiopen.support.types import FLOAT_FORMATS, Array

# The allowance on well-conditioned data, as a share of a value's size. It leaves room for a GPU that rounds after
# every operation in 16 bits, and in fp32 for any order of summing and for fast approximations of exp and tanh.
_UNIT = {"float32": 2.0**-17, "float16": 2.0**-10, "bfloat16": 2.0**-8}
# About what a product of two factors that were rounded to TF32 is off by. Truncated ones may need the second look.
_TF32_UNIT = 2.0**-12
_NEIGHBOURHOOD = 64  # values
_LEAST_TELLING_ROW = 16  # values
_FAINTEST = 1e-4  # no value is measured against less than this share of the piece's typical value
# A sum that is rounded n times strays by about 0.3 * sqrt(n) rounding errors. The limits add a margin to this.
_SUM_FACTOR = 0.2
_MOST_FOR_A_SUM = 0.015
_MOST_FOR_A_SUM_ON_SECOND_LOOK = 0.06
_LEAST_SCALING = 0.04
_CHANCE = 1e-9
# A miscounted term must explain this many times more of the error than a typical term does, and than noise would.
_OVER_OTHER_TERMS = 100
_OVER_NOISE = 30


class Region(NamedTuple):
    """Every value that is in one of these rows and one of these columns. Both are masks."""

    rows: Array
    columns: Array

    @classmethod
    def around(cls, mask: Array) -> "Region":
        return cls(np.asarray(mask.any(axis=1)), np.asarray(mask.any(axis=0)))

    @property
    def cells(self) -> tuple[Array, ...]:
        return np.ix_(self.rows, self.columns)

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.rows)) * int(np.count_nonzero(self.columns))


class Miscount(NamedTuple):
    """A term of a long sum that seems to have been left out, or added twice."""

    label: str  # of the part that holds the sum
    message: str
    error: float  # the sum of squares that it explains

    def stands_out_of(self, noise: float) -> bool:
        """`noise` is the mean square of one value's rounding error."""
        return self.error > _OVER_NOISE * noise


def limit(count: int) -> float:
    """From 16 for one value down to 4 for very many: the fewer they are, the further they stray by chance."""
    return 4 + 12 / math.sqrt(count)


def sum_of_squares(values: Array) -> float:
    """Not `np.vdot`: BLAS would start its own threads in each of ours."""
    return float(np.einsum("ij,ij->", values, values))


def _row_means(squares: Array) -> Array:
    means: Array = squares.mean(axis=1, keepdims=True)
    return means


def _median_square(values: Array) -> float:
    """`np.median` takes several times as long, because NumPy has vector code only for partitioning at one place."""
    squares = (values * values).ravel()
    middle = squares.size // 2
    squares.partition(middle)
    if squares.size % 2:
        return float(squares[middle])
    return float(squares[:middle].max() + squares[middle]) / 2


def _judges_rows_apart(piece: Piece) -> bool:
    """A short row may be small by chance, so it says too little of its own size."""
    return piece.scale is not None or (piece.has_separate_rows and piece.values.shape[1] >= _LEAST_TELLING_ROW)


def _squared_sizes(piece: Piece, right: Array) -> Array:
    """What each value's error is measured against. A value may cancel to nearly nothing, but its error does not."""
    squares = right * right
    if piece.scale is not None:
        return np.asarray(np.maximum(squares, np.square(piece.scale, dtype=np.float64)))
    of_rows = _row_means(squares)
    typical = of_rows.mean()
    if piece.varies_smoothly:
        # In a deep network the gradients of early steps are far smaller than the rest, and so are their errors.
        count = math.ceil(_NEIGHBOURHOOD / right.shape[1])
        starts = np.arange(0, max(len(right) - count, 0) + 1, count)
        counts = np.diff(starts, append=len(right))
        nearby = np.add.reduceat(of_rows[:, 0], starts) / counts
        typical = np.repeat(np.clip(nearby, _FAINTEST**2 * typical, typical), counts)[:, np.newaxis]
    elif _judges_rows_apart(piece):
        typical *= _FAINTEST**2
    sizes: Array = np.maximum(squares, np.maximum(of_rows, typical), out=squares)
    return sizes


def _like_most_rows(squares: Array, sizes: Array) -> Array:
    """The sizes, times the median row's ratio of these squares to them. No single row, however large, sways it."""
    row_sizes = sizes.sum(axis=1)
    ratios = squares.sum(axis=1)[row_sizes > 0] / row_sizes[row_sizes > 0]
    scaled: Array = sizes * (np.median(ratios) if ratios.size else 0.0)
    return scaled


def _squared_noise(piece: Piece, noise: Array, sizes: Array) -> Array:
    """A few samples can be small by chance, so a value gets at least what its row, column and piece show."""
    squares = noise * noise
    pooled: Array = np.maximum(squares, _row_means(squares))
    if _judges_rows_apart(piece):
        np.maximum(pooled, _like_most_rows(squares, sizes), out=pooled)
    elif sizes.all():
        # In proportion to each value's size, or the noise of large rows would excuse any error in small ones.
        of_columns = sizes / sizes.sum(axis=0) * squares.sum(axis=0)
        of_piece = sizes / sizes.sum() * squares.sum()
        np.maximum(pooled, np.maximum(of_columns, of_piece), out=pooled)
    else:
        np.maximum(pooled, squares.mean(axis=0), out=pooled)
    return pooled


def with_equal_terms(piece: Piece) -> Piece:
    """Equal terms all round alike, so the error of their sum grows with its length, not with the root of that."""
    return piece._replace(additions=max(piece.additions, piece.additions**2 // 4))


def least_error(piece: Piece, dtype: str) -> Array | float:
    if piece.least_error is None:
        return FLOAT_FORMATS[dtype].smallest_normal / 4
    return piece.least_error


def squared_allowance(
    piece: Piece, right: Array, difference: Array, noise: Array | None, dtype: str, precision: str
) -> Array:
    """`noise` is how far rounding moved each value in the reference itself, where that has been tried."""
    form = FLOAT_FORMATS[dtype]
    sizes = _squared_sizes(piece, right)
    unit = _TF32_UNIT if precision == "tf32" else _UNIT[dtype]
    allowance: Array = sizes * unit**2 + least_error(piece, dtype) ** 2
    growth = _SUM_FACTOR * math.sqrt(piece.additions)  # of the error of one addition, over the whole sum
    if noise is not None:
        pooled = _squared_noise(piece, noise, sizes)
        allowance += pooled
        # Where the terms cancel, the sum was larger on the way than at its end. Half the noise stands for that.
        share_of_noise = 0.5
        if precision == "tf32":  # nearly all the noise is then the factors', and the additions are still in fp32
            share_of_noise *= LEAST_ROUNDING / TF32_ROUNDING
        of_one_addition = np.maximum(sizes * form.rounding**2, pooled * share_of_noise**2)
        most_for_a_sum = np.maximum(sizes * _MOST_FOR_A_SUM_ON_SECOND_LOOK**2, pooled)
        of_the_sum = np.minimum(of_one_addition * growth**2, most_for_a_sum)
    elif growth * form.rounding > unit / 2:
        of_the_sum = sizes * min(growth * form.rounding, _MOST_FOR_A_SUM) ** 2
    else:
        return allowance
    # A back end that sums more exactly gets no room that it does not use: it would only hide a wrong row.
    used = _like_most_rows(difference * difference, sizes) if _judges_rows_apart(piece) else _median_square(difference)
    allowance += np.minimum(of_the_sum, used, out=of_the_sum)
    return allowance


def _is_scaled(right: Array, difference: Array, noise: Array | None, floor: Array | float) -> bool:
    """Whether the error follows the right values too closely for chance, as when a block has a wrong factor."""
    size, error = sum_of_squares(right), sum_of_squares(difference)
    least = _LEAST_SCALING**2 * size
    if noise is not None:
        least = max(least, limit(1) * sum_of_squares(noise))
    may_be_flushed = error <= right.size * np.mean(np.square(4 * floor, dtype=np.float64))
    if not size or error <= least or may_be_flushed:
        return False
    along = float(np.vdot(right, difference)) ** 2 / size
    sine = math.sqrt(max(1 - along / error, 0))
    chance = sine ** (right.size - 1)  # that a random error would lie at so small an angle to the right values
    return along > least and chance < _CHANCE


def _wrong_lines(excess: Array) -> tuple[Array, Array]:
    """Masks of the rows and of the columns that are wrong taken as a whole. NaN counts as wrong."""
    height, width = excess.shape
    return ~(excess.mean(axis=1) <= limit(width) ** 2), ~(excess.mean(axis=0) <= limit(height) ** 2)


def _passes(excess: Array) -> bool:
    if not (excess.max() <= limit(1) ** 2 and excess.mean() <= limit(excess.size) ** 2):
        return False
    rows, columns = _wrong_lines(excess)
    return not rows.any() and not columns.any()


def _smallest_cause(excess: Array, whole: Region) -> Region:
    """The smallest region without which the piece would pass."""
    spots = Region.around(~(excess <= limit(1) ** 2))
    rows, columns = _wrong_lines(excess)
    by_rows = Region(rows | spots.rows, whole.columns)
    by_columns = Region(whole.rows, columns | spots.columns)
    candidates = sorted([by_rows, by_columns], key=lambda region: region.size)
    # A wrong column has small values that pass by themselves. It should be named whole all the same.
    if 4 * spots.size <= candidates[0].size:
        candidates.insert(0, spots)
    for region in candidates:
        rest = excess.copy()
        rest[region.cells] = 0
        if _passes(rest):
            return region
    return whole


def wrong_region(
    right: Array, difference: Array, allowance: Array, noise: Array | None, floor: Array | float
) -> Region | None:
    """None if the piece is right. `allowance` is squared, and `floor` is the piece's `least_error`."""
    whole = Region(np.ones(right.shape[0], bool), np.ones(right.shape[1], bool))
    excess = difference * difference / allowance
    if not _passes(excess):
        return _smallest_cause(excess, whole)
    return whole if _is_scaled(right, difference, noise, floor) else None


def miscounted_term(sample: Terms, tensor: Array) -> Miscount | None:
    """None unless the error of these sums is one of their terms."""
    difference = sample.place.read(tensor).astype(np.float64).ravel() - sample.sums
    terms = sample.terms.astype(np.float64)
    sizes = np.einsum("ij,ij->i", terms, terms)
    present = np.flatnonzero(sizes > 0)
    if not present.size:
        return None
    shares = np.einsum("ij,j->i", terms, difference)[present] / sizes[present]  # how often the error holds each term
    explained = shares**2 * sizes[present]
    best = np.argmax(explained)
    by_chance = max(_OVER_OTHER_TERMS * np.median(explained), _OVER_NOISE * np.mean(difference**2))
    if not (explained[best] > by_chance and 0.7 < abs(shares[best]) < 1.3):
        return None
    term = f"{sample.axis.word} {sample.axis.numbers[present[best]]:,}"
    what = f"lacks {term}" if shares[best] < 0 else f"counts {term} twice"
    return Miscount(sample.label, f"{sample.label} {what}", float(explained[best]))
