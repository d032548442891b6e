"""The launch that runs several layers of a one-way stack at once. kernels/wavefront.cuh describes it."""

from collections.abc import Sequence

from pymiopen.backends.base import aligned
from pymiopen.backends.cuda.helpers import NO_DROPOUT, Helpers, Setup
from pymiopen.backends.cuda.memory import packed_layer_bytes
from pymiopen.backends.cuda.recurrence import LayerJob, Recurrence, Room
from pymiopen.backends.cuda.schedule import ScheduleFields
from pymiopen.backends.cuda.tiling import PACKET_BYTES, Tiling
from pymiopen.backends.cuda.tools import Tools
from pymiopen.ops.rnn.problem import Network

MOST_HANDOVER_BYTES = 2 << 30  # very long sequences go through fewer layers at once, to stay within this
_NO_HANDOVER = (0, 0, 0, *NO_DROPOUT)


class Wavefront(Recurrence):
    """Its scratch memory holds each handover's packed weights, and then each one's relay and target."""

    def __init__(self, tools: Tools, net: Network, tiling: Tiling, sequences: int, torch_order: bool) -> None:
        super().__init__(tools, tiling, sequences, torch_order)
        self._helpers = Helpers(tools, net)
        self._backward = tiling.sweep.backward
        self._packed_bytes = packed_layer_bytes(net)
        self._relay_step_bytes = self._groups * tiling.slots * PACKET_BYTES
        self._target_row_bytes = tiling.sweep.gates_out * net.hidden_size * net.numpy_dtype.itemsize

    def _handover_bytes(self, steps: int, rows: int) -> tuple[int, int]:
        """Of one relay, and of one target."""
        return aligned(steps * self._relay_step_bytes), aligned(rows * self._target_row_bytes)

    def layers_at_once(self, steps: int, rows: int) -> int:
        return min(self.layers, 1 + MOST_HANDOVER_BYTES // max(sum(self._handover_bytes(steps, rows)), 1))

    def scratch_bytes(self, steps: int, rows: int) -> int:
        handovers = self.layers_at_once(steps, rows) - 1
        return handovers * (self._packed_bytes + sum(self._handover_bytes(steps, rows)))

    def _prepare(self, stream: int, matrices: Sequence[int], packed: int, unwritten: int, nbytes: int) -> None:
        setup = Setup(filled=unwritten, filled_packets=nbytes // PACKET_BYTES, filling=0xFFFFFFFF)
        if self._backward:
            self._helpers.prepare(stream, setup, matrices, backward=packed)
        else:
            self._helpers.prepare(stream, setup, matrices, forward=packed)

    def __call__(self, stream: int, schedule: ScheduleFields, rows: int, room: Room, jobs: Sequence[LayerJob]) -> None:
        relay_bytes, target_bytes = self._handover_bytes(schedule.steps, rows)
        handovers = len(jobs) - 1
        first_relay = room.scratch + handovers * self._packed_bytes
        if handovers:
            matrices = [job.next_matrix for job in jobs[:-1]]
            self._prepare(stream, matrices, room.scratch, first_relay, handovers * (relay_bytes + target_bytes))

        for first_group, blocks in self._launches():
            fields: list[int] = []
            inputs = jobs[0].inputs
            for index, job in enumerate(jobs):
                mailboxes = room.mailboxes + index * self.mailbox_bytes // self.layers
                fields += *schedule, first_group, mailboxes, job.packed, inputs, *job.fields
                if index < handovers:
                    relay = first_relay + index * (relay_bytes + target_bytes)
                    inputs = relay + relay_bytes
                    fields += room.scratch + index * self._packed_bytes, relay, inputs, *job.dropout
            self._kernel(stream, (blocks, 1, len(jobs) + handovers), *fields, *_NO_HANDOVER)
