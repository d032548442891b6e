"""The launches that take a batch through one layer."""

from pymiopen.backends.cuda.launch import Kernels
from pymiopen.backends.cuda.schedule import Schedule
from pymiopen.backends.cuda.tiling import Tiling, ceil_div


class Recurrence:
    """The GPU queues blocks and clusters itself, but all the groups that use mailboxes must be running at once."""

    def __init__(self, kernels: Kernels, tiling: Tiling, sequences: int) -> None:
        self._kernel, self._tiling = kernels.recurrence(tiling), tiling
        self._groups = self._at_once = ceil_div(sequences, tiling.batch)
        self.mailbox_bytes, self.bias_parts = 0, self._groups * tiling.side_by_side
        if tiling.has_mailboxes:
            self._at_once = min(self._groups, kernels.chip.groups(tiling.sweep, tiling.exchange, tiling.blocks))
            self.mailbox_bytes = self._at_once * tiling.sweep.directions * 2 * 16 * tiling.slots

    def __call__(self, stream: int, schedule: Schedule, *job: int) -> None:
        """`job` is that of forward.cu or backward.cu, from the mailboxes on."""
        for first in range(0, self._groups, self._at_once):
            grid = min(self._at_once, self._groups - first) * self._tiling.blocks, self._tiling.sweep.directions
            self._kernel(stream, grid, *schedule.fields, first, *job)
