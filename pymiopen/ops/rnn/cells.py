"""Each cell's arithmetic, in place, on any rows.

Only `advance` and `backward` must go step by step, so they do as little as they can. The rest takes many steps at once.
"""

from abc import ABC, abstractmethod

import numpy as np

from pymiopen.ops.calculator import Calculator
from pymiopen.support.types import Array


def split(gates: Array, count: int) -> list[Array]:
    """Like `np.split` on the columns, which takes longer than a small cell's arithmetic."""
    size = gates.shape[1] // count
    return [gates[:, index * size : (index + 1) * size] for index in range(count)]


class Cell(ABC):
    """`h` and `c` are the states before a step. A gate's input is the sum of an input side and a recurrent side."""

    gate_count = 1  # how many times as wide as `h` the array `gates` is

    def __init__(self, calculator: Calculator) -> None:
        self._calculator = calculator
        self._round = calculator.round_in_place

    @abstractmethod
    def activate(self, gates: Array, b: Array) -> None:
        """`gates` comes with the input side, and gets the gates' values. `b` is the recurrent side."""

    def advance_c(self, gates: Array, c: Array) -> None:  # noqa: B027 (only an LSTM has c)
        """The part of `advance` that changes `c`."""

    @abstractmethod
    def advance(self, gates: Array, h: Array, c: Array) -> None:
        """Carry the states past the step."""

    @abstractmethod
    def find_slopes(self, gates: Array, h: Array, c: Array, da: Array, dh_dc: Array) -> None:
        """Fill `da` with the factors of each gate's gradient that no other gradient enters. `dh_dc` is an LSTM's."""

    def backward(self, gates: Array, dh: Array, dc: Array, da: Array, db: Array, dh_dc: Array) -> Array | None:
        """Turn the slopes into the gradients of the two sides, and carry `dc` back. Only a GRU's `db` is not `da`.

        Returns the part of the earlier `dh` that bypasses the recurrent matrix, if there is one.
        """
        da *= dh
        self._round(da)
        return None


class _Relu(Cell):
    """Its gate holds the ReLU's input. For `find_slopes`, the sweep puts a mask of the open gates in its place."""

    def activate(self, gates: Array, b: Array) -> None:
        gates += b

    def advance(self, gates: Array, h: Array, c: Array) -> None:
        np.maximum(self._calculator.round(gates), 0, out=h)

    def find_slopes(self, gates: Array, h: Array, c: Array, da: Array, dh_dc: Array) -> None:
        da[...] = gates

    def backward(self, gates: Array, dh: Array, dc: Array, da: Array, db: Array, dh_dc: Array) -> None:
        da *= dh  # by 0 or 1, so there is nothing to round


class _Tanh(Cell):
    def activate(self, gates: Array, b: Array) -> None:
        gates += b
        self._calculator.tanh(gates, out=gates)

    def advance(self, gates: Array, h: Array, c: Array) -> None:
        h[...] = gates

    def find_slopes(self, gates: Array, h: Array, c: Array, da: Array, dh_dc: Array) -> None:
        np.subtract(1, gates**2, out=da)


class _Lstm(Cell):
    gate_count = 4

    def activate(self, gates: Array, b: Array) -> None:
        gates += b
        start = 3 * gates.shape[1] // 4
        ifo, g = gates[:, :start], gates[:, start:]
        self._calculator.sigmoid(ifo, out=ifo)
        self._calculator.tanh(g, out=g)

    def advance_c(self, gates: Array, c: Array) -> None:
        i, f, _, g = split(gates, 4)
        c *= f
        self._round(c)
        c += i * g
        self._round(c)

    def advance(self, gates: Array, h: Array, c: Array) -> None:
        self.advance_c(gates, c)
        _, _, o, _ = split(gates, 4)
        np.multiply(o, self._calculator.tanh(c), out=h)
        self._round(h)

    def find_slopes(self, gates: Array, h: Array, c: Array, da: Array, dh_dc: Array) -> None:
        i, f, o, g = split(gates, 4)
        di, df, do, dg = split(da, 4)
        new_c = c.copy()
        self.advance_c(gates, new_c)
        squashed = self._calculator.tanh(new_c)
        np.multiply(g * i, 1 - i, out=di)
        np.multiply(c * f, 1 - f, out=df)
        np.multiply(squashed * o, 1 - o, out=do)
        np.multiply(i, 1 - g**2, out=dg)
        np.multiply(o, 1 - squashed**2, out=dh_dc)

    def backward(self, gates: Array, dh: Array, dc: Array, da: Array, db: Array, dh_dc: Array) -> None:
        _, f, _, _ = split(gates, 4)
        di, df, do, dg = split(da, 4)
        dc += dh * dh_dc
        self._round(dc)
        di *= dc
        df *= dc
        do *= dh
        dg *= dc
        self._round(da)
        dc *= f
        self._round(dc)


class _Gru(Cell):
    """After its three gates it keeps `bn`, the recurrent side of the new gate."""

    gate_count = 4

    def activate(self, gates: Array, b: Array) -> None:
        _, r, n, bn = split(gates, 4)
        start = 2 * n.shape[1]  # of the new gate
        zr = gates[:, :start]
        zr += b[:, :start]
        self._calculator.sigmoid(zr, out=zr)
        bn[...] = b[:, start:]
        n += r * bn
        self._calculator.tanh(n, out=n)

    def advance(self, gates: Array, h: Array, c: Array) -> None:
        z, _, n, _ = split(gates, 4)
        h *= z
        h += self._calculator.round((1 - z) * n)
        self._round(h)

    def find_slopes(self, gates: Array, h: Array, c: Array, da: Array, dh_dc: Array) -> None:
        z, r, n, bn = split(gates, 4)
        dz, dr, dn = split(da, 3)
        share_of_new = 1 - z
        np.multiply(share_of_new * z, h - n, out=dz)
        np.multiply(bn * r, 1 - r, out=dr)
        np.multiply(share_of_new, 1 - n**2, out=dn)

    def backward(self, gates: Array, dh: Array, dc: Array, da: Array, db: Array, dh_dc: Array) -> Array:
        z, r, _, _ = split(gates, 4)
        dz, dr, dn = split(da, 3)
        for gradient, source in (dz, dh), (dn, dh), (dr, dn):
            gradient *= source
            self._round(gradient)
        start = 2 * dh.shape[1]  # of the new gate
        db[:, :start] = da[:, :start]
        np.multiply(dn, r, out=db[:, start:])
        return self._calculator.round(dh * z)


CELLS: dict[str, type[Cell]] = {"relu": _Relu, "tanh": _Tanh, "lstm": _Lstm, "gru": _Gru}
