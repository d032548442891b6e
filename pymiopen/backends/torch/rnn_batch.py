"""A batch's arrays in the form that PyTorch's RNNs take, and back.

PyTorch takes sequences of one length as they are. Any others must be packed, longest first and without the empty ones.
"""

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence

from pymiopen.ops.rnn.problem import Batch, Layout


class FullBatch:
    """Every sequence has every step, so nothing moves."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.batch_first = batch.layout is Layout.BATCH_FIRST

    def rows(self, array: torch.Tensor) -> torch.Tensor:
        """PyTorch's form of `x` or `dy`."""
        return array if self.batch_first else array.view(self.batch.steps, self.batch.size, -1)

    def states(self, array: torch.Tensor) -> torch.Tensor:
        """PyTorch's form of a state or of its gradient."""
        return array

    def module_input(self, rows: torch.Tensor) -> torch.Tensor | PackedSequence:
        return rows

    def restored_rows(self, rows: torch.Tensor) -> torch.Tensor:
        """Our form of `y` or `dx`."""
        return rows.reshape(self.batch.shape(rows.shape[-1]))

    def restored_states(self, states: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
        """Our form of a result. For an empty sequence it is the state, or the gradient, that was given."""
        return states


class RaggedBatch:
    """It has the methods of `FullBatch`."""

    batch_first = False

    def __init__(self, batch: Batch, place: torch.device) -> None:
        self.batch = batch
        self._row_index = torch.tensor(batch.row_index, device=place)
        self._sequences = torch.tensor(batch.order[: np.count_nonzero(batch.lengths)], device=place)
        self._batch_sizes = torch.tensor(batch.batch_sizes[: batch.longest], device="cpu")

    def rows(self, array: torch.Tensor) -> torch.Tensor:
        return array.view(-1, array.shape[-1])[self._row_index]

    def states(self, array: torch.Tensor) -> torch.Tensor:
        return array.index_select(1, self._sequences)

    def module_input(self, rows: torch.Tensor) -> torch.Tensor | PackedSequence:
        return PackedSequence(rows, self._batch_sizes)

    def restored_rows(self, rows: torch.Tensor) -> torch.Tensor:
        width = rows.shape[-1]
        array = rows.new_zeros(self.batch.shape(width))
        array.view(-1, width)[self._row_index] = rows
        return array

    def restored_states(self, states: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
        return given.index_copy(1, self._sequences, states)
