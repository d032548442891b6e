"""The RNN class: weights, commands, case files and errors. Its results are checked in test_backends.py."""

import json
import re

import numpy as np
import pytest
import torch

import pymiopen
from pymiopen import RNN, DeviceArray
from support import MODES, ROOT, assert_close, cli, python, random


@pytest.mark.parametrize("mode", MODES)
def test_state_dicts_are_pytorchs(mode):
    options = {"nonlinearity": mode} if mode in ("relu", "tanh") else {}
    module = getattr(torch.nn, "RNN" if options else mode.upper())(5, 7, 2, bidirectional=True, **options)
    rnn, x = RNN(mode, 5, 7, 2, bidirectional=True, backend="cpu"), random(0, 6, 3, 5)
    rnn.load_state_dict(dict(module.named_parameters()))
    assert_close(rnn(x)[0], module(torch.from_numpy(x))[0].detach().numpy())
    assert [(k, v.tolist()) for k, v in rnn.state_dict().items()] == [
        (k, v.tolist()) for k, v in module.state_dict().items()
    ]


def test_weights_change_only_through_the_setter():
    rnn, x = RNN("gru", 5, 7, backend="cpu"), random(0, 6, 3, 5)
    mine = rnn.weights * 2
    rnn.weights = mine
    before = rnn(x)[0]
    mine[...] = 0
    rnn.state_dict()["weight_ih_l0"][...] = 0
    with pytest.raises(ValueError, match="read-only"):
        rnn.weights[0] = 1
    np.testing.assert_array_equal(rnn(x)[0], before)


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
    rnn.save_case(tmp_path / "case.npz", x, **options)
    done = cli(f"{command} -i 1 --backend cpu --json --load case.npz --save out.npz", cwd=tmp_path)
    assert command.startswith(start)
    assert json.loads(done.stdout)["command"] == command
    y = rnn.forward_training(x, **options)[0][0]
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"].reshape(y.shape), y)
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
        (lambda rnn: rnn(X, lengths=3), TypeError, "lengths"),
        (lambda rnn: rnn.load_state_dict({n: w * 1j for n, w in rnn.state_dict().items()}), TypeError, "real numbers"),
        (lambda rnn: rnn(X, lengths=[1, 2, 2.5]), TypeError, "length"),
        (lambda rnn: rnn(DeviceArray(X.shape, "float16", rnn.device)), TypeError, "float32"),
        (lambda rnn: rnn.forward_training(X)[1].backward(X), ValueError, "dy must have shape"),
        (lambda rnn: setattr(rnn, "weights", np.zeros(3)), ValueError, "weights must have shape"),
        (lambda rnn: rnn.load_state_dict({"extra": 1}), ValueError, "lacks bias_hh_l0.*extra"),
    ],
)
def test_mistakes_are_named(call, kind, words):
    with pytest.raises(kind, match=words):
        call(RNN("gru", 5, 7, backend="cpu"))


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/replay.md", pytest.param("docs/miopen.md", marks=pytest.mark.miopen)]
)
def test_the_examples_in_the_docs_run(page, tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    done = python("\n".join(examples), cwd=tmp_path, env=None if "miopen" in page else {"PYMIOPEN_BACKEND": "cpu"})
    assert examples
    assert done.returncode == 0, done.stderr
