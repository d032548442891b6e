"""The reference's gradient of one block of weights, summed up chunk by chunk."""

from collections.abc import Iterator

import numpy as np

from pymiopen.ops.calculator import Calculator
from pymiopen.ops.pieces import Axis, Piece, Place, Terms
from pymiopen.ops.rnn.chunks import Chunk
from pymiopen.ops.rnn.problem import Problem
from pymiopen.ops.rnn.weights import Block, gate_words
from pymiopen.support.types import Array

_PIECE_VALUES = 1 << 20
_SAMPLE_VALUES = 1024
_SAMPLE_COLUMNS = 32
_FEWEST_SAMPLED_STEPS = 32  # with fewer, one step is a large enough share of the sum to show by itself
_MOST_SAMPLED_STEPS = 4096


def _spread(size: int, count: int) -> Array:
    """At most `count` indices, evenly spread."""
    return np.linspace(0, size - 1, min(size, count)).round().astype(np.int64)


class _StepTerms:
    """What each step adds to a sample of the matrix. Of very many steps, it keeps the first and the last ones."""

    def __init__(self, block: Block, steps: int) -> None:
        self.columns = _spread(block.shape[1], _SAMPLE_COLUMNS)
        self.rows = _spread(block.shape[0], _SAMPLE_VALUES // len(self.columns))
        half = _MOST_SAMPLED_STEPS // 2
        self.steps = np.union1d(np.arange(min(half, steps)), np.arange(max(steps - half, 0), steps))
        self.terms = np.zeros((len(self.steps), len(self.rows), len(self.columns)), np.float32)

    def add(self, chunk: Chunk, dz: Array, x: Array) -> None:
        first, end = np.searchsorted(self.steps, [chunk.first_step, chunk.first_step + len(chunk.sizes)])
        dz, x, step_rows = dz[:, self.rows].T, x[:, self.columns], chunk.step_rows()
        for step, term in zip(self.steps[first:end].tolist(), self.terms[first:end], strict=True):
            rows = step_rows[step - chunk.first_step]
            term += dz[:, rows] @ x[rows]


class BlockGradient:
    def __init__(self, problem: Problem, block: Block, calculator: Calculator) -> None:
        self.block = block
        self._problem = problem
        self._calculator = calculator
        self._sum = np.zeros(block.shape, calculator.dtype)
        self._sample = None
        if calculator.is_exact and not block.is_bias and problem.batch.longest >= _FEWEST_SAMPLED_STEPS:
            self._sample = _StepTerms(block, problem.batch.longest)

    def add(self, chunk: Chunk, dz: Array, x: Array) -> None:
        """`dz` is the gradient of the block's product with `x`."""
        self._sum += dz.sum(axis=0) if self.block.is_bias else dz.T @ x
        if self._sample:
            self._sample.add(chunk, dz, x)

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
        if sample := self._sample:
            index = np.ix_(sample.rows, sample.columns)
            terms = sample.terms.reshape(len(sample.steps), -1)
            steps = Axis("step", sample.steps, self._problem.batch.longest)
            yield Terms("dw", label, matrix[index].ravel(), Place(block.of, index), terms, steps)
