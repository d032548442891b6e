"""What a thread's registers can hold.

The estimates count the kernels' arrays. They add allowances for addresses and counters, which were set from the
compiler's reports of spills.
"""

from pymiopen.backends.cuda.bulk_tiling import AnyTiling, BulkTiling
from pymiopen.backends.cuda.tiling import SAVED, SCHEDULERS, WARP_THREADS, Sweep, Tiling, biases, ceil_div
from pymiopen.ops.rnn.problem import GATES

MULTIPROCESSOR_REGISTER_BYTES = 256 << 10

_REGISTERS_OF_A_LANE = 512  # in one scheduler, to be divided among its warps
_MOST_REGISTERS = 255  # that one thread can have
_ALLOCATION_STEP = 8  # a thread gets a multiple of this many
_PACKET_REGISTERS = 4  # hold one packet, or one fragment of the weights

# The allowances.
_FOR_THE_LOOP = 24  # over the steps
_FOR_AN_ITEM = 2
_FOR_THE_CELL = 20
_FOR_THE_PRODUCT = 24
_FOR_A_STREAM_PRODUCT = 36
_FOR_TF32_SPLITS = 12  # given to every fp32 product
_FOR_A_REQUEST = 1  # each packet requested from a mailbox
_FOR_A_CHECKED_REQUEST = 3  # more, if the thread must first work out whether the packet's slot is used
_FOR_A_WAVEFRONT = 12
_FOR_THE_RINGS = 14

# By the number of multiplying warpgroups, as in kernels/product_bulk.cuh.
_BULK_REGISTERS = {2: 232, 3: 160}
SLICE_REGISTERS = 16  # hold a thread's share of one slice of the weights


def _available(tiling: Tiling) -> int:
    """The registers that each thread can have when the block has a multiprocessor to itself."""
    warps_of_a_scheduler = ceil_div(tiling.threads, SCHEDULERS * WARP_THREADS)
    share = _REGISTERS_OF_A_LANE // warps_of_a_scheduler
    return min(share - share % _ALLOCATION_STEP, _MOST_REGISTERS)


def _for_inputs(sweep: Sweep) -> int:
    """For one step's inputs of one item."""
    # Two 16-bit values share a register, unless an odd hidden size leaves them unaligned.
    pair = 2 if sweep.dtype == "float32" or sweep.hidden % 2 else 1
    if sweep.backward:
        derivatives = SAVED[sweep.mode] - 1
        return derivatives * pair + 2  # the two values of dy never share a register
    return GATES[sweep.mode] * pair


def _kept_between_steps(tiling: AnyTiling, steps_of_inputs: int) -> int:
    """For the inputs, states and biases of a thread's pair of units."""
    sweep = tiling.sweep
    states = 4 if sweep.mode == "lstm" else 2  # h, and an LSTM's c, of both units
    of_an_item = steps_of_inputs * _for_inputs(sweep) + states + _FOR_AN_ITEM
    allowance = _FOR_THE_LOOP + _FOR_A_WAVEFRONT if sweep.layers > 1 else _FOR_THE_LOOP
    return allowance + tiling.items * of_an_item + 2 * biases(sweep.mode)


def _for_sums(tiling: Tiling) -> int:
    """For the product's running sums."""
    count = tiling.across * tiling.warp_tiles
    if not tiling.tensor_cores:
        return 2 * count  # two rows each
    # A thread has four values of each sum. TileSum in kernels/product_tensor.cuh says when it keeps two such sets.
    has_second_set = tiling.sweep.is_full_fp32 or count <= 2
    return 8 * count if has_second_set else 4 * count


def _for_product(tiling: Tiling) -> int:
    """For the product, apart from the weights that stay in registers."""
    if tiling.exchange == "stream":
        allowance = _FOR_A_STREAM_PRODUCT
        vector_packets = min(2 * tiling.in_flight, tiling.loads)  # the next trip is requested while one is in use
    else:
        allowance = _FOR_THE_PRODUCT
        vector_packets = tiling.across
    fragments_in_use = 2
    multiplying = _for_sums(tiling) + _PACKET_REGISTERS * (fragments_in_use + vector_packets)
    if tiling.sweep.dtype == "float32":
        multiplying += _FOR_TF32_SPLITS
    multiplying += tiling.relay_loads * (_PACKET_REGISTERS + _FOR_A_REQUEST)
    receiving = tiling.in_flight * (_PACKET_REGISTERS + _FOR_A_REQUEST)
    total = allowance + max(multiplying, receiving)

    if tiling.exchange == "grid":
        takes_several_trips = tiling.loads > tiling.in_flight
        if takes_several_trips and tiling.slots > tiling.sweep.packets * tiling.batch:
            total += tiling.in_flight * _FOR_A_CHECKED_REQUEST
    return total


def room_for_fragments(tiling: Tiling) -> int:
    """How many fragments of the weights a thread can keep in registers. It is 0 if even the cell does not fit."""
    available = _available(tiling)
    items = tiling.items
    # Warps that only run the cell load the next step's inputs while they still hold this step's.
    kept = _kept_between_steps(tiling, steps_of_inputs=2 if tiling.cell_warps else 1)
    for_cell = _FOR_THE_CELL + kept + 2 * items * SAVED[tiling.sweep.mode]
    if for_cell > available:
        return 0
    needed = _for_product(tiling)
    if not tiling.cell_warps:
        # The same threads run the cell, so they hold its values during the product, and the weights during the cell.
        needed = max(needed + kept, for_cell)
    return max(available - needed, 0) // _PACKET_REGISTERS


def spare_bulk_registers(tiling: BulkTiling) -> int:
    """What each multiplying thread has left for the weights. Below 0, some of its other values spill."""
    sweep = tiling.sweep
    kept = _FOR_THE_RINGS + _kept_between_steps(tiling, steps_of_inputs=0 if tiling.loads_late else 1)
    for_product = tiling.batch // 2
    if sweep.is_full_fp32:  # a slice's sums as well as the totals, and its rows with their corrections
        for_product = 2 * (for_product + SLICE_REGISTERS)
    # An item first holds its inputs and each part's sums, and later its results until all items have published.
    before_cell = 2 * sweep.gates_out * tiling.parts + (_for_inputs(sweep) if tiling.loads_late else 0)
    after_cell = 2 * (biases(sweep.mode) if sweep.backward else SAVED[sweep.mode] - 1)
    for_cell = _FOR_THE_CELL + tiling.items * max(before_cell, after_cell)
    return _BULK_REGISTERS[tiling.warpgroups] - kept - max(for_product, for_cell)
