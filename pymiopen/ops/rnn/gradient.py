"""The reference's gradient of one block of weights, summed up chunk by chunk."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pymiopen.ops.calculator import Calculator
from pymiopen.ops.pieces import Axis, Piece, Place, Terms
from pymiopen.ops.rnn.problem import Batch, Problem
from pymiopen.ops.rnn.weights import Block, gate_words
from pymiopen.support.array_team import ArrayTeam
from pymiopen.support.types import Array

_PIECE_VALUES = 1 << 20
_SAMPLE_VALUES = 1024
_SAMPLE_COLUMNS = 32
_FEWEST_TERMS = 32  # with fewer, one step or sequence is a large enough share of the sum to show by itself
_MOST_SAMPLED_STEPS = 4096
_FLOPS_A_BIAS_TERM = 32  # a product does about as many in the time that NumPy takes to add one value


def _spread(size: int, count: int) -> Array:
    """At most `count` indices, evenly spread."""
    return np.linspace(0, size - 1, min(size, count)).round().astype(np.int64)


class _Sample:
    """Some values of a matrix's gradient, and what each of some steps, or of some sequences, adds to them."""

    def __init__(self, block: Block, axis: Axis) -> None:
        self.columns = _spread(block.shape[1], _SAMPLE_COLUMNS)
        self.rows = _spread(block.shape[0], _SAMPLE_VALUES // len(self.columns))
        self.axis = axis
        self.terms = np.zeros((len(axis.numbers), len(self.rows), len(self.columns)), np.float32)

    def add(self, owners: Array, dz: Array, x: Array) -> None:
        """`owners` has the step, or the sequence, of each row."""
        for index in np.flatnonzero(np.isin(self.axis.numbers, owners)):
            own_rows = np.flatnonzero(owners == self.axis.numbers[index])[:, np.newaxis]
            self.terms[index] += dz[own_rows, self.rows].T @ x[own_rows, self.columns]


def _sampled_axes(batch: Batch) -> list[Axis]:
    """Of many steps or sequences, the first and the last are the likeliest to be lost."""
    axes = []
    if batch.longest >= _FEWEST_TERMS:
        half = _MOST_SAMPLED_STEPS // 2
        steps = np.union1d(np.arange(min(half, batch.longest)), np.arange(max(batch.longest - half, 0), batch.longest))
        axes.append(Axis("step", steps, batch.longest))
    not_empty = batch.order[: batch.batch_sizes[0]]
    if len(not_empty) >= _FEWEST_TERMS:
        axes.append(Axis("sequence", not_empty[_spread(len(not_empty), _FEWEST_TERMS)], batch.size))
    return axes


class BlockGradient:
    def __init__(self, problem: Problem, block: Block, calculator: Calculator) -> None:
        self.block = block
        self._problem = problem
        self._calculator = calculator
        self._sum = np.zeros(block.shape, calculator.dtype)
        self._samples = []
        if calculator.is_exact and not block.is_bias:
            self._samples = [_Sample(block, axis) for axis in _sampled_axes(problem.batch)]

    def _add_rows(self, rows: slice, dz: Array, x: Array) -> None:
        factor = self._calculator.factor
        dz = factor(dz[:, rows])  # also for a bias, whose sum a library may take as a product with ones
        self._sum[rows] += dz.sum(axis=0) if self.block.is_bias else dz.T @ factor(x)

    def tasks(self, owners: dict[str, Array], dz: Array, x: Array, team: ArrayTeam) -> list[Callable[[], None]]:
        """The calls that add a chunk to the sum, in any order or all at once.

        `dz` is the gradient of the block's product with `x`. `owners` has each row's step and sequence.
        """
        tasks = [partial(sample.add, owners[sample.axis.word], dz, x) for sample in self._samples]
        flops_a_term = _FLOPS_A_BIAS_TERM if self.block.is_bias else 2
        parts = team.product_slices(len(self._sum), len(dz) * self._sum.size * flops_a_term)
        return [*tasks, *(partial(self._add_rows, rows, dz, x) for rows in parts)]

    def _additions(self) -> int:
        """A matrix product sums in fp32, but a library may call one for each step. MIOpen's GRU adds a bias by rows."""
        batch = self._problem.batch
        return batch.rows if self.block.is_bias or self._problem.dtype == "float32" else batch.longest

    def pieces(self) -> Iterator[Piece | Terms]:
        """No piece spans two gates, so that a large gradient cannot hide an error in a small one."""
        net, block = self._problem.network, self.block
        label = f"dw ({block.name})"
        matrix = self._sum.reshape(len(self._sum), -1)
        height, width = matrix.shape
        columns = Axis("column", np.arange(width), width)
        most_rows = max(_PIECE_VALUES // width, 1)
        for gate_start in range(0, height, net.hidden_size):
            gate_end = gate_start + net.hidden_size
            for start in range(gate_start, gate_end, most_rows):
                rows = slice(start, min(start + most_rows, gate_end))
                axis = Axis("row", np.arange(rows.start, rows.stop), height, gate_words(net.mode))
                values = self._calculator.round(matrix[rows])
                yield Piece("dw", label, values, Place(block.of, rows), axis, columns, additions=self._additions())
        for sample in self._samples:
            index = np.ix_(sample.rows, sample.columns)
            terms = sample.terms.reshape(len(sample.terms), -1)
            yield Terms("dw", label, matrix[index].ravel(), Place(block.of, index), terms, sample.axis)
