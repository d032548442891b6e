"""One direction of one layer of the reference, a chunk at a time.

Sequences do not depend on each other, so threads take *lanes* of them through a chunk's steps side by side. Whatever
does not depend on the step before is done for the whole chunk at once.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pymiopen.ops.base import tolerance_of
from pymiopen.ops.calculator import Calculator
from pymiopen.ops.rnn.cells import CELLS, split
from pymiopen.ops.rnn.chunks import Chunk
from pymiopen.ops.rnn.problem import Network
from pymiopen.ops.rnn.weights import Block
from pymiopen.support import forks
from pymiopen.support.array_team import ArrayTeam, even_slices
from pymiopen.support.types import Array

_MOST_LANES = 4  # more would only wait for Python's lock
_FEWEST_LANE_SEQUENCES = 32  # each lane reads all the recurrent weights at each step
_FEWEST_LANE_VALUES = 1 << 16  # of the gates of one step


class Trace(NamedTuple):
    """What a chunk's backward pass needs of each row. `Cell.find_slopes` describes the last two."""

    x: Array
    previous_h: Array
    gates: Array
    da: Array
    dh_dc: Array


def is_worth_threads(net: Network, sequences: int) -> bool:
    """Smaller steps are left to BLAS's own threads, which answer much sooner than ours."""
    return sequences * net.gates * net.hidden_size >= 2 * _FEWEST_LANE_VALUES


def load(array: Array, calculator: Calculator, team: ArrayTeam) -> Array:
    loaded = np.empty(array.shape, calculator.dtype)
    team.by_rows(lambda target, source: np.copyto(target, calculator.load(source)), loaded, array)
    return loaded


def _row_squares(values: Array) -> Array:
    squares: Array = np.einsum("...i,...i->...", values, values)
    return squares


def _step_mean_squares(chunk: Chunk, values: Array) -> Array:
    """For each row, the mean square of all the values of its step."""
    sums = np.add.reduceat(_row_squares(values), np.cumsum(chunk.sizes) - chunk.sizes)
    return np.repeat(sums / chunk.sizes / values.shape[1], chunk.sizes)[:, np.newaxis]


