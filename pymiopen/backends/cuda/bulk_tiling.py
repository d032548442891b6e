"""How a layer's recurrence is spread over a GPU when each step is a large product on Hopper's matrix instructions.

kernels/tiling_bulk.cuh and kernels/matrix.cuh explain the terms: panel, part, slice and warpgroup. The kernels work out
the same sizes as this file, so the two must change together.
"""

from typing import NamedTuple

from pymiopen.backends.cuda.tiling import BOXES, FLOAT_BYTES, PACKET_BYTES, Sweep, Tiling, ceil_div

WARPGROUP_THREADS = 128
WARPGROUP_ROWS = 64
SLICE_PACKETS = 8
SLICE_BYTES = SLICE_PACKETS * PACKET_BYTES  # of one row or vector
STAGE_BARRIER_BYTES = 16  # for each place in a ring

_SLICE_ALIGNMENT = 1024
_SUM_PADDING = 4  # floats after each sequence's sums, to avoid bank conflicts in shared memory
_COUNTER_BYTES = 128


class BulkTiling(NamedTuple):
    """All that a recurrence kernel with the bulk exchange is compiled for."""

    sweep: Sweep
    units: int  # the hidden units that a block runs the cell for
    batch: int  # the sequences that a group serves
    warpgroups: int  # that multiply
    parts: int  # so many blocks divide the depth of each panel
    loads_late: bool = False  # whether the cell's inputs are loaded only after the product, for lack of registers
    vector_stages: int = 0  # the places in each ring, of one slice each
    weight_stages: int = 0
    held_slices: int = 0  # of the weights, which stay in shared memory
    register_slices: int = 0  # and which stay in registers

    @property
    def exchange(self) -> str:
        return "bulk"

    @property
    def needs_all_blocks_running(self) -> bool:
        return True

    @property
    def cell_threads(self) -> int:
        return self.warpgroups * WARPGROUP_THREADS

    @property
    def threads(self) -> int:
        return self.cell_threads + WARPGROUP_THREADS

    @property
    def panel_rows(self) -> int:
        return self.warpgroups * WARPGROUP_ROWS

    @property
    def blocks_with_units(self) -> int:
        return ceil_div(self.sweep.hidden, self.units)

    @property
    def block_rows(self) -> int:
        """The room for the rows whose sums one block's cells need."""
        return self.panel_rows if self.parts == 1 else self.sweep.gates_out * self.units

    @property
    def panels(self) -> int:
        return ceil_div(self.blocks_with_units * self.block_rows, self.panel_rows)

    @property
    def keeps_own_sums(self) -> bool:
        """Whether those rows lie in the block's own panel, so that its part of their sums stays in shared memory."""
        return self.parts * self.block_rows == self.panel_rows

    @property
    def blocks(self) -> int:
        """The blocks in a group."""
        return self.panels * self.parts

    @property
    def slices(self) -> int:
        """That a block multiplies in each step."""
        return ceil_div(self.sweep.packets, SLICE_PACKETS * self.parts)

    @property
    def side_by_side(self) -> int:
        """As in `Tiling`."""
        return min(2 * self.cell_threads // self.units, self.batch)

    @property
    def items(self) -> int:
        """As in `Tiling`."""
        return ceil_div(self.batch, self.side_by_side)

    @property
    def weight_slice_bytes(self) -> int:
        return self.panel_rows * SLICE_BYTES

    @property
    def vector_slice_bytes(self) -> int:
        """In full fp32, each value comes with its correction."""
        return self.batch * SLICE_BYTES * (2 if self.sweep.is_full_fp32 else 1)

    @property
    def block_weight_bytes(self) -> int:
        return self.slices * self.weight_slice_bytes

    @property
    def streamed_bytes(self) -> int:
        """The weights that a block copies in each step."""
        return (self.slices - self.register_slices - self.held_slices) * self.weight_slice_bytes

    @property
    def shared_sum_bytes(self) -> int:
        return FLOAT_BYTES * self.batch * (self.block_rows + _SUM_PADDING) if self.keeps_own_sums else 0

    @property
    def shared_bytes(self) -> int:
        sums = ceil_div(self.shared_sum_bytes, _SLICE_ALIGNMENT) * _SLICE_ALIGNMENT
        vectors = max(self.vector_stages * self.vector_slice_bytes, sums)
        weights = (self.weight_stages + self.held_slices) * self.weight_slice_bytes
        barriers = STAGE_BARRIER_BYTES * (self.vector_stages + self.weight_stages + 1)  # publishing takes a pair too
        return vectors + weights + barriers

    @property
    def mailbox_bytes(self) -> int:
        """Of one group and direction."""
        return BOXES * self.parts * self.slices * self.vector_slice_bytes

    def counter_bytes(self, groups: int) -> int:
        return groups * self.sweep.directions * _COUNTER_BYTES

    def scratch_bytes(self, groups: int) -> int:
        """For the streamed weights, and for any sums in global memory."""
        sums = groups * FLOAT_BYTES * self.batch * self.panel_rows if self.parts > 1 else 0
        return self.sweep.directions * self.blocks * (self.streamed_bytes + sums)

    @property
    def macros(self) -> dict[str, object]:
        """The definitions that forward.cu and backward.cu are compiled with."""
        return self.sweep.macros | {
            "BULK": 1,
            "UNITS": self.units,
            "BATCH": self.batch,
            "COLUMNS": self.batch,
            "WARPGROUPS": self.warpgroups,
            "PARTS": self.parts,
            "LOADS_LATE": int(self.loads_late),
            "VECTOR_STAGES": self.vector_stages,
            "WEIGHT_STAGES": self.weight_stages,
            "HELD_SLICES": self.held_slices,
            "REGISTER_SLICES": self.register_slices,
        }

    def __str__(self) -> str:
        """For a plan's `engine`."""
        return f"bulk of {self.blocks}"


AnyTiling = Tiling | BulkTiling
