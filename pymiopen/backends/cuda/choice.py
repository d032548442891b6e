"""The rule that picks a tiling: list those that fit the chip, and take the one whose steps cost least."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from pymiopen.backends.cuda.bulk_choice import bulk_candidates
from pymiopen.backends.cuda.bulk_tiling import AnyTiling
from pymiopen.backends.cuda.cost import stack_step_nanoseconds, step_nanoseconds
from pymiopen.backends.cuda.registers import MULTIPROCESSOR_REGISTER_BYTES, room_for_fragments
from pymiopen.backends.cuda.tiling import (
    CHUNK_PACKETS,
    PACKET_BYTES,
    TILE_ROWS,
    TILE_SEQUENCES,
    WARP_UNITS,
    Chip,
    Sweep,
    Tiling,
    ceil_div,
    packet_values,
)

# The numbers of sequences that a group may serve. They are few, so that similar batch sizes share a kernel.
_BATCHES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_SMALL_BATCH = 8  # up to this size, only the largest batch that fits is tried
_LARGE_BATCHES_TRIED = 3  # above it, so many of the largest that fit
_SMALLEST_TENSOR_CORE_BATCH = 4  # for fp32, and for the stream exchange

_PRODUCT_WARPS = (1, 2, 4, 8, 12, 16)
# Every way to arrange those warps, as (row_warps, depth_warps).
_ARRANGEMENTS = [(rows, warps // rows) for warps in _PRODUCT_WARPS for rows in range(1, warps + 1) if warps % rows == 0]

_MOST_WARPS = 16  # in a block
_MOST_CELL_WARPS = 4
_MOST_WARP_TILES = 8
_MOST_ITEMS = 4
_FEWEST_REGISTER_FRAGMENTS = 2
_MOST_RELAY_LOADS = 8
MOST_WAVE_LAYERS = 8  # as in kernels/wavefront.cuh
_HOPELESS = 1.5  # times the best time. If a wavefront is so slow, one of more layers is not tried.

# The packets that a thread requests from a mailbox in one trip.
_LONG_TRIP = 8
_SHORT_TRIP = 4
_SMALL_BLOCK_THREADS = 128  # with no more threads than this, each has the registers for long trips


def _uses_tensor_cores(sweep: Sweep, batch: int, chip: Chip) -> bool:
    if sweep.dtype != "float32":
        return True
    # For a few sequences, plain multiply-adds are as fast.
    return batch >= _SMALLEST_TENSOR_CORE_BATCH and chip.has_fast_tf32


def _across(sweep: Sweep, batch: int, warp_tiles: int, tensor_cores: bool) -> int:
    """`Tiling.across`: the most that divides the batch evenly, and whose sums leave registers for the weights."""
    if not tensor_cores:
        return next(count for count in (4, 3, 2, 1) if batch % count == 0)
    most_tiles_for_two = 3 if sweep.dtype == "float32" else 4
    if ceil_div(batch, TILE_SEQUENCES) % 2 == 0 and warp_tiles <= most_tiles_for_two:
        return 2
    return 1


def _in_flight(tiling: Tiling) -> int:
    """`Tiling.in_flight`: as many packets as the registers can spare, so that all trips to the mailbox are equal."""
    loads = tiling.loads
    if tiling.exchange == "grid":
        trips = ceil_div(loads, _LONG_TRIP)
        return ceil_div(loads, trips)
    # The stream exchange holds two trips at once, so it usually has room only for short ones.
    needs_one_trip = loads <= _LONG_TRIP and tiling.sweep.dtype != "float32"
    if needs_one_trip or tiling.product_threads <= _SMALL_BLOCK_THREADS:
        trips = ceil_div(loads, _LONG_TRIP)
    else:
        trips = ceil_div(loads, _SHORT_TRIP)
    return ceil_div(tiling.warp_chunks, trips) * tiling.across


def _fitted(tiling: Tiling, chip: Chip) -> Tiling | None:
    """The tiling with `in_flight` and `shared_fragments` filled in, or None if its block does not fit on the chip."""
    if tiling.items > _MOST_ITEMS or tiling.relay_loads > _MOST_RELAY_LOADS:
        return None
    if tiling.has_mailboxes:
        tiling = tiling._replace(in_flight=_in_flight(tiling))
    room = room_for_fragments(tiling)
    if room < _FEWEST_REGISTER_FRAGMENTS:
        return None
    overflow = tiling.fragments - room
    if overflow > 0:
        tiling = tiling._replace(shared_fragments=overflow)
    return tiling if tiling.shared_bytes <= chip.shared_bytes else None


def _block_tilings(sweep: Sweep, exchange: str, units: int, batch: int, chip: Chip) -> Iterator[Tiling]:
    """The ways to divide one block's work among its warps."""
    tensor_cores = _uses_tensor_cores(sweep, batch, chip)
    if exchange == "stream" and (not tensor_cores or batch < _SMALLEST_TENSOR_CORE_BATCH):
        return
    tiles = ceil_div(sweep.gates_out * units, TILE_ROWS)
    chunks = ceil_div(sweep.packets, CHUNK_PACKETS)
    separate_cell_warps = min(ceil_div(units * batch, WARP_UNITS), _MOST_CELL_WARPS)

    for row_warps, depth_warps in _ARRANGEMENTS:
        if exchange == "stream" and row_warps > 1:
            continue  # each row warp would read the same packets from global memory again
        warp_tiles = ceil_div(tiles, row_warps)
        has_idle_warps = (row_warps - 1) * warp_tiles >= tiles or depth_warps > chunks
        if has_idle_warps or warp_tiles > _MOST_WARP_TILES:
            continue
        product_warps = row_warps * depth_warps
        across = _across(sweep, batch, warp_tiles, tensor_cores)

        for cell_warps in 0, separate_cell_warps:
            warps_in_cell = cell_warps or product_warps
            if units > WARP_UNITS * warps_in_cell or product_warps + cell_warps > _MOST_WARPS:
                continue
            tiling = Tiling(sweep, exchange, units, batch, row_warps, depth_warps, cell_warps, tensor_cores, across)
            if fitted := _fitted(tiling, chip):
                yield fitted


