"""The per-layer weight calls on the real library, with a distinct value in every element."""

import itertools

import numpy as np
import pytest

from helpers import MODES, assert_close, random
from oracle import oracle
from pymiopen import DeviceArray, RNNDescriptor, StepPasses, TensorDescriptor
from pymiopen.ops.rnn.weights import blocks

pytestmark = pytest.mark.miopen


def pieces(net):
    """(param or bias, layer, id, offset, shape) for each gate's matrix and bias, from our own layout."""
    for block in blocks(net):
        shape = (net.hidden_size, *block.shape[1:])
        for gate in range(net.gates):
            kind, index = "param" if block.shape[1:] else "bias", gate + net.gates * block.kind.endswith("hh")
            yield (
                kind,
                block.layer * net.directions + block.direction,
                index,
                block.offset + gate * np.prod(shape),
                shape,
            )


@pytest.mark.parametrize("mode", ["relu", "lstm", "gru"])
@pytest.mark.parametrize("layers", [4, 8, 16])
@pytest.mark.parametrize(("bias", "bidirectional", "skip_input"), list(itertools.product([False, True], repeat=3)))
def test_sizes_offsets_get_and_set(handle, mode, layers, bias, bidirectional, skip_input):
    settings = {"bias": bias, "bidirectional": bidirectional, "skip_input": skip_input}
    for width, hidden in itertools.product([2, 8, 16], [4, 8, 16]):
        is_copied = layers == 4 and (width, hidden) in [(2, 4), (8, 8)]  # each shape compiles a kernel
        if skip_input and width != hidden:
            with pytest.raises(ValueError, match="skip input"):
                RNNDescriptor(mode, width, hidden, layers, **settings)
            continue
        rnn = RNNDescriptor(mode, width, hidden, layers, **settings)
        values = np.arange(1, rnn.params_size(handle) // 4 + 1, dtype=np.float32)
        assert len(values) == rnn.network.weight_count == np.prod(rnn.params_descriptor(handle).shape)
        source, target = (
            DeviceArray.from_numpy(values, handle.device),
            DeviceArray.zeros(len(values), "f4", handle.device),
        )
        for kind, layer, index, offset, shape in pieces(rnn.network):
            assert getattr(rnn, f"layer_{kind}_offset")(layer, index) == offset
            assert getattr(rnn, f"layer_{kind}_size")(handle, layer, index) == 4 * np.prod(shape)
            if is_copied:
                piece = getattr(rnn, f"get_layer_{kind}")(handle, source, layer, index)
                assert np.array_equal(piece.numpy(), values[offset:][: piece.size].reshape(shape))
                getattr(rnn, f"set_layer_{kind}")(handle, target, layer, index, piece)
        assert np.array_equal(target.numpy(), values) == is_copied
        for steps, batch in itertools.product([1, 2, 4], [2, 4, 8]):
            passes = StepPasses(handle, rnn, [TensorDescriptor((batch, width))] * steps)
            assert passes.input_nbytes == 4 * steps * batch * width
            assert passes.state_nbytes == 4 * layers * (1 + bidirectional) * batch * hidden


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float16, 4e-3)])
def test_the_network_computes_with_what_was_set(handle, mode, dtype, tolerance):
    rnn, device = RNNDescriptor(mode, 6, 8, 2, bidirectional=True, dtype=dtype), handle.device
    values, x = random(0, rnn.network.weight_count, dtype=dtype) / 4, random(1, 5, 4, 6, dtype=dtype)
    w, y = DeviceArray(len(values), dtype, device), DeviceArray((5, 4, 16), dtype, device)
    for kind, layer, index, offset, shape in pieces(rnn.network):
        piece = DeviceArray.from_numpy(values[offset:][: np.prod(shape)].reshape(shape), device)
        getattr(rnn, f"set_layer_{kind}")(handle, w, layer, index, piece)
    StepPasses(handle, rnn, [TensorDescriptor((4, 6), dtype)] * 5).forward(DeviceArray.from_numpy(x, device), w, y)
    assert_close(y.numpy(), oracle(rnn.network, values, x, np.zeros(y.shape))[0][0], tolerance)
