"""The right answer to an activation problem, a box at a time.

The values are the mathematical functions'. The steps are those that a library may take in the data's own type, such as
a slope computed from the rounded y, so that a calculator that rounds shows how far a right answer can be off.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pymiopen.ops.activ.problem import ActivationProblem
from pymiopen.ops.base import Pass
from pymiopen.ops.calculator import Calculator
from pymiopen.ops.images import Box, box_piece, box_values, boxes
from pymiopen.ops.pieces import Piece
from pymiopen.support.batches import threaded_batches
from pymiopen.support.types import FLOAT_FORMATS, Array, Arrays

_Curve = tuple[Array, Array]  # y, and the slope at each x


def _identity(problem: ActivationProblem, x: Array, calculator: Calculator) -> _Curve:
    return x, np.ones_like(x)


def _sigmoid(problem: ActivationProblem, x: Array, calculator: Calculator) -> _Curve:
    y = calculator.round(1 / (1 + np.exp(-calculator.round(x))))
    return y, y * (1 - y)


def _tanh(problem: ActivationProblem, x: Array, calculator: Calculator) -> _Curve:
    unscaled = calculator.round(np.tanh(calculator.round(problem.alpha * x)))
    return problem.beta * unscaled, problem.alpha * problem.beta * (1 - calculator.round(unscaled * unscaled))


def _leaky_relu(problem: ActivationProblem, x: Array, calculator: Calculator) -> _Curve:
    """A plain ReLU has an alpha of 0."""
    slope = np.where(x > 0, x.dtype.type(1), x.dtype.type(problem.alpha))
    return slope * x, slope


def _softplus(problem: ActivationProblem, x: Array, calculator: Calculator) -> _Curve:
    small = np.exp(-abs(calculator.round(x)))
    # A library may add 1 before it takes the logarithm, and so lose most of a small term.
    logarithm = np.log1p(small) if calculator.is_exact else np.log(calculator.round(1 + small))
    return np.maximum(x, 0) + logarithm, np.where(x > 0, 1, small) / (1 + small)


def _abs(problem: ActivationProblem, x: Array, calculator: Calculator) -> _Curve:
    return abs(x), np.sign(x)


def _power(problem: ActivationProblem, x: Array, calculator: Calculator) -> _Curve:
    """Where the power or its slope has no real value, it is 0, as in MIOpen."""
    parameters = calculator.load(np.array([problem.alpha, problem.beta, problem.gamma]))
    alpha, beta, gamma = parameters.tolist()
    base = calculator.round(alpha + calculator.round(beta * x))
    sign: Array | int = 1
    has_value = base > 0
    if float(problem.gamma).is_integer():
        sign = np.where(base < 0, (-1.0) ** (problem.gamma % 2), 1).astype(x.dtype)
        has_value = base != 0
    y = np.where(has_value, sign * abs(base) ** gamma, 0)
    slope = np.where(has_value, beta * gamma * y / base, 0)
    if problem.gamma == 0:
        y[base == 0] = 1
    if problem.gamma == 1:
        slope[base == 0] = beta
    return y, slope


def _clamp(problem: ActivationProblem, x: Array, calculator: Calculator) -> _Curve:
    low, high = problem.limits
    return x.clip(low, high), ((x > low) & (x < high)).astype(x.dtype)


def _elu(problem: ActivationProblem, x: Array, calculator: Calculator) -> _Curve:
    negative = np.minimum(x, 0)
    # A library may subtract 1 from the rounded exponential, and add alpha back to y for the slope.
    less_one = np.expm1(negative) if calculator.is_exact else calculator.round(calculator.round(np.exp(negative)) - 1)
    exponential = np.exp(negative) if calculator.is_exact else less_one + 1
    return np.where(x > 0, x, problem.alpha * less_one), np.where(x > 0, 1, problem.alpha * exponential)


_CURVES: dict[str, Callable[[ActivationProblem, Array, Calculator], _Curve]] = {
    "identity": _identity,
    "sigmoid": _sigmoid,
    "tanh": _tanh,
    "relu": _leaky_relu,
    "softplus": _softplus,
    "abs": _abs,
    "power": _power,
    "clipped_relu": _clamp,
    "leaky_relu": _leaky_relu,
    "elu": _elu,
    "clamp": _clamp,
}


def _kinks(problem: ActivationProblem, x: Array) -> Iterator[tuple[Array, float, float]]:
    """For each kink: a mask of where x is too near it to say on which side, and the slopes of the two sides.

    Near means subnormal, which a GPU may flush to zero, or within the rounding of a limit to the data's type.
    """
    form = FLOAT_FORMATS[problem.dtype]
    if problem.mode in ("relu", "leaky_relu", "elu"):
        # Zero itself takes the left slope everywhere. An in-place ReLU depends on that, since its x is its y.
        yield (x > 0) & (x < form.smallest_normal), problem.alpha, 1
    elif problem.mode == "abs":
        yield abs(x) < form.smallest_normal, -1, 1
    elif problem.mode in ("clipped_relu", "clamp"):
        for limit in problem.limits:
            is_near = abs(x - limit) < max(abs(limit) * form.rounding, form.smallest_normal)
            if problem.mode == "clipped_relu" and limit == 0:
                is_near &= x > 0
            yield is_near, 0, 1


def _pieces(
    problem: ActivationProblem, inputs: Arrays, seen: Array | None, passes: Pass, calculator: Calculator, box: Box
) -> list[Piece]:
    """`seen` is the back end's dx. At a kink it stands, if its slope lies between those of the two sides."""
    x = inputs["x"][box].astype(calculator.dtype)  # not rounded, which would move it across a kink
    with np.errstate(all="ignore"):
        y, slope = _CURVES[problem.mode](problem, x, calculator)
        pieces = []
        if Pass.FORWARD in passes:
            pieces.append(box_piece("y", problem.shape, box, calculator.round(y)))
        if Pass.BACKWARD_DATA in passes:
            dy = calculator.load(inputs["dy"][box])
            dx = calculator.round(slope * dy)
            if seen is not None:
                for is_near, left, right in _kinks(problem, x):
                    ends = left * dy[is_near], right * dy[is_near]
                    dx[is_near] = np.fmin(np.fmax(seen[box][is_near], np.minimum(*ends)), np.maximum(*ends))
            pieces.append(box_piece("dx", problem.shape, box, dx))
    return pieces


def evaluate(
    problem: ActivationProblem, inputs: Arrays, choices: Arrays, passes: Pass, calculator: Calculator
) -> Iterator[Piece]:
    of_box = partial(_pieces, problem, inputs, choices.get("dx"), passes, calculator)
    for pieces in threaded_batches(of_box, boxes(problem.shape, box_values(calculator))):
        for piece in pieces:
            calculator.on_work(piece.values.size)
            yield piece
