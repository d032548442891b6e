"""The bulk tilings that fit the chip."""

from collections.abc import Iterator

from pymiopen.backends.cuda.bulk_tiling import SLICE_PACKETS, STAGE_BARRIER_BYTES, WARPGROUP_ROWS, BulkTiling
from pymiopen.backends.cuda.registers import bulk_registers_suffice
from pymiopen.backends.cuda.tiling import Chip, Sweep, ceil_div, packet_values

_BATCHES = (8, 16, 24, 32, 48, 64, 80, 96, 112, 128)  # kernels/ptx_hopper.cuh has an instruction for each
_WARPGROUPS = (2, 3)  # while one waits for its product, another must keep the tensor cores busy
_PARTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16)

# A copy takes about a microsecond, so each ring needs about this much in flight to run at full speed.
_RING_BYTES = 64 << 10
_FEWEST_STAGES = 3


def _with_rings(tiling: BulkTiling, chip: Chip) -> BulkTiling | None:
    """The tiling with its shared memory divided up: what the rings do not need holds weights."""

    def stages(slice_bytes: int) -> int:
        return min(max(ceil_div(_RING_BYTES, slice_bytes), _FEWEST_STAGES), tiling.slices)

    tiling = tiling._replace(vector_stages=stages(tiling.vector_slice_bytes))
    room = (chip.shared_bytes - tiling.shared_bytes) // (tiling.weight_slice_bytes + STAGE_BARRIER_BYTES)
    if room >= tiling.slices:
        return tiling._replace(held_slices=tiling.slices)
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


def _fitted(tiling: BulkTiling, chip: Chip) -> BulkTiling | None:
    if tiling.blocks_with_units > tiling.blocks or not chip.groups(tiling.sweep, "bulk", tiling.blocks):
        return None
    for loads_late in False, True:
        tiling = tiling._replace(loads_late=loads_late)
        if bulk_registers_suffice(tiling):
            return _with_rings(tiling, chip)
    return None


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
                    if batch <= largest and (
                        tiling := _fitted(BulkTiling(sweep, units, batch, warpgroups, parts), chip)
                    ):
                        yield tiling
