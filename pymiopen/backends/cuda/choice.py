"""The rule that picks a tiling: list those that fit the chip, and take the one whose steps cost least."""

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache

from pymiopen.backends.cuda.cost import step_nanoseconds
from pymiopen.backends.cuda.tiling import SAVED, Chip, Sweep, Tiling, biases, ceil_div, packet_values
from pymiopen.ops.rnn.problem import GATES

_BATCHES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)  # few, so that similar batch sizes share a kernel
_WARPS = [(rows, warps // rows) for warps in (1, 2, 4, 8, 12, 16) for rows in range(1, warps + 1) if warps % rows == 0]
_FAST_TF32 = (80, 90, 100, 103)  # on the other chips three TF32 products cost more than one of multiply-adds
_REGISTER_BYTES = 256 << 10  # of a multiprocessor


def _registers(tiling: Tiling) -> tuple[int, int]:
    """What a thread needs for the product, besides its weights, and for the cell.

    It counts the kernels' arrays, with allowances for addresses that were set by the compiler's reports of spills.
    """
    sweep, is_wide = tiling.sweep, tiling.sweep.dtype == "float32"
    pair = 2 if is_wide or sweep.hidden % 2 else 1
    inputs = (SAVED[sweep.mode] - 1) * pair + 2 if sweep.backward else GATES[sweep.mode] * pair
    item = inputs * (2 if tiling.cell_warps else 1) + 4 + 2 * (sweep.mode == "lstm")
    lasting = 24 + tiling.items * item + 2 * biases(sweep.mode)
    cell = 20 + lasting + 2 * tiling.items * SAVED[sweep.mode]
    sums = tiling.across * tiling.warp_tiles
    product = sums * (2 if not tiling.tensor_cores else 8 if is_wide or sums <= 2 else 4) + 8 + 12 * is_wide
    product += 4 * (min(2 * tiling.in_flight, tiling.loads) if tiling.exchange == "stream" else tiling.across)
    product = (36 if tiling.exchange == "stream" else 24) + max(product, 5 * tiling.in_flight)
    if tiling.exchange == "grid" and tiling.loads > tiling.in_flight and tiling.slots > sweep.packets * tiling.batch:
        product += 3 * tiling.in_flight  # each trip works out anew which of its slots are used
    return (product, cell) if tiling.cell_warps else (max(product + lasting, cell), cell)


def _fitted(tiling: Tiling, chip: Chip) -> Tiling | None:
    """With the weights that the registers cannot hold moved to shared memory, if they fit there."""
    registers = min(255, 512 // ceil_div(tiling.threads, 128) // 8 * 8)
    product, cell = _registers(tiling)
    room = (registers - product) // 4
    tiling = tiling._replace(shared_fragments=max(0, tiling.fragments - room))
    return tiling if room >= 2 and cell <= registers and tiling.shared_bytes <= chip.shared_bytes else None


def _in_flight(tiling: Tiling) -> int:
    """As many as the registers can spare, in equal trips. A stream has two trips under way."""
    if not tiling.has_mailboxes:
        return 1
    if tiling.exchange == "grid":
        return ceil_div(tiling.loads, ceil_div(tiling.loads, 8))
    in_one_trip = tiling.loads <= 8 and tiling.sweep.dtype != "float32"
    trips = ceil_div(tiling.loads, 8 if in_one_trip or tiling.product_threads <= 128 else 4)
    return ceil_div(tiling.warp_chunks, trips) * tiling.across


def _within_block(sweep: Sweep, exchange: str, units: int, batch: int, chip: Chip) -> Iterator[Tiling]:
    tensor_cores = sweep.dtype != "float32" or (batch > 3 and chip.architecture in _FAST_TF32)
    if exchange == "stream" and not (tensor_cores and batch >= 4):
        return
    tiles, chunks = ceil_div(sweep.gates_out * units, 16), ceil_div(sweep.packets, 4)
    for (row_warps, depth_warps), cell_warps in itertools.product(_WARPS, (0, min(ceil_div(units * batch, 64), 4))):
        threads, warp_tiles = 32 * row_warps * depth_warps, ceil_div(tiles, row_warps)
        has_idle_warps = (row_warps - 1) * warp_tiles >= tiles or depth_warps > chunks
        if has_idle_warps or warp_tiles > 8 or (exchange == "stream" and row_warps > 1):
            continue
        if units > 2 * (32 * cell_warps or threads) or threads + 32 * cell_warps > 512:
            continue
        if tensor_cores:
            across = 2 if ceil_div(batch, 8) % 2 == 0 and warp_tiles <= (3 if sweep.dtype == "float32" else 4) else 1
        else:
            across = next(count for count in (4, 3, 2, 1) if batch % count == 0)
        tiling = Tiling(sweep, exchange, units, batch, row_warps, depth_warps, cell_warps, tensor_cores, across)
        if tiling.items <= 4 and (fitted := _fitted(tiling._replace(in_flight=_in_flight(tiling)), chip)):
            yield fitted


def candidates(sweep: Sweep, sequences: int, chip: Chip, exchanges: Sequence[str]) -> Iterator[Tiling]:
    step = packet_values(sweep.dtype)
    sizes = {ceil_div(sweep.hidden, blocks * step) * step for blocks in range(1, chip.multiprocessors + 1)}
    for units in sorted(sizes):
        if 16 * sweep.gates_out * units * sweep.packets > _REGISTER_BYTES + chip.shared_bytes:
            break
        for exchange in exchanges:
            groups = chip.groups(sweep, exchange, ceil_div(sweep.hidden, units))
            if not groups:
                continue
            # The smallest batch that serves all sequences at once; if that is too large, in as few turns as may be.
            needed, found = min(ceil_div(sequences, groups), _BATCHES[-1]), 0
            needed = max(needed, 4) if exchange == "stream" else needed
            for batch in reversed(_BATCHES[: 1 + sum(batch < needed for batch in _BATCHES)]):
                tilings = list(_within_block(sweep, exchange, units, batch, chip))
                yield from tilings
                found += bool(tilings)
                if found == (1 if needed <= 8 else 3):
                    break


@lru_cache(1024)
def choose(sweep: Sweep, sequences: int, chip: Chip, exchanges: tuple[str, ...]) -> Tiling | None:
    """The best tiling with one of those exchanges, or None if the weights do not fit on the chip."""
    return min(
        candidates(sweep, sequences, chip, exchanges),
        key=lambda tiling: step_nanoseconds(tiling, sequences, chip),
        default=None,
    )
