"""The driver's generated inputs, and MIOpenDriver's dump files."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from pymiopen.devices.array import Array
from pymiopen.ops.rnn.problem import INPUTS, Network, Pass, Problem
from pymiopen.ops.rnn.weights import blocks

_DUMPS = {"x": "in", "w": "wei", "y": "fwd_out_cpu", "dx": "bwd_din_cpu", "dw": "bwd_dwei_cpu"}


def _scale_weights(network: Network, w: Array) -> None:
    """Input matrices keep the signal's size, so that every gate bends; recurrent ones shrink it, so that rounding
    errors fade instead of growing over a long sequence."""
    for block in blocks(network):
        gain = {"weight_ih": math.sqrt(3), "weight_hh": 0.7}.get(block.kind)
        block.of(w)[...] *= gain / math.sqrt(block.shape[1]) if gain else 0.5


def generate_inputs(problem: Problem, seed: int, given: Mapping[str, Array]) -> dict[str, Array]:
    """The inputs that the problem's passes need: those given, and the rest from the seed. Padding is filled too."""
    inputs = {}
    for index, name in enumerate(INPUTS):
        if name not in problem.shapes or (name.startswith("d") and problem.passes is Pass.FORWARD):
            continue
        if name in given:
            inputs[name] = given[name]
            continue
        values = np.random.default_rng([seed, index]).random(problem.shapes[name], np.float32)
        values *= 2
        values -= 1
        if name == "w":
            _scale_weights(problem.network, values)
        elif name in ("x", "dy"):
            values *= math.sqrt(3)  # unit variance
        inputs[name] = values.astype(problem.network.numpy_dtype, copy=False)
    return inputs


def dump(problem: Problem, arrays: Mapping[str, Array]) -> None:
    """Write `dump_*.bin` as MIOpenDriver does: raw values, with the rows of `rnn_seq` packed."""
    for name, stem in _DUMPS.items():
        if (array := arrays.get(name)) is not None:
            if problem.sequence_api and array.ndim == 3:
                array = problem.batch.pack(array)
            Path(f"dump_{stem}.bin").write_bytes(array.tobytes())
