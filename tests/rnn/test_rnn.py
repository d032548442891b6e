"""The RNN class: streaming, its plan cache, commands, case files and errors. test_backends.py checks its results."""

import gc
import json
from collections import Counter

import numpy as np
import pytest
import torch

import pymiopen
from helpers import assert_close, cli, random
from pymiopen import RNN, DeviceArray
from pymiopen.backends import Plan
from pymiopen.support.resource import Resource


@pytest.mark.parametrize("mode", ["lstm", "gru"])
def test_a_stream_of_pieces_equals_the_whole(backend, mode):
    rnn, x = RNN(mode, 6, 8, 2, backend=backend), random(0, 5, 4, 6)
    for place in np.asarray, lambda piece: DeviceArray.from_numpy(piece, rnn.device):
        pieces, state = [], ()
        for step in x:
            y, *state = rnn(place(step[None]), *state)
            pieces.append(y)
        assert_close([np.concatenate(pieces), *(None if s is None else np.asarray(s) for s in state)], rnn(x))


def test_changing_lengths_keep_a_bounded_number_of_plans_and_arrays():
    def alive():
        return Counter(kind for kind in map(type, gc.get_objects()) if {Resource, Plan} & set(kind.__mro__))

    rnn, x, draw = RNN("gru", 5, 7, backend="cpu"), random(0, 30, 4, 5), np.random.default_rng(0)
    counts = []
    for calls in 100, 900:
        for _ in range(calls):
            rnn.forward_training(x, lengths=draw.integers(1, 31, 4))[1].backward(np.ones((30, 4, 7)))
        gc.collect()
        counts.append(alive())
    assert counts[0] == counts[1]


def test_a_tape_has_its_own_copy_even_of_a_large_host_array():
    rnn, x = RNN("gru", 64, 64, backend="cpu"), random(0, 50, 4, 64)
    exact = RNN("gru", 64, 64, backend="reference")
    expected = exact.forward_training(x)[1].backward(x)
    assert_close(rnn(x), exact(x))
    tape, dy = rnn.forward_training(x)[1], x.copy()
    x[...] = 0
    for _ in range(2):
        assert_close(tape.backward(dy), expected)


def test_any_array_of_numbers_will_do():
    rnn, x = RNN("lstm", 5, 7, backend="cpu"), np.arange(90).reshape(6, 3, 5) % 3
    expected = rnn(x.astype(np.float32), lengths=[6, 2, 3])
    for value in x, x.tolist(), np.asfortranarray(x, np.float32), torch.from_numpy(x):
        assert_close(rnn(value, lengths=np.array([6, 2, 3])), expected, 0)


@pytest.mark.parametrize(
    ("shape", "options", "start"),
    [
        ((6, 3, 5), {}, "rnn -n 3 "),
        ((6, 3, 5), {"lengths": [2, 6, 0]}, "rnn_seq -n 3 "),
        ((3, 6, 5), {"batch_first": True}, "rnn_seq -n 3 "),
        ((8, 5), {"lengths": [6, 2]}, "rnn_seq -n 2 "),
    ],
)
def test_the_driver_repeats_a_saved_call(tmp_path, shape, options, start):
    rnn, x = RNN("lstm", 5, 7, 2, dropout=0.4, backend="cpu", seed=11), random(0, *shape)
    rnn.forward_training(x, **options)
    command = rnn.command(x, **options)
    rnn.save_case(tmp_path / "case.npz", x, **options, dy=(dy := random(1, *shape[:-1], 7)))
    done = cli(f"{command} -i 1 --backend cpu --json --load case.npz --save out.npz", cwd=tmp_path)
    assert command.startswith(start)
    assert json.loads(done.stdout)["command"] == command
    (y, _, _), tape = rnn.forward_training(x, **options)
    for name, ours in ("y", y), ("dw", tape.backward(dy)[3]):
        np.testing.assert_array_equal(np.load(tmp_path / "out.npz")[name].reshape(ours.shape), ours)
    assert " -c 1 -F 1 " in rnn.command(x, training=False, **options)


X = np.zeros((6, 3, 5))


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda rnn: RNN("elman", 5, 7), ValueError, "mode"),
        (lambda rnn: RNN("gru", 5, 7, dtype="float64"), ValueError, "dtype"),
        (lambda rnn: RNN("gru", 5, 7, backend="tpu"), ValueError, "tpu"),
        (lambda rnn: RNN("gru", 5, 7, backend="cpu", device=1), pymiopen.BackendUnavailableError, "only device 0"),
        (lambda rnn: rnn(X[0]), ValueError, "x must be"),
        (lambda rnn: rnn(X[..., :4]), ValueError, r"\(6, 3, 5\)"),
        (lambda rnn: rnn(X[:0]), ValueError, "steps"),
        (lambda rnn: rnn(X.astype(complex)), TypeError, "real numbers"),
        (lambda rnn: rnn(X, np.zeros((3, 7))), ValueError, "hx must have shape"),
        (lambda rnn: rnn(X, cx=np.zeros((1, 3, 7))), ValueError, "only an LSTM"),
        (lambda rnn: rnn(X, lengths=[1, 2]), ValueError, "3 sequences"),
        (lambda rnn: rnn(X, lengths=[1, 2, 7]), ValueError, "length"),
        (lambda rnn: rnn([[[1] * 5], [[1] * 4]]), ValueError, "x must be a rectangular"),
        (lambda rnn: rnn(X, stream="fast"), TypeError, "stream"),
        (lambda rnn: rnn(X, lengths=3), TypeError, "lengths"),
        (lambda rnn: rnn.load_state_dict({n: w * 1j for n, w in rnn.state_dict().items()}), TypeError, "real numbers"),
        (lambda rnn: rnn(X, lengths=[1, 2, 2.5]), TypeError, "length"),
        (lambda rnn: rnn(DeviceArray(X.shape, "float16", rnn.device)), TypeError, "float32"),
        (lambda rnn: rnn.forward_training(X)[1].backward(X), ValueError, "dy must have shape"),
        (lambda rnn: setattr(rnn, "weights", np.zeros(3)), ValueError, "weights must have shape"),
        (lambda rnn: rnn.load_state_dict({"extra": 1}), ValueError, "lack weight_hh_l0.*extra"),
    ],
)
def test_mistakes_are_named(call, kind, words):
    with pytest.raises(kind, match=words):
        call(RNN("gru", 5, 7, backend="cpu"))
