"""One direction of one layer of the reference, a chunk at a time."""

import math
from typing import NamedTuple

import numpy as np

from pymiopen.ops.base import TOLERANCES
from pymiopen.ops.calculator import Calculator
from pymiopen.ops.rnn.cells import SMOOTH_CELLS, Backward, relu_cell, split
from pymiopen.ops.rnn.chunks import Chunk
from pymiopen.ops.rnn.problem import Problem
from pymiopen.ops.rnn.weights import Block
from pymiopen.support import forks
from pymiopen.support.types import Array


class Trace(NamedTuple):
    """What a chunk's forward pass leaves for its backward pass."""

    x: Array
    previous_h: Array
    steps: list[tuple[slice, Backward]]


def _mean_square(values: Array) -> float:
    return float(np.vdot(values, values)) / values.size


class Sweep:
    """`blocks` are this sweep's weights, by kind."""

    def __init__(self, problem: Problem, blocks: dict[str, Block], w: Array, calculator: Calculator) -> None:
        self._net = problem.network
        self._calculator = calculator
        self._is_reverse = blocks["weight_hh"].direction == 1
        weights = {kind: calculator.load(block.of(w)) for kind, block in blocks.items()}
        self._w_ih = weights.get("weight_ih")  # skip input has none
        self._w_hh = weights["weight_hh"]
        self._b_ih = weights.get("bias_ih")
        self._b_hh = weights.get("bias_hh")
        self.flops_a_row = 2 * sum(array.size for array in weights.values() if array.ndim == 2)

    def _input_side(self, x: Array) -> Array:
        rounded = self._calculator.round
        a = np.tile(x, self._net.gates) if self._w_ih is None else rounded(x @ self._w_ih.T)
        if self._b_ih is not None:
            a += self._b_ih
        return rounded(a)

    def _recurrent_side(self, h: Array) -> Array:
        b = h @ self._w_hh.T
        if self._b_hh is not None:
            b += self._b_hh
        return self._calculator.round(b)

    def _term_size(self, x: Array, h: Array) -> float:
        """How large the terms of a ReLU's input are. Their sum may be far smaller, but its error is not."""
        square = _mean_square(x) * self._gains[0] + _mean_square(h) * self._gains[1]
        return math.sqrt(square + self._gains[2])

    @forks.cached_property
    def _gains(self) -> tuple[float, float, float]:
        """What the input's and the state's mean squares are multiplied by, and what the biases add."""
        of_input = 1.0 if self._w_ih is None else _mean_square(self._w_ih) * self._w_ih.shape[1]
        of_state = _mean_square(self._w_hh) * self._w_hh.shape[1]
        return of_input, of_state, sum(_mean_square(bias) for bias in (self._b_ih, self._b_hh) if bias is not None)

    def _is_open(self, z: Array, typical: float, reported: Array | None) -> Array:
        """ReLU's derivative jumps at zero, so a near-tie that rounding broke the other way changes whole gradient rows.

        Within the tolerance of zero, and only there, the reference does what the back end reports that it did.
        """
        if reported is None:
            return self._calculator.is_positive(z, typical)
        return np.where(abs(z) <= TOLERANCES[self._net.dtype] * typical, reported, z > 0)

    def forward(self, chunk: Chunk, x: Array, h: Array, c: Array, gates: Array | None) -> tuple[Array, Trace]:
        """Return the chunk's output, and carry `h` and `c` past it in place."""
        calculator, mode = self._calculator, self._net.mode
        input_side = self._input_side(x)
        y = np.empty((len(x), self._net.hidden_size), x.dtype)
        trace = Trace(x, np.empty_like(y), [])
        step_rows = chunk.step_rows()
        for rows in reversed(step_rows) if self._is_reverse else step_rows:
            active = rows.stop - rows.start
            trace.previous_h[rows] = h[:active]
            previous_h = trace.previous_h[rows]
            a, b = input_side[rows], self._recurrent_side(previous_h)
            if mode == "relu":
                z = a + b
                is_open = self._is_open(z, self._term_size(x[rows], previous_h), None if gates is None else gates[rows])
                step = relu_cell(z, c[:active], is_open, calculator)
            else:
                step = SMOOTH_CELLS[mode](a, b, previous_h, c[:active].copy(), calculator)
            h[:active], c[:active], backward = step
            y[rows] = h[:active]
            trace.steps.append((rows, backward))
        return y, trace

    def backward(self, trace: Trace, dy: Array, dh: Array, dc: Array) -> tuple[Array, Array, Array]:
        """Return the gradients of the input and of the gates' two sides, and carry `dh` and `dc` back in place."""
        rounded = self._calculator.round
        da = np.empty((len(dy), len(self._w_hh)), dy.dtype)
        db = np.empty_like(da) if self._net.mode == "gru" else da
        for rows, backward in reversed(trace.steps):
            active = rows.stop - rows.start
            step_da, step_db, bypass, dc[:active] = backward(rounded(dh[:active] + dy[rows]), dc[:active])
            da[rows] = step_da
            if db is not da:
                db[rows] = step_db
            dh[:active] = rounded(step_db @ self._w_hh + bypass)
        dx = np.sum(split(da, self._net.gates), axis=0) if self._w_ih is None else da @ self._w_ih
        return rounded(dx), da, db
