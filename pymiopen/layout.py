"""MIOpen's flat weight layout, which every back end uses, and its conversion to PyTorch's.

All matrices come first, then all biases. Within a layer the order is input (forward, reverse), then recurrent
(forward, reverse). A block is row-major `[gates * H, columns]`. Gates are `i f o g` in LSTM and `z r n` in GRU.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from pymiopen.arrays import Array, Shape
from pymiopen.casefile import converted
from pymiopen.problem import Network

# Gate i of MIOpen is gate TORCH_GATES[mode][i] of PyTorch and cuDNN. Each permutation is its own inverse.
TORCH_GATES = {"relu": (0,), "tanh": (0,), "lstm": (0, 1, 3, 2), "gru": (1, 0, 2)}


class Block(NamedTuple):
    """One matrix or bias vector, all gates together."""

    kind: str  # weight_ih, weight_hh, bias_ih or bias_hh
    layer: int
    direction: int
    offset: int  # in elements
    shape: Shape

    @property
    def name(self) -> str:
        """PyTorch's name for it."""
        return f"{self.kind}_l{self.layer}{'_reverse' * self.direction}"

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


def _swap_gates(network: Network, block: Array) -> Array:
    return block.reshape(network.gates, -1)[list(TORCH_GATES[network.mode])].reshape(block.shape)


def to_state_dict(network: Network, flat: Array) -> dict[str, Array]:
    """Copies of the blocks, with PyTorch's names, order and gate order."""
    in_torch_order = sorted(blocks(network), key=lambda block: (block.layer, block.direction))
    return {block.name: _swap_gates(network, block.of(flat)) for block in in_torch_order}


def from_state_dict(network: Network, state: Mapping[str, Any]) -> Array:
    """The flat weights, in the network's type, from arrays with PyTorch's names and gate order."""
    wanted = {block.name: block for block in blocks(network)}
    missing, unknown = wanted.keys() - state.keys(), state.keys() - wanted.keys()
    if missing or unknown:
        faults = [
            f"{word} {', '.join(sorted(keys))}"
            for word, keys in (("lacks", missing), ("has no use for", unknown))
            if keys
        ]
        raise ValueError(f"the state dict {' and '.join(faults)}")
    flat = np.empty(network.weight_count, network.numpy_dtype)
    for name, block in wanted.items():
        value = state[name]
        # A PyTorch tensor may need gradients, live on a GPU, or be bfloat16; NumPy takes none of those.
        value = converted(name, value.detach().cpu().float() if hasattr(value, "detach") else value, flat.dtype)
        if value.shape != block.shape:
            raise ValueError(f"{name} must have shape {block.shape}, not {value.shape}")
        block.of(flat)[...] = _swap_gates(network, value)
    return flat
