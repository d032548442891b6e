"""The layers under torch.compile, and their custom operators."""

import copy
import logging
import warnings

import pytest
import torch
from torch import nn
from torch._dynamo import config, reset
from torch._dynamo.testing import AotEagerAndRecordGraphs
from torch._subclasses import FakeTensorMode
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils._python_dispatch import TorchDispatchMode

from helpers import torch_module
from pymiopen.torch import convert


@pytest.fixture(autouse=True)
def fresh_and_quiet(recwarn, caplog):
    torch.manual_seed(0)
    reset()
    warnings.filterwarnings("ignore", category=DeprecationWarning)  # PyTorch's imports have some
    warnings.filterwarnings("ignore", "Your compiler for AOTAutograd")  # the one that records graphs
    yield
    messages = [str(warning.message) for warning in recwarn]
    # One of PyTorch 2.11's own imports gives this warning.
    assert not [message for message in messages if not message.startswith("`torch.jit.script_method` is deprecated")]
    assert not [record.getMessage() for record in caplog.get_records("call") if record.levelno >= logging.WARNING]


class Model(nn.Module):
    def __init__(self, mode="lstm", **options):
        super().__init__()
        self.first = nn.Linear(3, 8)
        self.rnn = torch_module(mode, 8, 16, 2, **options)

    def forward(self, x, lengths=None):
        x = self.first(x)
        if lengths is None:
            return self.rnn(x)[0].sin().sum()
        return self.rnn(pack_padded_sequence(x, lengths))[1][0].sin().sum()


def gradients(run, model, *arguments):
    model.zero_grad()
    run(*arguments).backward()
    return [parameter.grad for parameter in model.parameters()]


def assert_trains_alike(compiled, ours, theirs, shapes):
    for steps, size in shapes:
        x = torch.randn(steps, size, 3)
        got, expected = gradients(compiled, ours, x), gradients(theirs, theirs, x)
        torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-5)


def test_changing_lengths_with_pytorchs_default_settings():
    theirs = Model()
    ours = convert(copy.deepcopy(theirs), "cpu")  # by name, so that torch.nn cannot take over
    assert_trains_alike(torch.compile(ours, backend="aot_eager"), ours, theirs, [(steps, 4) for steps in range(5, 17)])


def test_a_compiled_step_that_calls_backward_itself_on_packed_input():
    theirs = Model()
    ours = convert(copy.deepcopy(theirs))
    step = torch.compile(lambda *arguments: ours(*arguments).backward(), backend="eager")
    for steps in 5, 6, 7:
        arguments = torch.randn(steps, 3, 3), torch.tensor([steps, 4, 1])
        ours.zero_grad()
        step(*arguments)
        expected = gradients(theirs, theirs, *arguments)
        torch.testing.assert_close([parameter.grad for parameter in ours.parameters()], expected)


@config.patch(allow_rnn=True)
@pytest.mark.parametrize(("mode", "name"), [("lstm", "auto"), ("gru", "reference")])
def test_one_whole_graph_serves_all_shapes(mode, name):
    theirs = Model(mode, bidirectional=True)
    ours, recorder = convert(copy.deepcopy(theirs), name), AotEagerAndRecordGraphs()
    compiled = torch.compile(ours, backend=recorder, fullgraph=True, dynamic=True)
    assert_trains_alike(compiled, ours, theirs, [(5, 4), (6, 4), (9, 2)])
    (forward,), (backward,) = recorder.fw_graphs, recorder.bw_graphs
    assert "pymiopen.rnn_forward" in forward.code
    assert "pymiopen.rnn_backward" in backward.code


@config.patch(allow_rnn=True)
def test_a_whole_graph_draws_a_new_mask_for_each_call():
    ours, x = convert(Model(dropout=0.5)), torch.randn(5, 4, 3)
    compiled = torch.compile(ours, backend="aot_eager", fullgraph=True)
    results = []
    for run in compiled, ours:
        torch.manual_seed(1)
        results.append([gradients(run, ours, x), gradients(run, ours, x)])
    torch.testing.assert_close(*results)
    assert not torch.allclose(results[0][0][0], results[0][1][0])


@config.patch(allow_rnn=True)
def test_a_whole_graph_may_hold_a_layer_that_torch_nn_runs():
    theirs, x = Model("gru").double(), torch.randn(5, 4, 3).double()
    with pytest.warns(RuntimeWarning, match="float64"):
        got = torch.compile(convert(copy.deepcopy(theirs)), backend="eager", fullgraph=True)(x)
    torch.testing.assert_close(got, theirs(x))


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        if operator.namespace == "pymiopen":
            self.seen.append((operator, arguments))
        return operator(*arguments, **(options or {}))


@pytest.mark.parametrize(
    ("mode", "options", "lengths"),
    [("lstm", {"dropout": 0.5, "batch_first": True}, None), ("tanh", {"bias": False}, [5, 3, 3, 1])],
)
def test_the_operators_pass_opcheck(mode, options, lengths):
    model = convert(Model(mode, **options))
    with Calls() as calls:
        model(torch.randn(5, 4, 3), lengths).backward()
    (forward, forward_arguments), (backward, backward_arguments) = calls.seen

    def leaves(arguments, requires_grad):
        def leaf(tensor):
            return tensor.detach().requires_grad_(requires_grad and tensor.is_floating_point())

        return torch.utils._pytree.tree_map_only(torch.Tensor, leaf, arguments)  # noqa: SLF001

    for operator, arguments in (
        (forward, leaves(forward_arguments, True)),
        (backward, leaves(backward_arguments, False)),
    ):
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


def test_fake_tensors_get_their_shapes():
    with FakeTensorMode():
        layer = convert(nn.LSTM(3, 8, 2, bidirectional=True))
        y, (h, c) = layer(torch.empty(5, 3))
        y.sum().backward()
    assert (y.shape, h.shape, c.shape, layer.weight_ih_l1.grad.shape) == ((5, 16), (4, 8), (4, 8), (32, 16))
