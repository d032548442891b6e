"""The RNN passes in float64 NumPy, written to be read. Verification compares every back end with them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pymiopen.ops.rnn.problem import Problem
from pymiopen.ops.rnn.weights import blocks
from pymiopen.support.types import Array

# A cell takes the input side and recurrent side of its gates, and the states h and c.
# It returns the new states and its backward function: (dh, dc) -> (d input side, d recurrent side, dh, dc).
# The dh that comes back is only the part that bypasses the recurrent matrix.
Backward = Callable[[Array, Array], tuple[Array, Array, Array | float, Array]]
Step = tuple[Array, Array, Backward]
Tanh = Callable[[Array], Array]  # np.tanh, unless a checker wants to see what rounding it would do


def _sigmoid(z: Array, tanh: Tanh) -> Array:
    result: Array = 0.5 + 0.5 * tanh(0.5 * z)
    return result


def _tanh_cell(a: Array, b: Array, h: Array, c: Array, tanh: Tanh) -> Step:
    new_h = tanh(a + b)

    def backward(dh: Array, dc: Array) -> tuple[Array, Array, float, Array]:
        dz = dh * (1 - new_h**2)
        return dz, dz, 0.0, dc

    return new_h, c, backward


def _relu_cell(a: Array, b: Array, c: Array, is_open: Array) -> Step:
    def backward(dh: Array, dc: Array) -> tuple[Array, Array, float, Array]:
        dz = dh * is_open
        return dz, dz, 0.0, dc

    return np.maximum(a + b, 0), c, backward


def _lstm_cell(a: Array, b: Array, h: Array, c: Array, tanh: Tanh) -> Step:
    zi, zf, zo, zg = np.split(a + b, 4, axis=1)
    i, f, o, g = _sigmoid(zi, tanh), _sigmoid(zf, tanh), _sigmoid(zo, tanh), tanh(zg)
    new_c = f * c + i * g
    squashed = tanh(new_c)

    def backward(dh: Array, dc: Array) -> tuple[Array, Array, float, Array]:
        dc = dc + dh * o * (1 - squashed**2)
        dz = np.hstack([dc * g * i * (1 - i), dc * c * f * (1 - f), dh * squashed * o * (1 - o), dc * i * (1 - g**2)])
        return dz, dz, 0.0, dc * f

    return o * squashed, new_c, backward


def _gru_cell(a: Array, b: Array, h: Array, c: Array, tanh: Tanh) -> Step:
    (az, ar, an), (bz, br, bn) = np.split(a, 3, axis=1), np.split(b, 3, axis=1)
    z, r = _sigmoid(az + bz, tanh), _sigmoid(ar + br, tanh)
    bn = bn.copy()  # a view would keep all of b alive until the backward pass
    n = tanh(an + r * bn)

    def backward(dh: Array, dc: Array) -> tuple[Array, Array, Array, Array]:
        dn = dh * (1 - z) * (1 - n**2)
        dz, dr = dh * (h - n) * z * (1 - z), dn * bn * r * (1 - r)
        return np.hstack([dz, dr, dn]), np.hstack([dz, dr, dn * r]), dh * z, dc

    return (1 - z) * n + z * h, c, backward


_CELLS = {"tanh": _tanh_cell, "lstm": _lstm_cell, "gru": _gru_cell}

# (layer, rows, columns, pre-activations) -> where ReLU lets the gradient through. Rows and columns index the
# layer's packed output. At a pre-activation within rounding of zero either answer is right, so a checker may choose.
ReluRule = Callable[[int, slice, slice, Array], Array]


@dataclass
class _Sweep:
    """What one direction of one layer keeps for the backward passes."""

    x: Array
    previous_h: Array
    steps: list[tuple[slice, Backward]] = field(default_factory=list)
    d_input_side: Any = None
    d_recurrent_side: Any = None


class Evaluation:
    """One forward pass and its backward passes. Arrays go in and out in the problem's layout, as float64.

    Inside, sequences are sorted longest first and packed, so the sequences that reach a step are the first few.
    `masks` is true where dropout kept a value: `[layers - 1, rows, directions * H]`, with rows in packed order.
    """

    def __init__(
        self, problem: Problem, w: Array, masks: Array | None = None, relu: ReluRule | None = None, tanh: Tanh = np.tanh
    ) -> None:
        self._problem, self._net, self._masks = problem, problem.network, masks
        self._relu: ReluRule = relu or (lambda layer, rows, columns, z: z > 0)
        self._tanh = tanh
        self._order = problem.batch.order
        self._weights = self._by_block(w.astype(np.float64))
        self._sweeps: dict[tuple[int, int], _Sweep] = {}

    def _by_block(self, flat: Array) -> dict[tuple[str, int, int], Array]:
        return {(block.kind, block.layer, block.direction): block.of(flat) for block in blocks(self._net)}

    def _pack(self, array: Array) -> Array:
        return self._problem.batch.pack(array).astype(np.float64)

    def _unpack(self, rows: Array) -> Array:
        result = np.zeros(self._problem.batch.shape(rows.shape[1]))
        result.reshape(-1, rows.shape[1])[self._problem.batch.row_index] = rows
        return result

    def _sorted_state(self, state: Array | None) -> Array:
        return np.zeros(self._problem.shapes["hx"]) if state is None else state[:, self._order].astype(np.float64)

    def _results(self, names: tuple[str, ...], rows: Array, h: Array, c: Array) -> dict[str, Array]:
        restore = np.argsort(self._order)
        values = zip(names, (self._unpack(rows), h[:, restore], c[:, restore]), strict=True)
        return {name: value for name, value in values if name in self._problem.shapes}

    def _step_rows(self, direction: int) -> list[slice]:
        sizes = self._problem.batch.batch_sizes
        rows = [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True) if size]
        return rows[::-1] if direction else rows

    def _directions(self, layer: int) -> Iterator[tuple[int, int, slice]]:
        """Each direction, its index in the states, and its columns in the layer's output."""
        size = self._net.hidden_size
        for direction in range(self._net.directions):
            yield direction, layer * self._net.directions + direction, slice(direction * size, (direction + 1) * size)

    def _dropout(self, layer: int, rows: Array) -> Array:
        """Dropout at a layer's input. It is linear, so this is also its gradient."""
        if layer == 0 or self._masks is None:
            return rows
        kept: Array = rows * self._masks[layer - 1] * self._net.dropout_scale
        return kept

    def forward(self, x: Array, hx: Array | None = None, cx: Array | None = None) -> dict[str, Array]:
        rows, h, c = self._pack(x), self._sorted_state(hx), self._sorted_state(cx)
        for layer in range(self._net.num_layers):
            x = self._dropout(layer, rows)
            rows = np.empty((len(x), self._net.output_size))
            for direction, state, columns in self._directions(layer):
                self._sweep_forward(layer, direction, x, h[state], c[state], rows, columns)
        return self._results(("y", "hy", "cy"), rows, h, c)

    def _sweep_forward(
        self, layer: int, direction: int, x: Array, h: Array, c: Array, y: Array, columns: slice
    ) -> None:
        """Fill `y[:, columns]`, and carry `h` and `c` to their final values in place."""
        w_ih, w_hh, b_ih, b_hh = (
            self._weights.get((kind, layer, direction)) for kind in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        assert w_hh is not None
        input_side = np.tile(x, self._net.gates) if w_ih is None else x @ w_ih.T
        if b_ih is not None:
            input_side += b_ih
        sweep = _Sweep(x, np.empty((len(x), self._net.hidden_size)))
        for rows in self._step_rows(direction):
            active = rows.stop - rows.start
            sweep.previous_h[rows] = h[:active]
            a, b = input_side[rows], h[:active] @ w_hh.T + (0 if b_hh is None else b_hh)
            if self._net.mode == "relu":
                step = _relu_cell(a, b, c[:active], self._relu(layer, rows, columns, a + b))
            else:
                step = _CELLS[self._net.mode](a, b, sweep.previous_h[rows], c[:active].copy(), self._tanh)
            h[:active], c[:active], backward = step
            y[rows, columns] = h[:active]
            if not self._problem.inference:
                sweep.steps.append((rows, backward))
        if not self._problem.inference:
            self._sweeps[layer, direction] = sweep

    def backward_data(self, dy: Array, dhy: Array | None = None, dcy: Array | None = None) -> dict[str, Array]:
        d_rows, dh, dc = self._pack(dy), self._sorted_state(dhy), self._sorted_state(dcy)
        for layer in reversed(range(self._net.num_layers)):
            from_each_direction = [
                self._sweep_backward(layer, direction, d_rows[:, columns], dh[state], dc[state])
                for direction, state, columns in self._directions(layer)
            ]
            d_rows = self._dropout(layer, np.sum(from_each_direction, axis=0))
        return self._results(("dx", "dhx", "dcx"), d_rows, dh, dc)

    def _sweep_backward(self, layer: int, direction: int, dy: Array, dh: Array, dc: Array) -> Array:
        """Return the gradient of the sweep's input, and carry `dh` and `dc` back to the start in place."""
        sweep, w_hh = self._sweeps[layer, direction], self._weights["weight_hh", layer, direction]
        da = sweep.d_input_side = np.empty((len(dy), len(w_hh)))
        db = sweep.d_recurrent_side = np.empty_like(da) if self._net.mode == "gru" else da
        for rows, backward in reversed(sweep.steps):
            active = rows.stop - rows.start
            da[rows], db[rows], bypass, dc[:active] = backward(dh[:active] + dy[rows], dc[:active])
            dh[:active] = db[rows] @ w_hh + bypass
        w_ih = self._weights.get(("weight_ih", layer, direction))
        dx: Array = np.sum(np.split(da, self._net.gates, axis=1), axis=0) if w_ih is None else da @ w_ih
        return dx

    def backward_weights(self) -> dict[str, Array]:
        dw = np.empty(self._net.weight_count)
        for (kind, layer, direction), block in self._by_block(dw).items():
            sweep = self._sweeps[layer, direction]
            if kind.endswith("ih"):
                dz, x = sweep.d_input_side, sweep.x
            else:
                dz, x = sweep.d_recurrent_side, sweep.previous_h
            block[...] = dz.T @ x if kind.startswith("weight") else dz.sum(axis=0)
        return {"dw": dw}
