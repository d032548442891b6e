"""One step of each cell, forward and backward, written to be read.

A cell takes the input side `a` and the recurrent side `b` of its gates, and the states `h` and `c`. It returns the new
states and its backward function: (dh, dc) -> (da, db, dh, dc). The dh that comes back is only the part that bypasses
the recurrent matrix.
"""

from collections.abc import Callable

import numpy as np

from pymiopen.ops.calculator import Calculator
from pymiopen.support.types import Array

Backward = Callable[[Array, Array], tuple[Array, Array, Array | float, Array]]
Step = tuple[Array, Array, Backward]


def split(gates: Array, count: int) -> list[Array]:
    """Like `np.split` on the columns, which takes longer than a small cell's arithmetic."""
    size = gates.shape[1] // count
    return [gates[:, index * size : (index + 1) * size] for index in range(count)]


def relu_cell(z: Array, c: Array, is_open: Array, calculator: Calculator) -> Step:
    def backward(dh: Array, dc: Array) -> tuple[Array, Array, float, Array]:
        dz = dh * is_open
        return dz, dz, 0.0, dc

    return np.maximum(calculator.round(z), 0), c, backward


def _tanh_cell(a: Array, b: Array, h: Array, c: Array, calculator: Calculator) -> Step:
    new_h = calculator.tanh(a + b)

    def backward(dh: Array, dc: Array) -> tuple[Array, Array, float, Array]:
        dz = calculator.round(dh * (1 - new_h**2))
        return dz, dz, 0.0, dc

    return new_h, c, backward


def _lstm_cell(a: Array, b: Array, h: Array, c: Array, calculator: Calculator) -> Step:
    rounded = calculator.round
    z, size = a + b, h.shape[1]
    i, f, o = split(calculator.sigmoid(z[:, : 3 * size]), 3)
    g = calculator.tanh(z[:, 3 * size :])
    new_c = rounded(rounded(f * c) + i * g)
    squashed = calculator.tanh(new_c)

    def backward(dh: Array, dc: Array) -> tuple[Array, Array, float, Array]:
        dh_o = dh * o
        dc = rounded(dc + dh_o * (1 - squashed**2))
        dc_i, dc_f = dc * i, dc * f
        gates = [dc_i * g * (1 - i), dc_f * c * (1 - f), dh_o * squashed * (1 - o), dc_i * (1 - g**2)]
        dz = rounded(np.concatenate(gates, axis=1))
        return dz, dz, 0.0, rounded(dc_f)

    return rounded(o * squashed), new_c, backward


def _gru_cell(a: Array, b: Array, h: Array, c: Array, calculator: Calculator) -> Step:
    rounded = calculator.round
    start = 2 * h.shape[1]  # of the new gate
    z, r = split(calculator.sigmoid(a[:, :start] + b[:, :start]), 2)
    bn = b[:, start:].copy()  # a view would keep all of b alive until the backward pass
    n = calculator.tanh(a[:, start:] + r * bn)

    def backward(dh: Array, dc: Array) -> tuple[Array, Array, Array, Array]:
        dh_new = dh * (1 - z)
        dn = rounded(dh_new * (1 - n**2))
        dz, dr = rounded(dh_new * (h - n) * z), rounded(dn * bn * r * (1 - r))
        return np.concatenate([dz, dr, dn], axis=1), np.concatenate([dz, dr, dn * r], axis=1), rounded(dh * z), dc

    return rounded(rounded((1 - z) * n) + z * h), c, backward


SMOOTH_CELLS = {"tanh": _tanh_cell, "lstm": _lstm_cell, "gru": _gru_cell}
