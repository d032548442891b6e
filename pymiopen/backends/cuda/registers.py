"""How many of a thread's registers are left for the weights.

The estimates count the kernels' arrays. They add allowances for addresses and counters, which were set from the
compiler's reports of spills.
"""

from pymiopen.backends.cuda.tiling import SAVED, SCHEDULERS, WARP_THREADS, Tiling, biases, ceil_div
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


def _available(tiling: Tiling) -> int:
    """The registers that each thread can have when the block has a multiprocessor to itself."""
    warps_of_a_scheduler = ceil_div(tiling.threads, SCHEDULERS * WARP_THREADS)
    share = _REGISTERS_OF_A_LANE // warps_of_a_scheduler
    return min(share - share % _ALLOCATION_STEP, _MOST_REGISTERS)


def _kept_between_steps(tiling: Tiling, items: int) -> int:
    """For the inputs, states and biases of a thread's pair of units."""
    sweep = tiling.sweep
    # Two 16-bit values share a register, unless an odd hidden size leaves them unaligned.
    pair = 2 if sweep.dtype == "float32" or sweep.hidden % 2 else 1
    if sweep.backward:
        derivatives = SAVED[sweep.mode] - 1
        inputs = derivatives * pair + 2  # the two values of dy never share a register
    else:
        inputs = GATES[sweep.mode] * pair
    if tiling.cell_warps:
        inputs *= 2  # these warps load the next step's inputs while they still hold this step's
    states = 4 if sweep.mode == "lstm" else 2  # h, and an LSTM's c, of both units
    return _FOR_THE_LOOP + items * (inputs + states + _FOR_AN_ITEM) + 2 * biases(sweep.mode)


def _for_sums(tiling: Tiling) -> int:
    """For the product's running sums."""
    count = tiling.across * tiling.warp_tiles
    if not tiling.tensor_cores:
        return 2 * count  # two rows each
    # A thread has four values of each sum. TileSum in kernels/product_tensor.cuh says when it keeps two such sets.
    has_second_set = tiling.sweep.dtype == "float32" or count <= 2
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
    kept = _kept_between_steps(tiling, items)
    for_cell = _FOR_THE_CELL + kept + 2 * items * SAVED[tiling.sweep.mode]
    if for_cell > available:
        return 0
    needed = _for_product(tiling)
    if not tiling.cell_warps:
        # The same threads run the cell, so they hold its values during the product, and the weights during the cell.
        needed = max(needed + kept, for_cell)
    return max(available - needed, 0) // _PACKET_REGISTERS
