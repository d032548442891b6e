"""RNNs that work directly in a framework's memory: its parameters, its arrays and its allocator's blocks.

There is no plan, since a framework's lengths change from call to call. Nothing is kept of the parameters either,
since nothing tells when they change.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pymiopen.ops.rnn.problem import Network
from pymiopen.support.types import Array

Addresses = Sequence[int]  # on the back end's device. 0 stands for an array that is absent.
Cast = tuple[int, int, int]  # the address of an fp32 array, that of its copy in the network's type, and their length


class Sequences(NamedTuple):
    """The batch of one call. It has at least one row, and no padding."""

    size: int
    steps: int
    rows: int
    batch_first: bool = False  # only where every sequence has every step
    batch_sizes: Array | None = None  # of packed rows: int64, one for each step, never rising. None means all `size`.

    def lengths(self) -> Array | None:
        """Of packed sequences. Each lacks the steps whose batch is no larger than its rank."""
        if self.batch_sizes is None:
            return None
        lengths: Array = self.steps - self.batch_sizes[::-1].searchsorted(np.arange(self.size), side="right")
        return lengths


class HostThreads(NamedTuple):
    """The framework's own threads, for a back end that computes on the CPU."""

    current_count: Callable[[], int]
    openmp_library: str | None = None  # a loaded library that is linked to the OpenMP runtime of those threads


class DirectRnn(ABC):
    """One network on one back end. Several threads and streams may use it at once.

    Every array is contiguous and has the network's type, and is aligned only to its element. The workspace and the
    reserve are aligned to 64 bytes on the host and 256 on a GPU, and arrive holding garbage.

    `parameters` are in PyTorch's order and gate order: for each layer and direction `weight_ih` and `weight_hh`, and
    with biases `bias_ih` and `bias_hh`. `seed` is the address of the dropout seed's 8 bytes, or 0 without dropout.

    A pass only queues work on `stream`: it does not allocate or wait, so a CUDA graph can capture it.
    """

    def __init__(self, network: Network) -> None:
        self.network = network

    def can_run(self, sequences: Sequences, training: bool) -> bool:
        """Whether the other methods take this batch."""
        return True

    def is_fastest(self, sequences: Sequences, training: bool) -> bool:
        """Whether it can run this batch, and is expected to beat the vendor's library."""
        return True

    @abstractmethod
    def reserve_bytes(self, rows: int, size: int) -> int:
        """Of a training call. It only adds and multiplies, since a compiler passes symbols for the numbers."""

    @abstractmethod
    def workspace_bytes(self, sequences: Sequences, training: bool, backward: bool) -> int:
        """Of one pass. The workspace need not last from the forward pass to the backward pass."""

    @abstractmethod
    def forward(
        self,
        sequences: Sequences,
        arrays: Addresses,
        parameters: Addresses,
        workspace: int,
        reserve: int,
        seed: int,
        stream: int,
    ) -> None:
        """`arrays` are x, hx, cx, y, hy and cy. Absent initial states are zeros. Without a reserve it is inference."""

    @abstractmethod
    def backward(
        self,
        sequences: Sequences,
        arrays: Addresses,
        parameters: Addresses,
        gradients: Addresses,
        workspace: int,
        reserve: int,
        seed: int,
        stream: int,
    ) -> None:
        """`arrays` are x, dy, dhy, dcy, dx, dhx and dcx, and `gradients` has an entry for each parameter.

        An absent dy, dhy or dcy is zeros, and any other absent gradient is not computed. The reserve is only read, so
        the call can be repeated.
        """

    @abstractmethod
    def dropout_mask(self, sequences: Sequences, layer: int, seed: int, stream: int) -> Array:
        """True where dropout keeps a value of that layer's output, in the order of y. It waits for the stream."""


class CastingRnn(DirectRnn):
    """A 16-bit network's passes can also convert arrays from and to fp32, which saves a framework's own launches."""

    @abstractmethod
    def forward(
        self,
        sequences: Sequences,
        arrays: Addresses,
        parameters: Addresses,
        workspace: int,
        reserve: int,
        seed: int,
        stream: int,
        casts: Sequence[Cast] = (),
    ) -> None:
        """Before the pass, it rounds the fp32 array of each cast into the copy."""

    @abstractmethod
    def backward(
        self,
        sequences: Sequences,
        arrays: Addresses,
        parameters: Addresses,
        gradients: Addresses,
        workspace: int,
        reserve: int,
        seed: int,
        stream: int,
        casts: Sequence[Cast] = (),
    ) -> None:
        """After the pass, it widens the copy of each cast into the fp32 array."""
