"""MIOpen's flat weight layout, which every back end uses, and its conversion to PyTorch's.

All matrices come first, then all biases. Within a layer the order is input (forward, reverse), then recurrent
(forward, reverse). A block is row-major `[gates * H, columns]`. Gates are `i f o g` in LSTM and `z r n` in GRU.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from pymiopen.ops.rnn.problem import Network
from pymiopen.support.checks import checked_index, converted
from pymiopen.support.types import Array, Shape

# Gate i of MIOpen is gate TORCH_GATES[mode][i] of PyTorch and cuDNN. Each permutation is its own inverse.
TORCH_GATES = {"relu": (0,), "tanh": (0,), "lstm": (0, 1, 3, 2), "gru": (1, 0, 2)}
# In MIOpen's order, each with its letter and its word.
_GATE_NAMES = {
    "lstm": (("i", "input"), ("f", "forget"), ("o", "output"), ("g", "cell")),
    "gru": (("z", "update"), ("r", "reset"), ("n", "new")),
}
_KINDS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_DIRECTIONS: dict[object, int] = {0: 0, 1: 1, "forward": 0, "reverse": 1}


class Block(NamedTuple):
    """One matrix or bias vector, of all gates together unless it is from `gate_block`."""

    kind: str  # weight_ih, weight_hh, bias_ih or bias_hh
    layer: int
    direction: int
    offset: int  # in elements
    shape: Shape

    @property
    def name(self) -> str:
        """PyTorch's name for it."""
        suffix = "_reverse" if self.direction else ""
        return f"{self.kind}_l{self.layer}{suffix}"

    @property
    def is_bias(self) -> bool:
        return len(self.shape) == 1

    def of(self, flat: Array) -> Array:
        """This block of a flat array, as a view."""
        return flat[self.offset : self.offset + math.prod(self.shape)].reshape(self.shape)


def blocks(network: Network) -> Iterator[Block]:
    """The blocks of the flat weights, in memory order."""
    rows, offset = network.gates * network.hidden_size, 0
    groups = ("weight", "bias") if network.bias else ("weight",)
    for group, layer, side, direction in itertools.product(
        groups, range(network.num_layers), ("ih", "hh"), range(network.directions)
    ):
        columns = network.input_columns(layer) if side == "ih" else network.hidden_size
        shape = (rows, columns) if group == "weight" else (rows,)
        if size := math.prod(shape):
            yield Block(f"{group}_{side}", layer, direction, offset, shape)
            offset += size


def gate_words(mode: str) -> tuple[str, ...]:
    """Such as "forget gate", in MIOpen's order. The one gate of a plain cell has no name."""
    return tuple(f"{word} gate" for _, word in _GATE_NAMES.get(mode, ()))


def _gate_index(mode: str, gate: str | None) -> int:
    names = _GATE_NAMES.get(mode, ((None,),))  # the one gate of a plain cell has no name
    for index, spellings in enumerate(names):
        if gate in spellings:
            return index
    choices = ", ".join(" or ".join(map(str, spellings)) for spellings in names)
    raise ValueError(f"gate must be {choices} for {mode}, not {gate!r}")


def gate_block(network: Network, kind: str, layer: int, direction: int | str, gate: str | None) -> Block:
    """One gate's part of a block, or an error that says why the network has none."""
    if kind not in _KINDS:
        raise ValueError(f"kind must be one of {', '.join(_KINDS)}, not {kind!r}")
    if direction not in _DIRECTIONS:
        raise ValueError(f"direction must be 0, 1, 'forward' or 'reverse', not {direction!r}")
    checked_index("layer", layer, network.num_layers, "this RNN")
    if _DIRECTIONS[direction] >= network.directions:
        raise IndexError("this RNN has no reverse direction")
    index = _gate_index(network.mode, gate)
    for block in blocks(network):
        if (block.kind, block.layer, block.direction) == (kind, layer, _DIRECTIONS[direction]):
            shape = (network.hidden_size, *block.shape[1:])
            return block._replace(offset=block.offset + index * math.prod(shape), shape=shape)
    reason = "it has no biases" if kind.startswith("bias") else "skip input drops it"
    raise ValueError(f"this RNN has no {kind}: {reason}")


def _in_torch_order(network: Network) -> list[Block]:
    return sorted(blocks(network), key=lambda block: (block.layer, block.direction))


class GateSpan(NamedTuple):
    """Where one gate of one block lies, in elements."""

    flat: int  # its offset in MIOpen's layout
    linear: int  # its offset in PyTorch's parameters, laid end to end
    size: int


def linear_spans(network: Network) -> list[GateSpan]:
    spans, linear = [], 0
    for block in _in_torch_order(network):
        size = math.prod(block.shape) // network.gates
        for gate in TORCH_GATES[network.mode]:
            spans.append(GateSpan(block.offset + gate * size, linear, size))
            linear += size
    return spans


def _swap_gates(network: Network, block: Array) -> Array:
    return block.reshape(network.gates, -1)[list(TORCH_GATES[network.mode])].reshape(block.shape)


def to_state_dict(network: Network, flat: Array) -> dict[str, Array]:
    """Copies of the blocks, with PyTorch's names, order and gate order."""
    return {block.name: _swap_gates(network, block.of(flat)) for block in _in_torch_order(network)}


def from_state_dict(network: Network, state: Mapping[str, Any]) -> Array:
    """The flat weights, in the network's type, from arrays with PyTorch's names and gate order."""
    wanted = {block.name: block for block in blocks(network)}
    faults = []
    if missing := wanted.keys() - state.keys():
        faults.append(f"lacks {', '.join(sorted(missing))}")
    if unknown := state.keys() - wanted.keys():
        faults.append(f"has no use for {', '.join(sorted(unknown))}")
    if faults:
        raise ValueError(f"the state dict {' and '.join(faults)}")
    flat = np.empty(network.weight_count, network.numpy_dtype)
    for name, block in wanted.items():
        value = converted(name, state[name], flat.dtype)
        if value.shape != block.shape:
            raise ValueError(f"{name} must have shape {block.shape}, not {value.shape}")
        block.of(flat)[...] = _swap_gates(network, value)
    return flat
