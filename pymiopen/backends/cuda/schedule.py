"""Where the kernels find each step of each sequence."""

import numpy as np

from pymiopen.arrays import DeviceArray
from pymiopen.devices import Device
from pymiopen.problem import Batch, Layout


class Schedule:
    """A full batch is worked on as it lies. One with padding is copied to packed rows, which leaves the padding out."""

    def __init__(self, batch: Batch, device: Device) -> None:
        self.has_padding = batch.layout is not Layout.PACKED and not batch.is_full
        # In rows of the caller's arrays: from step to step, and from sequence to sequence.
        self.strides = (1, batch.steps) if batch.layout is Layout.BATCH_FIRST else (batch.size, 1)
        self.fields: tuple[int, ...]  # of kernels/schedule.cuh
        if batch.is_full:
            self.fields = 0, 0, 0, batch.steps, batch.size, *self.strides
            return
        sizes, order = batch.batch_sizes, batch.order
        tables = np.concatenate([np.cumsum(sizes) - sizes, batch.lengths[order], order]).astype(np.int32)
        self._tables = DeviceArray.from_numpy(tables, device)
        pointers = (self._tables.pointer + 4 * at for at in (0, batch.steps, batch.steps + batch.size))
        self.fields = *pointers, batch.steps, batch.size, 0, 1
