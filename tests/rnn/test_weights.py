"""Weights by PyTorch's names, in files, and gate by gate."""

import itertools
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from helpers import MODES, assert_close, python, random, torch_module
from pymiopen import RNN, DeviceArray

X = random(0, 5, 4, 6)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bits(state):
    return [(name, torch.as_tensor(v.view(np.uint8)).tolist()) for name, v in state.items()]


def torch_bits(module):
    return [(name, value.view(torch.uint8).tolist()) for name, value in module.state_dict().items()]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("bias", [False, True])
def test_a_module_gives_the_whole_network(mode, bias):
    module = torch_module(mode, 6, 8, 2, bias=bias, bidirectional=bias, dropout=0.25).eval()
    rnn = RNN.from_weights(torch.nn.ModuleDict({"head": torch.nn.Linear(2, 2), "rnn": module}), backend="cpu")
    assert rnn.network == RNN(mode, 6, 8, 2, bias, bias, dropout=0.25, backend="cpu").network
    assert_close(rnn(X)[0], module(torch.from_numpy(X))[0].detach().numpy())
    assert bits(rnn.state_dict()) == torch_bits(module)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("name", ["w.npz", "w.safetensors"])
def test_files_give_the_weights_back_bit_for_bit(dtype, name):
    module = torch.nn.LSTM(6, 8, 2, bidirectional=True, dtype=getattr(torch, dtype))
    module.bias_hh_l1.data[:4] = torch.tensor([-0.0, float("inf"), float("nan"), 1e-40 if dtype != "float16" else 1e-7])
    RNN.from_weights(module, backend="cpu").save_weights(name, "model.rnn.")
    again = RNN("lstm", 6, 8, 2, bidirectional=True, dtype=dtype, backend="cpu")
    again.load_state_dict(name)
    assert bits(again.state_dict()) == torch_bits(module)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_safetensors_files_pass_to_and_from_pytorch(dtype):
    model = torch.nn.ModuleDict({name: torch.nn.GRU(6, 8, dtype=dtype) for name in ("enc", "enc2")})
    safetensors.torch.save_file(model.state_dict(), "model.bin")
    with pytest.raises(ValueError, match=r"several RNNs; choose a prefix from 'enc\.', 'enc2\.'"):
        RNN.from_weights("model.bin")
    for prefix in "enc", "enc.":
        rnn = RNN.from_weights(Path("model.bin"), prefix, backend="cpu")
        assert bits(rnn.state_dict()) == torch_bits(model["enc"])
    rnn.save_weights("back.safetensors")
    model["enc2"].load_state_dict(safetensors.torch.load_file("back.safetensors"))
    assert torch_bits(model["enc2"]) == torch_bits(model["enc"])


def test_a_modules_batch_first_holds_in_calls_and_copies():
    module = torch.nn.GRU(6, 8, batch_first=True)
    rnn, expected = RNN.from_weights(module, backend="cpu"), module(torch.from_numpy(X))[0].detach().numpy()
    assert_close(rnn(X)[0], expected)
    assert_close(pickle.loads(pickle.dumps(rnn))(X)[0], expected)
    assert_close(rnn(X.swapaxes(0, 1), batch_first=False)[0].swapaxes(0, 1), expected)
    assert " -I 3 " in rnn.command(X)


