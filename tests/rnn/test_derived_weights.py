"""The effective weights of pruned, normalised and parametrized modules."""

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune

from helpers import assert_close, random
from pymiopen import RNN

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm. is deprecated")

X = random(0, 5, 4, 6)


class Counting(nn.Module):
    """A parametrization that changes itself in each call, and is random in training."""

    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))
        self.dropout = nn.Dropout(0.5)

    def forward(self, weight):
        self.calls += 1
        return self.dropout(weight).tanh()


def pruned(module, name):
    return prune.l1_unstructured(module, name, 0.2)


TOOLS = {
    "pruned": pruned,
    "pruned twice": lambda module, name: pruned(pruned(module, name), name),
    "weight norm hook": nn.utils.weight_norm,
    "weight norm hook, pruned": lambda module, name: pruned(nn.utils.weight_norm(module, name, None), f"{name}_v"),
    "spectral norm hook": nn.utils.spectral_norm,
    "weight norm": parametrizations.weight_norm,
    "weight norm, pruned": lambda module, name: pruned(
        parametrizations.weight_norm(module, name).parametrizations[name], "original1"
    ),
    "spectral norm": parametrizations.spectral_norm,
    "orthogonal": parametrizations.orthogonal,
    "own": lambda module, name: parametrize.register_parametrization(module, name, Counting()),
}


def model_with(tool, names=("weight_hh_l0", "weight_ih_l1_reverse")):
    torch.manual_seed(0)
    model = nn.ModuleDict({"encoder": nn.LSTM(6, 8, 2, bidirectional=True), "decoder": nn.GRU(6, 8)})
    for name in names:
        TOOLS[tool](model["encoder"], name)
    return model


def snapshot(model):
    tensors = [value for module in model.modules() for value in vars(module).values() if torch.is_tensor(value)]
    tensors += model["encoder"]._flat_weights  # noqa: SLF001
    values = [tensor.tolist() for tensor in model.state_dict().values()]
    return values, list(map(id, tensors)), [module.training for module in model.modules()], torch.rand(1).item()


@pytest.mark.parametrize("tool", TOOLS)
def test_a_module_gives_the_weights_of_its_next_call_and_stays_as_it_is(tool):
    model = model_with(tool)
    model["encoder"](torch.from_numpy(X))[0].square().sum().backward()
    torch.optim.Adam(model.parameters(), 0.05).step()  # what the hooks made is now stale
    calls = []
    for module in model.modules():
        module.register_forward_pre_hook(lambda *_: calls.append("before"))
        module.register_forward_hook(lambda *_: calls.append("after"))
    torch.manual_seed(1)
    before = snapshot(model)
    torch.manual_seed(1)
    rnn = RNN.from_weights(model, "encoder", backend="cpu")
    assert (snapshot(model), calls) == (before, [])
    model.eval()
    model["encoder"](torch.from_numpy(X))  # one hook that reads another's result is a call behind
    assert_close(rnn(X)[0], model["encoder"](torch.from_numpy(X))[0].detach().numpy())


@pytest.mark.parametrize("tool", ["pruned", "weight norm"])
def test_a_bare_module_whose_every_weight_is_derived(tool):
    module = nn.RNN(6, 8, nonlinearity="relu")
    for name, _ in list(module.named_parameters()):
        TOOLS[tool](module, name)
    rnn = RNN("relu", 6, 8, backend="cpu")
    rnn.load_state_dict(module)
    assert_close(rnn(X)[0], module(torch.from_numpy(X))[0].detach().numpy())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_pruned_state_dict_or_file_needs_no_module(dtype, tmp_path):
    model = model_with("pruned").to(dtype)
    safetensors.torch.save_file(model.state_dict(), tmp_path / "model.safetensors")
    expected = RNN.from_weights(model, "encoder", backend="cpu").weights
    for source in model.state_dict(), tmp_path / "model.safetensors":
        np.testing.assert_array_equal(RNN.from_weights(source, "encoder", backend="cpu").weights, expected)
    with pytest.raises(ValueError, match="weight_hh_l0_mask must have the shape"):
        RNN.from_weights(model.state_dict() | {"encoder.weight_hh_l0_mask": torch.ones(8)}, "encoder")


@pytest.mark.parametrize("name", ["weight_hh_l0", "weight_ih_l1_reverse"])
@pytest.mark.parametrize(
    ("tool", "cause"),
    [
        ("weight norm hook", "under a weight norm"),
        ("weight norm hook, pruned", "under a weight norm"),
        ("spectral norm hook", "under a spectral norm"),
        ("weight norm", "parametrized"),
        ("spectral norm", "parametrized"),
    ],
)
def test_any_other_state_dict_is_refused_with_the_cause(tool, cause, name):
    state = model_with(tool, [name]).state_dict()
    with pytest.raises(ValueError, match=rf"^encoder\.{name} is {cause}, .*; pass the module itself$"):
        RNN.from_weights(state, "encoder")
    assert RNN.from_weights(state, "decoder", backend="cpu").network.mode == "gru"


def test_a_weight_that_the_users_own_code_derives_is_not_guessed():
    module = nn.GRU(6, 8)
    module.weight_hh_l0_orig = module.weight_hh_l0
    del module.weight_hh_l0
    module.weight_hh_l0 = module.weight_hh_l0_orig * 2
    with pytest.raises(ValueError, match=r"weight_hh_l0 is derived from other tensors, .*; pass a mapping"):
        RNN.from_weights(module)
