"""The bulk tilings that fit the chip."""

from collections.abc import Iterator

from pymiopen.backends.cuda.bulk_tiling import SLICE_PACKETS, STAGE_BARRIER_BYTES, WARPGROUP_ROWS, BulkTiling
from pymiopen.backends.cuda.registers import SLICE_REGISTERS, spare_bulk_registers
from pymiopen.backends.cuda.tiling import Chip, Sweep, ceil_div, packet_values

_BATCHES = (8, 16, 24, 32, 48, 64, 80, 96, 112, 128)  # kernels/ptx_hopper.cuh has an instruction for each
_WARPGROUPS = (2, 3)  # while one waits for its product, another must keep the tensor cores busy
_PARTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16)

# A copy takes about a microsecond, so each ring needs about this much in flight to run at full speed.
_RING_BYTES = 64 << 10
_FEWEST_STAGES = 3
_MOST_STAGES = 32

_MOST_ITEMS = 12  # with more, the compiler spills far more registers than they account for

_WIDEST_FOR_REGISTERS = 64  # sequences; with more, the copies keep up with the product anyway

# By the number of warpgroups: the registers that may spill before a smaller tiling is always faster.
_BEARABLE_SPILL = {2: 80, 3: 20}


def _can_use_registers(tiling: BulkTiling) -> bool:
    """Whether some of the weights should stay in registers. They get there by way of the vectors' ring."""
    ring_has_room = tiling.vector_stages * tiling.vector_slice_bytes >= tiling.weight_slice_bytes
    return ring_has_room and tiling.batch <= _WIDEST_FOR_REGISTERS and not tiling.sweep.is_full_fp32


def _with_rings(tiling: BulkTiling, chip: Chip) -> BulkTiling | None:
    """The tiling with a place for its weights: in the shared memory that the rings leave, and in spare registers."""

    def stages(slice_bytes: int) -> int:
        return min(max(ceil_div(_RING_BYTES, slice_bytes), _FEWEST_STAGES), _MOST_STAGES, tiling.slices)

    tiling = tiling._replace(vector_stages=stages(tiling.vector_slice_bytes))
    room = (chip.shared_bytes - tiling.shared_bytes) // (tiling.weight_slice_bytes + STAGE_BARRIER_BYTES)
    if room >= tiling.slices:
        return tiling._replace(held_slices=tiling.slices)
    if _can_use_registers(tiling):
        spare_slices = max(spare_bulk_registers(tiling), 0) // SLICE_REGISTERS
        tiling = tiling._replace(register_slices=min(spare_slices, tiling.slices - room))
        if tiling.register_slices + room == tiling.slices:
            return tiling._replace(held_slices=room)
    if room < _FEWEST_STAGES:
        return None
    weight_stages = min(stages(tiling.weight_slice_bytes), room)
    return tiling._replace(weight_stages=weight_stages, held_slices=room - weight_stages)


def _unit_counts(sweep: Sweep, warpgroups: int, parts: int) -> set[int]:
    """The values of `BulkTiling.units` that use the panels fully: in pairs, and in whole packets."""
    panel_rows = warpgroups * WARPGROUP_ROWS
    steps = 2, packet_values(sweep.dtype)
    if parts == 1:
        most = panel_rows // sweep.gates_out
        return {min(most // step, ceil_div(sweep.hidden, step)) * step for step in steps}
    blocks = parts * ceil_div(sweep.gates_out * sweep.hidden, panel_rows)
    return {ceil_div(sweep.hidden, blocks * step) * step for step in steps}


def _fitted(tiling: BulkTiling, chip: Chip) -> Iterator[BulkTiling]:
    """Its inputs are loaded late if they do not fit in the registers, or if that leaves more of them to the weights."""
    if tiling.blocks_with_units > tiling.blocks or not chip.groups(tiling.sweep, "bulk", tiling.blocks):
        return
    if tiling.items > _MOST_ITEMS:
        return
    early = _with_rings(tiling, chip) if spare_bulk_registers(tiling) >= 0 else None
    if early:
        yield early
    tiling = tiling._replace(loads_late=True)
    late = _with_rings(tiling, chip) if spare_bulk_registers(tiling) >= -_BEARABLE_SPILL[tiling.warpgroups] else None
    if late and (not early or late.register_slices > early.register_slices):
        yield late


def bulk_candidates(sweep: Sweep, sequences: int, chip: Chip) -> Iterator[BulkTiling]:
    if not chip.has_matrix_instructions or sweep.layers > 1:
        return
    largest = min(batch for batch in _BATCHES if batch >= min(sequences, max(_BATCHES)))
    for warpgroups in _WARPGROUPS:
        for parts in _PARTS:
            if parts > ceil_div(sweep.packets, SLICE_PACKETS):
                break
            for units in sorted(_unit_counts(sweep, warpgroups, parts)):
                for batch in _BATCHES:
                    if batch <= largest:
                        yield from _fitted(BulkTiling(sweep, units, batch, warpgroups, parts), chip)
