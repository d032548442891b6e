"""An estimate of how long a step takes, on our kernels and on cuDNN's.

A tiling's cost is a sum of terms. Each term counts something that a step does, and has a price in NANOSECONDS, which
benchmarks/fit_cuda_costs.py fits to timings.
"""

import math
from collections.abc import Sequence

from pymiopen.backends.cuda.bulk_tiling import AnyTiling, BulkTiling
from pymiopen.backends.cuda.registers import spare_bulk_registers
from pymiopen.backends.cuda.tiling import (
    CHUNK_PACKETS,
    PACKET_BYTES,
    SAVED,
    SCHEDULERS,
    WARP_THREADS,
    WARP_UNITS,
    Chip,
    Sweep,
    Tiling,
    ceil_div,
    packet_values,
)
from pymiopen.ops.rnn.problem import GATES

# The price of each term, on an H200. A term "in a row" counts what one thread must do one after another; the term of
# the same name without those words counts the work that competes for the hardware.
NANOSECONDS = {
    "cell": 26.8,
    "gate": 32.1,
    "cell in a multiplying warp": 220.0,
    "pass": 54.8,
    "mma": 1.1,
    "mma in a row": 1.6,
    "tf32 split": 8.4,
    "multiply-add": 2.3,
    "vector read": 3.0,
    "overflow read": 1.0,
    "overflow wait": 2.4,
    "partial sums": 2.5,
    "partial sums in a row": 10.9,
    "cluster": 64.7,
    "cluster packets": 11.5,
    "cluster chunk split": 72.1,
    "mailbox": 231.7,
    "mailbox packets": 5.1,
    "mailbox loads in a row": 21.9,
    "mailbox sector split": 157.9,
    "mailbox copy": 129.4,
    "wavefront": 247.0,
    "wavefront lag": 58.8,
    "wavefront overflow": 5.7,
    "bulk": 2558.5,
    "bulk multiplying": 0.96,
    "bulk multiplying in full": 1.66,
    "bulk copying": 0.84,
    "bulk beyond the cache": 1.0,
    "bulk parts": 215.7,
    "bulk sums": 60.3,
    "bulk cell": 8.5,
    "bulk late inputs": 3.0,
    "bulk sector split": 41.4,
    "bulk spill": 32.7,
}

_SECTOR_PACKETS = 2  # the L2 cache works in sectors of 32 bytes
_TF32_PRODUCTS = 3  # make up one fp32 product on tensor cores
_BLOCK_LOADING_RATE = 40  # the bytes of weights that a block loads in a nanosecond, when a kernel starts
_BLOCK_PACKING_RATE = 12  # the same for a bulk tiling, which also rearranges them

# The hardware's limits on a bulk tiling. A rate is what one multiprocessor gets through in a nanosecond.
_MATRIX_RATE = 7200  # multiply-adds times the bytes of a value
_NARROWEST_AT_FULL_RATE = 48  # sequences; with fewer, fetching and splitting the weights takes longer than multiplying
_VECTOR_COPY_RATE = 75  # bytes from the L2 cache, which many blocks read at once
_WEIGHT_COPY_RATE = 45  # bytes from the L2 cache
_MEMORY_RATE = 28  # bytes from beyond it
_CACHED_BYTES = 30 << 20  # about so much of the weights stays in the L2 cache

# For the choice of a wavefront. It may not depend on the steps, since a new length must not need a new kernel.
_USUAL_STEPS = 50
_WAVE_NANOSECONDS = 8000  # to launch the product and the recurrence, and to load the weights

# cuDNN's standard algorithm. A rate is what one multiprocessor gets through in a nanosecond.
_CUDNN_LAUNCH_NANOSECONDS = 5000  # for the two kernels of each step
_CUDNN_FP32_RATE = 180  # multiply-adds
_CUDNN_TF32_RATE = 900  # multiply-adds
_CUDNN_16_BIT_RATE = 2650  # multiply-adds
_CUDNN_WEIGHT_RATE = 45  # bytes
_CUDNN_GATE_RATE = 8.5  # bytes
_CUDNN_BACKWARD_FACTOR = 1.15  # a backward step's time over a forward step's


def _cell_terms(tiling: Tiling) -> dict[str, float]:
    """Adding up the product's partial sums, and running the cell on them."""
    sweep = tiling.sweep
    items = tiling.items
    warps_of_a_scheduler = ceil_div(tiling.side_by_side * tiling.units, SCHEDULERS * WARP_UNITS)
    cells = items * warps_of_a_scheduler
    sums_of_a_unit = tiling.depth_warps * sweep.gates_out
    return {
        "cell": cells,
        "gate": cells * GATES[sweep.mode],
        "cell in a multiplying warp": 0 if tiling.cell_warps else 1,
        "partial sums": sums_of_a_unit * tiling.batch * tiling.units / WARP_UNITS,
        "partial sums in a row": sums_of_a_unit * items,
    }