class Sweep:
    """`blocks` are this sweep's weights, by kind."""

    def __init__(
        self, net: Network, blocks: dict[str, Block], w: Array, calculator: Calculator, team: ArrayTeam
    ) -> None:
        self._net = net
        self._calculator = calculator
        self._team = team
        self._cell = CELLS[net.mode](calculator)
        self._is_reverse = blocks["weight_hh"].direction == 1
        weights = {kind: load(block.of(w), calculator, team) for kind, block in blocks.items()}
        matrices = {kind: calculator.factor(array) for kind, array in weights.items() if array.ndim == 2}
        self._w_ih = matrices.get("weight_ih")  # skip input has none
        self._w_hh = matrices["weight_hh"]
        self._b_ih = weights.get("bias_ih")
        self._b_hh = weights.get("bias_hh")
        self.flops_a_row = 2 * sum(array.size for array in matrices.values())

    def _empty(self, rows: int, widths: int = 1) -> Array:
        return np.empty((rows, widths * self._net.hidden_size), self._calculator.dtype)

    def _lanes(self, chunk: Chunk) -> list[slice]:
        sequences = int(chunk.sizes[0])
        worthwhile = min(sequences // _FEWEST_LANE_SEQUENCES, sequences * len(self._w_hh) // _FEWEST_LANE_VALUES)
        return even_slices(sequences, min(worthwhile, _MOST_LANES, self._team.size))

    def _threads_a_lane(self, chunk: Chunk) -> int:
        return self._team.size // len(self._lanes(chunk))

    def _each_step(self, chunk: Chunk, step: Callable[[slice, slice], None], backward: bool = False) -> None:
        """`step` gets some rows of the chunk, and the sequences that they belong to."""

        def run(lane: slice) -> None:
            steps = chunk.steps(lane)
            for rows, sequences in steps if backward == self._is_reverse else reversed(steps):
                step(rows, sequences)

        self._team.map(run, self._lanes(chunk))

    def input_products(self, x: Array) -> Array:
        """A new array for a chunk's gates, with the products of its input."""
        gates = self._empty(len(x), self._cell.gate_count)
        a = gates[:, : len(self._w_hh)]
        x = self._calculator.factor(x)  # also for skip input, which a library may run with identity matrices
        if self._w_ih is None:
            for gate in split(a, self._net.gates):
                gate[...] = x
        else:
            self._team.matmul(x, self._w_ih.T, a)
        return gates

    def _state_products(self, h: Array, threads: int = 0) -> Array:
        return self._team.matmul(self._calculator.factor(h), self._w_hh.T, threads=threads)

    def _activate(self, gates: Array, b: Array) -> None:
        """`gates` and `b` come with the products of the input and of the state."""
        round_in_place = self._calculator.round_in_place
        a = gates[:, : len(self._w_hh)]
        if self._b_ih is not None:
            round_in_place(a)
            a += self._b_ih
            b += self._b_hh
        round_in_place(a)
        round_in_place(b)
        self._cell.activate(gates, b)

    def forward(self, chunk: Chunk, gates: Array, h: Array, c: Array) -> Array:
        """Return the chunk's output. `gates` is from `input_products`. It and the states are updated in place."""
        y = self._empty(len(gates))
        threads = self._threads_a_lane(chunk)

        def step(rows: slice, sequences: slice) -> None:
            own_h, own_gates = h[sequences], gates[rows]
            self._activate(own_gates, self._state_products(own_h, threads))
            self._cell.advance(own_gates, own_h, c[sequences])
            y[rows] = own_h

        self._each_step(chunk, step)
        return y

    def _previous_c(self, chunk: Chunk, gates: Array, first_c: Array) -> Array:
        previous_c, c = self._empty(len(gates)), first_c.copy()

        def step(rows: slice, sequences: slice) -> None:
            previous_c[rows] = c[sequences]
            self._cell.advance_c(gates[rows], c[sequences])

        if self._net.mode == "lstm":  # no other cell reads it
            self._each_step(chunk, step)
        return previous_c

    @forks.cached_property
    def _gains(self) -> tuple[float, float, float]:
        """What the input's and the state's mean squares are multiplied by, and what the biases add."""
        of_input = 1.0 if self._w_ih is None else _row_squares(self._w_ih).mean()
        of_state = _row_squares(self._w_hh).mean()
        return of_input, of_state, sum(np.mean(bias**2) for bias in (self._b_ih, self._b_hh) if bias is not None)

    def _is_open(self, chunk: Chunk, x: Array, previous_h: Array, z: Array, reported: Array | None) -> Array:
        """ReLU's derivative jumps at zero, so a near-tie that rounding broke the other way changes whole gradient rows.

        Within the tolerance of zero, and only there, the reference does what the back end reports that it did.
        """
        # How large the terms of the ReLU's input are. Their sum may be far smaller, but its error is not.
        of_input, of_state, of_biases = self._gains
        squares = _step_mean_squares(chunk, x) * of_input + _step_mean_squares(chunk, previous_h) * of_state
        typical = np.sqrt(squares + of_biases)
        if reported is None:
            return self._calculator.is_positive(z, typical)
        tolerance = tolerance_of(self._net.dtype, self._net.precision)
        return np.where(abs(z) <= tolerance * typical, reported, z > 0)

    def trace(
        self, chunk: Chunk, x: Array, y: Array, states: Array, gates: Array | None, reported: Array | None
    ) -> Trace:
        """`states` are those that the chunk began with. Gates that were not kept are computed again.

        `reported` is where the back end says that a ReLU was open.
        """
        first_h, first_c = states
        previous_h = np.concatenate([y, first_h])[chunk.previous_rows(self._is_reverse)]
        if gates is None:
            gates = self.input_products(x)
            self._team.by_rows(self._activate, gates, self._state_products(previous_h))
        if self._net.mode == "relu":
            gates = self._is_open(chunk, x, previous_h, gates, reported)
        previous_c = self._previous_c(chunk, gates, first_c)
        da, dh_dc = self._empty(len(x), self._net.gates), self._empty(len(x))
        self._team.by_rows(self._cell.find_slopes, gates, previous_h, previous_c, da, dh_dc)
        return Trace(x, previous_h, gates, da, dh_dc)

    def backward(self, chunk: Chunk, trace: Trace, dy: Array, dh: Array, dc: Array) -> tuple[Array, Array]:
        """Return the gradients of the input and of the gates' recurrent side, and carry `dh` and `dc` back in place.

        `trace.da` becomes the gradient of the gates' input side.
        """
        round_in_place = self._calculator.round_in_place
        _, _, gates, da, dh_dc = trace
        db = np.empty_like(da) if self._net.mode == "gru" else da
        threads = self._threads_a_lane(chunk)

        def step(rows: slice, sequences: slice) -> None:
            own_dh = dh[sequences]
            own_dh += dy[rows]
            round_in_place(own_dh)
            bypass = self._cell.backward(gates[rows], own_dh, dc[sequences], da[rows], db[rows], dh_dc[rows])
            self._team.matmul(self._calculator.factor(db[rows]), self._w_hh, own_dh, threads)
            if bypass is not None:
                own_dh += bypass
            round_in_place(own_dh)

        self._each_step(chunk, step, backward=True)
        dz = self._calculator.factor(da)
        dx = np.sum(split(dz, self._net.gates), axis=0) if self._w_ih is None else self._team.matmul(dz, self._w_ih)
        return self._calculator.round(dx), db
