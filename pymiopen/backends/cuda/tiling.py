"""How one layer's recurrence is spread over a GPU, with all its weights on the chip.

kernels/tiling.cuh and kernels/tiling_resident.cuh explain the terms: group, unit, vector, packet, item, chunk, tile and
slot. The kernels work out the same sizes as this file, so the two must change together.
"""

from typing import NamedTuple

from pymiopen.ops.rnn.problem import GATES, Network

# The ways for a group's blocks to pass vectors to each other. Each has a file, kernels/exchange_NAME.cuh.
EXCHANGES = ("block", "cluster", "grid", "stream", "bulk")

# The struct in kernels/numbers.cuh for each type.
NUMBERS = {"float32": "Float32", "float16": "Float16", "bfloat16": "Bfloat16"}

# How many values a training step keeps for each unit: the cell's derivatives, and then the previous h.
SAVED = {"relu": 2, "tanh": 2, "lstm": 7, "gru": 6}

WARP_THREADS = 32
WARP_UNITS = 2 * WARP_THREADS  # in the cell, each thread has a pair of units
SCHEDULERS = 4  # of a multiprocessor; its warps are divided among them
PACKET_BYTES = 16  # a fragment of the weights has this size too
CHUNK_PACKETS = 4
BOXES = 2  # in each mailbox; steps alternate between them
TILE_ROWS = 16
TILE_SEQUENCES = 8  # that one tensor-core instruction multiplies by a tile

# Only on these architectures are TF32 products several times as fast as fp32 multiply-adds.
_FAST_TF32 = (80, 90, 100, 103)

HOPPER = 90  # no other architecture has its matrix instructions

FLOAT_BYTES = 4
_SUM_PADDING = 4  # floats after each sequence's partial sums, to avoid bank conflicts in shared memory
_CLUSTER_BARRIER_PACKETS = 8  # the shared memory that a cluster's barriers take


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def packet_values(dtype: str) -> int:
    """How many values of this type fill a packet."""
    return 4 if dtype == "float32" else 8


def biases(mode: str) -> int:
    """How many biases the kernels keep for a unit.

    A gate's input-side and recurrent-side biases are added into one, except in a GRU's last gate.
    """
    return GATES[mode] + 1 if mode == "gru" else GATES[mode]


class Sweep(NamedTuple):
    """One pass over the steps of a layer.

    Each step multiplies the recurrent weights by a vector. Forward, that takes h to all the gates. Backward, it takes
    all the gates' gradients to h's gradient.
    """

    mode: str
    dtype: str
    hidden: int
    directions: int
    backward: bool
    tf32: bool = False  # whether tensor cores may shorten the factors of fp32
    layers: int = 1  # that run at once, as a wavefront

    @classmethod
    def of(cls, network: Network, backward: bool) -> "Sweep":
        tf32 = network.precision == "tf32"
        return cls(network.mode, network.dtype, network.hidden_size, network.directions, backward, tf32)

    @property
    def is_full_fp32(self) -> bool:
        """If so, tensor cores need several products for each one."""
        return self.dtype == "float32" and not self.tf32

    @property
    def matrices(self) -> int:
        """How many are on the chip at once. A wavefront also has the input weights between its layers."""
        return self.directions * (2 * self.layers - 1)

    @property
    def gates_out(self) -> int:
        """How many values the product gives for each unit."""
        return 1 if self.backward else GATES[self.mode]

    @property
    def gates_in(self) -> int:
        """How many values the product's vector has for each unit."""
        return GATES[self.mode] if self.backward else 1

    @property
    def packets(self) -> int:
        """The length of one sequence's vector. Each gate starts a new packet."""
        return self.gates_in * ceil_div(self.hidden, packet_values(self.dtype))

    @property
    def macros(self) -> dict[str, object]:
        return {
            "CELL": self.mode.title(),
            "NUMBER": NUMBERS[self.dtype],
            "TF32": int(self.tf32),
            "HIDDEN": self.hidden,
            "DIRECTIONS": self.directions,
            "BACKWARD": int(self.backward),
            "WAVEFRONT": int(self.layers > 1),
        }


class Chip(NamedTuple):
    """What a tiling needs to know of the GPU."""

    architecture: int  # 90 for sm_90
    multiprocessors: int
    shared_bytes: int  # the most that a block can have
    clusters: tuple[int, ...] = ()  # how many clusters of 1, 2, 3... whole multiprocessors run at once

    @property
    def has_fast_tf32(self) -> bool:
        return self.architecture in _FAST_TF32

    @property
    def has_matrix_instructions(self) -> bool:
        return self.architecture == HOPPER

    def groups(self, sweep: Sweep, exchange: str, blocks: int) -> int:
        """How many groups of so many blocks run at once for each matrix; 0 if the exchange has no such groups."""
        if exchange == "block" and blocks > 1:
            return 0
        if exchange != "cluster":
            return self.multiprocessors // blocks // sweep.matrices
        if 1 < blocks <= len(self.clusters):
            return self.clusters[blocks - 1] // sweep.matrices
        return 0


