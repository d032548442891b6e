"""The rule that picks a tiling: list those that fit the chip, and take the one whose steps cost least."""

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache

from pymiopen.backends.cuda.tiling import SAVED, Chip, Sweep, Tiling, biases, ceil_div, packet_values
from pymiopen.problem import GATES

_BATCHES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)  # few, so that similar batch sizes share a kernel
_WARPS = [(rows, warps // rows) for warps in (1, 2, 4, 8, 12, 16) for rows in range(1, warps + 1) if warps % rows == 0]
_FAST_TF32 = (80, 90, 100, 103)  # on the other chips three TF32 products cost more than one of multiply-adds
_REGISTER_BYTES = 256 << 10  # of a multiprocessor


def groups_at_once(tiling: Tiling, chip: Chip) -> int:
    """How many groups of each direction run side by side."""
    return _resident(tiling.exchange, tiling.blocks, chip) // tiling.sweep.directions


def _resident(exchange: str, blocks: int, chip: Chip) -> int:
    if exchange == "cluster":
        return chip.clusters[blocks - 1] if 1 < blocks <= len(chip.clusters) else 0
    return 0 if exchange == "block" and blocks > 1 else chip.multiprocessors // blocks


def _registers(tiling: Tiling) -> tuple[int, int]:
    """What a thread needs for the product, besides its weights, and for the cell."""
    sweep, is_wide = tiling.sweep, tiling.sweep.dtype == "float32"
    pair = 2 if is_wide or sweep.hidden % 2 else 1
    inputs = (SAVED[sweep.mode] - 1) * pair + 2 if sweep.backward else GATES[sweep.mode] * pair
    lasting = 24 + tiling.items * (inputs * (2 if tiling.cell_warps else 1) + 4 + 2 * (sweep.mode == "lstm")) + 2 * biases(sweep.mode)
    cell = 20 + lasting + 2 * tiling.items * SAVED[sweep.mode]
    sums = tiling.across * tiling.warp_tiles
    product = sums * (2 if not tiling.tensor_cores else 8 if is_wide or sums <= 2 else 4) + 8 + 12 * is_wide
    product += 4 * (min(2 * tiling.in_flight, tiling.loads) if tiling.exchange == "stream" else tiling.across)
    product = (36 if tiling.exchange == "stream" else 24) + max(product, 5 * tiling.in_flight)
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
            groups = _resident(exchange, ceil_div(sweep.hidden, units), chip) // sweep.directions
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


def features(t: Tiling, sequences: int, chip: Chip) -> dict[str, float]:
    sweep, warps = t.sweep, t.product_threads // 32
    wide = sweep.dtype == "float32"
    per = ceil_div(warps, 4)
    passes = ceil_div(t.batch, t.across * (8 if t.tensor_cores else 1))
    cols = passes * t.across
    groups = ceil_div(sequences, t.batch)
    at_once = groups_at_once(t, chip)
    active = min(groups, at_once) * sweep.directions * t.blocks
    cell_warps = ceil_div(t.side_by_side * t.units, 64)
    vector = t.batch * sweep.packets
    f = {t.exchange: 1.0}
    if t.tensor_cores:
        f["tf32" if wide else "mma"] = per * t.fragments * cols
        f["split"] = per * t.fragments * passes * wide
        f["chain"] = t.warp_chunks * passes
    else:
        f["fma"] = per * t.fragments * cols
        f["shuffle"] = per * t.warp_tiles * cols
        f["chain_fma"] = t.warp_chunks * passes
    f["passes"] = passes
    f["reads" if t.tensor_cores else "reads_fma"] = warps * t.warp_chunks * cols * (t.exchange != "stream")
    f["overflow"] = warps * t.shared_fragments * passes
    f["sums"] = t.depth_warps * t.batch * sweep.gates_out * t.units / 64
    f["sum_chain"] = t.depth_warps * sweep.gates_out * t.items
    f["warps"] = warps
    f["items"] = t.items * GATES[sweep.mode]
    f["cell"] = t.items * ceil_div(cell_warps, 4) * GATES[sweep.mode]
    if t.exchange == "cluster":
        f["sends"] = t.items * sweep.gates_in * ceil_div(t.blocks, packet_values(sweep.dtype) // 2)
        f["sent"] = vector / 32
        f["big_cluster"] = t.blocks
    elif t.has_mailboxes:
        trips = (
            ceil_div(t.slots, t.in_flight * t.product_threads)
            if t.exchange == "grid"
            else passes * ceil_div(t.warp_chunks * t.across, t.in_flight)
        )
        f["trips_" + t.exchange] = trips
        f["polled_" + t.exchange] = vector / 32
        f["traffic"] = vector / 32 * active / chip.multiprocessors
        f["writers"] = t.blocks
    f["post"] = t.items * GATES[sweep.mode] * (not t.cell_warps)
    f["joint"] = not t.cell_warps
    f["load"] = t.fragments * warps / 50
    waves = ceil_div(groups, at_once)
    return {name: value * waves for name, value in f.items()}


WEIGHTS = {'big_cluster': 1.8, 'block': 0.0, 'cell': 89.3, 'chain': 23.5, 'chain_fma': 0.0, 'cluster': 29.0, 'fma': 2.2, 'grid': 478.8, 'items': 46.0, 'joint': 6.2, 'load': 11.8, 'mma': 2.4, 'overflow': 2.2, 'passes': 0.0, 'polled_grid': 14.5, 'polled_stream': 3.6, 'post': 33.9, 'reads': 0.1, 'reads_fma': 1.9, 'sends': 10.4, 'sent': 52.6, 'shuffle': 7.4, 'split': 8.5, 'stream': 375.8, 'sum_chain': 0.0, 'sums': 2.0, 'tf32': 15.1, 'traffic': 5.0, 'trips_grid': 224.2, 'trips_stream': 293.1, 'warps': 7.3, 'writers': 1.9}


def step_cycles(tiling: Tiling, sequences: int, chip: Chip) -> float:
    return sum(WEIGHTS[name] * value for name, value in features(tiling, sequences, chip).items())


@lru_cache(1024)
def choose(sweep: Sweep, sequences: int, chip: Chip, exchanges: tuple[str, ...]) -> Tiling | None:
    """The best tiling with one of those exchanges, or None if the weights do not fit on the chip."""
    return min(
        candidates(sweep, sequences, chip, exchanges),
        key=lambda tiling: step_cycles(tiling, sequences, chip),
        default=None,
    )
