"""An RNN command's data: generated inputs, the host memory that it needs, and MIOpenDriver's dump files."""

from __future__ import annotations  # so that importing this does not import numpy.random

import math

import numpy as np

from pymiopen.ops.base import HostBytes, Pass
from pymiopen.ops.rnn import check
from pymiopen.ops.rnn.flags import INPUTS
from pymiopen.ops.rnn.problem import Network, Problem
from pymiopen.ops.rnn.weights import blocks
from pymiopen.support import forks
from pymiopen.support.types import Array, Arrays, Shape

_OUTPUT_GRADIENTS = ("dy", "dhy", "dcy")
_DUMP_FILES = {
    "x": "dump_in.bin",
    "w": "dump_wei.bin",
    "y": "dump_fwd_out_cpu.bin",
    "dx": "dump_bwd_din_cpu.bin",
    "dw": "dump_bwd_dwei_cpu.bin",
}
_TABLE_BYTES_A_STEP = 24  # a back end's tables of where each step starts
_REFERENCE_BYTES_A_STEP = 500  # the Python objects that the reference keeps for its backward pass


@forks.postponed()  # NumPy imports `random` at its first use
def generator(seed: int | list[int]) -> np.random.Generator:
    return np.random.default_rng(seed)


def uniform_values(random: np.random.Generator, shape: int | Shape) -> Array:
    """float32 values from -1 to 1, made in place."""
    values: Array = random.random(shape, np.float32)
    values *= 2
    values -= 1
    return values


def _scale_weights(network: Network, w: Array) -> None:
    for block in blocks(network):
        if block.kind == "weight_ih":
            # Keep the signal's size, so that every gate reaches the curved part of its activation.
            scale = math.sqrt(3) / math.sqrt(block.shape[1])
        elif block.kind == "weight_hh":
            # Shrink the state, so that rounding errors fade over a long sequence instead of growing.
            scale = 0.7 / math.sqrt(block.shape[1])
        else:
            scale = 0.5
        block.of(w)[...] *= scale


def generate_inputs(problem: Problem, seed: int, given: Arrays) -> dict[str, Array]:
    """Padding is filled too, since a back end must ignore it."""
    inputs = {}
    for index, name in enumerate(INPUTS):
        if name not in problem.shapes or (name in _OUTPUT_GRADIENTS and problem.passes is Pass.FORWARD):
            continue
        if name in given:
            inputs[name] = given[name]
            continue
        values = uniform_values(generator([seed, index]), problem.shapes[name])
        if name == "w":
            _scale_weights(problem.network, values)
        elif name in ("x", "dy"):
            values *= math.sqrt(3)  # unit variance
        inputs[name] = values.astype(problem.network.numpy_dtype, copy=False)
    return inputs


def host_bytes(problem: Problem, runs_on_host: bool) -> HostBytes:
    net, batch = problem.network, problem.batch
    outputs = [name for step in problem.needed_passes for name in problem.outputs(step)]
    elements = sum(math.prod(problem.shapes[name]) for name in ("x", "w", "hx", *outputs))
    arrays = elements * net.numpy_dtype.itemsize
    layer_output = batch.rows * net.output_size  # elements

    # A run holds a second copy of the arrays: the device's, or the last round's outputs beside the first's.
    running = arrays + _TABLE_BYTES_A_STEP * batch.steps
    if runs_on_host and not problem.inference:
        running += 4 * layer_output * net.num_layers * (net.gates + 1)  # the float32 reserve

    reference = 8 * 2 * elements  # float64 outputs, and their differences from the back end's
    if problem.inference:
        reference += 8 * layer_output * net.gates
    else:
        reference += 8 * layer_output * net.num_layers * (2 * net.gates + 2)
        reference += _REFERENCE_BYTES_A_STEP * batch.longest * net.num_layers * net.directions
    return HostBytes(arrays, running, reference)


def dump_files(problem: Problem, inputs: Arrays, choices: Arrays) -> dict[str, Array]:
    """The inputs and the reference's outputs. As in MIOpenDriver, the rows of `rnn_seq` are packed."""
    arrays = dict(inputs)
    if not check.missing_choice(problem, choices):
        masks_alone = {name: value for name, value in choices.items() if name == "masks"}
        arrays |= check.evaluate(problem, inputs, masks_alone)
    files = {}
    for name, file_name in _DUMP_FILES.items():
        if name in arrays:
            is_padded = problem.sequence_api and arrays[name].ndim == 3
            files[file_name] = problem.batch.pack(arrays[name]) if is_padded else arrays[name]
    return files
