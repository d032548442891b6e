"""An estimate of how long a step takes, on our kernels and on cuDNN's.

A tiling's cost is a sum of terms. Each term counts something that a step does, and has a price in NANOSECONDS, which
benchmarks/fit_cuda_costs.py fits to timings.
"""

import math
from collections.abc import Sequence

from pymiopen.backends.cuda.tiling import (
    CHUNK_PACKETS,
    PACKET_BYTES,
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
}

_SECTOR_PACKETS = 2  # the L2 cache works in sectors of 32 bytes
_TF32_PRODUCTS = 3  # make up one fp32 product on tensor cores
_BLOCK_LOADING_RATE = 40  # the bytes of weights that a block loads in a nanosecond, when a kernel starts

# cuDNN's standard algorithm. A rate is what one multiprocessor gets through in a nanosecond.
_CUDNN_LAUNCH_NANOSECONDS = 5000  # for the two kernels of each step
_CUDNN_FP32_RATE = 180  # multiply-adds
_CUDNN_TF32_RATE = 1150  # multiply-adds; this is cuBLAS's rate on large products, not a fit to cuDNN's times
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

    is_fp32 = tiling.sweep.dtype == "float32"
    products = _TF32_PRODUCTS * columns if is_fp32 else columns
    counts["vector read"] = vector_reads
    counts["mma"] = scheduler_fragments * products
    counts["mma in a row"] = thread_fragments * products
    counts["tf32 split"] = scheduler_fragments * passes if is_fp32 else 0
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


def terms(tiling: Tiling, sequences: int, chip: Chip) -> dict[str, float]:
    """The counts for one step of all the sequences. If their groups cannot all run at once, they take turns."""
    groups = ceil_div(sequences, tiling.batch)
    turns = ceil_div(groups, chip.groups(tiling.sweep, tiling.exchange, tiling.blocks))
    counts = _cell_terms(tiling) | _product_terms(tiling) | _exchange_terms(tiling)
    return {name: count * turns for name, count in counts.items()}


def step_nanoseconds(tiling: Tiling, sequences: int, chip: Chip) -> float:
    return sum(NANOSECONDS[name] * count for name, count in terms(tiling, sequences, chip).items())


def _cudnn_multiply_add_rate(dtype: str, chip: Chip, tf32: bool) -> float:
    if dtype != "float32":
        return _CUDNN_16_BIT_RATE
    return _CUDNN_TF32_RATE if tf32 and chip.has_fast_tf32 else _CUDNN_FP32_RATE


def _cudnn_step_nanoseconds(sweep: Sweep, sequences: int, chip: Chip, tf32: bool) -> float:
    """Each step launches two kernels, multiplies at near the chip's peak, and reads the weights and gates anew."""
    value_bytes = PACKET_BYTES // packet_values(sweep.dtype)
    weight_rows = sweep.directions * GATES[sweep.mode] * sweep.hidden
    multiplying = sequences * weight_rows * sweep.hidden / _cudnn_multiply_add_rate(sweep.dtype, chip, tf32)
    reading = value_bytes * weight_rows * (sweep.hidden / _CUDNN_WEIGHT_RATE + sequences / _CUDNN_GATE_RATE)
    forward = _CUDNN_LAUNCH_NANOSECONDS + (multiplying + reading) / chip.multiprocessors
    return forward * _CUDNN_BACKWARD_FACTOR if sweep.backward else forward


def break_even_steps(tilings: Sequence[Tiling], sequences: int, chip: Chip, tf32: bool = False) -> float:
    """From how many steps on these tilings, one for each pass, should beat cuDNN. Infinity means never.

    Our kernels mainly save the time between steps, and that saving must repay loading the weights onto the chip. There
    is no saving when one step is enough work to fill the chip. With `tf32`, cuDNN's steps multiply in TF32, while ours
    keep full precision. The products over all steps cost the same on both sides, so they are left out.
    """
    ours = sum(step_nanoseconds(tiling, sequences, chip) for tiling in tilings)
    theirs = sum(_cudnn_step_nanoseconds(tiling.sweep, sequences, chip, tf32) for tiling in tilings)
    if ours >= theirs:
        return math.inf
    block_weight_bytes = sum(PACKET_BYTES * tiling.fragments * tiling.product_threads for tiling in tilings)
    return block_weight_bytes / _BLOCK_LOADING_RATE / (theirs - ours)
