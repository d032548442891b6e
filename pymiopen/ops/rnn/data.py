"""An RNN command's data: generated inputs, the host memory that it needs, and MIOpenDriver's dump files."""

import math

from pymiopen.ops.base import HostBytes, Pass
from pymiopen.ops.calculator import MEMORY
from pymiopen.ops.draws import generator, uniform_values
from pymiopen.ops.rnn.flags import INPUTS
from pymiopen.ops.rnn.problem import OUTPUT_GRADIENTS, Network, Problem
from pymiopen.ops.rnn.weights import blocks
from pymiopen.support.types import Array, Arrays

_DUMP_FILES = {
    "x": "dump_in.bin",
    "w": "dump_wei.bin",
    "y": "dump_fwd_out_cpu.bin",
    "dx": "dump_bwd_din_cpu.bin",
    "dw": "dump_bwd_dwei_cpu.bin",
}
_TABLE_BYTES_A_STEP = 24  # a back end's tables of where each step starts
_COMPARING_BYTES_A_VALUE = 40
_LIST_BYTES_A_STEP = 1500  # the reference's Python objects, and its samples of each step's share of dw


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
        if name not in problem.shapes or (name in OUTPUT_GRADIENTS and problem.passes is Pass.FORWARD):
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
    elements = sum(math.prod(problem.shapes[name]) for name in ("x", "w", "hx", *problem.needed_outputs))
    arrays = elements * net.numpy_dtype.itemsize
    layer_output = batch.rows * net.output_size  # elements

    # A run holds a second copy of the arrays: the device's, or the last round's outputs beside the first's.
    running = arrays + _TABLE_BYTES_A_STEP * batch.steps
    if runs_on_host and not problem.inference:
        running += 4 * layer_output * net.num_layers * (net.gates + 1)  # the float32 reserve

    # The reference holds some chunks, and one direction's weights, their gradient and a chunk's share of that.
    weights = (
        net.gates
        * net.hidden_size
        * (max(net.input_columns(0), net.input_columns(net.num_layers - 1)) + net.hidden_size)
    )
    widths = net.input_size + net.num_layers * (net.output_size + (net.gates + 3) * net.hidden_size)
    chunk_bytes = net.directions * (8 * batch.rows * widths + _LIST_BYTES_A_STEP * batch.longest)  # if all were one
    comparing = _COMPARING_BYTES_A_VALUE * sum(math.prod(problem.shapes[name]) for name in problem.needed_outputs)
    reference = min(3 * chunk_bytes + min(comparing, MEMORY), 3 * MEMORY) + 8 * weights * len(problem.needed_passes)
    return HostBytes(arrays, running, reference)


def dump_files(problem: Problem, arrays: Arrays) -> dict[str, Array]:
    """As in MIOpenDriver, the rows of `rnn_seq` are packed."""
    files = {}
    for name, file_name in _DUMP_FILES.items():
        if name in arrays:
            is_padded = problem.sequence_api and arrays[name].ndim == 3
            files[file_name] = problem.batch.pack(arrays[name]) if is_padded else arrays[name]
    return files
