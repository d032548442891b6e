"""How long a step takes. The terms count what a tiling does; scripts/fit-cuda-costs prices them from timings."""

import math
from collections.abc import Sequence

from pymiopen.backends.cuda.tiling import Chip, Sweep, Tiling, ceil_div, packet_values
from pymiopen.ops.rnn.problem import GATES

# For one of each term, on an H200.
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
_LOADED_BYTES_A_NANOSECOND = 40  # by each block


def _cell_terms(tiling: Tiling) -> dict[str, float]:
    sweep, turns = tiling.sweep, tiling.items * ceil_div(tiling.side_by_side * tiling.units, 256)
    return {
        "cell": turns,
        "gate": turns * GATES[sweep.mode],
        "cell in a multiplying warp": not tiling.cell_warps,
        "partial sums": tiling.depth_warps * tiling.batch * sweep.gates_out * tiling.units / 64,
        "partial sums in a row": tiling.depth_warps * sweep.gates_out * tiling.items,
    }


def _product_terms(tiling: Tiling) -> dict[str, float]:
    """A multiprocessor's four schedulers work side by side, but share its shared memory."""
    warps, columns = tiling.product_threads // 32, tiling.passes * tiling.across
    fragments = ceil_div(warps, 4) * tiling.fragments  # of a scheduler
    reads = warps * tiling.warp_chunks * columns * (tiling.exchange != "stream")
    terms: dict[str, float] = {
        "pass": tiling.passes,
        "overflow read": warps * tiling.shared_fragments * tiling.passes,
        "vector read": reads if tiling.tensor_cores else reads / 2,
    }
    if not tiling.tensor_cores:
        return terms | {"multiply-add": fragments * columns, "overflow wait": tiling.shared_fragments * tiling.passes}
    is_wide = tiling.sweep.dtype == "float32"
    products = columns * (3 if is_wide else 1)
    return terms | {
        "mma": fragments * products,
        "mma in a row": tiling.fragments * products,
        "tf32 split": fragments * tiling.passes * is_wide,
    }


def _exchange_terms(tiling: Tiling) -> dict[str, float]:
    """A block's part costs more if it ends within a chunk, or within one of the cache's 32-byte sectors."""
    packets, own = tiling.batch * tiling.sweep.packets / 32, tiling.units // packet_values(tiling.sweep.dtype)
    if tiling.exchange == "cluster":
        return {"cluster": 1, "cluster packets": packets, "cluster chunk split": own % 4 > 0}
    if not tiling.has_mailboxes:
        return {}
    return {
        "mailbox": 1,
        "mailbox packets": packets,
        "mailbox loads in a row": tiling.loads,
        "mailbox sector split": own % 2,
        "mailbox copy": ceil_div(tiling.loads, tiling.in_flight) * (tiling.exchange == "grid"),
    }


def terms(tiling: Tiling, sequences: int, chip: Chip) -> dict[str, float]:
    """Of one step of all the sequences, which may take several turns on the chip."""
    turns = ceil_div(ceil_div(sequences, tiling.batch), chip.groups(tiling.sweep, tiling.exchange, tiling.blocks))
    counts = _cell_terms(tiling) | _product_terms(tiling) | _exchange_terms(tiling)
    return {name: count * turns for name, count in counts.items()}


def step_nanoseconds(tiling: Tiling, sequences: int, chip: Chip) -> float:
    return sum(NANOSECONDS[name] * count for name, count in terms(tiling, sequences, chip).items())


def _cudnn_step_nanoseconds(sweep: Sweep, sequences: int, chip: Chip) -> float:
    """Its standard algorithm: two launches, a product near the chip's peak, and the weights and gates read anew."""
    itemsize, gates = 16 // packet_values(sweep.dtype), sweep.directions * GATES[sweep.mode] * sweep.hidden
    # The divisors are what one multiprocessor gets through in a nanosecond.
    product = sequences * gates * sweep.hidden / (180 if itemsize == 4 else 2650)
    traffic = itemsize * gates * (sweep.hidden / 45 + sequences / 8.5)
    return (5000 + (product + traffic) / chip.multiprocessors) * (1.15 if sweep.backward else 1)


def cudnn_is_faster(tilings: Sequence[Tiling], sequences: int, chip: Chip, steps: float = math.inf) -> bool:
    """So it is where a step fills the chip and leaves little waiting to save, and for too few steps to pay for
    loading the weights."""
    loading = sum(16 * tiling.fragments * tiling.product_threads for tiling in tilings) / _LOADED_BYTES_A_NANOSECOND
    ours = loading / steps + sum(step_nanoseconds(tiling, sequences, chip) for tiling in tilings)
    return ours > sum(_cudnn_step_nanoseconds(tiling.sweep, sequences, chip) for tiling in tilings)
