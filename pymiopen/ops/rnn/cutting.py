"""Cutting an RNN's inputs down to a smaller problem's. Sequences, gates and directions keep their places."""

import numpy as np

from pymiopen.ops.rnn.problem import Batch, Layout, Network, Problem
from pymiopen.ops.rnn.weights import Block, blocks
from pymiopen.support.arrays import corner
from pymiopen.support.types import Array, Arrays, Shape


def _row_places(batch: Batch) -> tuple[Array, Array]:
    """The step and the sequence of each packed row."""
    step, rank = np.nonzero(np.arange(batch.size) < batch.batch_sizes[:, None])
    return step, batch.order[rank]


def _cut_sequences(array: Array, batch: Batch, smaller: Batch, groups: tuple[Shape, Shape], from_end: bool) -> Array:
    """`groups` is how a row divides, before and after: into directions, and the values of each."""
    (directions, width), (new_directions, new_width) = groups
    rows = batch.pack(array).reshape(batch.rows, directions, width)[:, :new_directions]
    rows = corner(rows, (batch.rows, rows.shape[1], new_width), from_end)
    by_step = np.zeros((batch.steps, batch.size, new_directions, new_width), array.dtype)
    by_step[(*_row_places(batch), slice(rows.shape[1]))] = rows

    step, sequence = _row_places(smaller)
    source = sequence + (batch.size - smaller.size if from_end else 0)
    source = source.clip(0, batch.size - 1)
    if from_end:
        step = step + batch.lengths[source] - smaller.lengths[sequence]
    packed: Array = by_step[step.clip(0, batch.steps - 1), source].reshape(smaller.rows, -1)
    if smaller.layout is Layout.PACKED:
        return packed
    padded = np.zeros((smaller.steps * smaller.size, packed.shape[1]), array.dtype)
    padded[smaller.row_index] = packed
    return padded.reshape(smaller.shape(packed.shape[1]))


def _cut_state(state: Array, net: Network, smaller: Problem, from_end: bool) -> Array:
    new = smaller.network
    kept = state.reshape(net.num_layers, net.directions, -1, net.hidden_size)[: new.num_layers, : new.directions]
    shape = (new.num_layers, new.directions, smaller.batch.size, new.hidden_size)
    return corner(kept, shape, from_end).reshape(smaller.shapes["hx"])


def _by_gate(net: Network, block: Block, flat: Array) -> Array:
    """The block as [gates, units, the directions of its input, columns]."""
    directions = net.directions if block.kind == "weight_ih" and block.layer else 1
    return block.of(flat).reshape(net.gates, net.hidden_size, directions, -1)


def _cut_weights(flat: Array, net: Network, new: Network, from_end: bool) -> Array:
    old_blocks = {block.name: block for block in blocks(net)}
    result = np.zeros(new.weight_count, flat.dtype)
    for block in blocks(new):
        if block.name in old_blocks:
            target = _by_gate(new, block, result)
            source = _by_gate(net, old_blocks[block.name], flat)[:, :, : target.shape[2]]
            target[...] = corner(source, target.shape, from_end)
    return result


def cut(problem: Problem, inputs: Arrays, smaller: Problem, from_end: bool) -> dict[str, Array]:
    """It keeps the first layers and the forward direction, whichever end is asked for."""
    net, new = problem.network, smaller.network
    groups = {
        "x": ((1, net.input_size), (1, new.input_size)),
        "dy": ((net.directions, net.hidden_size), (new.directions, new.hidden_size)),
    }
    arrays = {}
    for name, array in inputs.items():
        if name == "w":
            arrays[name] = _cut_weights(array, net, new, from_end)
        elif name in groups:
            arrays[name] = _cut_sequences(array, problem.batch, smaller.batch, groups[name], from_end)
        else:
            arrays[name] = _cut_state(array, net, smaller, from_end)
    return arrays
