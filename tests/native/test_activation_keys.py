"""Pairs of shapes whose activation kernels one MIOpen handle confuses."""

import warnings

import pytest

from helpers import assert_close, cli, distance, random
from pymiopen import RNN, DeviceArray, RNNDescriptor, StepPasses, TensorDescriptor, load_library

pytestmark = pytest.mark.miopen

# The cell, its algorithm, whether it is two-way, and two pairs of batch and hidden size.
COLLISIONS = [
    ("gru", 0, False, (16, 128), (216, 12)),
    ("gru", 0, True, (12, 1), (2, 11)),
    ("lstm", 1, False, (12, 1), (2, 11)),
    ("relu", 0, True, (12, 1), (2, 11)),
    ("tanh", 0, False, (11, 1), (1, 111)),  # its rows have no gaps, so the grid is one long row
]
NEAR_MISSES = [
    ("lstm", 0, False, (12, 1), (2, 11)),
    ("tanh", 0, False, (12, 1), (2, 11)),
    ("gru", 0, False, (16, 128), (216, 16)),
]


def error_on(handle, mode, algorithm, bidirectional, shape):
    batch, hidden = shape
    reference = RNN(mode, 3, hidden, bidirectional=bidirectional, backend="reference")
    x = random(0, 2, batch, 3)
    rnn = RNNDescriptor(mode, 3, hidden, bidirectional=bidirectional, algorithm=algorithm)
    passes = StepPasses(handle, rnn, [TensorDescriptor((batch, 3))] * 2)
    expected = reference(x)[0]
    y = DeviceArray.zeros(expected.shape, "float32", handle.device)
    passes.forward(*(DeviceArray.from_numpy(array, handle.device) for array in (x, reference.weights)), y)
    return distance(y.numpy(), expected)


@pytest.mark.parametrize("case", COLLISIONS)
def test_the_wrappers_warn_of_a_collision(handle, case):
    *network, first, second = case
    assert error_on(handle, *network, first) < 2e-5
    with pytest.warns(RuntimeWarning, match=f"hidden size {second[1]} with batch {second[0]} on a handle that"):
        error = error_on(handle, *network, second)
    if load_library().version <= (3, 5, 1):
        assert not error < 1e-2


@pytest.mark.parametrize("case", NEAR_MISSES)
def test_other_pairs_are_right_and_get_no_warning(handle, case):
    *network, first, second = case
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert max(error_on(handle, *network, shape) for shape in (first, second, first)) < 2e-5


def test_rnn_gives_right_results_for_both_shapes():
    for batch, hidden in [(12, 1), (2, 11)] * 2:
        x = random(0, 2, batch, 3)
        assert_close(*(RNN("gru", 3, hidden, backend=name)(x)[:2] for name in ("miopen", "reference")))


def test_a_replay_finds_both_right_and_warns_that_their_program_was_not():
    log = "".join(f"MIOpenDriver rnn -m gru -k 2 -W 3 {shape}\n" for shape in ("-n 12 -H 1", "-n 2 -H 11"))
    done = cli("replay - --backend miopen -i 1", input=log)
    assert done.returncode == 0, done.stdout
    assert "a program with just one would go wrong" in done.stderr
