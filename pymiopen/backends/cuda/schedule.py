"""Where the kernels find each step of each sequence."""

import numpy as np

from pymiopen.devices.array import DeviceArray
from pymiopen.devices.base import Device
from pymiopen.ops.rnn.problem import Batch, Layout

_MARGIN = 8  # steps that the kernels may look ahead


class Schedule:
    """A full batch is worked on as it lies. One with padding is copied to packed rows, which leaves the padding out."""

    def __init__(self, batch: Batch, device: Device) -> None:
        self.has_padding = batch.layout is not Layout.PACKED and not batch.is_full
        # In rows of the caller's arrays: from step to step, and from sequence to sequence.
        self.strides = (1, batch.steps) if batch.layout is Layout.BATCH_FIRST else (batch.size, 1)
        if batch.is_full:
            starts, by_rank, stride = np.arange(batch.steps) * self.strides[0], [], self.strides[1]
        else:
            sizes, order = batch.batch_sizes, batch.order
            starts, by_rank, stride = np.cumsum(sizes) - sizes, [batch.lengths[order], order], 1
        margin = np.zeros(_MARGIN, np.int32)
        self._tables = DeviceArray.from_numpy(
            np.concatenate([margin, starts, margin, *by_rank], dtype=np.int32), device
        )
        first, lengths = (self._tables.pointer + 4 * at for at in (_MARGIN, batch.steps + 2 * _MARGIN))
        ranks = (lengths, lengths + 4 * batch.size) if by_rank else (0, 0)
        self.fields = first, *ranks, batch.steps, batch.size, stride  # of kernels/schedule.cuh
