"""The work around the recurrence: launching the kernels of helpers.cu."""

import struct
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pymiopen.backends.cuda.memory import bias_sum_bytes, packed_layer_bytes
from pymiopen.backends.cuda.schedule import Schedule
from pymiopen.backends.cuda.tiling import PACKET_BYTES, biases, ceil_div, packet_values
from pymiopen.backends.cuda.tools import Tools
from pymiopen.devices.array import DeviceArray
from pymiopen.ops.rnn.problem import Network
from pymiopen.support.types import Array

SUMS_IN_A_WARP = 4
NO_DROPOUT = (0, 0, 0, 0)  # the fields of Dropout

# The most that one launch takes in its argument, as in helpers.cu.
_MOST_LAYERS = 8
_MOST_WORDS = 500

_WARP_FILL_PACKETS = 256  # a launch has a warp for every so many packets to fill
_WORD_BYTES = 8
_WORD_WARPS = 8  # that write one launch's words
_DROPOUT_LEVELS = 2**24  # the kernel draws a number below this for each value


def _float_bits(value: float) -> int:
    return int.from_bytes(struct.pack("<f", value), "little")


class Setup(NamedTuple):
    """The fields of PrepareJob that come before the packing. By default there is nothing to do."""

    starts: int = 0
    start_count: int = 0
    margin: int = 0
    step_stride: int = 0
    filled: int = 0
    filled_packets: int = 0
    filling: int = 0


class Helpers:
    """Each method queues its work on a stream. Arrays are given by address. Hold the lock of `tools`."""

    def __init__(self, tools: Tools, net: Network) -> None:
        self._net = net
        self._device = tools.device
        self._run = partial(tools.kernels.run_helper, net.dtype)
        self._directions = net.directions
        self._packed_layer_bytes = packed_layer_bytes(net)
        self._row_pairs = ceil_div(net.hidden_size, 2)
        self._row_packets = ceil_div(net.hidden_size, packet_values(net.dtype))

    def prepare(self, stream: int, setup: Setup, matrices: Sequence[int], forward: int = 0, backward: int = 0) -> None:
        """Do `setup`, and pack matrices that have the recurrent ones' shape, one for each layer and direction.

        `forward` and `backward` are where the first layer goes in each pass's form, or 0 if that form is not wanted.
        """
        net, directions = self._net, self._directions
        layer_bytes = self._packed_layer_bytes
        # The forward form is packed a pair of rows to a warp, and the backward form a packet of rows to a warp.
        gate_warps = self._row_packets if backward and not forward else self._row_pairs
        columns = self._row_pairs if backward else self._row_packets
        if not forward and not backward:
            matrices = ()
            columns = 1
        for first in range(0, max(len(matrices) // directions, 1), _MOST_LAYERS):
            some = matrices[first * directions : (first + _MOST_LAYERS) * directions]
            offset = first * layer_bytes
            targets = forward + offset if forward else 0, backward + offset if backward else 0
            sizes = layer_bytes // PACKET_BYTES, len(some) // directions, directions, net.gates, net.hidden_size
            warps = max(len(some) * net.gates * gate_warps, setup.filled_packets // _WARP_FILL_PACKETS, 1)
            self._run("prepare", stream, (warps, columns), *setup, *targets, *sizes, *some)

    def zero(self, stream: int, address: int, nbytes: int) -> None:
        """In whole packets. Unlike the driver's memset, a kernel in a graph holds nothing but the address."""
        self.prepare(stream, Setup(filled=address, filled_packets=nbytes // PACKET_BYTES), ())

    def write(self, stream: int, target: int, table: Array) -> None:
        """Bring a table from the host without waiting, in a way that a graph can capture. It must fill whole words."""
        words = table.view(np.uint64).tolist()
        for first in range(0, len(words), _MOST_WORDS):
            some = words[first : first + _MOST_WORDS]
            self._run("write_words", stream, (_WORD_WARPS, 1), target + first * _WORD_BYTES, len(some), *some)

    def _move_rows(
        self, stream: int, schedule: Schedule, padded: int, packed: int, width: int, to_padded: bool
    ) -> None:
        fields = schedule.fields
        job = *fields, padded, packed, width, *schedule.strides, to_padded
        self._run("move_rows", stream, (fields.steps * fields.sequences, width), *job)

    def without_padding(self, stream: int, schedule: Schedule, rows: int, room: int, width: int) -> int:
        """The address of the caller's rows without padding: `rows` if they have none, else a copy in `room`."""
        if not schedule.has_padding:
            return rows
        self._move_rows(stream, schedule, rows, room, width, to_padded=False)
        return room

    def add_padding(self, stream: int, schedule: Schedule, packed: int, padded: int, width: int) -> None:
        self._move_rows(stream, schedule, padded, packed, width, to_padded=True)

    def dropout(self, layer: int, seed_address: int) -> tuple[int, ...]:
        """The fields of Dropout, for a layer's output or its gradient."""
        if not seed_address:
            return NO_DROPOUT
        return seed_address, layer, int(self._net.dropout * _DROPOUT_LEVELS), _float_bits(self._net.dropout_scale)

    def _drop(self, stream: int, rows: int, values: int, dropout: Sequence[int]) -> None:
        extent = rows, self._net.output_size
        self._run("dropout", stream, extent, values, *extent, *dropout)

    def drop(self, stream: int, rows: int, values: int, layer: int, seed_address: int) -> None:
        """Dropout on a layer's output or its gradient, in place."""
        self._drop(stream, rows, values, self.dropout(layer, seed_address))

    def dropout_mask(self, stream: int, rows: int, layer: int, seed_address: int) -> Array:
        """A mask is never stored, so it is drawn again on an array of ones. This waits for the stream."""
        ones = np.ones((rows, self._net.output_size), self._net.numpy_dtype)
        values = DeviceArray.from_numpy(ones, self._device)
        *unscaled, _ = self.dropout(layer, seed_address)
        self._drop(stream, rows, values.pointer, (*unscaled, _float_bits(1)))
        mask: Array = values.numpy(stream) != 0
        return mask

    def _skip_input(self, kernel: str, stream: int, rows: int, x: int, gates: int) -> None:
        extent = rows, self._net.hidden_size
        self._run(kernel, stream, extent, x, gates, *extent, self._net.gates * self._directions)

    def spread_input(self, stream: int, rows: int, x: int, gates: int) -> None:
        """For skip input: copy x to every gate."""
        self._skip_input("spread_input", stream, rows, x, gates)

    def sum_gates(self, stream: int, rows: int, dx: int, d_gates: int) -> None:
        """For skip input: dx is the sum of the gates' gradients."""
        self._skip_input("sum_gates", stream, rows, dx, d_gates)

    def sum_biases(self, stream: int, parts: int, part_count: int, gradients: Sequence[int]) -> None:
        """Add up the partial sums that the backward kernel left, for consecutive layers.

        `gradients` has the input side's and the recurrent side's for each layer and direction. 0 skips one.
        """
        net, directions = self._net, self._directions
        vectors = biases(net.mode)
        of_a_layer = 2 * directions
        for first in range(0, len(gradients) // of_a_layer, _MOST_LAYERS):
            some = gradients[first * of_a_layer : (first + _MOST_LAYERS) * of_a_layer]
            layers = len(some) // of_a_layer
            sums = layers * directions * vectors * net.hidden_size
            own_parts = parts + first * bias_sum_bytes(net, part_count)
            job = own_parts, layers, part_count, directions, net.gates, vectors, net.hidden_size, *some
            self._run("sum_biases", stream, (ceil_div(sums, SUMS_IN_A_WARP), 1), *job)
