"""The launch that runs several layers of a one-way stack at once. kernels/wavefront.cuh describes it."""

import math
from collections.abc import Sequence

from pymiopen.backends.base import aligned
from pymiopen.backends.cuda.bulk_tiling import AnyTiling
from pymiopen.backends.cuda.helpers import NO_DROPOUT, Helpers, Setup
from pymiopen.backends.cuda.memory import packed_layer_bytes
from pymiopen.backends.cuda.recurrence import LayerJob, Recurrence, Room
from pymiopen.backends.cuda.schedule import ScheduleFields
from pymiopen.backends.cuda.tiling import PACKET_BYTES, Sweep, Tiling, ceil_div, packet_values
from pymiopen.backends.cuda.tools import Tools
from pymiopen.ops.rnn.problem import Network

MOST_BRIDGE_BYTES = 256 << 20  # of the workspace
_NO_BRIDGE = (0, 0, 0, *NO_DROPOUT)


def _relay_step_bytes(tiling: Tiling, sequences: int) -> int:
    return ceil_div(sequences, tiling.batch) * tiling.slots * PACKET_BYTES


def _target_row_bytes(sweep: Sweep) -> int:
    return sweep.gates_out * sweep.hidden * PACKET_BYTES // packet_values(sweep.dtype)


def most_steps(tiling: AnyTiling, sequences: int) -> float:
    """A wavefront's memory grows with the steps. Longer sequences than this must go a layer at a time."""
    if not isinstance(tiling, Tiling) or tiling.sweep.layers == 1:
        return math.inf
    step_bytes = _relay_step_bytes(tiling, sequences) + sequences * _target_row_bytes(tiling.sweep)
    return MOST_BRIDGE_BYTES // ((tiling.sweep.layers - 1) * step_bytes)


class Wavefront(Recurrence):
    """Its scratch memory holds each bridge's packed weights, and then each one's relay and target."""

    def __init__(self, tools: Tools, net: Network, tiling: Tiling, sequences: int, torch_order: bool) -> None:
        super().__init__(tools, tiling, sequences, torch_order)
        self._helpers = Helpers(tools, net)
        self._backward = tiling.sweep.backward
        self._packed_bytes = packed_layer_bytes(net)
        self._relay_step_bytes = _relay_step_bytes(tiling, sequences)
        self._target_row_bytes = _target_row_bytes(tiling.sweep)

    def _bridge_bytes(self, steps: int, rows: int) -> tuple[int, int]:
        """Of one relay, and of one target."""
        return aligned(steps * self._relay_step_bytes), aligned(rows * self._target_row_bytes)

    def scratch_bytes(self, steps: int, rows: int) -> int:
        return (self.layers - 1) * (self._packed_bytes + sum(self._bridge_bytes(steps, rows)))

    def _prepare(self, stream: int, matrices: Sequence[int], packed: int, unwritten: int, nbytes: int) -> None:
        setup = Setup(filled=unwritten, filled_packets=nbytes // PACKET_BYTES, filling=0xFFFFFFFF)
        if self._backward:
            self._helpers.prepare(stream, setup, matrices, backward=packed)
        else:
            self._helpers.prepare(stream, setup, matrices, forward=packed)

    def __call__(self, stream: int, schedule: ScheduleFields, rows: int, room: Room, jobs: Sequence[LayerJob]) -> None:
        relay_bytes, target_bytes = self._bridge_bytes(schedule.steps, rows)
        bridges = len(jobs) - 1
        first_relay = room.scratch + bridges * self._packed_bytes
        if bridges:
            matrices = [job.next_matrix for job in jobs[:-1]]
            self._prepare(stream, matrices, room.scratch, first_relay, bridges * (relay_bytes + target_bytes))

        for first_group, blocks in self._launches:
            fields: list[int] = []
            inputs = jobs[0].inputs
            for index, job in enumerate(jobs):
                mailboxes = room.mailboxes + index * self.mailbox_bytes // self.layers
                fields += *schedule, first_group, mailboxes, job.packed, inputs, *job.fields
                if index < bridges:
                    relay = first_relay + index * (relay_bytes + target_bytes)
                    inputs = relay + relay_bytes
                    fields += room.scratch + index * self._packed_bytes, relay, inputs, *job.dropout
            self._kernel(stream, (blocks, 1, len(jobs) + bridges), *fields, *_NO_BRIDGE)
