"""Where the kernels find each step of each sequence."""

import numpy as np

from pymiopen.devices.array import DeviceArray
from pymiopen.devices.base import Device
from pymiopen.ops.rnn.problem import Batch, Layout

_MARGIN = 8  # the kernels look ahead, so they may read this many entries beyond either end of `starts`
_ENTRY_BYTES = 4  # the tables are int32


class Schedule:
    """The tables of kernels/schedule.cuh, on the device. `fields` holds that struct's fields, for a launch.

    If every sequence has every step, the kernels work on the caller's arrays in any layout. Otherwise they work on
    packed rows, and if `has_padding`, the plan must copy the caller's arrays to and from that form.
    """

    def __init__(self, batch: Batch, device: Device) -> None:
        self.has_padding = batch.layout is not Layout.PACKED and not batch.is_full
        # In rows of the caller's arrays: from step to step, and from sequence to sequence.
        self.strides = (1, batch.steps) if batch.layout is Layout.BATCH_FIRST else (batch.size, 1)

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

        margin = np.zeros(_MARGIN, np.int32)
        tables = np.concatenate([margin, starts, margin, *tables_by_rank], dtype=np.int32)
        self._tables = DeviceArray.from_numpy(tables, device)

        starts_pointer = self._tables.pointer + _ENTRY_BYTES * _MARGIN
        if batch.is_full:
            lengths_pointer = 0
            order_pointer = 0
        else:
            lengths_pointer = starts_pointer + _ENTRY_BYTES * (batch.steps + _MARGIN)
            order_pointer = lengths_pointer + _ENTRY_BYTES * batch.size
        self.fields = starts_pointer, lengths_pointer, order_pointer, batch.steps, batch.size, sequence_stride