def test_a_training_checkpoint_is_searched():
    module = torch.nn.GRU(6, 8)
    rnn = RNN.from_weights({"epoch": 3, "model": module.state_dict(), "optimiser": {0: {"step": 1}}}, backend="cpu")
    assert bits(rnn.state_dict()) == torch_bits(module)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda file: torch.save({"weight_hh_l0": Trap()}, file), "pickle"),
        (lambda file: pickle.dump(Trap(), file), "pickle"),
        (lambda file: np.savez(file, weight_hh_l0=np.array([Trap()])), "pickle"),
        (lambda file: file.write(b"text"), "neither"),
        (lambda file: file.write(safetensors.torch.save({"weight_hh_l0": torch.ones(9)})[:-5]), "cannot load"),
    ],
)
def test_a_pickle_or_a_damaged_file_is_refused(write, words):
    with open("w.npz", "wb") as file:
        write(file)
    with pytest.raises(ValueError, match=words):
        RNN.from_weights("w.npz")
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda rnn: RNN.from_weights(torch.nn.LSTM(6, 8, proj_size=2)), ValueError, "proj_size"),
        (lambda rnn: RNN.from_weights(torch.nn.RNN(6, 8).state_dict()), ValueError, "relu from tanh"),
        (lambda rnn: RNN.from_weights(torch.nn.Linear(6, 8)), ValueError, "weight_hh_l0"),
        (lambda rnn: RNN("tanh", 6, 8).load_state_dict(torch_module("relu", 6, 8)), ValueError, "relu network"),
        (lambda rnn: RNN.from_weights(3), TypeError, "mapping"),
        (lambda rnn: rnn.load_state_dict(rnn.state_dict("a."), "b."), ValueError, "prefix 'b.'.*'a.'"),
        (lambda rnn: rnn.load_state_dict(torch.nn.GRU(6, 8, 2)), ValueError, "no use for bias_hh_l1"),
        (lambda rnn: rnn.load_state_dict(torch.nn.GRU(5, 8)), ValueError, r"weight_ih_l0 must have shape \(24, 6\)"),
        (lambda rnn: rnn.save_weights("w.pt"), ValueError, ".npz or .safetensors"),
        (lambda rnn: rnn.get_weight("weight"), ValueError, "weight_ih"),
        (lambda rnn: rnn.get_weight("bias_ih", gate="f"), ValueError, "z or update"),
        (lambda rnn: rnn.get_weight("bias_ih", 1, gate="z"), IndexError, "layer 1"),
        (lambda rnn: rnn.get_weight("bias_ih", 0, "reverse", "z"), IndexError, "reverse"),
        (lambda rnn: RNN("tanh", 1, 1, bias=False).get_weight("bias_ih"), ValueError, "no biases"),
        (lambda rnn: rnn.set_weight("weight_ih", np.ones((6, 8)), gate="z"), ValueError, r"shape \(8, 6\)"),
        (lambda rnn: rnn.gradient(np.ones(3), "bias_ih", gate="z"), ValueError, "dw must have shape"),
    ],
)
def test_mistakes_are_named_and_change_nothing(call, kind, words):
    rnn = RNN("gru", 6, 8, backend="cpu")
    before = rnn.weights.copy()
    with pytest.raises(kind, match=words):
        call(rnn)
    np.testing.assert_array_equal(rnn.weights, before)


@pytest.mark.parametrize(("mode", "gates"), [("lstm", "ifgo"), ("gru", "rzn"), ("tanh", [None])])
def test_each_gates_weight_and_gradient_is_pytorchs(backend, mode, gates):
    module, rnn = (
        torch_module(mode, 6, 8, 2, bidirectional=True),
        RNN(mode, 6, 8, 2, bidirectional=True, backend=backend),
    )
    module(torch.from_numpy(X))[0].sum().backward()
    parts = [
        ((kind, layer, way, gate), getattr(module, f"{kind}_l{layer}{'_reverse' * way}"), slice(8 * i, 8 * i + 8))
        for kind in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        for layer, way, (i, gate) in itertools.product((0, 1), (0, 1), enumerate(gates))
    ]  # fmt: skip
    rnn.forward_training(X)[1].backward(np.ones((5, 4, 16)))  # packs the weights that are about to go
    for (kind, *place), parameter, rows in parts:
        rnn.set_weight(kind, parameter[rows], *place)
    assert bits(rnn.state_dict()) == torch_bits(module)
    dw = rnn.forward_training(X)[1].backward(np.ones((5, 4, 16)))[3]
    on_device, named = DeviceArray.from_numpy(dw, rnn.device), rnn.named_gradients(dw)
    assert_close(list(named.values()), [parameter.grad.numpy() for parameter in module.parameters()])
    for name, parameter, rows in parts:
        np.testing.assert_array_equal(rnn.get_weight(*name), parameter[rows].detach())
        assert_close(rnn.gradient(on_device, *name).numpy(), parameter.grad[rows].numpy())
        rnn.gradient(dw, *name)[...] = 0
    assert not dw.any()


def test_weights_change_only_through_the_setters():
    rnn = RNN("gru", 6, 8, backend="cpu")
    mine = rnn.weights * 2
    rnn.weights = mine
    expected = rnn.weights.copy()
    mine[...] = 0
    rnn.state_dict()["weight_ih_l0"][...] = 0
    torch.from_dlpack(rnn.weights).zero_()
    with pytest.raises(ValueError, match="read-only"):
        DeviceArray.from_dlpack(rnn.weights).write(mine)
    for view in rnn.weights, rnn.get_weight("bias_hh", gate="update"):
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 1
    np.testing.assert_array_equal(rnn.weights, expected)


def test_pytorch_and_safetensors_are_optional():
    done = python(
        "import sys; sys.modules.update(torch=None, safetensors=None); import pymiopen, pymiopen.megengine\n"
        "rnn = pymiopen.RNN('gru', 2, 2, backend='cpu'); rnn.save_weights('w.npz'); rnn.load_state_dict('w.npz')\n"
        "rnn.save_weights('w.safetensors')"
    )
    assert done.stderr.splitlines()[-1].startswith("ValueError: safetensors files need the safetensors package")
