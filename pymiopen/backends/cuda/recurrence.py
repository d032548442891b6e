"""The launches that take a batch through the steps of a layer, or of several layers at once."""

from collections.abc import Sequence
from typing import NamedTuple

from pymiopen.backends.base import aligned
from pymiopen.backends.cuda.bulk_tiling import AnyTiling, BulkTiling
from pymiopen.backends.cuda.helpers import Helpers
from pymiopen.backends.cuda.schedule import ScheduleFields
from pymiopen.backends.cuda.tiling import ceil_div
from pymiopen.backends.cuda.tools import Tools
from pymiopen.ops.rnn.problem import Network


class LayerJob(NamedTuple):
    """The addresses for one layer."""

    packed: int  # its recurrent matrices, if the recurrence `reads_packed`
    matrices: Sequence[int]  # the same as they were given, for each direction
    inputs: int  # the gates' input side, or in the backward pass dy. Only a launch's first layer has them yet.
    fields: Sequence[int]  # the rest of ForwardJob or BackwardJob
    # For a wavefront: what leads on to the pass's next layer.
    next_matrix: int = 0
    dropout: Sequence[int] = ()  # the fields of Dropout


class Room(NamedTuple):
    """The memory that a recurrence asks for. Mailboxes must be zeros at first, and are then left to the recurrence."""

    mailboxes: int
    scratch: int


class Recurrence:
    """forward.cu or backward.cu, for one tiling and number of sequences. Hold the lock of `tools`.

    One launch is usually enough, since the GPU queues the blocks and clusters that do not fit at once. But blocks that
    wait for each other through global memory must all be running, so a large batch of those takes several launches.
    """

    reads_packed = True

    def __init__(self, tools: Tools, tiling: AnyTiling, sequences: int, torch_order: bool) -> None:
        sweep = tiling.sweep
        self._kernel = tools.kernels.recurrence(tiling, torch_order)
        self._directions = sweep.directions
        groups = ceil_div(sequences, tiling.batch)
        self._launch_groups = groups
        if tiling.needs_all_blocks_running:
            self._launch_groups = min(groups, tools.kernels.chip.groups(sweep, tiling.exchange, tiling.blocks))
        # Each launch's first group, and its blocks along x.
        firsts = range(0, groups, self._launch_groups)
        self._launches = [(first, min(self._launch_groups, groups - first) * tiling.blocks) for first in firsts]
        self.layers = sweep.layers  # the most that one call takes
        # The backward kernel leaves this many partial sums of each bias's gradient.
        self.bias_parts = groups * tiling.side_by_side
        self.mailbox_bytes = sweep.layers * self._launch_groups * sweep.directions * tiling.mailbox_bytes

    def scratch_bytes(self, steps: int, rows: int) -> int:
        return 0

    def __call__(self, stream: int, schedule: ScheduleFields, rows: int, room: Room, jobs: Sequence[LayerJob]) -> None:
        """Queue those layers, in the pass's order."""
        (job,) = jobs
        for first_group, blocks in self._launches:
            grid = blocks, self._directions, 1
            self._kernel(stream, grid, *schedule, first_group, room.mailboxes, job.packed, job.inputs, *job.fields)


class BulkRecurrence(Recurrence):
    """Its kernel packs the weights itself, into the scratch memory that follows its counters."""

    reads_packed = False

    def __init__(self, tools: Tools, net: Network, tiling: BulkTiling, sequences: int, torch_order: bool) -> None:
        super().__init__(tools, tiling, sequences, torch_order)
        self._helpers = Helpers(tools, net)
        self._counter_bytes = aligned(tiling.counter_bytes(self._launch_groups))
        self._scratch_bytes = self._counter_bytes + tiling.scratch_bytes(self._launch_groups)

    def scratch_bytes(self, steps: int, rows: int) -> int:
        return self._scratch_bytes

    def __call__(self, stream: int, schedule: ScheduleFields, rows: int, room: Room, jobs: Sequence[LayerJob]) -> None:
        (job,) = jobs
        counters = room.scratch
        weight_source = *job.matrices, counters + self._counter_bytes, counters
        for first_group, blocks in self._launches:
            self._helpers.zero(stream, counters, self._counter_bytes)
            grid = blocks, self._directions, 1
            self._kernel(stream, grid, *schedule, first_group, room.mailboxes, *weight_source, job.inputs, *job.fields)
