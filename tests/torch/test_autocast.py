"""Under autocast a direct pass casts its own inputs. It must give what it gives for inputs that were cast before."""

import copy
import weakref

import pytest
import torch
from torch.autograd.functional import hessian
from torch.func import functional_call
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.checkpoint import checkpoint

from helpers import MODES, torch_module
from pymiopen.torch import convert

pytestmark = pytest.mark.filterwarnings("ignore:pymiopen has no kernel for")


@pytest.fixture(autouse=True, params=["cpu", pytest.param("cuda", marks=pytest.mark.cudnn)])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a PyTorch with CUDA")
    torch.manual_seed(0)
    return request.param


def make(device, mode="lstm", **options):
    """A layer, and its x and states. The odd sizes leave gaps between the copies."""
    layer = convert(torch_module(mode, 5, 7, 2, bidirectional=True, **options).to(device), precision="ieee")
    shapes = [(4, 3, 5), *[(4, 3, 7)] * (2 if mode == "lstm" else 1)]
    return layer, [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]


def outputs(layer, parameters, x, *states, lengths=None):
    given = x if lengths is None else pack_padded_sequence(x, lengths)
    y, final = functional_call(layer, parameters, (given, states if len(states) == 2 else states[0]))
    return [y if lengths is None else y.data, *(final if len(states) == 2 else [final])]


def under_autocast(layer, inputs, dtype=torch.bfloat16, **options):
    with torch.autocast(inputs[0].device.type, dtype):
        return outputs(layer, {}, *inputs, **options)


def cast_before(layer, inputs, dtype=torch.bfloat16, **options):
    parameters = {name: parameter.to(dtype) for name, parameter in layer.named_parameters()}
    return outputs(layer, parameters, *(tensor.to(dtype) for tensor in inputs), **options)


def loss_of(results):
    return sum(result.float().sin().sum() for result in results)


def gradients(layer, inputs, loss, **options):
    return torch.autograd.grad(loss, [leaf for leaf in (*inputs, *layer.parameters()) if leaf.requires_grad], **options)


def step(run, layer, inputs, **options):
    torch.manual_seed(1)
    with torch.no_grad():
        plain = run(layer, inputs, **options)
    tracked = run(layer, inputs, **options)
    return [*plain, *tracked, *gradients(layer, inputs, loss_of(tracked))]


def assert_equal(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


def assert_steps_equal(layer, inputs, **options):
    assert_equal(step(under_autocast, layer, inputs, **options), step(cast_before, layer, inputs, **options))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("dtype", "lengths"), [(torch.float16, None), (torch.bfloat16, [4, 2, 1])])
def test_every_cell(device, mode, dtype, lengths):
    assert_steps_equal(*make(device, mode, dropout=0.25, bias=mode != "relu"), dtype=dtype, lengths=lengths)


def test_inputs_of_several_types_and_strides(device):
    layer, (x, h, c) = make(device)
    inputs = [x.transpose(0, 1).contiguous().transpose(0, 1), h.bfloat16(), c.half()]
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    assert_steps_equal(layer, inputs)
    inputs[0] = x.detach().bfloat16().requires_grad_()
    assert_steps_equal(layer, inputs)
    layer.bias_hh_l1.data = layer.bias_hh_l1.data.half()
    assert_steps_equal(layer, inputs)


def test_each_gradient_alone(device):
    layer, inputs = make(device, "gru")
    leaves = [*inputs, *layer.parameters()]
    for wanted in leaves:
        for leaf in leaves:
            leaf.requires_grad_(leaf is wanted)
        assert_steps_equal(layer, inputs)


def test_the_originals_may_be_changed_or_freed_before_the_backward_pass(device):
    layer, inputs = make(device)
    expected = gradients(layer, inputs, loss_of(cast_before(layer, inputs)))
    x = inputs[0].clone()
    loss = loss_of(under_autocast(layer, [x, *inputs[1:]]))
    with torch.no_grad():
        for tensor in x, *layer.parameters():
            tensor.zero_()
    x = weakref.ref(x)
    assert x() is None
    assert_equal(gradients(layer, inputs, loss), expected)


def test_hooks_may_move_the_copies_and_checkpointing_may_drop_them(device):
    layer, inputs = make(device)
    expected = gradients(layer, inputs, loss_of(cast_before(layer, inputs)))

    def strided(tensor):
        return torch.stack([tensor.detach()] * 2, dim=-1)[..., 1]

    with torch.autograd.graph.saved_tensors_hooks(strided, lambda tensor: tensor):
        results = under_autocast(layer, inputs)
    assert_equal(gradients(layer, inputs, loss_of(results)), expected)
    results = checkpoint(under_autocast, layer, inputs, use_reentrant=False)
    assert_equal(gradients(layer, inputs, loss_of(results)), expected)


@pytest.mark.parametrize("make_loss", [loss_of, lambda results: results[0].sum()], ids=["curved", "linear"])
def test_second_derivatives_reach_the_fp32_inputs(device, make_loss):
    layer, inputs = make(device, "gru")
    found = []
    for run in under_autocast, cast_before:
        first = gradients(layer, inputs, make_loss(run(layer, inputs)), create_graph=True)
        found.append([*first, *gradients(layer, inputs, first[0].square().sum())])
    torch.testing.assert_close(*found, rtol=0.02, atol=0.02)  # the two parts of a gradient are added in another type


def test_batched_second_derivatives(device):
    layer, (x, h) = make(device, "tanh")
    found = [
        hessian(lambda x, run=run: loss_of(run(layer, [x, h])), x, vectorize=True)
        for run in (under_autocast, cast_before)
    ]
    torch.testing.assert_close(*found, rtol=0.02, atol=0.02)


def test_a_parameter_of_another_shape_is_refused(device):
    layer, inputs = make(device)
    layer.weight_hh_l1.data = layer.weight_hh_l1.data[:3]
    with pytest.raises(RuntimeError, match="weight_hh_l1 must have shape"):
        under_autocast(layer, inputs)


@pytest.mark.parametrize("autocast", [False, True])
def test_a_loop_that_is_replayed_on_a_gpu_sees_every_change(device, autocast):
    """A copy of the layer has other addresses each time, so its passes are never replayed."""
    layer, inputs = make(device)
    run = under_autocast if autocast else lambda layer, inputs: outputs(layer, {}, *inputs)
    found, twins = [], []
    for _ in range(16):
        for tensor in *inputs, *layer.parameters():
            tensor.data.mul_(0.95)
        twins.append((copy.deepcopy(layer).cpu(), [tensor.detach().cpu().clone() for tensor in inputs]))
        found.append([result.cpu() for result in map(torch.detach, step(run, layer, inputs))])
    twins = [(twin.to(device), [tensor.to(device).requires_grad_() for tensor in given]) for twin, given in twins]
    for results, (twin, given) in zip(found, twins, strict=True):
        torch.testing.assert_close(results, [result.cpu() for result in step(run, twin, given)])
