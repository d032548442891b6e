"""The launches that take a batch through one layer."""

from pymiopen.backends.cuda.launch import Kernels
from pymiopen.backends.cuda.schedule import ScheduleFields
from pymiopen.backends.cuda.tiling import PACKET_BYTES, Tiling, ceil_div

_BOXES = 2  # in each mailbox; steps alternate between them


class Recurrence:
    """forward.cu or backward.cu, for one tiling and number of sequences.

    One launch is usually enough, since the GPU queues the blocks and clusters that do not fit at once. But blocks that
    use mailboxes wait for each other and must all be running, so a large batch of those takes several launches.
    """

    def __init__(self, kernels: Kernels, tiling: Tiling, sequences: int, torch_order: bool = False) -> None:
        self._kernel = kernels.recurrence(tiling, torch_order)
        self._group_blocks = tiling.blocks
        self._directions = tiling.sweep.directions
        self._groups = ceil_div(sequences, tiling.batch)
        # The backward kernel leaves this many partial sums of each bias's gradient.
        self.bias_parts = self._groups * tiling.side_by_side
        if tiling.has_mailboxes:
            groups_on_chip = kernels.chip.groups(tiling.sweep, tiling.exchange, tiling.blocks)
            self._launch_groups = min(self._groups, groups_on_chip)
            mailboxes = self._launch_groups * self._directions
            self.mailbox_bytes = mailboxes * _BOXES * tiling.slots * PACKET_BYTES
        else:
            self._launch_groups = self._groups
            self.mailbox_bytes = 0

    def __call__(self, stream: int, schedule: ScheduleFields, *job: int) -> None:
        """Queue the layer. `job` holds the fields of ForwardJob or BackwardJob, from `mailboxes` on."""
        for first_group in range(0, self._groups, self._launch_groups):
            groups = min(self._launch_groups, self._groups - first_group)
            grid = groups * self._group_blocks, self._directions
            self._kernel(stream, grid, *schedule, first_group, *job)