class Tiling(NamedTuple):
    """All that a recurrence kernel is compiled for. The number of steps and the lengths are not part of it."""

    sweep: Sweep
    exchange: str
    units: int  # the hidden units that a block owns
    batch: int  # the sequences that a group serves
    row_warps: int  # the product splits the weights' rows among so many warps,
    depth_warps: int  # and the vector's length among so many
    cell_warps: int  # further warps that only run the cell; with none, the product's warps run it
    tensor_cores: bool
    across: int  # the sequences that the product takes at a time; on tensor cores, in units of TILE_SEQUENCES
    in_flight: int = 1  # the packets that a thread requests from a mailbox at once
    shared_fragments: int = 0  # how many of a thread's fragments are in shared memory, for lack of registers

    @property
    def blocks(self) -> int:
        """The blocks in a group."""
        return ceil_div(self.sweep.hidden, self.units)

    @property
    def product_threads(self) -> int:
        """The threads of a block that multiply."""
        return WARP_THREADS * self.row_warps * self.depth_warps

    @property
    def threads(self) -> int:
        """All the threads of a block."""
        return WARP_THREADS * self.cell_warps + self.product_threads

    @property
    def warp_tiles(self) -> int:
        """A warp's share of the weights' rows, in tiles."""
        return ceil_div(self.sweep.gates_out * self.units, TILE_ROWS * self.row_warps)

    @property
    def warp_chunks(self) -> int:
        """A warp's share of a vector, in chunks."""
        return ceil_div(self.sweep.packets, CHUNK_PACKETS * self.depth_warps)

    @property
    def fragments(self) -> int:
        """A thread's share of the weights: two fragments for each tile and chunk of its warp."""
        return 2 * self.warp_tiles * self.warp_chunks

    @property
    def slots(self) -> int:
        """The room for all of a group's vectors, in packets."""
        return self.depth_warps * self.warp_chunks * CHUNK_PACKETS * self.batch

    @property
    def side_by_side(self) -> int:
        """How many sequences run the cell at once. Each takes a thread for every pair of units."""
        cell_threads = WARP_THREADS * self.cell_warps if self.cell_warps else self.threads
        return min(2 * cell_threads // self.units, self.batch)

    @property
    def items(self) -> int:
        """How many sequences each thread runs the cell for, one after another."""
        return ceil_div(self.batch, self.side_by_side)

    @property
    def has_mailboxes(self) -> bool:
        """Whether the vectors go through global memory."""
        return self.exchange in ("grid", "stream")

    @property
    def needs_all_blocks_running(self) -> bool:
        """Blocks that wait for each other through global memory would hang if one of them had no room to start."""
        return self.has_mailboxes or self.sweep.layers > 1

    @property
    def mailbox_bytes(self) -> int:
        """Of one group and direction."""
        return BOXES * self.slots * PACKET_BYTES if self.has_mailboxes else 0

    @property
    def block_weight_bytes(self) -> int:
        return PACKET_BYTES * self.fragments * self.product_threads

    @property
    def relay_loads(self) -> int:
        """The packets that each multiplying thread of a wavefront's projector reads in a step."""
        return ceil_div(self.slots, self.product_threads) if self.sweep.layers > 1 else 0

    @property
    def passes(self) -> int:
        """How many times the product goes over the weights in a step."""
        sequences_at_once = self.across * TILE_SEQUENCES if self.tensor_cores else self.across
        return ceil_div(self.batch, sequences_at_once)

    @property
    def loads(self) -> int:
        """The packets that a thread reads from a mailbox: in a step for "grid", and in a pass for "stream"."""
        if self.exchange == "grid":
            return ceil_div(self.slots, self.product_threads)
        if self.exchange == "stream":
            return self.warp_chunks * self.across
        return 0

    @property
    def shared_bytes(self) -> int:
        """A block's shared memory: the vectors, the weights that do not fit in registers, and the partial sums."""
        if self.exchange == "stream":
            vector_packets = 0
        elif self.exchange == "cluster":
            vector_packets = 2 * self.slots + _CLUSTER_BARRIER_PACKETS  # steps alternate between two buffers
        else:
            vector_packets = self.slots
        weight_packets = self.shared_fragments * self.product_threads
        rows = TILE_ROWS * self.row_warps * self.warp_tiles
        sums = self.depth_warps * self.batch * (rows + _SUM_PADDING)
        return PACKET_BYTES * (vector_packets + weight_packets) + FLOAT_BYTES * sums

    @property
    def macros(self) -> dict[str, object]:
        """The definitions that forward.cu and backward.cu are compiled with."""
        return self.sweep.macros | {
            "BULK": 0,
            "EXCHANGE": f"{self.exchange.title()}Exchange",
            "UNITS": self.units,
            "BATCH": self.batch,
            "ROW_WARPS": self.row_warps,
            "DEPTH_WARPS": self.depth_warps,
            "CELL_WARPS": self.cell_warps,
            "TENSOR_CORES": int(self.tensor_cores),
            "ACROSS": self.across,
            "IN_FLIGHT": self.in_flight,
            "SHARED_FRAGMENTS": self.shared_fragments,
        }

    def __str__(self) -> str:
        """For a plan's `engine`, as in "cluster of 8" or "block for 3 layers at once"."""
        text = f"{self.exchange} of {self.blocks}" if self.blocks > 1 else self.exchange
        return f"{text} for {self.sweep.layers} layers at once" if self.sweep.layers > 1 else text
