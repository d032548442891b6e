"""Where the kernels find each step of each sequence."""

from typing import NamedTuple

import numpy as np

from pymiopen.backends.direct import Sequences
from pymiopen.devices.array import DeviceArray
from pymiopen.devices.base import Device
from pymiopen.ops.rnn.problem import Batch, Layout
from pymiopen.support.types import Array

MARGIN = 8  # the kernels look ahead, so they may read this many entries beyond either end of `starts`
_ENTRY_BYTES = 4  # the tables are int32


class ScheduleFields(NamedTuple):
    """The struct of kernels/schedule.cuh, for a launch. The first three are the addresses of its tables."""

    starts: int
    lengths: int
    order: int
    steps: int
    sequences: int
    sequence_stride: int


def row_strides(size: int, steps: int, batch_first: bool) -> tuple[int, int]:
    """In rows of an array that has room for every step: from step to step, and from sequence to sequence."""
    return (1, steps) if batch_first else (size, 1)


def table_fields(
    tables: int, steps: int, size: int, sequence_stride: int = 1, has_lengths: bool = False, has_order: bool = False
) -> ScheduleFields:
    """For tables at that address: `starts` between its margins, then any `lengths`, then any `order`."""
    starts = tables + _ENTRY_BYTES * MARGIN
    lengths = starts + _ENTRY_BYTES * (steps + MARGIN)
    order = lengths + _ENTRY_BYTES * size
    return ScheduleFields(
        starts, lengths if has_lengths else 0, order if has_order else 0, steps, size, sequence_stride
    )


def table_bytes(steps: int, size: int) -> int:
    """The room for `starts` and `lengths`, in whole 8-byte words."""
    entries = MARGIN + steps + MARGIN + size
    return _ENTRY_BYTES * (entries + entries % 2)


def packed_tables(sequences: Sequences) -> Array:
    """`starts` and `lengths` for packed rows, whose sequences are in order already."""
    size, steps, batch_sizes = sequences.size, sequences.steps, sequences.batch_sizes
    lengths = sequences.lengths()
    assert batch_sizes is not None
    assert lengths is not None
    tables = np.zeros(table_bytes(steps, size) // _ENTRY_BYTES, np.int32)
    tables[MARGIN : MARGIN + steps] = batch_sizes.cumsum() - batch_sizes
    first_length = MARGIN + steps + MARGIN
    tables[first_length : first_length + size] = lengths
    return tables


class Schedule:
    """A plan's tables, on the device.

    If every sequence has every step, the kernels work on the caller's arrays in any layout. Otherwise they work on
    packed rows, and if `has_padding`, the plan must copy the caller's arrays to and from that form.
    """

    def __init__(self, batch: Batch, device: Device) -> None:
        self.has_padding = batch.layout is not Layout.PACKED and not batch.is_full
        self.strides = row_strides(batch.size, batch.steps, batch.layout is Layout.BATCH_FIRST)

        if batch.is_full:
            step_stride, sequence_stride = self.strides
            starts = np.arange(batch.steps) * step_stride
            tables_by_rank = []
        else:
            sequence_stride = 1
            sizes = batch.batch_sizes
            starts = np.cumsum(sizes) - sizes
            order = batch.order
            tables_by_rank = [batch.lengths[order], order]

        margin = np.zeros(MARGIN, np.int32)
        tables = np.concatenate([margin, starts, margin, *tables_by_rank], dtype=np.int32)
        self._tables = DeviceArray.from_numpy(tables, device)
        by_rank = not batch.is_full
        self.fields = table_fields(self._tables.pointer, batch.steps, batch.size, sequence_stride, by_rank, by_rank)
