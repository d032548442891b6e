"""MegEngine's LSTM operator against float64 autograd."""

import numpy as np
import pytest
import torch

from helpers import ON_NVIDIA, assert_close, distance, random
from pymiopen import DeviceArray
from pymiopen.backends import open_backend
from pymiopen.megengine import LSTM

X = random(0, 5, 4, 6)


def autograd(module, flat, *arrays):
    """The operator's layout is PyTorch's parameters, laid end to end."""
    torch.nn.utils.vector_to_parameters(torch.from_numpy(flat).double().flatten(), module.parameters())
    x, hx, cx, *gradients = (torch.from_numpy(array).double().requires_grad_() for array in arrays)
    y, (hy, cy) = module(x, (hx, cx))
    dx, dhx, dcx, *dw = torch.autograd.grad([y, hy, cy], [x, hx, cx, *module.parameters()], gradients)
    dw = torch.cat([part.flatten() for part in dw]).view(flat.shape)
    return [tensor.detach().numpy() for tensor in (y, hy, cy, dx, dhx, dcx, dw)]


@pytest.mark.parametrize(("layers", "bidirectional", "bias"), [(1, False, False), (2, True, True), (2, False, True)])
@pytest.mark.parametrize("on_device", [False, True])
def test_forward_and_backward(backend, layers, bidirectional, bias, on_device):
    module, device = (
        torch.nn.LSTM(6, 8, layers, bias, bidirectional=bidirectional).double(),
        open_backend(backend).device,
    )
    operator, inference = (LSTM(6, 8, layers, bidirectional, bias, training=t, backend=backend) for t in (True, False))
    hx, cx, dhy, dcy = random(1, 4, layers * (1 + bidirectional), 4, 8)
    dy, count = random(2, 5, 4, 8 * (1 + bidirectional)), sum(p.numel() for p in module.parameters())
    place, stream = (lambda a: DeviceArray.from_numpy(a, device)) if on_device else np.copy, device.create_stream()
    weights = [random(seed, 32, count // 32) / 3 for seed in (3, 3, 4)]
    forwards = [operator.forward(*map(place, (X, hx, cx, flat)), stream) for flat in weights]
    for flat, (*outputs, reserve) in zip(weights, forwards, strict=True):
        got, expected = (
            [*outputs, *operator.backward(*map(place, (dy, dhy, dcy)), reserve)],
            autograd(module, flat, X, hx, cx, dy, dhy, dcy),
        )
        assert {isinstance(array, DeviceArray) for array in got} == {on_device}
        assert_close(list(map(np.asarray, got)), expected)
        *outputs, reserve = inference.forward(*map(place, (X, hx, cx, flat)))
        assert_close([*map(np.asarray, outputs), reserve], [*expected[:3], None])


def test_weights_changed_in_place_are_seen_and_dropout_moves_on(backend):
    flat = random(0, 1088) / 3
    plain, dropping = (LSTM(6, 8, 2, dropout=rate, backend=backend) for rate in (0, 0.5))
    assert distance(*(dropping.forward(X, None, None, flat)[0] for _ in range(2))) > 0.01
    assert plain.forward(X, None, None, flat)[0].any()
    flat[...] = 0
    assert not plain.forward(X, None, None, flat)[0].any()


@pytest.mark.parametrize("backend", ["cpu", pytest.param("miopen", marks=pytest.mark.miopen), *ON_NVIDIA])
def test_the_size_queries_tell_what_is_allocated(backend):
    operator = LSTM(6, 8, backend=backend)
    sizes = [operator.get_reserve_size_in_bytes((steps, 4, 6)) for steps in (5, 50)]
    reserve = operator.forward(X, None, None, random(0, 512))[3]
    allocated = reserve.tape._reserve.nbytes  # noqa: SLF001 (no public name shows the array itself)
    assert sizes[1] > sizes[0] == reserve.nbytes == allocated >= 5 * 4 * 4 * 8 * 4
    assert operator.get_workspace_in_bytes(X.shape) > 0
    assert LSTM(6, 8, training=False, backend=backend).get_reserve_size_in_bytes(X.shape) == 0


def test_mistakes_are_named():
    operator = LSTM(6, 8, backend="cpu")
    with pytest.raises(ValueError, match="proj_size"):
        LSTM(6, 8, proj_size=4)
    with pytest.raises(ValueError, match=r"flatten_weights must have 512 elements, not shape \(32, 14\)"):
        operator.forward(X, None, None, np.ones((32, 14)))
    with pytest.raises(ValueError, match="reserve must come from"):
        operator.backward(np.ones((5, 4, 8)), None, None, None)