def _product_terms(tiling: Tiling) -> dict[str, float]:
    """Multiplying the weights by the vectors. "Overflow" is the weights that are in shared memory.

    A multiprocessor's schedulers compute side by side but have one shared memory. So arithmetic is counted for one
    scheduler, and reads for all the warps.
    """
    warps = tiling.row_warps * tiling.depth_warps
    passes = tiling.passes
    columns = passes * tiling.across  # how many times each fragment is multiplied in a step
    thread_fragments = tiling.fragments
    scheduler_fragments = ceil_div(warps, SCHEDULERS) * thread_fragments
    overflow_reads = tiling.shared_fragments * passes
    # The stream exchange brings the vectors straight to registers.
    vector_reads = 0 if tiling.exchange == "stream" else warps * tiling.warp_chunks * columns

    counts: dict[str, float] = {"pass": passes, "overflow read": warps * overflow_reads}
    if not tiling.tensor_cores:
        counts["vector read"] = vector_reads / 2  # cheaper, since many lanes read the same packet
        counts["multiply-add"] = scheduler_fragments * columns
        counts["overflow wait"] = overflow_reads
        return counts

    is_full_fp32 = tiling.sweep.is_full_fp32
    products = _TF32_PRODUCTS * columns if is_full_fp32 else columns
    counts["vector read"] = vector_reads
    counts["mma"] = scheduler_fragments * products
    counts["mma in a row"] = thread_fragments * products
    counts["tf32 split"] = scheduler_fragments * passes if is_full_fp32 else 0
    return counts


def _exchange_terms(tiling: Tiling) -> dict[str, float]:
    """Passing the vectors between blocks. A "split" is a chunk or a cache sector that two blocks write to."""
    if tiling.exchange == "block":
        return {}
    packets_of_a_lane = tiling.batch * tiling.sweep.packets / WARP_THREADS
    own_packets = tiling.units // packet_values(tiling.sweep.dtype)  # a block's part of each gate
    if tiling.exchange == "cluster":
        return {
            "cluster": 1,
            "cluster packets": packets_of_a_lane,
            "cluster chunk split": 1 if own_packets % CHUNK_PACKETS else 0,
        }
    loads = tiling.loads
    return {
        "mailbox": 1,
        "mailbox packets": packets_of_a_lane,
        "mailbox loads in a row": loads,
        "mailbox sector split": 1 if own_packets % _SECTOR_PACKETS else 0,
        "mailbox copy": ceil_div(loads, tiling.in_flight) if tiling.exchange == "grid" else 0,
    }


def _wavefront_terms(tiling: Tiling) -> dict[str, float]:
    """What a step costs more in a wavefront, with its share of the time by which each layer lags behind the last."""
    if tiling.sweep.layers == 1:
        return {}
    return {
        "wavefront": 1,
        "wavefront lag": tiling.sweep.layers - 1,
        "wavefront overflow": tiling.shared_fragments * tiling.passes,
    }


def _bulk_terms(tiling: BulkTiling, chip: Chip) -> dict[str, float]:
    """Multiplying, copying and reading memory overlap, so each counts for the nanoseconds that it adds to the last."""
    sweep = tiling.sweep
    products = 2 if sweep.is_full_fp32 else 1
    multiplying = products * tiling.block_weight_bytes * max(tiling.batch, _NARROWEST_AT_FULL_RATE) / _MATRIX_RATE
    # The ring of weights is filled between two products.
    early_bytes = min(tiling.weight_stages * tiling.weight_slice_bytes, tiling.streamed_bytes)
    copying = tiling.slices * tiling.vector_slice_bytes / _VECTOR_COPY_RATE
    copying += (tiling.streamed_bytes - early_bytes) / _WEIGHT_COPY_RATE
    uncached_bytes = sweep.directions * tiling.blocks * tiling.streamed_bytes - _CACHED_BYTES
    reading = uncached_bytes / _MEMORY_RATE / chip.multiprocessors

    values_of_a_lane = tiling.items * tiling.warpgroups * (GATES[sweep.mode] + SAVED[sweep.mode])
    if sweep.dtype == "float32":
        values_of_a_lane *= 2
    sent_rows = tiling.panel_rows - tiling.block_rows if tiling.keeps_own_sums else tiling.panel_rows
    splits_sectors = tiling.units % (_SECTOR_PACKETS * packet_values(sweep.dtype)) != 0
    return {
        "bulk": 1,
        "bulk multiplying in full" if sweep.is_full_fp32 else "bulk multiplying": multiplying,
        "bulk copying": max(copying - multiplying, 0),
        "bulk beyond the cache": max(reading - max(copying, multiplying), 0),
        "bulk parts": 1 if tiling.parts > 1 else 0,
        "bulk sums": sent_rows * tiling.batch / 256,
        "bulk cell": values_of_a_lane,
        "bulk late inputs": values_of_a_lane if tiling.loads_late else 0,
        "bulk spill": max(-spare_bulk_registers(tiling), 0),
        "bulk sector split": values_of_a_lane / 4 if splits_sectors else 0,
    }