def _group_tilings(sweep: Sweep, exchange: str, units: int, sequences: int, chip: Chip) -> Iterator[Tiling]:
    """The tilings with this exchange and block size, for the few batches worth trying.

    The first batch tried is the smallest that serves all sequences at once. With a smaller one, the groups take turns
    on the chip.
    """
    groups = chip.groups(sweep, exchange, blocks=ceil_div(sweep.hidden, units))
    if not groups:
        return
    needed = min(ceil_div(sequences, groups), max(_BATCHES))
    if exchange == "stream":
        needed = max(needed, _SMALLEST_TENSOR_CORE_BATCH)
    largest = min(batch for batch in _BATCHES if batch >= needed)
    batches_left = 1 if needed <= _SMALL_BATCH else _LARGE_BATCHES_TRIED
    for batch in reversed(_BATCHES):
        if batch > largest:
            continue
        tilings = list(_block_tilings(sweep, exchange, units, batch, chip))
        if tilings:
            yield from tilings
            batches_left -= 1
            if not batches_left:
                return


def _block_sizes(sweep: Sweep, chip: Chip) -> list[int]:
    """The values of `Tiling.units` that split the layer evenly, in whole packets, and whose weights might fit."""
    values = packet_values(sweep.dtype)
    sizes = {ceil_div(sweep.hidden, blocks * values) * values for blocks in range(1, chip.multiprocessors + 1)}
    unit_bytes = sweep.gates_out * sweep.packets * PACKET_BYTES
    block_bytes = MULTIPROCESSOR_REGISTER_BYTES + chip.shared_bytes
    return sorted(units for units in sizes if units * unit_bytes <= block_bytes)


def candidates(sweep: Sweep, sequences: int, chip: Chip, exchanges: Sequence[str]) -> Iterator[AnyTiling]:
    """The tilings worth pricing. Each fits on the chip, and has one of those exchanges."""
    block_sizes = _block_sizes(sweep, chip)
    for exchange in exchanges:
        if exchange == "bulk":
            yield from bulk_candidates(sweep, sequences, chip)
        elif exchange != "stream" or sweep.layers == 1:  # a projector needs room for its vectors in shared memory
            for units in block_sizes:
                yield from _group_tilings(sweep, exchange, units, sequences, chip)


@lru_cache(1024)
def choose(sweep: Sweep, sequences: int, chip: Chip, exchanges: tuple[str, ...]) -> AnyTiling | None:
    """The best tiling with one of those exchanges, or None if none fits on the chip."""
    return min(
        candidates(sweep, sequences, chip, exchanges),
        key=lambda tiling: step_nanoseconds(tiling, sequences, chip),
        default=None,
    )


def _wave_sizes(sweep: Sweep, layers: int) -> list[int]:
    """The numbers of layers for a wavefront that divide a stack most evenly."""
    if sweep.directions == 2:
        return []  # a layer's first step needs the last step of the layer before
    most = min(layers, MOST_WAVE_LAYERS)
    return sorted({ceil_div(layers, ceil_div(layers, size)) for size in range(2, most + 1)})


def _rounded_up(sequences: int) -> int:
    """To 1, 2, 3, 4, 6, 8, 12 and so on, so that similar batch sizes share a wavefront's tiling."""
    power: int = 2 ** (sequences - 1).bit_length()
    three_quarters = 3 * power // 4
    return three_quarters if sequences <= three_quarters else power


def choose_for_stack(
    sweep: Sweep, layers: int, sequences: int, chip: Chip, exchanges: tuple[str, ...]
) -> AnyTiling | None:
    """As `choose`, for a stack of that many layers. The tiling's `sweep.layers` says how many of them run at once."""
    best = choose(sweep, sequences, chip, exchanges)
    if best is None:
        return None
    best_time = stack_step_nanoseconds(best, layers, sequences, chip)
    for size in _wave_sizes(sweep, layers):
        tiling = choose(sweep._replace(layers=size), _rounded_up(sequences), chip, exchanges)
        if tiling is None:
            break
        time = stack_step_nanoseconds(tiling, layers, sequences, chip)
        if time < best_time:
            best = tiling
            best_time = time
        elif time > _HOPELESS * best_time:
            break
    return best
