"""The index tables of the kernels' `Plan`. kernels/rnn.h says what each one holds."""

import numpy as np

from pymiopen.ops.rnn.problem import Batch
from pymiopen.support.types import Array


def index_tables(batch: Batch) -> dict[str, Array]:
    sizes = batch.batch_sizes
    order = batch.order
    row_index = batch.row_index
    lengths = batch.lengths[order]
    step_start = np.concatenate([[0], np.cumsum(sizes)])

    # For each packed row: its step, and its sequence's place in the sorted batch.
    step = np.repeat(np.arange(batch.steps), sizes)
    rank = np.arange(batch.rows) - step_start[step]

    # The initial states lie just before row 0, as if they were a step of the whole batch.
    initial = -batch.size
    previous_forward = np.where(step > 0, step_start[step - 1], initial)
    previous_reverse = np.where(step + 1 < lengths[rank], step_start[step + 1], initial)
    last_forward = np.where(lengths > 0, step_start[lengths - 1], initial)
    last_reverse = np.where(lengths > 0, 0, initial)

    is_padding = np.ones(batch.shape(1), bool).ravel()
    is_padding[row_index] = False
    tables = {
        "step_start": step_start,
        "order": order,
        "row_index": row_index,
        "padding": np.flatnonzero(is_padding),
        "previous": np.stack([previous_forward, previous_reverse]) + rank,
        "last": np.stack([last_forward, last_reverse]) + np.arange(batch.size),
    }
    return {name: np.ascontiguousarray(table, np.int64) for name, table in tables.items()}
