"""What the layers leave to torch.nn: with one warning, or an error if a back end was asked for by name."""

import copy
import io
import warnings

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils.parametrizations import weight_norm
from torch.nn.utils.rnn import pack_padded_sequence

from helpers import MODES, torch_module
from pymiopen.torch import GRU, LSTM, convert, revert

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
X = torch.linspace(-1, 1, 120).view(5, 4, 6)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def penalty_gradients(layer, lengths=None):
    """Of a gradient penalty, which needs second derivatives."""
    x = X.clone().requires_grad_()
    given = x if lengths is None else pack_padded_sequence(x, lengths, layer.batch_first, enforce_sorted=False)
    y, state = layer(given)
    (dx,) = torch.autograd.grad(y.data.sin().sum() if lengths else y.sin().sum() + state[0].sum(), x, create_graph=True)
    return dx, torch.autograd.grad(dx.square().sum(), list(layer.parameters()))


def tangent(layer):
    with torch.no_grad(), forward_ad.dual_level():
        return forward_ad.unpack_dual(layer(forward_ad.make_dual(X, X.cos()))[0]).tangent


GAPS = {
    "float64": (TypeError, lambda layer: layer.double()(X.double())),
    "meta": (ValueError, lambda layer: layer.to("meta")(X.to("meta"))[0].shape),
    "second derivatives": (RuntimeError, penalty_gradients),
    "torch.func": (RuntimeError, lambda layer: torch.func.grad(lambda x: layer(x)[0].sum())(X)),
    "forward-mode": (RuntimeError, tangent),
    "batched": (
        RuntimeError,
        lambda layer: torch.autograd.functional.jacobian(lambda x: layer(x)[1], X, vectorize=True),
    ),
}


def warnings_of(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = work()
    return result, [str(warning.message) for warning in caught if "pymiopen" in str(warning.message)]


@pytest.mark.parametrize("gap", GAPS)
def test_torch_nn_takes_over_with_one_warning(gap):
    error, use = GAPS[gap]
    theirs = nn.GRU(6, 8, 2)
    ours, named = convert(copy.deepcopy(theirs)), convert(copy.deepcopy(theirs), backend="cpu")
    (got, _), (message,) = warnings_of(lambda: (use(ours), use(ours)))
    assert gap in message
    torch.testing.assert_close(got, use(theirs))
    with pytest.raises(error, match=f"{gap}.*the cpu back end was asked for by name"):
        use(named)


def test_projections(monkeypatch):
    ours = LSTM(6, 8, proj_size=4)
    (got, _), (message,) = warnings_of(lambda: (ours(X), ours(X)))
    assert "proj_size" in message
    torch.testing.assert_close(got, revert(ours)(X))
    monkeypatch.setenv("PYMIOPEN_BACKEND", "cpu")
    with pytest.raises(ValueError, match="proj_size"):
        LSTM(6, 8, proj_size=4)


@pytest.mark.filterwarnings("ignore:pymiopen has no kernel for second")
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("lengths", [None, [2, 4, 1, 4, 3]])
def test_second_derivatives_of_every_cell(mode, lengths):
    theirs = torch_module(mode, 6, 8, 2, bidirectional=True, batch_first=True)
    theirs.weight_hh_l1 = theirs.weight_hh_l0  # a tied weight gets each place's gradient once
    ours = convert(copy.deepcopy(theirs))
    torch.testing.assert_close(*(penalty_gradients(layer, lengths) for layer in (ours, theirs)), rtol=1e-4, atol=1e-5)


@pytest.mark.filterwarnings("ignore:pymiopen has no kernel for second")
@pytest.mark.parametrize("batch_first", [False, True])
def test_second_derivatives_use_the_dropout_masks_of_the_forward_pass(batch_first):
    ours, x = LSTM(6, 19, 3, dropout=0.5, bidirectional=True, batch_first=batch_first), X.clone().requires_grad_()
    loss = ours(x)[0].sin().sum()
    on_our_kernels = torch.autograd.grad(loss, x, retain_graph=True)
    torch.testing.assert_close(torch.autograd.grad(loss, x, create_graph=True), on_our_kernels)


def operators_in(graph):
    return " ".join(str(node.target) for node in graph.nodes)


@pytest.mark.parametrize("strict", [False, True])
def test_an_export_has_the_standard_operator(strict):
    model = convert(nn.Sequential(nn.LSTM(6, 8)))
    exported = torch.export.export(model, (X,), strict=strict)
    assert "aten.lstm" in operators_in(exported.graph)
    torch.testing.assert_close(exported.module()(X + 1), model(X + 1))


def test_traces_and_scripts_have_the_standard_operator():
    model = convert(nn.Sequential(nn.GRU(6, 8)))
    expected = model(X[:3])
    torch.testing.assert_close(torch.fx.symbolic_trace(model)(X[:3]), expected)
    traced = torch.jit.trace(model, X)
    with pytest.warns(RuntimeWarning, match="torch.jit.script replaces"):
        scripted = torch.jit.script(model)
    for module in traced, scripted:
        torch.jit.save(module, file := io.BytesIO())
        torch.testing.assert_close(torch.jit.load(io.BytesIO(file.getvalue()))(X[:3]), expected)
    assert "aten::gru" in str(traced.inlined_graph)


class Doubled(GRU):
    def forward(self, x):
        return super().forward(2 * x)


@pytest.mark.parametrize("make", [lambda: Doubled(6, 8), lambda: weight_norm(GRU(6, 8), "weight_hh_l0")])
def test_a_subclass_is_not_scripted_as_the_plain_layer(make):
    model = nn.Sequential(layer := make())
    with pytest.raises(RuntimeError, match=r"cannot compile \w+, which is a subclass"):
        torch.jit.script(model)
    assert model[0] is layer


@pytest.mark.parametrize("make", [lambda: nn.Sequential(Doubled(6, 8)), lambda: GRU(6, 8)])
def test_fx_refuses_what_it_refuses_of_torch_nn(make):
    with pytest.raises(torch.fx.proxy.TraceError):
        torch.fx.symbolic_trace(make())


@pytest.mark.parametrize(
    "export", [lambda layer: torch.export.export(layer, (X,)), lambda layer: torch.jit.trace(layer, X)]
)
def test_a_named_back_end_is_not_exported_and_stays_usable(export):
    layer = LSTM(6, 8, backend="cpu")
    with pytest.raises(RuntimeError, match="asked for by name"):
        export(layer)
    torch.testing.assert_close(layer(X), revert(layer)(X))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_quantization_says_how_to_go_on():
    model = convert(nn.Sequential(nn.LSTM(6, 8)))
    with pytest.warns(RuntimeWarning, match=r"quantization skips .*LSTM; call pymiopen.torch.revert\(model\) first"):
        torch.ao.quantization.quantize_dynamic(model)
    assert type(torch.ao.quantization.quantize_dynamic(revert(model))[0]) is torch.ao.nn.quantized.dynamic.LSTM
