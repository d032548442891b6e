"""The CPU kernels on a framework's own memory and threads."""

import ctypes
import struct
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from pymiopen.backends.cpu.library import (
    CArguments,
    CPlan,
    instruction_set,
    kernels,
    openmp_of,
    read_layer,
    thread_count,
    thread_error,
)
from pymiopen.backends.cpu.sizes import network_plan, reserve_bytes, scratch_bytes, useful_threads, with_batch
from pymiopen.backends.direct import Addresses, DirectRnn, HostThreads, Sequences
from pymiopen.ops.rnn.problem import Layout, Network
from pymiopen.support.types import Array

_CACHED_SIZES = 64
_ROWS_FOR_READING = 8  # reading the weights, or packing them, takes about as long as multiplying them by so many rows


class _Sized(NamedTuple):
    plan: CPlan
    scratch_bytes: int  # of the forward pass
    forward_bytes: int  # in inference the kernels need a reserve too, which follows the scratch memory
    backward_bytes: int


def _sized(
    network: CPlan, weights: int, threads: int, size: int, steps: int, rows: int, batch_first: bool, training: bool
) -> _Sized:
    layout = Layout.BATCH_FIRST if batch_first else Layout.PACKED
    threads = useful_threads(2 * weights * (rows + _ROWS_FOR_READING), threads)
    plan = with_batch(network, size, steps, rows, layout, training, threads)
    scratch = scratch_bytes(plan, backward=False)
    if training:
        return _Sized(plan, scratch, scratch, scratch_bytes(plan, backward=True))
    return _Sized(plan, scratch, scratch + reserve_bytes(plan), 0)


def _seed_at(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value if address else 0


class CpuDirectRnn(DirectRnn):
    def __init__(self, network: Network, threads: HostThreads) -> None:
        super().__init__(network)
        _, self._engine = instruction_set()
        self._kernels = kernels()
        self._allowed_threads = threads.current_count
        openmp = openmp_of(threads.openmp_library) if threads.openmp_library else None
        self._openmp = ctypes.addressof(openmp) if openmp else 0
        self._plan = network_plan(network, direct=True)
        self._sized = lru_cache(_CACHED_SIZES)(partial(_sized, self._plan, network.matrix_weights, thread_count()))
        # The reserve has a part for each row and a part for each sequence.
        one_row, two_rows = (self._sized(1, rows, rows, False, True).plan for rows in (1, 2))
        self._row_bytes = reserve_bytes(two_rows) - reserve_bytes(one_row)
        self._sequence_bytes = reserve_bytes(one_row) - self._row_bytes

    def _sizes_of(self, sequences: Sequences, training: bool) -> _Sized:
        return self._sized(sequences.size, sequences.steps, sequences.rows, sequences.batch_first, training)

    def reserve_bytes(self, rows: int, size: int) -> int:
        return rows * self._row_bytes + size * self._sequence_bytes

    def workspace_bytes(self, sequences: Sequences, training: bool, backward: bool) -> int:
        sized = self._sizes_of(sequences, training)
        return sized.backward_bytes if backward else sized.forward_bytes

    def _run(
        self,
        function: Callable[[bytes], int],
        sequences: Sequences,
        arrays: Addresses,
        lists: Addresses,
        workspace: int,
        reserve: int,
        seed: int,
    ) -> None:
        sized = self._sizes_of(sequences, training=bool(reserve))
        fields = (  # of DirectCall, in kernels/api.c
            self._engine,
            self._allowed_threads(),
            0 if sequences.batch_sizes is None else sequences.batch_sizes.ctypes.data,
            ctypes.addressof(sized.plan),
            0,  # no weights are packed ahead
            workspace,
            reserve or workspace + sized.scratch_bytes,
            _seed_at(seed),
            *arrays,
            0,  # the parameters and
            0,  # the gradients are in `lists`
            self._openmp,
            *lists,
        )
        if code := function(struct.pack(f"{len(fields)}Q", *fields)):
            raise thread_error(code)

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
        self._run(self._kernels.rnn_direct_forward, sequences, arrays, parameters, workspace, reserve, seed)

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
        without_x = arrays[1:]  # the reserve has a copy
        lists = [*parameters, *gradients]
        self._run(self._kernels.rnn_direct_backward, sequences, without_x, lists, workspace, reserve, seed)

    def dropout_mask(self, sequences: Sequences, layer: int, seed: int, stream: int) -> Array:
        plan = self._sizes_of(sequences, training=True).plan
        arguments = CArguments(plan=ctypes.addressof(plan), seed=_seed_at(seed))
        factors = read_layer(self._kernels.rnn_dropout_factors, arguments, plan, layer)
        if sequences.batch_first:
            return factors.reshape(sequences.steps, sequences.size, -1).swapaxes(0, 1) > 0
        return factors > 0
