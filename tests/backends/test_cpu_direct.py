"""The CPU kernels on a caller's own parameters, against the reference. It uses no PyTorch, for the sanitizers' sake."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import pymiopen
from helpers import MODES, assert_close, random
from pymiopen.backends.cpu import direct, library
from pymiopen.backends.cpu.library import INSTRUCTION_SETS, kernels
from pymiopen.backends.direct import HostThreads, Sequences
from pymiopen.ops.rnn.problem import Batch, Network

TOLERANCES = {"float32": 2e-5, "float16": 5e-3, "bfloat16": 4e-2}
widths = st.one_of(st.integers(1, 40), st.integers(41, 100))
networks = st.builds(
    Network,
    mode=st.sampled_from([mode for mode in MODES if mode != "relu"]),  # rounding may flip a ReLU's gate
    input_size=widths,
    hidden_size=widths,
    num_layers=st.integers(1, 3),
    bias=st.booleans(),
    bidirectional=st.booleans(),
    dtype=st.sampled_from(["float32", "float32", *TOLERANCES]),
)


def garbage(nbytes):
    memory = np.full(nbytes + 63, 0xFF, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:nbytes]


def addresses(*arrays):
    return [0 if array is None else array.ctypes.data for array in arrays]


def kernels_for(network, isa, threads):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYMIOPEN_CPU_ISA", isa)
        patch.setenv("PYMIOPEN_THREADS", str(threads))
        patch.setattr(library, "usable_cpus", lambda: frozenset(range(threads)))  # teams beyond this machine's
        return direct.CpuDirectRnn(network, HostThreads(lambda: threads))


@pytest.mark.parametrize("isa", [name for name in INSTRUCTION_SETS if kernels().rnn_engine(name.encode())])
@given(network=networks, lengths=st.lists(st.integers(1, 12), min_size=1, max_size=9), threads=st.integers(1, 5))
@example(network=Network("lstm", 300, 270, 2, bidirectional=True), lengths=[1], threads=3)  # weights read in place
@example(network=Network("gru", 300, 270, 2, bidirectional=True), lengths=[2] * 5 + [1] * 9, threads=3)  # in panels
@example(network=Network("tanh", 20, 70, 2, bidirectional=True), lengths=[9] * 40 + [5] * 70, threads=3)  # in chunks
def test_any_shape_read_where_it_lies(isa, network, lengths, threads):
    net, batch = network, Batch.from_lengths(sorted(lengths, reverse=True), max(lengths))
    dtype, tolerance = net.numpy_dtype, TOLERANCES[net.dtype]
    settings = net.mode, net.input_size, net.hidden_size, net.num_layers, net.bias, net.bidirectional
    reference = pymiopen.RNN(*settings, dtype=dtype, backend="reference")
    parameters = list(reference.state_dict().values())
    x, dy = random(0, batch.rows, net.input_size, dtype=dtype), random(1, batch.rows, net.output_size, dtype=dtype)
    hx, cx, dhy, dcy = random(2, 4, net.num_layers * net.directions, batch.size, net.hidden_size, dtype=dtype)
    if net.mode != "lstm":
        cx = dcy = None
    expected, tape = reference.forward_training(x, hx, cx, batch.lengths)
    *expected_gradients, dw = tape.backward(dy, dhy, dcy)
    expected_gradients += reference.named_gradients(dw).values()

    def like(arrays):
        return [None if array is None else np.full_like(array, np.nan) for array in arrays]

    rnn, sequences = (
        kernels_for(net, isa, threads),
        Sequences(batch.size, batch.steps, batch.rows, False, batch.batch_sizes),
    )
    reserve = garbage(rnn.reserve_bytes(batch.rows, batch.size))
    for training in False, True:
        outputs, workspace = like(expected), garbage(rnn.workspace_bytes(sequences, training, False))
        memory = addresses(workspace, reserve if training else None)
        rnn.forward(sequences, addresses(x, hx, cx, *outputs), addresses(*parameters), *memory, 0, 0)
        assert_close(outputs, expected, tolerance)

    kept, gradients, workspace = (
        reserve.copy(),
        like(expected_gradients),
        garbage(rnn.workspace_bytes(sequences, True, True)),
    )
    arrays = addresses(x, dy, dhy, dcy, *gradients[:3])
    rnn.backward(
        sequences, arrays, addresses(*parameters), addresses(*gradients[3:]), *addresses(workspace, reserve), 0, 0
    )
    np.testing.assert_array_equal(reserve, kept)
    for got, right in zip(gradients, expected_gradients, strict=True):
        if right is not None:  # a gradient of one or two values may nearly cancel, so its error has a floor
            right = right.astype(np.float32)
            np.testing.assert_allclose(got.astype(np.float32), right, atol=tolerance * max(1, abs(right).max()))
