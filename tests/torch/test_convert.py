"""`convert` and `revert`."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune

import pymiopen.torch
from pymiopen.torch import convert, revert
from pymiopen.torch.route import torch_allows_tf32

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
X = torch.linspace(-1, 1, 120).view(5, 4, 6)


class Described(nn.GRU):
    def describe(self):
        return f"{self.hidden_size} units"


class Doubled(nn.LSTM):
    def forward(self, x):
        return super().forward(2 * x)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.ModuleList([nn.LSTM(6, 8), nn.GRU(8, 8, 2), nn.RNN(8, 8, 1, "relu"), Described(8, 3)])

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)[0]
        return x


def runs_on_our_kernels(layer):
    return type(layer.forward(torch.ones(2, 1, layer.input_size))[0].grad_fn).__name__ == "_PassesBackward"


def test_training_goes_on_as_before_with_hooks_parametrizations_and_momentum():
    def trained(change):
        model = Model()
        parametrizations.weight_norm(model.layers[0], "weight_hh_l0")
        prune.l1_unstructured(model.layers[1], "weight_ih_l1", 0.5)
        model.layers[2].register_forward_hook(lambda _, __, output: (output[0] + 1, output[1]))
        model.layers[3].bias_hh_l0.register_hook(torch.neg)
        parametrizations.orthogonal(model.layers[3], "weight_ih_l0")
        optimiser = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
        for step in range(6):
            if step == 2:
                assert change(model) is model
            optimiser.zero_grad()
            model(X).square().mean().backward()
            optimiser.step()
        return model

    converted = trained(convert)
    assert all(map(runs_on_our_kernels, converted.layers))
    torch.testing.assert_close(converted.state_dict(), trained(lambda model: model).state_dict())


def test_revert_gives_the_classes_and_attributes_back():
    model, untouched = Model(), Model()
    parameters = list(model.parameters())
    revert(convert(convert(model)))
    for layer, expected in zip(model.layers, untouched.layers, strict=True):
        assert (type(layer), vars(layer).keys()) == (type(expected), vars(expected).keys())
    assert all(ours is theirs for ours, theirs in zip(model.parameters(), parameters, strict=True))
    assert type(revert(pymiopen.torch.LSTM(6, 8))) is nn.LSTM


def test_a_parametrization_can_be_removed_afterwards_and_a_copy_is_not_affected():
    layer = parametrizations.weight_norm(nn.LSTM(6, 8), "weight_hh_l0")
    twin = copy.deepcopy(layer)
    parametrize.remove_parametrizations(convert(layer), "weight_hh_l0")
    assert type(layer) is pymiopen.torch.LSTM
    assert not runs_on_our_kernels(twin)
    torch.testing.assert_close(layer(X), twin(X))
    assert parametrize.type_before_parametrizations(revert(convert(twin))) is nn.LSTM


def test_a_converted_subclass_keeps_its_methods_and_can_be_saved():
    layer = convert(Described(6, 3))
    for twin in layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        assert (twin.describe(), twin.precision, isinstance(twin, Described)) == ("3 units", "pytorch", True)
        assert runs_on_our_kernels(twin)
        torch.testing.assert_close(twin(X), layer(X))


def test_what_is_left_alone_is_named():
    patched, clashing = nn.GRU(6, 8), nn.GRU(6, 8)
    patched.forward = lambda x: x
    clashing.precision = 16
    model = nn.ModuleDict({"doubled": Doubled(6, 8), "patched": patched, "clashing": clashing})
    with pytest.warns(RuntimeWarning) as caught:
        convert(model)
    assert [str(warning.message) for warning in caught] == [
        "convert leaves doubled (Doubled) alone: it has a forward of its own",
        "convert leaves patched (GRU) alone: it has a forward of its own",
        "convert leaves clashing (GRU) alone: it has an attribute precision of its own",
    ]
    assert {warning.filename for warning in caught} == {__file__}
    assert [type(layer) for layer in model.values()] == [Doubled, nn.GRU, nn.GRU]
    with pytest.warns(RuntimeWarning, match="revert leaves Mine alone"):
        revert(type("Mine", (pymiopen.torch.GRU,), {})(6, 8))


def test_a_refused_model_stays_as_it_was():
    model = nn.Sequential(nn.GRU(6, 8), nn.LSTM(8, 8, proj_size=4))
    with pytest.raises(ValueError, match="proj_size"):
        convert(model, backend="cpu")
    with pytest.raises(TypeError, match="Module, not OrderedDict"):
        convert(model.state_dict())
    assert type(model[0]) is nn.GRU


def test_a_layer_adds_no_name_that_a_subclass_might_use():
    added = set(dir(convert(nn.GRU(6, 8)))) - set(dir(nn.GRU(6, 8)))
    assert added == {"backend", "precision", "__prepare_scriptable__"}


@pytest.mark.parametrize(("enabled", "allowed"), [(True, True), (True, False), (False, True)])
def test_pytorchs_setting_for_tf32_is_read(enabled, allowed):
    with torch.backends.cudnn.flags(enabled=enabled, allow_tf32=allowed):
        assert torch_allows_tf32() is (enabled and allowed)


def test_data_parallels_replicas_do_not_each_warn():
    layer = convert(nn.GRU(6, 8)).double()
    with pytest.warns(RuntimeWarning, match="float64"):
        expected = layer(X.double())
    replica = layer._replicate_for_data_parallel()  # noqa: SLF001
    for name, parameter in layer.named_parameters():  # as `replicate` does, which needs a GPU
        setattr(replica, name, parameter.clone())
    torch.testing.assert_close(replica(X.double()), expected)


@pytest.mark.cudnn
@pytest.mark.parametrize(
    ("precision", "allowed", "is_exact"), [("ieee", True, True), ("pytorch", False, True), ("pytorch", True, False)]
)
def test_tf32_is_used_only_where_it_is_allowed(precision, allowed, is_exact):
    theirs, x = nn.GRU(256, 256).double(), torch.randn(8, 64, 256)
    ours = convert(copy.deepcopy(theirs).float().cuda(), precision=precision)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=allowed):
        error = (ours(x.cuda())[0].cpu() - theirs(x.double())[0]).abs().max()
    assert (error < 1e-5) == is_exact
