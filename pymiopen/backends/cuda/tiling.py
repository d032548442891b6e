"""How one layer's recurrence is spread over a GPU. kernels/tiling.cuh explains the terms."""

from typing import NamedTuple

from pymiopen.ops.rnn.problem import GATES, Network

EXCHANGES = ("block", "cluster", "grid", "stream")
NUMBERS = {"float32": "Float32", "float16": "Float16", "bfloat16": "Bfloat16"}
SAVED = {"relu": 2, "tanh": 2, "lstm": 7, "gru": 6}  # vectors that a training step keeps: slopes, then the last h


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def packet_values(dtype: str) -> int:
    return 4 if dtype == "float32" else 8


def biases(mode: str) -> int:
    """One for each gate, and one more where the last gate's two sides differ."""
    return GATES[mode] + (mode == "gru")


class Sweep(NamedTuple):
    """One pass over the steps of a layer."""

    mode: str
    dtype: str
    hidden: int
    directions: int
    backward: bool

    @classmethod
    def of(cls, network: Network, backward: bool) -> "Sweep":
        return cls(network.mode, network.dtype, network.hidden_size, network.directions, backward)

    @property
    def gates_out(self) -> int:
        return 1 if self.backward else GATES[self.mode]

    @property
    def gates_in(self) -> int:
        return GATES[self.mode] if self.backward else 1

    @property
    def packets(self) -> int:
        """Of one sequence's vector."""
        return self.gates_in * ceil_div(self.hidden, packet_values(self.dtype))


class Chip(NamedTuple):
    """What a tiling depends on besides the shape."""

    architecture: int  # 90 for sm_90
    multiprocessors: int
    shared_bytes: int  # the most that a block can have
    clusters: tuple[int, ...] = ()  # how many clusters of 1, 2, 3... whole multiprocessors run at once

    def groups(self, sweep: Sweep, exchange: str, blocks: int) -> int:
        """How many groups of so many blocks run at once in each direction."""
        if exchange == "cluster":
            return self.clusters[blocks - 1] // sweep.directions if 1 < blocks <= len(self.clusters) else 0
        return 0 if exchange == "block" and blocks > 1 else self.multiprocessors // blocks // sweep.directions


class Tiling(NamedTuple):
    """All that a recurrence kernel is compiled for. The number of steps and the lengths are not part of it."""

    sweep: Sweep
    exchange: str
    units: int  # of a block
    batch: int  # sequences of a group
    row_warps: int
    depth_warps: int
    cell_warps: int  # that do not multiply; with none, all warps run the cell
    tensor_cores: bool
    across: int  # how many sequences the product takes at a time; on tensor cores, how many eights
    in_flight: int = 1  # packets that a thread asks a mailbox for at once
    shared_fragments: int = 0

    @property
    def blocks(self) -> int:
        """Of a group."""
        return ceil_div(self.sweep.hidden, self.units)

    @property
    def product_threads(self) -> int:
        return 32 * self.row_warps * self.depth_warps

    @property
    def threads(self) -> int:
        return 32 * self.cell_warps + self.product_threads

    @property
    def warp_tiles(self) -> int:
        return ceil_div(self.sweep.gates_out * self.units, 16 * self.row_warps)

    @property
    def warp_chunks(self) -> int:
        return ceil_div(self.sweep.packets, 4 * self.depth_warps)

    @property
    def fragments(self) -> int:
        return 2 * self.warp_tiles * self.warp_chunks

    @property
    def slots(self) -> int:
        return self.depth_warps * self.warp_chunks * self.batch * 4

    @property
    def side_by_side(self) -> int:
        return min(2 * (32 * self.cell_warps or self.threads) // self.units, self.batch)

    @property
    def items(self) -> int:
        return ceil_div(self.batch, self.side_by_side)

    @property
    def has_mailboxes(self) -> bool:
        return self.exchange in ("grid", "stream")

    @property
    def passes(self) -> int:
        """How many times the product goes over the weights in a step."""
        return ceil_div(self.batch, self.across * (8 if self.tensor_cores else 1))

    @property
    def loads(self) -> int:
        """The packets that a thread reads from a mailbox: in a step, or for a stream in a pass."""
        if self.exchange == "stream":
            return self.warp_chunks * self.across
        return ceil_div(self.slots, self.product_threads) * self.has_mailboxes

    @property
    def shared_bytes(self) -> int:
        vectors = 2 * self.slots + 8 if self.exchange == "cluster" else self.slots * (self.exchange != "stream")
        sums = self.depth_warps * self.batch * (16 * self.row_warps * self.warp_tiles + 4)
        return 16 * (vectors + self.shared_fragments * self.product_threads) + 4 * sums

    @property
    def macros(self) -> dict[str, object]:
        sweep = self.sweep
        names = {
            "CELL": sweep.mode.title(),
            "NUMBER": NUMBERS[sweep.dtype],
            "EXCHANGE": f"{self.exchange.title()}Exchange",
        }
        sizes = {name.upper(): int(getattr(self, name)) for name in self._fields[2:]}
        shape = {"HIDDEN": sweep.hidden, "DIRECTIONS": sweep.directions, "BACKWARD": int(sweep.backward)}
        return {**names, **shape, **sizes}

    def __str__(self) -> str:
        return f"{self.exchange} of {self.blocks}" if self.blocks > 1 else self.exchange