def terms(tiling: AnyTiling, sequences: int, chip: Chip) -> dict[str, float]:
    """The counts for one step of all the sequences. If their groups cannot all run at once, they take turns."""
    groups = ceil_div(sequences, tiling.batch)
    turns = ceil_div(groups, chip.groups(tiling.sweep, tiling.exchange, tiling.blocks))
    if isinstance(tiling, BulkTiling):
        counts = _bulk_terms(tiling, chip)
    else:
        counts = _cell_terms(tiling) | _product_terms(tiling) | _exchange_terms(tiling) | _wavefront_terms(tiling)
    return {name: count * turns for name, count in counts.items()}


def step_nanoseconds(tiling: AnyTiling, sequences: int, chip: Chip) -> float:
    return sum(NANOSECONDS[name] * count for name, count in terms(tiling, sequences, chip).items())


def _cudnn_multiply_add_rate(sweep: Sweep, chip: Chip) -> float:
    if sweep.dtype != "float32":
        return _CUDNN_16_BIT_RATE
    return _CUDNN_TF32_RATE if sweep.tf32 and chip.has_fast_tf32 else _CUDNN_FP32_RATE


def stack_step_nanoseconds(tiling: AnyTiling, layers: int, sequences: int, chip: Chip) -> float:
    """One step of all the layers, with its share of the work between them."""
    sweep = tiling.sweep
    waves = ceil_div(layers, sweep.layers)
    multiply_adds = sequences * GATES[sweep.mode] * sweep.hidden**2
    projection = multiply_adds / _cudnn_multiply_add_rate(sweep, chip) / chip.multiprocessors
    return waves * (step_nanoseconds(tiling, sequences, chip) + projection + _WAVE_NANOSECONDS / _USUAL_STEPS)


def _cudnn_step_nanoseconds(sweep: Sweep, sequences: int, chip: Chip) -> float:
    """Each step launches two kernels, multiplies at near the chip's peak, and reads the weights and gates anew."""
    value_bytes = PACKET_BYTES // packet_values(sweep.dtype)
    weight_rows = sweep.directions * GATES[sweep.mode] * sweep.hidden
    multiplying = sequences * weight_rows * sweep.hidden / _cudnn_multiply_add_rate(sweep, chip)
    reading = value_bytes * weight_rows * (sweep.hidden / _CUDNN_WEIGHT_RATE + sequences / _CUDNN_GATE_RATE)
    forward = _CUDNN_LAUNCH_NANOSECONDS + (multiplying + reading) / chip.multiprocessors
    return forward * _CUDNN_BACKWARD_FACTOR if sweep.backward else forward


def _start_nanoseconds(tiling: AnyTiling) -> float:
    return tiling.block_weight_bytes / (_BLOCK_PACKING_RATE if isinstance(tiling, BulkTiling) else _BLOCK_LOADING_RATE)


def break_even_steps(tilings: Sequence[AnyTiling], sequences: int, chip: Chip, head_start: float = 0) -> float:
    """From how many steps on these tilings, one for each pass, should beat cuDNN. Infinity means never.

    What a step saves must repay loading the weights onto the chip. The products over all steps are left out, since they
    cost us no more than cuDNN. `head_start` is the nanoseconds that we save on the host.
    """
    ours = sum(step_nanoseconds(tiling, sequences, chip) / tiling.sweep.layers for tiling in tilings)
    theirs = sum(_cudnn_step_nanoseconds(tiling.sweep, sequences, chip) for tiling in tilings)
    if ours >= theirs:
        return math.inf
    return (sum(map(_start_nanoseconds, tilings)) - head_start) / (theirs - ours)
