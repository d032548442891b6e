"""The right answer to an RNN problem, which verification compares every back end with.

It goes layer by layer, then direction by direction, then chunk by chunk. Only one direction's weights are widened at a
time. The layers' outputs wait in a store that overflows to a temporary file. If the gates' values do not fit in
memory, the backward pass computes each chunk's again, from its input and output.

Threads prepare the next chunk during the steps of this one. The store serves one thread at a time, so only the
preparing and the code between two chunks may use it.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import numpy as np

from pymiopen.ops.calculator import Calculator
from pymiopen.ops.pieces import Axis, Piece, Place, Terms
from pymiopen.ops.rnn.cells import CELLS
from pymiopen.ops.rnn.chunks import Chunk, Chunks, Group
from pymiopen.ops.rnn.gradient import BlockGradient
from pymiopen.ops.rnn.problem import Problem
from pymiopen.ops.rnn.sweep import Sweep, Trace, is_worth_threads, load
from pymiopen.ops.rnn.weights import Block, blocks
from pymiopen.support.array_team import ArrayTeam, array_threads
from pymiopen.support.spill import ArrayStore
from pymiopen.support.threads import call, pipeline
from pymiopen.support.types import Array, Arrays

_MOST_CHUNK_ROWS = 4096
_CHUNK_BYTES_A_VALUE = 32  # a chunk has about four float64 arrays as wide as its gates


def _as_rows(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def _kept_bytes(problem: Problem, itemsize: int) -> int:
    """The memory that the outputs and gates of all layers take."""
    net = problem.network
    return problem.batch.rows * net.num_layers * net.output_size * (CELLS[net.mode].gate_count + 1) * itemsize


class Evaluation:
    """One forward pass, and any number of backward passes after it. `check.py` describes the choices."""

    def __init__(self, problem: Problem, inputs: Arrays, choices: Arrays, calculator: Calculator) -> None:
        self._problem = problem
        self._net = net = problem.network
        self._inputs = inputs
        self._choices = choices
        self._calculator = calculator
        width = net.gates * net.hidden_size + max(net.input_size, net.output_size)
        most_rows = calculator.memory // (_CHUNK_BYTES_A_VALUE * width)
        self._chunks = Chunks(problem.batch, min(max(most_rows, 1), _MOST_CHUNK_ROWS))
        self._keeps_gates = _kept_bytes(problem, calculator.dtype.itemsize) <= calculator.memory
        self._store = ArrayStore(calculator.memory // 2 + (calculator.memory if self._keeps_gates else 0))
        self._team = ArrayTeam(1)  # each pass has its own
        self._blocks: defaultdict[tuple[int, int], dict[str, Block]] = defaultdict(dict)
        for block in blocks(net):
            self._blocks[block.layer, block.direction][block.kind] = block

    def _columns(self, direction: int) -> slice:
        """That direction's part of a layer's output."""
        return slice(direction * self._net.hidden_size, (direction + 1) * self._net.hidden_size)

    def _sweep(self, layer: int, direction: int) -> Sweep:
        return Sweep(self._net, self._blocks[layer, direction], self._inputs["w"], self._calculator, self._team)

    def _start_team(self) -> ArrayTeam:
        is_large = is_worth_threads(self._net, len(self._chunks.groups[0].sequences))
        self._team = ArrayTeam(array_threads() if is_large else 1)
        return self._team

    def _load(self, array: Array) -> Array:
        return load(array, self._calculator, self._team)

    def _state(self, given: Array | None, layer: int, direction: int, group: Group) -> Array:
        if given is None:
            return np.zeros((len(group.sequences), self._net.hidden_size), self._calculator.dtype)
        return self._load(given[layer * self._net.directions + direction, group.sequences])

    def _dropout(self, layer: int, direction: int, chunk: Chunk, values: Array) -> Array:
        """Dropout at a layer's input. It is linear, so this is also its gradient."""
        if "masks" not in self._choices:
            return values
        name = "reverse_masks" if direction and "reverse_masks" in self._choices else "masks"
        mask = self._choices[name][layer - 1, self._chunks.packed_rows(chunk)]
        return self._calculator.round(values * mask * self._net.dropout_scale)

    def _layer_input(self, layer: int, direction: int, chunk: Chunk) -> Array:
        if layer == 0:
            return self._load(_as_rows(self._inputs["x"])[self._chunks.rows(chunk)])
        below = [self._store.get(("y", layer - 1, side, chunk.key)) for side in range(self._net.directions)]
        return self._dropout(layer, direction, chunk, np.concatenate(below, axis=1) if len(below) > 1 else below[0])

    def _relu_gates(self, layer: int, direction: int, chunk: Chunk) -> Array | None:
        gates = self._choices.get("gates", ())
        index = len(gates) - (self._net.num_layers - layer)  # they are those of the last layers
        if index < 0:
            return None
        reported: Array = gates[index][self._chunks.packed_rows(chunk), self._columns(direction)]
        return reported

    def _rows_piece(self, name: str, rows: Array, columns: slice, values: Array) -> Piece:
        *outer, width = self._problem.shapes[name]
        row_axis = Axis("row", rows, int(np.prod(outer)))
        column_axis = Axis("unit" if name == "y" else "column", np.arange(width)[columns], width)
        return Piece(name, name, values, Place(_as_rows, (rows, columns)), row_axis, column_axis, varies_smoothly=True)

    def _padding_pieces(self, name: str) -> Iterator[Piece]:
        for rows in self._chunks.padding():
            zeros = np.zeros((len(rows), self._problem.shapes[name][-1]))
            yield self._rows_piece(name, rows, slice(None), zeros)._replace(label=f"{name}'s padding", is_padding=True)

    def _state_pieces(self, states: Arrays, layer: int, direction: int, group: Group) -> Iterator[Piece]:
        net = self._net
        part = f"layer {layer}, reverse" if direction else f"layer {layer}"
        place = Place(np.asarray, (layer * net.directions + direction, group.sequences))
        sequences = Axis("sequence", group.sequences, self._problem.batch.size)
        units = Axis("unit", np.arange(net.hidden_size), net.hidden_size)
        for name, values in states.items():
            if name in self._problem.shapes:
                yield Piece(name, f"{name} ({part})", values, place, sequences, units)

    def forward(self, training: bool) -> Iterator[Piece]:
        """Only a training pass can be followed by a backward pass."""
        with closing(self._start_team()):
            for layer in range(self._net.num_layers):
                for direction in range(self._net.directions):
                    yield from self._sweep_forward(layer, direction, training)
                if layer > 0 and not training:
                    self._drop_outputs(layer - 1)
        yield from self._padding_pieces("y")

    def _drop_outputs(self, layer: int) -> None:
        for chunk in self._chunks:
            for direction in range(self._net.directions):
                self._store.drop(("y", layer, direction, chunk.key))

    def _sweep_forward(self, layer: int, direction: int, training: bool) -> Iterator[Piece]:
        sweep = self._sweep(layer, direction)
        is_last_layer = layer + 1 == self._net.num_layers

        def prepare(chunk: Chunk) -> Array:
            return sweep.input_products(self._layer_input(layer, direction, chunk))

        def finish(states: Array, chunk: Chunk, gates: Array) -> tuple[Chunk, dict[str, Array]]:
            kept = {"states": states.copy()} if training else {}
            kept["y"] = sweep.forward(chunk, gates, *states)
            if training and self._keeps_gates:
                kept["gates"] = gates
            return chunk, kept

        for group in self._chunks.groups:
            states = np.stack([self._state(self._inputs.get(name), layer, direction, group) for name in ("hx", "cx")])
            chunks = group.in_order(direction)
            for chunk, kept in pipeline(prepare, partial(finish, states), chunks, overlap=self._team.size > 1):
                self._calculator.on_work(len(kept["y"]) * sweep.flops_a_row)
                if training or not is_last_layer:
                    for name, array in kept.items():
                        self._store.put((name, layer, direction, chunk.key), array)
                if is_last_layer:
                    yield self._rows_piece("y", self._chunks.rows(chunk), self._columns(direction), kept["y"])
            yield from self._state_pieces({"hy": states[0], "cy": states[1]}, layer, direction, group)

    def _trace(self, sweep: Sweep, layer: int, direction: int, chunk: Chunk) -> Trace:
        x = self._layer_input(layer, direction, chunk)
        y = self._store.get(("y", layer, direction, chunk.key))
        states = self._store.get(("states", layer, direction, chunk.key))
        gates = self._store.get(("gates", layer, direction, chunk.key)) if self._keeps_gates else None
        return sweep.trace(chunk, x, y, states, gates, self._relu_gates(layer, direction, chunk))

    def backward(self, gradients: Arrays, with_weights: bool) -> Iterator[Piece | Terms]:
        """`gradients` holds `dy`, and perhaps `dhy` and `dcy`."""
        with closing(self._start_team()):
            for layer in reversed(range(self._net.num_layers)):
                for direction in range(self._net.directions):
                    yield from self._sweep_backward(layer, direction, gradients, with_weights)
        yield from self._padding_pieces("dx")

    def _output_gradient(self, layer: int, direction: int, chunk: Chunk, dy: Array) -> Array:
        if layer + 1 < self._net.num_layers:
            return self._store.pop(("dy", layer, direction, chunk.key))
        return self._load(_as_rows(dy)[self._chunks.rows(chunk), self._columns(direction)])

    def _pass_down(self, layer: int, direction: int, chunk: Chunk, dx: Array) -> Iterator[Piece]:
        """The gradient of a layer's input is the sum over its directions."""
        if layer > 0:
            dx = self._dropout(layer, direction, chunk, dx)
        if direction > 0:
            dx = self._calculator.round(dx + self._store.pop(("first direction's dx", chunk.key)))
        if direction + 1 < self._net.directions:
            self._store.put(("first direction's dx", chunk.key), dx)
        elif layer == 0:
            yield self._rows_piece("dx", self._chunks.rows(chunk), slice(None), dx)
        else:
            for below in range(self._net.directions):
                self._store.put(("dy", layer - 1, below, chunk.key), dx[:, self._columns(below)].copy())

    def _add_weight_gradients(self, sums: list[BlockGradient], chunk: Chunk, trace: Trace, db: Array) -> None:
        owners = self._chunks.owners(chunk)
        tasks = []
        for gradient in sums:
            dz, x = (trace.da, trace.x) if gradient.block.kind.endswith("ih") else (db, trace.previous_h)
            tasks += gradient.tasks(owners, dz, x, self._team)
        self._team.map(call, tasks)

    def _sweep_backward(
        self, layer: int, direction: int, gradients: Arrays, with_weights: bool
    ) -> Iterator[Piece | Terms]:
        sweep = self._sweep(layer, direction)
        sums = []
        if with_weights:
            own_blocks = self._blocks[layer, direction].values()
            sums = [BlockGradient(self._problem, block, self._calculator) for block in own_blocks]

        def prepare(chunk: Chunk) -> tuple[Trace, Array]:
            dy = self._output_gradient(layer, direction, chunk, gradients["dy"])
            return self._trace(sweep, layer, direction, chunk), dy

        def finish(dh: Array, dc: Array, chunk: Chunk, prepared: tuple[Trace, Array]) -> tuple[Chunk, Array]:
            trace, dy = prepared
            dx, db = sweep.backward(chunk, trace, dy, dh, dc)
            self._add_weight_gradients(sums, chunk, trace, db)
            return chunk, dx

        for group in self._chunks.groups:
            dh = self._state(gradients.get("dhy"), layer, direction, group)
            dc = self._state(gradients.get("dcy"), layer, direction, group)
            chunks = group.in_order(direction)[::-1]
            for chunk, dx in pipeline(prepare, partial(finish, dh, dc), chunks, overlap=self._team.size > 1):
                self._calculator.on_work(len(dx) * sweep.flops_a_row * (2 if sums else 1))
                yield from self._pass_down(layer, direction, chunk, dx)
            yield from self._state_pieces({"dhx": dh, "dcx": dc}, layer, direction, group)
        for gradient in sums:
            yield from gradient.pieces()
